"""Keeps a search from writing figures that its input does not hold, and steers it away from new names."""

import re
import string
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor
from transformers import LogitsProcessor

from ...text import Ending, ending, words
from ...text.inventions import FIGURE_WORDS, figure_spellings, is_figure, is_known, is_name, takes_any_capital
from ...text.phrases import NUMBER_WORDS, WORD
from .vocabulary import Vocabulary

# Enough tokens to hold the word under way, and what stands before it.
_TAIL = 32
_FIGURE_STARTS = {word[:stop] for word in (*FIGURE_WORDS, "per") for stop in range(len(word) + 1)}
_MAX_REMEMBERED_PLACES = 12


class _FactTokens:
    """The tokens of a vocabulary that can be, or begin, a figure or a name."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.pieces, mask = vocabulary.pieces, vocabulary.mask
        self.by_piece: dict[str, list[int]] = defaultdict(list)
        for token, piece in enumerate(self.pieces):
            self.by_piece[piece.lower()].append(token)
        # With no space before it, "ten" may be the end of "written". `completing` looks at those.
        self.figures = mask(
            lambda piece: (
                any(unicodedata.category(sign) in ("Nd", "No") for sign in piece)
                or any(is_figure(word[0]) for word in WORD.finditer(piece) if word.start())
            )
        )
        self.units = {sign: mask(re.compile(re.escape(sign)).search) for sign in "%$€£"}
        self.spaced = mask(lambda piece: piece.startswith(" "))
        self.letters = mask(lambda piece: re.match(" |[A-Za-z]|$", piece))
        self.names = mask(lambda piece: piece.strip() and is_name(piece.strip(), "a "))
        self.opening_names = mask(lambda piece: piece.strip() and is_name(piece.strip(), ""))
        # Where every letter has a spaced token, a space alone announces a number, or another script.
        has_spaced_letters = all(f" {letter}" in self.by_piece for letter in string.ascii_lowercase)
        self.lone_spaces = self.by_piece.get(" ", []) if has_spaced_letters else []

    def spelling(self, pieces: Iterable[str]) -> list[int]:
        return [token for piece in pieces for token in self.by_piece.get(piece, ())]

    def beginning(self, texts: Iterable[str]) -> list[int]:
        return self.spelling({text[:stop] for text in texts for stop in range(1, len(text) + 1)})

    def completing(self, letters: str) -> list[int]:
        """The tokens that would turn the end of a text into a spelled figure."""
        return self.spelling(
            word[len(letters) :] for word in FIGURE_WORDS if word.startswith(letters) and word != letters
        )


fact_tokens_for = lru_cache(maxsize=4)(_FactTokens)


class _Place(NamedTuple):
    """All that the cost of a token depends on. Most steps of a text are in one of three such places."""

    letters: str | None  # the text's last ones, if a spelled figure starts with them
    may_start_figure: bool
    is_after_tens: bool
    is_after_space: bool
    opens_sentence: bool
    is_in_word: bool
    is_in_figure: bool  # "20" on the way to "2030"
    is_in_name: bool


class Facts:
    """What one input allows its text to say.

    Args:
        source: All the words of the input.
        name_penalty: Taken from the log-probability of a token that commits the text to a new name.
    """

    def __init__(self, source: str, vocabulary: Vocabulary, allow_figures: bool, name_penalty: float) -> None:
        self.allow_figures, self.name_penalty = allow_figures, name_penalty
        self.tokens = tokens = fact_tokens_for(vocabulary)
        self.known = set(words(source))
        # From each word to the next space, since one token may hold a figure and its unit.
        typed = {chunk[word.start() :] for chunk in source.split() for word in WORD.finditer(chunk)}
        # The digits of "CO2" are no quantity.
        counted = re.sub(r"(?<=[A-Za-z])\d+\b(?![.,]\d)", "", source)
        self.standalone = set(words(counted))
        tails = {chunk[word.start() :] for chunk in counted.split() for word in WORD.finditer(chunk)}
        figures = {tail.lower() for tail in tails if re.match(r"\W*\d", tail) or is_figure(WORD.findall(tail)[0])}
        figures |= {spelling for word in WORD.findall(counted) for spelling in figure_spellings(word)}
        self.spellings = figures | {tail.lower() for tail in typed}
        self.bare_starts = tokens.beginning(figures)
        self.figures = tokens.figures.clone()
        for sign in tokens.units.keys() - self.known:
            self.figures |= tokens.units[sign]
        self.figures[tokens.beginning(f" {figure}" for figure in figures)] = False
        # A tokenizer may spell "tenuous" with the token for "ten".
        spelled = vocabulary.tokenizer([f" {tail}" for tail in tails] or [""], add_special_tokens=False)["input_ids"]
        self.figures[[ids[0] for ids in spelled if ids]] = False
        self.figures[tokens.lone_spaces] = all(spelling[0] in string.ascii_letters for spelling in self.spellings)
        names = [space + tail.lower() for tail in typed if not tail.islower() for space in ("", " ")]
        self.foreign = torch.ones_like(self.figures)
        self.foreign[tokens.beginning(names) + tokens.spelling(f" {word}" for word in self.known)] = False
        self._costs: dict[_Place, Tensor] = {}

    def constrain(self, scores: Tensor, text: str) -> None:
        """Edit the scores of the token that follows `text`."""
        head, _, last = text.rpartition(" ")
        found = list(WORD.finditer(last))
        begun = [last[word.start() :].lower() for word in found]
        onward = self.tokens.beginning(
            spelling[len(start) :] for start in begun for spelling in self.spellings if spelling.startswith(start)
        )
        head = "" if ending(head) is Ending.CLOSED else head
        unknown = [
            (word[0], f"{head} {last[: word.start()]}")
            for word in found
            if not is_known(word[0], self.known if last[: word.start()][-1:].isalpha() else self.standalone)
        ]
        letters = text[len(text.rstrip(string.ascii_letters)) :].lower()
        place = _Place(
            letters=letters if letters in _FIGURE_STARTS else None,
            may_start_figure=not re.search(r"\d[.,]?$|[A-Za-z]$", text[-3:]),
            is_after_tens=text.lower().endswith("ty-"),
            is_after_space=text.endswith(" "),
            opens_sentence=takes_any_capital(text) or ending(text.rstrip()) is Ending.CLOSED,
            is_in_word=text[-1:].isalpha(),
            is_in_figure=bool(onward) and any(is_figure(word) for word, _ in unknown),
            is_in_name=bool(onward) and any(is_name(word, before) for word, before in unknown),
        )
        if onward:
            scores -= self._costs_at(place).index_fill(0, torch.tensor(onward, device=scores.device), 0.0)
        else:
            scores -= self._costs_at(place)

    def _costs_at(self, place: _Place) -> Tensor:
        if place not in self._costs:
            if len(self._costs) == _MAX_REMEMBERED_PLACES:
                self._costs.popitem()
            costs = float(self.name_penalty) * self._new_names(place)
            self._costs[place] = (
                costs if self.allow_figures else costs.masked_fill_(self._new_figures(place), torch.inf)
            )
        return self._costs[place]

    def _new_figures(self, place: _Place) -> Tensor:
        if place.is_in_figure:
            return torch.ones_like(self.figures)
        banned = self.figures.clone()
        if place.letters is not None:
            banned[self.tokens.completing(place.letters)] = True
        if place.letters in FIGURE_WORDS:  # "forty-twos" would leave a "forty"
            banned |= self.tokens.letters & ~self.tokens.spaced
        if place.may_start_figure:
            banned[self.bare_starts] = False
        if place.is_after_tens:  # "twenty" and "five" do not make "twenty-five"
            banned[self.tokens.spelling(NUMBER_WORDS)] = True
        if place.letters == "per" and "%" not in self.known:
            banned[self.tokens.spelling([" cent"])] = True
        if self.tokens.lone_spaces and place.is_after_space:
            banned |= self.tokens.letters
        return banned

    def _new_names(self, place: _Place) -> Tensor:
        if place.is_in_name:
            return torch.ones_like(self.foreign)
        names = (self.tokens.opening_names if place.opens_sentence else self.tokens.names) & self.foreign
        return names & self.tokens.spaced if place.is_in_word else names


class FactGuard(LogitsProcessor):
    """
    Args:
        facts: One for each input. Its beams are consecutive rows.
        start: The position of the first token that is written, not given.
        ends: The tokens after which a row has ended, and needs no guard.
    """

    def __init__(self, facts: Sequence[Facts], start: int, ends: Iterable[int] = ()) -> None:
        self.facts, self.start, self.ends = facts, start, set(ends)

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        guarded = scores.clone()
        beams = len(input_ids) // len(self.facts)
        for row, tokens in enumerate(input_ids[:, self.start :][:, -_TAIL:].tolist()):
            facts = self.facts[row // beams]
            if self.ends.isdisjoint(tokens[-1:]):
                facts.constrain(guarded[row], "".join(facts.tokens.pieces[token] for token in tokens))
        # A sentence at its length limit has only one way on.
        is_stuck = guarded.amax(-1, keepdim=True).isneginf()
        return torch.where(is_stuck, scores, guarded) if is_stuck.any() else guarded
