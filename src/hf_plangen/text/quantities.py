"""Parses the quantities and identifiers of a text, so that "22k" equals "22,000" and "-5 °C" differs from "5 °C"."""

import bisect
import re
import unicodedata
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache

from .phrases import NUMBER_WORDS
from .sentences import Span
from .units import CURRENCY_PATTERN, match_unit, normalize_currency

_ORDINAL_WORDS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_MONTHS = "January February March April May June July August September October November December"
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SCALE_SUFFIXES = {"k": 10**3, "m": 10**6, "mn": 10**6, "b": 10**9, "bn": 10**9, "tn": 10**12}
_FRACTION_WORDS = {"half": 2, "third": 3, "quarter": 4, "fifth": 5, "tenth": 10}
# Each can state a number of the input. None counts as a new number, since each has other uses.
_WEAK_WORDS: dict[str, int | Fraction] = {
    **dict.fromkeys(("a", "an", "one", "once", "single", "sole", "each", "every", "per"), 1),
    **dict.fromkeys(("both", "double", "pair", "dual", "twin"), 2),
    **dict.fromkeys(("no", "none", "nil", "free"), 0),
    **dict.fromkeys(("noon", "midday", "midnight"), 12),
    "triple": 3,
    "quarter": Fraction(1, 4),
    **{word: index for index, word in enumerate(_ORDINAL_WORDS.split(), 1)},
    **{month.lower(): index for index, month in enumerate(_MONTHS.split(), 1)},
}
_STRONG_WORDS: dict[str, int | Fraction] = {"twice": 2, "thrice": 3, "half": Fraction(1, 2), **_SCALES}
_YEARS = range(1800, 2101)
_MAX_DIGITS = 40

_NUMBER_WORD = "|".join(sorted(NUMBER_WORDS, key=len, reverse=True))
_TOKEN = re.compile(
    # "Q2", "x3" and "v1.2" are numbers. Any other word that starts with a letter and holds a digit is an identifier.
    r"(?P<identifier>(?<![A-Za-z\d])(?!(?:[QH]\d|(?:[vVxX]|USD|EUR|GBP)\d[\d.,]*[a-z]?)(?![A-Za-z\d]))"
    r"(?:[A-Za-z]+\d[A-Za-z\d]*|\d+[A-Z][A-Z]+\d[A-Za-z\d]*))"
    r"|(?P<digits>\d{1,2}:00(?![\d:])|\d+(?:[.,]\d+)*|(?<![\w.])\.\d+)"
    r"(?:(?P<whole_gap>(?<=\d) )?(?P<numerator>\d+)?\u2044(?P<denominator>\d+))?"
    rf"|\b(?P<words>(?i:(?:{_NUMBER_WORD})(?:-(?:{_NUMBER_WORD}))?))\b"
    r"|(?P<word>[A-Za-z]+\b)"
)
_SIGN = re.compile(rf"(?:(?<![\w%°)\]'\"-])(?<!\d )-|\b(?:minus|negative) )(?:{CURRENCY_PATTERN})?$")
_CURRENCY_BEFORE = re.compile(rf"({CURRENCY_PATTERN}) ?$")
_SCALE = re.compile(rf"[ -]({'|'.join(_SCALES)})\b|({'|'.join(_SCALE_SUFFIXES)})\b", re.IGNORECASE | re.ASCII)
_FRACTION_AFTER = re.compile(rf"[ -]({'|'.join(_FRACTION_WORDS)})s?\b|/(\d)(?![\d/])|( and a half)\b")
_SYMBOL_BOUND = re.compile(rf"(?<![-=])([<>≤≥~≈])=? ?-?(?:{CURRENCY_PATTERN})?$")
_VERBAL_BOUND = re.compile(
    r"\b(?:(?P<upper>less than|fewer than|under|below|up to|at most)|(?P<lower>more than|over|above|at least)"
    rf"|(?P<approximate>about|around|approximately|roughly)) -?(?:{CURRENCY_PATTERN})?$",
    re.IGNORECASE,
)
_JOINER = re.compile(rf"(?P<fraction>/\d)|(?P<range>(?: ?- ?| to )(?:{CURRENCY_PATTERN})?\d)")
_BOUNDS = {"<": "upper", "≤": "upper", ">": "lower", "≥": "lower", "~": "approximate", "≈": "approximate"}


@dataclass(frozen=True)
class Quantity:
    """A number or an identifier in a text.

    Args:
        readings: The values that it may have. "48.3m" is 48.3 or 48,300,000. An identifier's is its lowercase text.
        unit: The canonical name of its unit or currency, if it is a known one.
        bound: "upper", "lower" or "approximate", if a symbol such as "<" precedes it.
        verbal_bound: Likewise, if words such as "less than" precede it.
        joiner: "range" or "fraction", if "-", "to" or "/" joins it to the next number.
        is_weak: It is a word such as "one", "both" or "May", which need not be a number.
        year_style: For a bare number from 1800 to 2100: "year" if typed as 2030, and "count" if typed as 2,030.
    """

    text: str
    span: Span
    readings: frozenset[Fraction | str]
    unit: str | None = None
    bound: str | None = None
    verbal_bound: str | None = None
    joiner: str | None = None
    is_weak: bool = False
    year_style: str | None = None

    def matches(self, other: Quantity) -> bool:
        """Whether the two have a value in common, and no conflicting units."""
        if self.readings.isdisjoint(other.readings) or {self.year_style, other.year_style} == {"year", "count"}:
            return False
        if {self.joiner, other.joiner} == {"range", "fraction"}:
            return False
        return self.unit is None or other.unit is None or self.unit == other.unit


def find_month_names(text: str) -> set[str]:
    """Find the lowercase names of the months that a numeric date in `text` may have."""
    dates = re.findall(r"\b\d{4}-(\d\d)(-)\d\d\b|\b(\d\d?)[/.](\d\d?)[/.]\d{2,4}\b", text)
    numbers = {int(part) for date in dates for part in date if part.isdigit()}
    return {month.lower() for number, month in enumerate(_MONTHS.split(), 1) if number in numbers}


def normalize_symbols(text: str) -> str:
    """Apply NFKC, with one kind of hyphen, and with a space before a fraction so that "1½" is not "11/2"."""
    if text.isascii():
        return text
    text = re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", text)
    return re.sub("[\N{MINUS SIGN}\N{NON-BREAKING HYPHEN}\N{HYPHEN}–]", "-", unicodedata.normalize("NFKC", text))


def locate_in_original(text: str, span: Span) -> Span:
    """Map a span of `normalize_symbols(text)` to the span of `text` that it came from."""
    if text.isascii():
        return span

    def measure_prefix(length: int) -> int:
        return len(normalize_symbols(text[:length]))

    lengths = range(len(text) + 1)
    start = bisect.bisect_right(lengths, span[0], key=measure_prefix) - 1
    end = bisect.bisect_left(lengths, span[1], key=measure_prefix)
    while end < len(text) and unicodedata.combining(text[end]):
        end += 1
    return start, end


@lru_cache(maxsize=1024)
def parse_quantities(text: str) -> tuple[Quantity, ...]:
    """Parse every quantity of `text`. Spans are offsets into `normalize_symbols(text)`."""
    text = normalize_symbols(text)
    quantities: list[Quantity] = []
    position = 0
    while match := _TOKEN.search(text, position):
        quantity = _parse_token(match, text)
        position = match.end()
        if quantity is not None:
            quantities.append(quantity)
            position = quantity.span[1]
    return tuple(quantities)


def _parse_token(match: re.Match[str], text: str) -> Quantity | None:
    token = match[0]
    if match["identifier"] or len(token) > _MAX_DIGITS:
        return Quantity(token, match.span(), frozenset({token.casefold()}))
    value: Fraction | int | str | None
    if match["digits"]:
        value = _parse_digits(match)
    elif match["words"]:
        value = sum(NUMBER_WORDS.get(part, 0) for part in token.casefold().split("-"))
    else:
        value = _STRONG_WORDS.get(token.lower(), _WEAK_WORDS.get(token.lower()))
    if value is None:
        return None
    if isinstance(value, str):
        return Quantity(token, match.span(), frozenset({value}))
    quantity = _parse_suffix(Fraction(value), match, text)
    before = text[max(match.start() - 20, 0) : match.start()]
    if match["digits"] or match["words"]:
        return _parse_context(quantity, before, text)
    return quantity


def _parse_context(quantity: Quantity, before: str, text: str) -> Quantity:
    """Read the bound, the sign and the currency in `before`, and what joins `quantity` to the next number."""
    start, end = quantity.span
    bound = _SYMBOL_BOUND.search(before)
    verbal_bound = _VERBAL_BOUND.search(before)
    joiner = _JOINER.match(text, end)
    quantity = replace(
        quantity,
        bound=_BOUNDS[bound[1]] if bound else None,
        verbal_bound=verbal_bound.lastgroup if verbal_bound else None,
        joiner=joiner.lastgroup if joiner else None,
    )
    currency = _CURRENCY_BEFORE.search(before)
    sign = _SIGN.search(before)
    if currency:  # "$5m" is never 5 meters
        readings = frozenset({max(quantity.readings)})
        quantity = replace(quantity, unit=normalize_currency(currency[1]), readings=readings, year_style=None)
    if sign or text.startswith(" below zero", end):
        quantity = replace(quantity, readings=frozenset(-Fraction(reading) for reading in quantity.readings))
    start -= max((len(prefix[0]) for prefix in (currency, sign) if prefix), default=0)
    return replace(quantity, text=text[start:end], span=(start, end))


def _parse_digits(match: re.Match[str]) -> Fraction | str:
    """Return the value, or the text of a version number or a list such as "1.2.3" or "4,5,6"."""
    digits = match["digits"].removesuffix(":00")
    if re.fullmatch(r"\d{1,3}(?:,\d{2,3})*,\d{3}(?:\.\d+)?", digits):
        digits = digits.replace(",", "")
    if not re.fullmatch(r"\d*[.,]?\d+", digits, re.ASCII):
        return digits
    value = Fraction(digits.replace(",", "."))
    if not int(match["denominator"] or 0):
        return value
    if match["numerator"]:
        return value + Fraction(int(match["numerator"]), int(match["denominator"]))
    return value / int(match["denominator"])


def _parse_suffix(value: Fraction, match: re.Match[str], text: str) -> Quantity:
    """Read the scale, the fraction and the unit that follow a number."""
    end = match.end()
    word = match[0].lower()
    is_weak = word in _WEAK_WORDS
    readings = {value}
    can_scale = not is_weak or word in ("a", "one")
    if can_scale and (fraction := _FRACTION_AFTER.match(text, end)):
        if fraction[2] and int(fraction[2]):  # "1/2" is a half, or two numbers as in a date
            readings.add(value / int(fraction[2]))
        elif fraction[3] or (fraction[1] and not match["digits"]):
            readings = {value + Fraction(1, 2) if fraction[3] else value / _FRACTION_WORDS[fraction[1]]}
            end = fraction.end()
            is_weak = word == "a" and fraction[1] != "half"  # "a third party"
            readings |= {Fraction(_WEAK_WORDS[fraction[1]])} if is_weak else set()
    while can_scale and (scale := _SCALE.match(text, end)) and (scale[1] or match["digits"]):
        if scale[2]:
            readings.add(value * _SCALE_SUFFIXES[scale[2].lower()])
            if scale[2] == "k" or len(scale[2]) > 1:  # "4K", "9B" and "5m" need not be scaled
                readings = {value * _SCALE_SUFFIXES[scale[2].lower()]}
                end = scale.end()
            break
        readings = {reading * _SCALES[scale[1].lower()] for reading in readings}
        end = scale.end()
        is_weak = False
    unit = None
    if not is_weak or word == "one":  # "a second" need not be a duration
        unit, end = match_unit(text, end)
    year_style = None
    if match["digits"] and unit is None and readings == {value} and "." not in match[0] and value in _YEARS:
        year_style = "count" if "," in match[0] else "year"
    span = (match.start(), end)
    return Quantity(text[slice(*span)], span, frozenset(readings), unit, is_weak=is_weak, year_style=year_style)


def find_new_quantities(text: str, source: str) -> list[Quantity]:
    """Find the quantities of `text` that `source` does not have, with that value and that unit."""
    source_quantities = _index_quantities(source)
    return [
        quantity
        for quantity in parse_quantities(text)
        if not quantity.is_weak
        and not any(
            quantity.matches(other) and (not other.is_weak or other.text.lower() not in ("a", "an", "no", "per"))
            for reading in quantity.readings
            for other in source_quantities.get(reading, ())
        )
    ]


def find_missing_quantities(source: str, text: str) -> list[Quantity]:
    """Find the quantities of `source` that `text` does not have."""
    found = parse_quantities(text)
    missing: list[Quantity] = []
    denominator_start = None
    for quantity in parse_quantities(source):
        matches = [other for other in found if quantity.matches(other)]
        if not (matches or quantity.is_weak or quantity.span[0] == denominator_start):
            missing.append(quantity)
        is_fraction = quantity.joiner == "fraction" and len(quantity.readings) > 1
        if is_fraction and any(min(quantity.readings) in other.readings for other in matches):
            denominator_start = quantity.span[1] + 1  # "half" also states the denominator of "1/2"
    return missing


@lru_cache(maxsize=32)
def _index_quantities(source: str) -> dict[Fraction | str, list[Quantity]]:
    """Every sentence of a text is compared with one source, which is long for a long text."""
    index: dict[Fraction | str, list[Quantity]] = {}
    for quantity in parse_quantities(source):
        for reading in quantity.readings:
            index.setdefault(reading, []).append(quantity)
    return index
