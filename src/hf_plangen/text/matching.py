"""Finds a phrase in a text: words in any inflection, and quantities by value, sign, bound and unit."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from .phrases import WORD, fold, get_word_forms
from .quantities import Quantity, locate_in_original, normalize_symbols, parse_quantities
from .sentences import Span

# Each of these is one term, which matches only itself: an address, "C++" or "C#", and a word negated by "non-".
_ATOM = r"[\w.+-]{1,64}@\w+(?:[.-]\w+)+|(?:https?://|www\.)\S*[\w/]|\b[A-Z][+#]+(?!\w)|(?i:\bnon-)[^\W\d_]+"
_TERM = re.compile(rf"(?P<atom>{_ATOM})|{WORD.pattern}")
_CONTRACTION = re.compile(r"(\w+)n't|(can)not")
_CONTRACTED_VERBS = {"ca": "can", "wo": "will", "sha": "shall"}
_MAX_ACRONYM_LENGTH = 4


class _Term(NamedTuple):
    """A word, a number or a unit. A currency is a unit, and so follows its number: "$20" is "20 dollars"."""

    text: str
    folded: str
    span: Span
    quantity: Quantity | None = None
    unit: str | None = None
    is_atom: bool = False


def _parse_words(text: str, start: int, end: int) -> Iterator[_Term]:
    for match in _TERM.finditer(text, start, end):
        folded = match[0].casefold().replace("non-", "non") if match["atom"] else fold(match[0])
        if contraction := _CONTRACTION.fullmatch(folded):
            verb = contraction[1] or contraction[2]
            yield _Term("", _CONTRACTED_VERBS.get(verb, verb), match.span(), is_atom=True)
            yield _Term("", "not", match.span())
        else:
            yield _Term(match[0], folded, match.span(), is_atom=bool(match["atom"]) and "@" in match[0])


@lru_cache(maxsize=4096)
def _parse_terms(text: str, with_quantities: bool) -> tuple[_Term, ...]:
    text = normalize_symbols(text)
    terms: list[_Term] = []
    position = 0
    for quantity in parse_quantities(text) if with_quantities else ():
        start, end = quantity.span
        if start < position or (quantity.is_weak and quantity.text[:3].lower() != "one"):
            continue
        is_in_range = bool(terms) and terms[-1].quantity is not None and terms[-1].quantity.joiner == "range"
        if not is_in_range:  # "3-5" is "3 to 5"
            terms += _parse_words(text, position, start)
        if quantity.joiner == "fraction" and len(quantity.readings) > 1:  # "1/2" is "½"
            end += 2
            unit, end = _match_unit_of_fraction(text, end)
            fraction = min((reading for reading in quantity.readings if isinstance(reading, Fraction)), key=abs)
            quantity = replace(quantity, readings=frozenset({fraction}), unit=unit, joiner=None)
        terms.append(_Term(quantity.text, "", (start, end), quantity))
        if quantity.unit is not None:
            unit_words = re.findall(r"[^\W\d_]+", quantity.text)
            terms.append(_Term("", fold(unit_words[0]) if unit_words else "", (start, end), unit=quantity.unit))
        position = end
    return (*terms, *_parse_words(text, position, len(text)))


def _match_unit_of_fraction(text: str, end: int) -> tuple[str | None, int]:
    denominator = next(quantity for quantity in parse_quantities(text) if quantity.span[0] == end - 1)
    return denominator.unit, denominator.span[1]


@lru_cache(maxsize=4096)
def _has_number(phrase: str) -> bool:
    """A phrase such as "million" or "half" is matched as a word."""
    return any(fold(word)[0].isdigit() for word in WORD.findall(normalize_symbols(phrase)))


def _matches_number(expected: Quantity, found: Quantity | None, is_last: bool) -> bool:
    if found is None or not (is_last or expected.joiner == found.joiner):
        return False
    if expected.bound is not None and expected.bound not in (found.bound, found.verbal_bound):
        return False
    if found.bound is not None and found.bound not in (expected.bound, expected.verbal_bound):
        return False
    readings: frozenset[Fraction | str] = expected.readings & found.readings
    # "2030" is a year, and "2,030" a count. The unit is a term of its own.
    return bool(readings) and {expected.year_style, found.year_style} != {"year", "count"}


def _matches_term(expected: _Term, found: _Term, follows_number: bool, is_last: bool) -> bool:
    if expected.quantity is not None:
        return _matches_number(expected.quantity, found.quantity, is_last)
    if expected.unit is not None:
        return expected.unit == found.unit
    if expected.is_atom or found.is_atom:
        return expected.folded == found.folded
    letters = expected.text.replace(".", "")
    is_acronym = letters.isupper() and len(letters) <= _MAX_ACRONYM_LENGTH and letters not in ("A", "I")
    is_unit_symbol = follows_number and len(letters) <= 3 and not letters.islower() and not letters.istitle()
    if is_acronym or (is_unit_symbol and letters):
        return found.text.replace(".", "") in (letters, f"{letters}s")
    return found.folded in get_word_forms(expected.folded)


def _matches_at(expected: Sequence[_Term], found: Sequence[_Term], start: int) -> bool:
    for index, term in enumerate(expected):
        follows_number = index > 0 and expected[index - 1].quantity is not None
        if not _matches_term(term, found[start + index], follows_number, is_last=index == len(expected) - 1):
            return False
    first = expected[0].quantity
    previous = found[start - 1].quantity if start else None
    if first is None or first.unit is None or previous is None or previous.joiner is None:
        return True
    return found[start].span[0] - previous.span[1] > 1  # "1-5 mg" is not "5 mg"


def _find_matches(phrase: str, text: str) -> Iterator[Sequence[_Term]]:
    """Yield the terms of each occurrence of `phrase`. Occurrences do not overlap."""
    with_quantities = _has_number(phrase)
    expected = _parse_terms(phrase, with_quantities)
    found = _parse_terms(text, with_quantities)
    start = 0
    while expected and start + len(expected) <= len(found):
        if _matches_at(expected, found, start):
            yield found[start : start + len(expected)]
            start += len(expected)
        else:
            start += 1


def find_phrase(phrase: str, text: str) -> Span | None:
    """Return the span of the first occurrence of `phrase`: its words side by side, each in any inflection."""
    terms = next(_find_matches(phrase, text), None)
    return None if terms is None else locate_in_original(text, (terms[0].span[0], terms[-1].span[1]))


def count_phrase(phrase: str, text: str) -> int:
    """Count the occurrences of `phrase`. One with no words, such as an emoji, must stand there as typed."""
    if not _parse_terms(phrase, False):
        return text.count(phrase)
    return sum(1 for _ in _find_matches(phrase, text))


def missing_phrases(phrases: Iterable[str], text: str) -> list[str]:
    return [phrase for phrase in phrases if not count_phrase(phrase, text)]
