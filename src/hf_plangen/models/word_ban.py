"""`banned_words`: keeps a search from writing a word or a phrase, in any case or inflection."""

import reprlib
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessor

from ..content import InputError, Outline
from ..text import words
from ..text.phrases import inflections
from .plain_text import plain_text_for

# A search takes at most twice its beams from a row, and a sampler's top-k is rarely wider than this.
_MIN_CHECKED = 64
_TOKENS_PER_WORD = 8


class BannedWords:
    """It asks the matcher that reports `missing` about each likely token, so no way to spell a word gets past it."""

    def __init__(self, banned: Any, tokenizer: Any) -> None:
        is_list = isinstance(banned, list | tuple | set | frozenset)
        if not (is_list and all(isinstance(entry, str) and words(entry) for entry in banned)):
            raise InputError(
                f'banned_words: expected a list of words, found {reprlib.repr(banned)}. Write ["however", "in fact"].'
            )
        self.text, self.eos = plain_text_for(tokenizer), tokenizer.eos_token_id
        self.endings: dict[str, list[tuple[str, list[frozenset[str]]]]] = {}
        for entry in banned:
            *others, last = map(inflections, words(entry))
            for form in last:
                self.endings.setdefault(form, []).append((entry, others))
        self.span = max((len(words(entry)) for entry in banned), default=0) + 1
        self.piece = lru_cache(maxsize=None)(self._piece)
        self._anchor = self.text.encode("a", leading_space=False)

    def _piece(self, token: int) -> str:
        return self.text.decode([*self._anchor, token])[1:]

    def found(self, said: Sequence[str], stop: int) -> str | None:
        """The banned entry that ends with the word before `stop`."""
        for entry, others in self.endings.get(said[stop - 1], ()):
            before = said[max(stop - 1 - len(others), 0) : stop - 1]
            if len(before) == len(others) and all(word in forms for word, forms in zip(before, others, strict=True)):
                return entry
        return None

    def find_in(self, text: str) -> str | None:
        """Return the first banned entry that `text` contains."""
        text_words = words(text)
        return next(filter(None, (self.found(text_words, stop + 1) for stop in range(len(text_words)))), None)

    @property
    def single_words(self) -> list[str]:
        """Every form of each entry that is one word."""
        return [form for form, entries in self.endings.items() if any(not others for _, others in entries)]

    def check(self, outline: Outline, row: int, kept: Iterable[int] = ()) -> None:
        for index in sorted(set(range(len(outline.items))) - set(kept)):
            for phrase in outline.items[index].phrases:
                if entry := self.find_in(phrase):
                    raise RowError(
                        row, f"expected no banned word in a phrase, found {entry!r} in {phrase!r}. Remove one of them."
                    )


class RowError(InputError):
    """About one row of a batch, whose place in a file only the caller knows."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(f"input {row}: {problem}")
        self.row, self.problem = row, problem


class WordBan(LogitsProcessor):
    """
    Args:
        sources: The words of each input. Its beams are consecutive rows.
        start: The position of the first token that is written, not given.
        samples: Whether any token can be drawn. The unlikely ones, which are not checked, are then ruled out.
    """

    def __init__(self, banned: BannedWords, sources: Sequence[str], start: int, samples: bool) -> None:
        self.banned, self.start, self.samples = banned, start, samples
        # With "car" banned, "carpool" may still have to be spelled from its token.
        self.stems = [
            {word[:stop] for word in set(words(source)) for stop in range(1, len(word)) if word not in banned.endings}
            for source in sources
        ]

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        scores, beams = scores.clone(), len(input_ids) // len(self.stems)
        count = _MIN_CHECKED if self.samples else max(2 * beams, 8)
        for row, tail in enumerate(input_ids[:, self.start :][:, -_TOKENS_PER_WORD * self.banned.span :].tolist()):
            self._constrain(scores[row], tail, self.stems[row // beams], count)
        return scores

    def _constrain(self, scores: Tensor, tail: list[int], stems: set[str], count: int) -> None:
        text, checked, allowed = self.banned.text.decode(tail), 0, list[int]()
        recent = " ".join(text.split(" ")[-self.banned.span :])
        settled = max(len(words(recent)) - 2, 0)  # a token can still change the last two: "twenty" to "twenty-one"
        while len(allowed) < count and checked < len(scores):
            top = scores.topk(min(len(scores), max(4 * checked, count)))
            tokens = [token for token in top.indices[top.values > -torch.inf].tolist() if token not in allowed]
            refused: list[int] = []
            for token in tokens:
                piece = self.banned.piece(token)
                is_split = "\ufffd" in recent[-1:]  # a character that takes several tokens
                after = (
                    self.banned.text.decode([*tail, token])[len(text) - len(recent) :] if is_split else recent + piece
                )
                is_open = token != self.banned.eos and after[-1:].isalnum()
                (allowed if self._is_clean(after, settled, stems if is_open else set()) else refused).append(token)
            scores[refused] = -torch.inf
            checked = len(scores) if top.values[-1] == -torch.inf else len(top.indices)
        if self.samples:
            kept = scores[allowed]
            scores.fill_(-torch.inf)[allowed] = kept

    def _is_clean(self, text: str, settled: int, stems: set[str]) -> bool:
        said = words(text)
        stop = len(said) - bool(said and said[-1] in stems)
        return not any(self.banned.found(said, end + 1) for end in range(settled, stop))
