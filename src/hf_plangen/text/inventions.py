"""The figures and names that a text has and its input does not."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence, Set
from functools import lru_cache

from .attributes import format_key
from .phrases import NUMBER_WORDS, WORD, fold, in_dictionary, inflections, stem, stems, words
from .quantities import find_month_names, find_new_quantities, locate_in_original, normalize_symbols, parse_quantities
from .sentences import Span, opens_sentence, split_sentences

_MAX_VALUE_WORDS = 8
_AMOUNTS = (
    "dozen",
    "ten",
    "hundred",
    "thousand",
    "million",
    "billion",
    "trillion",
    "third",
    "quarter",
    "fifth",
    "tenth",
)
_DECADES = [word.removesuffix("y") + "ies" for word in NUMBER_WORDS if word.endswith("ty")]
_PLURALS = [word + "s" for word in _AMOUNTS]
# "One" is more often a pronoun.
FIGURE_WORDS = frozenset([*NUMBER_WORDS, *_AMOUNTS, *_PLURALS, *_DECADES, "half", "twice", "percent", "per cent"]) - {
    "one"
}

# Abbreviations that are no prefix of their word, or are too short to count as one.
_ABBREVIATIONS = {
    "st": ("street", "saint"),
    "rd": ("road",),
    "ln": ("lane",),
    "blvd": ("boulevard",),
    "dr": ("doctor", "drive"),
    "mt": ("mount",),
    "ltd": ("limited",),
    "weds": ("wednesday",),
    "wifi": ("wi", "fi"),
    "xmas": ("christmas",),
    "c": ("celsius",),
    "f": ("fahrenheit",),
}
_MIN_PREFIX_LENGTH = 3
_PREFIXES = frozenset({"un", "re", "de", "co", "non", "pre", "mis", "dis", "anti", "multi", "eco", "bio"})
# The dictionary has only nouns, verbs, adjectives and adverbs.
_CLOSED_CLASS = (
    "against albeit although amid amidst among amongst another any anybody anyone anything atop beneath beside besides "
    "both could despite during each either every everybody everyone everything few from hello her hers herself him "
    "himself his into itself may might mine mrs must myself neither nobody none nor nothing okay one oneself onto "
    "ought ours ourselves per shall should since somebody someone something such than theirs them themselves "
    "throughout toward towards unless unlike until upon versus via whatever whereas whether which whichever whilst "
    "who whoever whom whose within without would yes yours yourself"
)
_FUNCTION_WORDS = frozenset(_CLOSED_CLASS.split())
# Abbreviated days and months that are dictionary words too.
_CALENDAR = frozenset({"mon", "wed", "sat", "sun", "jan", "mar", "sept"})


def is_figure(word: str) -> bool:
    return word[0].isdigit() or word.lower().partition("-")[0] in FIGURE_WORDS


def figure_spellings(word: str) -> set[str]:
    """Other ways to write a word of the input, if it is a figure: "12" and "twelve", "5,000" and "5000"."""
    folded = fold(word)
    if folded == "%":
        return {"percent", "per cent"}
    if not is_figure(word):
        return set()
    if not (folded.isascii() and folded.isdigit() and len(folded) < 16):
        return set(inflections(folded) & FIGURE_WORDS)
    names = {value: name for name, value in NUMBER_WORDS.items()}
    number = int(folded)
    spelled = names.get(number) or (number < 100 and f"{names[number - number % 10]}-{names[number % 10]}")
    is_year = parse_quantities(word)[0].year_style == "year"  # "2,030" would turn it into a count
    return {folded} if is_year else {folded, spelled or f"{number:,}"}


def is_name(word: str, before: str) -> bool:
    """A name is told by its capital letter. `before` is the part of the sentence that leads up to it."""
    if not word[0].isupper() or re.fullmatch("I|[A-Z][a-z]+n['’]t", word):
        return False
    if takes_any_capital(before):
        is_acronym = len(word) > 1 and word.isupper()
        return not in_dictionary(word.lower()) and (is_acronym or in_dictionary(word)) and not opens_sentence(word)
    return True


def takes_any_capital(before: str) -> bool:
    return bool(re.search(r"""(?:^\W*|[:("“]\s*)$""", before))


def is_known(word: str, source_words: Set[str]) -> bool:
    return not source_words.isdisjoint(inflections(fold(word)))


def is_expansion(word: str, source_words: Set[str]) -> bool:
    """Whether a folded word of the source abbreviates `word`, as "tue" does "Tuesday"."""
    folded = fold(word)
    prefixes = (folded[:stop] for stop in range(_MIN_PREFIX_LENGTH, len(folded)))
    if any(prefix in source_words and (prefix in _CALENDAR or not in_dictionary(prefix)) for prefix in prefixes):
        return True
    return any(folded in expansions for short, expansions in _ABBREVIATIONS.items() if short in source_words)


@lru_cache(maxsize=32)
def _words_of(source: str) -> frozenset[str]:
    """Each sentence of a text asks, and a long text has a long source."""
    source = normalize_symbols(source)
    return frozenset([*words(source), *words(format_key(source)), *find_month_names(source)])


def invented_words(sentence: str, source: str) -> list[str]:
    """Find the quantities and the names in `sentence` that `source` does not have. Neighbors are joined."""
    known = _words_of(source)
    normalized = normalize_symbols(sentence)
    spans = [quantity.span for quantity in find_new_quantities(normalized, source)]
    quantity_spans = [quantity.span for quantity in parse_quantities(normalized) if not quantity.is_weak]
    sentence_starts = [0, *(start for start, _ in split_sentences(normalized))]  # an item may have several sentences
    for match in WORD.finditer(normalized):
        word = match[0]
        before = normalized[sentence_starts[bisect_right(sentence_starts, match.start()) - 1] : match.start()]
        if any(start <= match.start() < end for start, end in quantity_spans):
            is_new = word.lower() in ("percent", "per cent") and "%" not in known
        else:
            is_new = (is_figure(word) or _is_name_in_sentence(word, before)) and not (
                is_known(word, known) or is_expansion(word, known) or _is_known_ordinal(word, known)
            )
        if is_new:
            spans.append(match.span())
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and normalized[joined[-1][1] : start] in ("", " ", "-", ".", "/"):
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return list(dict.fromkeys(sentence[slice(*locate_in_original(sentence, span))] for span in joined))


def _is_name_in_sentence(word: str, before: str) -> bool:
    """Like `is_name`, which also judges single tokens. A whole opening word is a name if it is no English word."""
    if is_name(word, before):
        return True
    lowercase = word.lower()
    if not (word.istitle() and word.isalpha() and len(word) > 2) or opens_sentence(word):
        return False
    is_compound = any(
        (lowercase[:cut] in _PREFIXES or (cut > 2 and in_dictionary(lowercase[:cut])))
        and in_dictionary(lowercase[cut:])
        for cut in range(2, len(lowercase) - 3)
    )
    is_derived = lowercase.endswith(("ing", "ly", "ed", "ers", "tion", "ness", "ful", "ity", "ism"))
    return not (in_dictionary(lowercase) or lowercase in _FUNCTION_WORDS or is_compound or is_derived)


def _is_known_ordinal(word: str, source_words: Set[str]) -> bool:
    return {"third": "3", "fifth": "5", "tenth": "10", "quarter": "q"}.get(word.lower()) in source_words


def known_spans(said: Sequence[str], known: Set[str]) -> Iterator[slice]:
    """Where the stems `said` spell one of the `known` values. The longest comes first, and they do not overlap."""
    start = 0
    while start < len(said):
        stops = range(min(len(said), start + _MAX_VALUE_WORDS), start, -1)
        stop = next((stop for stop in stops if " ".join(said[start:stop]) in known), None)
        if stop is not None:
            yield slice(start, stop)
        start = stop or start + 1


def known_values_in(sentence: str, source: str, known: Set[str]) -> list[str]:
    """The `known` values that `sentence` says with a word that `source` does not have."""
    found, said = list(WORD.finditer(sentence)), stems(sentence)
    given = {*map(stem, _words_of(source)), "and", "or", "of"} if known else set()
    new = [span for span in known_spans(said, known) if not given.issuperset(said[span])]
    return [sentence[found[span.start].start() : found[span.stop - 1].end()] for span in new]
