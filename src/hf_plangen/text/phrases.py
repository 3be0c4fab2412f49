"""Words, and their inflections."""

import csv
import gzip
import re
import unicodedata
from collections import defaultdict
from functools import cache, lru_cache
from importlib import metadata

from .sentences import HAN, tidy

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBER_WORDS = {word: number for number, word in enumerate(_SMALL.split())}
NUMBER_WORDS |= {word: 10 * number for number, word in enumerate(_TENS.split(), 2)}
WORD = re.compile(
    "|".join(
        [
            rf"[{HAN}]",  # one word a character, which makes matching a substring test in Chinese
            r"\d+(?:[.,]\d+)*",
            rf"(?i:(?:{'|'.join(_TENS.split())})-(?:{'|'.join(_SMALL.split()[1:10])})\b)",
            r"(?i:per cent\b)",
            r"[A-Z](?:\.[A-Z])+\b",
            r"(?i:[a-z]+n['’]t\b)",  # "won't" does not say "win"
            rf"(?:[^\W\d_{HAN}][\u0300-\u036f]*)+",
            "[%$€£+#]",
        ]
    )
)
_IRREGULAR = [["be", "verb", "am/is/are/was/were/been/being"], ["person", "noun", "people"]]


@lru_cache(maxsize=65536)
def fold(word: str) -> str:
    word = unicodedata.normalize("NFKC", word).casefold().replace("’", "'")
    if word[0].isdigit():
        return re.sub(r",(?=\d{3}\b)", "", word)
    if all(part in NUMBER_WORDS for part in word.split("-")):
        return str(sum(NUMBER_WORDS[part] for part in word.split("-")))
    return "%" if word in ("percent", "per cent") else word.replace(".", "")


def words(text: str) -> list[str]:
    """The words of `text` as matching sees them: case folded, punctuation gone, numbers below 100 as figures."""
    return [fold(word) for word in WORD.findall(text)]


@cache
def read_inflection_table() -> list[list[str]]:
    """Read LemmInflect's rows: a lemma, its part of speech, and its forms, with alternatives split by slashes."""
    # Read as data, because importing lemminflect imports spaCy, which generating must not need.
    table = metadata.distribution("lemminflect").locate_file("lemminflect/resources/infl_lu.csv.gz")
    with gzip.open(str(table), "rt", encoding="utf-8") as lines:
        return [*csv.reader(lines), *_IRREGULAR]


@cache
def _paradigms() -> dict[str, set[str]]:
    paradigms: dict[str, set[str]] = defaultdict(set)
    for lemma, _, *slots in read_inflection_table():
        forms = {form for slot in (lemma, *slots) for form in slot.split("/") if form}
        for form in forms:
            paradigms[form] |= forms
    return dict(paradigms)


@cache
def _load_forms_by_lemma() -> dict[str, set[str]]:
    forms_by_lemma: dict[str, set[str]] = defaultdict(set)
    for lemma, _, *slots in read_inflection_table():
        forms_by_lemma[lemma] |= {form for slot in (lemma, *slots) for form in slot.split("/") if form}
    return dict(forms_by_lemma)


@lru_cache(maxsize=65536)
def get_word_forms(word: str) -> frozenset[str]:
    """Return the forms that count as the folded `word`.

    An irregular form that is also a lemma is taken as that lemma: "rose" is the flower, and no form of "rise".
    """
    forms = inflections(word)
    if word not in _load_forms_by_lemma():
        return forms
    # "Building" and "fewer" are lemmas too, but still forms of the word that they are built on.
    is_regular = word.endswith(("s", "ed", "ing", "er", "est"))
    return forms if is_regular else frozenset(_load_forms_by_lemma()[word])


def in_dictionary(word: str) -> bool:
    return word in _paradigms()


@lru_cache(maxsize=65536)
def inflections(word: str) -> frozenset[str]:
    """Every form of a folded word, itself included. A word outside the dictionary gets a regular plural."""
    if word in _paradigms():
        return frozenset(_paradigms()[word])
    if len(word) < 3 or not word.isalpha():
        return frozenset({word})
    plurals = {word + "s", word + "es", re.sub("y$", "ies", word)}
    return frozenset({word, word.removesuffix("s"), re.sub("ies$", "y", word), *plurals})


@lru_cache(maxsize=65536)
def stem(word: str) -> str:
    """One form that stands for all the inflections of a folded word."""
    return min(inflections(word), key=lambda form: (len(form), form))


def stems(text: str) -> list[str]:
    return [stem(word) for word in words(text)]


def surface_forms(phrase: str) -> set[str]:
    """Likely spellings of `phrase` in a sentence: as typed, and with its last word inflected."""
    phrase = tidy(phrase)
    head, space, last = phrase.rpartition(" ")
    # A guessed plural is good enough to recognise, but not to steer towards.
    forms = get_word_forms(last) if last.islower() and in_dictionary(last) else ()
    return {phrase} | {head + space + form for form in forms}
