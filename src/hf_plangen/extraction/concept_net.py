"""Whether a word is a concept of ConceptNet, by its lemma and its part of speech (DYPLOC, section 4.2)."""

import re
import reprlib
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from ..content import InputError
from ..corpora.lines import read_lines
from .lookup import Entry, Lookup

# /c/LANGUAGE/TERM, then perhaps a part of speech and a sense. A term of several words has underscores.
_ENGLISH_WORD = re.compile(r"/c/en/([^/_]+)(?:/([nvasr])(?:/.*)?|/.*)?")
_LETTERS = {"NOUN": "n", "VERB": "v", "ADJ": "a", "ADV": "r"}
_FIELDS = 5


class ConceptNet(Lookup):
    @classmethod
    def from_file(cls, path: str | Path) -> Self:
        return cls.of(path, _entries)

    def has(self, lemma: str, part_of_speech: str) -> bool:
        """`part_of_speech` is a Universal Dependencies tag. A word that is never given one matches any."""
        letters = {entry.form for entry in self.entries(lemma.lower())}
        return letters == {""} or _LETTERS.get(part_of_speech) in letters


def _entries(path: Path) -> Iterator[Entry]:
    for number, line in read_lines(path):
        fields = line.rstrip("\r\n").split("\t")
        if len(fields) == _FIELDS and fields[1].startswith("/r/"):
            for match in filter(None, map(_ENGLISH_WORD.fullmatch, fields[2:4])):
                yield Entry(match[1], (match[2] or "").replace("s", "a"))  # WordNet's satellites are adjectives
        elif re.fullmatch(r"[\w'. -]+", word := line.strip()):
            yield Entry(word.lower(), "")
        elif word:
            raise InputError(
                f"{path}, line {number}: expected a ConceptNet assertion of {_FIELDS} tab-separated fields or a word, "
                f"found {reprlib.repr(word)}. Use the assertions file as it is published."
            )
