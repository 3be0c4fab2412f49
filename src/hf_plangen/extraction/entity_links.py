"""Mentions to entities, by a CrossWikis dictionary or a two-column table (DYPLOC, section 4.2)."""

import csv
import itertools
import math
import re
import reprlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from ..content import InputError
from ..corpora.lines import read_lines
from ..text import tidy
from ..text.attributes import without_underscores
from .lookup import Entry, Lookup

# A string, a tab, the probability that it links to an article, that article, and then scores and flags.
_CROSSWIKIS = re.compile(r"([^\t]*)\t([01](?:\.\d+)?|\d(?:\.\d+)?[eE]-\d+) (\S+)(?: .*)?")
_HEADING = re.compile(r"(?:alias|anchor|mention|name|phrase|string|surface(?:[ _]form)?|text)(?:e?s)?", re.IGNORECASE)
# The paper's authors corrected the commonest links by eye. Here a link must be likelier than all others together.
_MIN_PROBABILITY = 0.5
_MAX_MENTION_LENGTH = 100
_LISTED = math.inf


class EntityLinks(Lookup):
    @classmethod
    def from_file(cls, path: str | Path) -> Self:
        return cls.of(path, _entries)

    def of_name(self, mention: str) -> str | None:
        entry = self._best(mention, any_case=True)
        return entry and entry.value

    def of_noun(self, *forms: str) -> str | None:
        """The entity of a nominal phrase, given as written and as its lemma."""
        is_one_word = " " not in forms[0]
        # "apple" is not "Apple", and CrossWikis has an article for nearly every noun: "coal" stays a concept.
        entry = next(filter(None, (self._best(form, any_case=not is_one_word) for form in forms)), None)
        if entry is None or (is_one_word and entry.weight != _LISTED and entry.value.lower() in forms):
            return None
        return entry.value

    def _best(self, mention: str, any_case: bool) -> Entry | None:
        entries = [entry for entry in self.entries(mention.casefold()) if any_case or entry.form == mention]
        return max(entries, key=lambda entry: (entry.form == mention, entry.weight), default=None)


def _entries(path: Path) -> Iterator[Entry]:
    lines = (line.rstrip("\r\n") for _, line in read_lines(path, "replace") if line.strip())
    sample = list(itertools.islice(lines, 100))
    is_crosswikis = 2 * sum(bool(_CROSSWIKIS.fullmatch(line)) for line in sample) > len(sample)
    links = _crosswikis(path) if is_crosswikis else _table(path, next(iter(sample), ""))
    for mention, entity, weight in links:
        mention = tidy(mention)
        yield Entry(mention.casefold(), mention, without_underscores(entity), weight)


def _crosswikis(path: Path) -> Iterator[tuple[str, str, float]]:
    """It was gathered from the web, so a few broken lines are no reason to refuse it."""
    broken = 0
    for _, line in read_lines(path, "replace"):
        match = _CROSSWIKIS.fullmatch(line.rstrip("\r\n"))
        if match is None or "\N{REPLACEMENT CHARACTER}" in line:
            broken += bool(line.strip())
        elif (probability := float(match[2])) >= _MIN_PROBABILITY and 0 < len(match[1].strip()) <= _MAX_MENTION_LENGTH:
            yield match[1], unquote(match[3]), probability
    if broken:
        print(f"{path}: {broken:,} lines are not in CrossWikis' format, and were passed over.", file=sys.stderr)


def _table(path: Path, first: str) -> Iterator[tuple[str, str, float]]:
    delimiter = next((mark for mark in "\t;," if mark in first and len(_cells(first, mark)) == 2), "\t")
    mention_column = None
    for number, line in read_lines(path):
        if not (cells := _cells(line, delimiter)):
            continue
        if len(cells) != 2:
            raise InputError(
                f"{path}, line {number}: expected a mention and its entity, or a line of CrossWikis' dictionary, found "
                f"{reprlib.repr(line.strip())}. Keep those two columns, with a tab between."
            )
        if mention_column is None:
            is_heading = [_HEADING.fullmatch(cell) is not None for cell in cells]
            mention_column = is_heading.index(True) if any(is_heading) else 0
            if any(is_heading):
                continue
        yield cells[mention_column], cells[1 - mention_column], _LISTED


def _cells(line: str, delimiter: str) -> list[str]:
    """Those that are not empty."""
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:  # its quotes belong to the name: "Weird Al" Yankovic
        cells = line.split(delimiter)
    return [*filter(None, map(str.strip, cells))]
