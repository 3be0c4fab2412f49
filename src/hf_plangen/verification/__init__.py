"""Checks a sentence against its item."""
