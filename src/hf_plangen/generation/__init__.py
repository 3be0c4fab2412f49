"""Decoding that knows no model: prompts, the backend protocol and the sentence decoder."""
