"""What every view shows of an item, and marks in a sentence."""

import itertools
import re
from collections.abc import Mapping
from typing import Any, Literal

from ..result import Result, Sentence
from ..text import find_phrase
from ..text.attributes import readable

Mark = Literal["said", "invented"] | None
# The statuses that a view points out.
STATUS_LABELS = {"verified": "verified", "literal": "literal: the item's own words", "failed": "failed its check"}


def describe(item: Mapping[str, Any]) -> str:
    phrases = ", ".join(map(readable, item.get("entities", []) + item.get("concepts", [])))
    hints = ", ".join(item.get("expanded_concepts", []))
    parts = [phrases, hints and f"({hints})", item.get("claim") and f"“{item['claim']}”", item.get("text") and "(kept)"]
    return " ".join(part for part in parts if part)


def get_heading(result: Result, paragraph_number: int) -> str | None:
    headings = result.get("headings", [])
    return headings[paragraph_number] if paragraph_number < len(headings) else None


def marked(sentence: Sentence) -> list[tuple[str, Mark]]:
    """The sentence in pieces, each with its mark."""
    text = sentence["text"]
    marks: list[Mark] = [None] * len(text)
    for phrase in sentence["phrases"]:
        if phrase not in sentence["missing"] and (span := find_phrase(phrase, text)):
            marks[slice(*span)] = ["said"] * (span[1] - span[0])
    for words in sentence["invented"]:
        for found in re.finditer(rf"(?<![A-Za-z\d]){re.escape(words)}(?![A-Za-z\d])", text):
            marks[slice(*found.span())] = ["invented"] * len(words)
    runs = itertools.groupby(zip(text, marks, strict=True), lambda pair: pair[1])
    return [("".join(letter for letter, _ in run), mark) for mark, run in runs]
