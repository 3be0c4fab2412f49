"""One visitor's text, and each edit to it as a call of the pipeline. Nothing here knows of the page."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from ..content import InputError
from ..corpora.outlines import parse_outlines
from ..editing import item_texts
from ..result import Result
from ..text import missing_phrases
from ..text.attributes import value_of

Call = tuple[Any, dict[str, Any]]  # an input, and the options for it


def first_call(outline: str) -> Call:
    (_, row), *others = parse_outlines(outline, "outline")
    if others:
        raise InputError(f"{others[0][0]}: expected one title, found another. Start a paragraph with ##.")
    return row, {}


@dataclass(frozen=True, eq=False)  # gradio sees a change by its hash
class Draft:
    """
    Args:
        rejected: The wordings that each item has had, so that a rewrite does not come back to one.
    """

    result: Result
    locked: frozenset[int] = frozenset()
    rejected: Mapping[int, list[str]] = field(default_factory=dict)

    @property
    def texts(self) -> dict[int, str]:
        return item_texts(self.result)

    def with_lock(self, item: int, is_locked: bool) -> Self:
        return dataclasses.replace(self, locked=self.locked | {item} if is_locked else self.locked - {item})

    def followed_by(self, result: Result) -> Self:
        new = item_texts(result)
        gone = {
            item: [*self.rejected.get(item, ()), text] for item, text in self.texts.items() if text != new.get(item)
        }
        return dataclasses.replace(self, result=result, rejected={**self.rejected, **gone})

    def rewrite(self, items: list[int] | None = None) -> Call:
        """By default, every item that is not locked."""
        items = [item for item in self.result["order"] if item not in self.locked] if items is None else items
        return self.result, {"rewrite": {item: self.rejected.get(item, []) for item in items}}

    def edit(self, item: int, text: str) -> Call:
        sentences = [{"item": own, "text": text if own == item else old} for own, old in self.texts.items()]
        return {**self.result, "sentences": sentences}, {"rewrite": []}

    def move(self, item: int, step: int) -> Call:
        order = self.result["order"]
        other = order[min(max(order.index(item) + step, 0), len(order) - 1)]

        def swapped(items: list[int]) -> list[int]:
            return [{item: other, other: item}.get(own, own) for own in items]

        paragraphs = [*map(swapped, self.result.get("paragraphs", ()))] or None
        return {**self.result, "order": swapped(order), "paragraphs": paragraphs}, {"rewrite": []}

    def variants(self, count: int) -> Call:
        """Other orders of the same items. A locked sentence is kept, wherever it goes."""
        items, texts = list(self.result["items"]), self.texts
        for item in self.locked:
            # The visitor has accepted the sentence without the phrases that it lacks.
            lists = {key: items[item].get(key, []) for key in ("entities", "concepts")}
            said = {
                key: [one for one in own if not missing_phrases([value_of(one)], texts[item])]
                for key, own in lists.items()
            }
            items[item] = items[item] | said | {"text": texts[item]}
        row = {key: self.result.get(key) for key in ("title", "instruction", "paragraphs", "headings")} | {
            "items": items
        }
        return row, {"num_return_sequences": count, "reorder": True}

    def with_variant(self, variant: Result) -> Self:
        return self.followed_by({**variant, "items": self.result["items"]})
