"""Texts against their own input: what they say of it, what they add, and what they repeat. No reference is needed."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import get_args

from nltk.stem import SnowballStemmer

from ..content import ContentItem, parse_outline
from ..result import Result, Status
from ..text import HAN, missing_phrases, split_sentences, words
from ..text.quantities import find_new_quantities
from .tally import Tally

_OPENING_WORDS = 3
_stem = lru_cache(maxsize=65536)(SnowballStemmer("english").stem)
# The package's own rules steer the search, so matching by stems is a second opinion.
_WORD = re.compile(rf"[{HAN}]|[^\W_{HAN}]+")


def tally_repetition(texts: Sequence[str]) -> dict[str, Tally]:
    def trigrams(text: str) -> list[tuple[str, ...]]:
        said = words(text)
        return list(zip(said, said[1:], said[2:], strict=False))

    def openings(text: str) -> list[tuple[str, ...]]:
        return [tuple(words(text[start:end])[:_OPENING_WORDS]) for start, end in split_sentences(text)]

    return {
        name: Tally.ratio((len(parts) - len(set(parts)), len(parts)) for parts in map(parts_of, texts))
        for name, parts_of in (("repeated_trigrams", trigrams), ("repeated_openings", openings))
    }


def tally_content(results: Sequence[Result]) -> dict[str, Tally]:
    anywhere, in_place, by_stem = zip(*map(_said, results), strict=True)
    sentences = [result["sentences"] for result in results]
    return {
        "item_coverage": Tally.share([count > 0 for count in _uses(result)] for result in results),
        "items_used_once": Tally.share([count == 1 for count in _uses(result)] for result in results),
        "aligned_sentences": Tally.share([each["item"] is not None for each in own] for own in sentences),
        "phrase_coverage": Tally.share(anywhere),
        "phrases_in_place": Tally.share(in_place),
        "phrases_in_place_by_stem": Tally.share(by_stem),
        "sentences_with_inventions": Tally.share([bool(each["invented"]) for each in own] for own in sentences),
        "invented_figures": Tally.mean(map(_new_figures, results), scale=1),
    } | _tally_statuses(results)


def _tally_statuses(results: Sequence[Result]) -> dict[str, Tally]:
    """Tally the share of sentences with each status. Results with no statuses give nothing."""
    statuses = [[sentence.get("status") for sentence in result["sentences"]] for result in results]
    if any(None in row for row in statuses):
        return {}
    return {
        f"{status}_sentences": Tally.share([found == status for found in row] for row in statuses)
        for status in get_args(Status)
    }


def _uses(result: Result) -> list[int]:
    counts = Counter(sentence["item"] for sentence in result["sentences"])
    return [counts[index] for index in range(len(result["items"]))]


def _said(result: Result) -> tuple[list[bool], list[bool], list[bool]]:
    """For each phrase: whether the text says it, whether its own item's sentences do, and the same by stems."""
    anywhere, in_place, by_stem = [], [], []
    for index, item in enumerate(result["items"]):
        phrases = ContentItem.model_validate(item).phrases
        unsaid = missing_phrases(phrases, result["generated_text"])
        own = [sentence for sentence in result["sentences"] if sentence["item"] == index]
        for phrase in phrases:
            anywhere.append(phrase not in unsaid)
            in_place.append(any(phrase in each["phrases"] and phrase not in each["missing"] for each in own))
            by_stem.append(any(_stems(phrase) in _stems(each["text"]) for each in own))
    return anywhere, in_place, by_stem


def _stems(text: str) -> str:
    return " ".join(["", *map(_stem, _WORD.findall(text.lower())), ""])


def _new_figures(result: Result) -> int:
    outline = parse_outline({key: result.get(key) for key in ("title", "instruction", "items")})
    return len(find_new_quantities(result["generated_text"], outline.source_text))
