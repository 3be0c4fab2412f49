"""A text's gold plan: each sentence's phrases, in the order that it says them."""

import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..text import Span, split_sentences, words
from ..text.attributes import format_key, parse_boolean, split_attribute, value_of
from ..text.ingredients import MODIFIERS, UNITS, bare_name, is_ingredient_line, opens_with_amount
from ..text.phrases import WORD, fold, inflections

_JOINERS = frozenset({"and", "or", "of"})
# On its own, none of these stands for an ingredient.
_VAGUE_WORDS = (
    "all purpose baking cooking black brown dark dry fat free golden green ground half heavy hot light low mix plain "
    "pan red style sweet the top white yellow"
)
_VAGUE = frozenset(_VAGUE_WORDS.split()) | MODIFIERS | UNITS - {"clove", "cloves"}
# A recipe leaves these out as often as not: "Parmesan" for "Parmesan cheese".
_OPTIONAL_HEADS = "breast cheese chop clove cube extract fillet flake half leaf meat noodle pepper sprig steak thigh"
_SHORTENED = frozenset(form for head in _OPTIONAL_HEADS.split() for form in (head, f"{head}s")) | {"halves", "leaves"}


@dataclass(frozen=True)
class Group:
    """
    Args:
        span: A sentence that says some phrases, and those after it that say none.
        mentions: Each phrase, in order, with those of its words that the sentence has: "oil" for "2 tbsp olive oil".
    """

    span: Span
    mentions: dict[str, str]


@dataclass(frozen=True)
class _Match:
    phrase: str
    wording: str
    first: int
    stop: int
    rank: tuple[int, bool, bool]  # its length, whether it is the whole name, and whether it ends on the head word


def find_groups(phrases: Sequence[str], text: str) -> list[Group]:
    """The groups of `text`, which together cover it. There are none if it says no phrase."""
    sentences = split_sentences(text)
    found = list(WORD.finditer(text))
    starts = [start for start, _ in sentences]
    sentence_of = [bisect.bisect_right(starts, word.start()) - 1 for word in found]
    places: dict[str, set[int]] = defaultdict(set)
    for place, word in enumerate(found):
        places[fold(word[0])].add(place)
    lines = sum(map(is_ingredient_line, phrases))
    is_recipe = lines > 0 and 4 * lines >= len(phrases)
    matches = [match for phrase in dict.fromkeys(phrases) for match in _matches(phrase, places, is_recipe)]
    mentions: dict[int, dict[str, str]] = defaultdict(dict)
    for match in _settle([match for match in matches if sentence_of[match.first] == sentence_of[match.stop - 1]]):
        mentions[sentence_of[match.first]].setdefault(match.phrase, match.wording)
    # Sentences before the first phrase have no group before them, so they join the first.
    firsts = [0, *list(mentions)[1:]]
    stops = [*firsts[1:], len(sentences)]
    return [
        Group((sentences[first][0], sentences[stop - 1][1]), said)
        for first, stop, said in zip(firsts, stops, mentions.values(), strict=False)
    ]


def _runs(name: list[str], places: dict[str, set[int]]) -> Iterator[tuple[int, int, int]]:
    """Each longest stretch of `name` that the text has: its start and stop in the name, and its start in the text."""
    hits = [{place for form in inflections(word) for place in places.get(form, ())} for word in name]
    for start, starts in enumerate(hits):
        for place in sorted(starts):
            if not (start and place - 1 in hits[start - 1]):
                stop = start + 1
                while stop < len(name) and place + stop - start in hits[stop]:
                    stop += 1
                yield start, stop, place


def _matches(phrase: str, places: dict[str, set[int]], is_recipe: bool) -> list[_Match]:
    key, value = split_attribute(phrase)
    if key is not None and parse_boolean(phrase) is not None:
        return _match_boolean(phrase, format_key(key), places)
    is_ingredient = key is None and (is_recipe or is_ingredient_line(phrase))
    # Only an amount shows that the words before a name can go: "2 cold eggs" names eggs, and "cold war" no war.
    shorter = [bare_name(value)] if key is None and opens_with_amount(value) else []
    for name in [bare_name(value)] if is_ingredient else [value, *shorter]:
        folded = words(name)
        runs = list(_runs(folded, places))
        size = len(folded)
        whole = [_Match(phrase, name, at, at + size, (size, True, True)) for a, b, at in runs if b - a == size]
        if is_ingredient:
            return whole + _shortenings(phrase, name, [run for run in runs if run[1] - run[0] < size], bool(whole))
        if whole:
            return whole
    return []


def _match_boolean(phrase: str, key: str, places: dict[str, set[int]]) -> list[_Match]:
    """A text states a boolean by its polarity, so the longest runs of its key's words mark where it stands."""
    key_words = words(key)
    runs = [
        (stop - start, position)
        for start, stop, position in _runs(key_words, places)
        if any(len(word) > 3 for word in key_words[start:stop]) or stop - start == len(key_words)
    ]
    longest = max((length for length, _ in runs), default=0)
    value = value_of(phrase)
    return [_Match(phrase, value, at, at + length, (length, True, True)) for length, at in runs if length == longest]


def _shortenings(phrase: str, name: str, runs: list[tuple[int, int, int]], is_said_whole: bool) -> list[_Match]:
    typed, folded = list(WORD.finditer(name)), words(name)
    matches = []
    for start, stop, place in runs:
        while start < stop and folded[start] in _JOINERS:
            start, place = start + 1, place + 1
        while start < stop and folded[stop - 1] in _JOINERS:
            stop -= 1
        telling = [word for word in folded[start:stop] if word not in _VAGUE and word.isalpha() and len(word) > 2]
        has_head = stop == len(folded) or folded[stop] in ("and", "or")
        if telling and (has_head or not telling[-1].endswith(("ed", "ing"))):
            wording = name[typed[start].start() : typed[stop - 1].end()]
            matches.append(_Match(phrase, wording, place, place + stop - start, (stop - start, False, has_head)))
    # "Chicken" is not the chicken broth if the text also has "broth".
    if folded and folded[-1] not in _SHORTENED and (is_said_whole or any(match.rank[2] for match in matches)):
        return [match for match in matches if match.rank[2]]
    return matches


def _settle(matches: list[_Match]) -> list[_Match]:
    """Give each stretch of text to one phrase, and return the winners in text order. Attributes may share one."""
    winners = [match for match in matches if split_attribute(match.phrase)[0]]
    rivals: dict[tuple[int, int], list[_Match]] = defaultdict(list)
    for match in matches:
        if not split_attribute(match.phrase)[0]:
            rivals[match.first, match.stop].append(match)
    taken: set[int] = set()
    placed: set[str] = set()
    for first, stop in sorted(rivals, key=lambda span: (span[0] - span[1], span)):
        if taken.isdisjoint(range(first, stop)):
            # Of two kinds of sugar, a second "sugar" is the one that has not had its turn.
            winner = max(rivals[first, stop], key=lambda match: (match.rank[2], match.phrase not in placed, match.rank))
            winners.append(winner)
            taken.update(range(first, stop))
            placed.add(winner.phrase)
    return sorted(winners, key=lambda match: match.first)
