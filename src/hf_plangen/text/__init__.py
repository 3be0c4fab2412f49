"""Sentence splitting and phrase matching, written once."""

from .inventions import invented_words
from .matching import find_phrase, missing_phrases
from .phrases import surface_forms, words
from .sentences import HAN, Ending, Span, ending, opens_sentence, split_sentences, tidy

__all__ = [
    "HAN",
    "Ending",
    "Span",
    "ending",
    "find_phrase",
    "invented_words",
    "missing_phrases",
    "opens_sentence",
    "split_sentences",
    "surface_forms",
    "tidy",
    "words",
]
