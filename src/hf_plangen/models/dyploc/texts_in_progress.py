"""A text that is being written by sentence, and its choice of the next item."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

from torch import Tensor

from ...content import ContentItem
from .conditioning import Candidates, Reading, Stream
from .fact_guard import Facts

Order = list[int | None]


@dataclass(kw_only=True)
class Text:
    row: int
    items: dict[int, ContentItem]
    kept: list[list[int]] | None
    facts: Facts | None
    slots: Order  # the items to come, with None where the scorer chooses
    wording_rank: int  # which beam to keep for the first sentence
    room: float
    sentences: list[tuple[int, list[int]]] = field(default_factory=list)

    def tokens(self) -> list[int]:
        return [token for _, tokens in self.sentences for token in tokens]

    def add(self, item: int, tokens: list[int], is_whole: bool) -> None:
        self.room -= len(tokens)
        self.sentences.append((item, tokens))
        if not is_whole or self.room <= 0:
            self.slots.clear()


@dataclass(kw_only=True)
class ScoredText(Text):
    """A text whose items the plan scorer orders as it goes.

    Args:
        parts: The items that are not pinned. Each part is used up before the next.
        paragraph_of: For each item, a number. Where it changes, the model no longer reads the text before.
        plan_rank: Which plan to follow, counting from the scorer's favourite.
        rankings: After each order so far, how the scorer ranks the next items. An input's variants share it, so that
            two ranks never give one plan, however their sentences differ.
        item_prompts: With `keep_item_prompts`, each item's prompt, which stays before its sentence in the context.
    """

    parts: list[Candidates]
    plan_rank: int
    rankings: dict[tuple[int, ...], list[int]]
    paragraph_of: dict[int, int]
    item_prompts: dict[int, list[int]]
    context_from: int = 0

    def context(self, limit: int) -> list[int]:
        """The tokens that the model reads. Past `limit`, half of that: whole sentences, if the last one fits."""
        pieces = [self.item_prompts.get(item, []) + sentence for item, sentence in self.sentences]
        tokens = list(itertools.chain(*pieces))
        if self._starts_paragraph():  # a model copies its own faults, which would pile up over a long text
            self.context_from = len(tokens)
        if len(tokens) - self.context_from > limit:
            earliest = len(tokens) - limit // 2
            starts = itertools.accumulate(map(len, pieces[:-1]))
            self.context_from = next((start for start in starts if start >= earliest), earliest)
        return tokens[self.context_from :]

    def _starts_paragraph(self) -> bool:
        item = next(part.items[0] for part in self.parts if part.items) if self.slots[0] is None else self.slots[0]
        return bool(self.sentences) and self.paragraph_of[item] != self.paragraph_of[self.sentences[-1][0]]

    def choose_item(self, context: list[int], score: Callable[[Reading], Tensor]) -> Stream:
        pinned = self.slots.pop(0)
        if pinned is None and not self.parts[0].items:
            del self.parts[0]
        streams = self.parts[0] if pinned is None else self.parts[0].only(pinned)
        self.plan_rank, rank = divmod(self.plan_rank, len(streams.items))
        so_far = tuple(item for item, _ in self.sentences)
        ranked = self.rankings.setdefault(so_far, ranking(streams, context, score))
        return streams.take(streams.items.index(ranked[rank]))


def ranking(streams: Candidates, context: list[int], score: Callable[[Reading], Tensor]) -> list[int]:
    places = score(streams.read(context))[0, 0].argsort(descending=True, stable=True)
    return [streams.items[place] for place in places.tolist()]
