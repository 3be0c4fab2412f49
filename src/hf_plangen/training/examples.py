"""Prepared rows as training examples: split into windows of whole sentences, and given fresh noise in each epoch."""

import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ..content import InputError, Target, parse_outline, parse_reference
from ..corpora.files import read_rows
from ..models.dyploc.processing_dyploc import DyplocProcessor
from .noise import ItemNoise
from .planner import read_gold


@dataclass(frozen=True)
class Excerpt:
    """The part of a row's text from its `first` target up to, and without, its `stop`th."""

    row: int
    first: int
    stop: int


class TrainingExamples(torch.utils.data.Dataset):
    """
    Args:
        rows: Prepared rows.
        max_items, max_target_tokens: A text is split into windows of whole sentences that fit both, with their items.
        single_sentences: Make each sentence an example of its own. That costs one decoder pass a token, not one for
            each item, so it is the cheap way to teach the backbone to realise an item. It teaches no planning.
        noise: Left out, items are as prepared.
    """

    def __init__(
        self,
        rows: Sequence[Mapping[str, Any]],
        processor: DyplocProcessor,
        *,
        max_items: int = 10,
        max_target_tokens: int = 200,
        single_sentences: bool = False,
        noise: ItemNoise | None = None,
        seed: int = 0,
    ) -> None:
        self.rows, self.processor, self.noise, self.seed = rows, processor, noise, seed
        self.epoch = 0
        self.excerpts: list[Excerpt] = []
        self.sentence_count = 0
        for index, row in enumerate(rows):
            parse_outline(row, f"row {index}")
            text, targets = parse_reference(row, f"row {index}")
            self.sentence_count += len(targets)
            first = 0
            while first < len(targets):
                stop = first
                token_count = 0
                position = targets[first].start
                for target in targets[first : first + (1 if single_sentences else max_items)]:
                    token_count += len(processor.encode_text(text[position : target.end]))
                    if token_count > max_target_tokens:
                        break
                    stop += 1
                    position = target.end
                if stop > first:
                    self.excerpts.append(Excerpt(index, first, stop))
                first = max(stop, first + 1)  # a sentence that exceeds the limit by itself is skipped
        if not self.excerpts:
            raise InputError(
                f"expected a text with a sentence that fits in {max_target_tokens} tokens, found none in {len(rows)} "
                "rows. Add rows, or raise max_target_tokens."
            )

    def describe(self) -> str:
        kept = sum(excerpt.stop - excerpt.first for excerpt in self.excerpts)
        return (
            f"{len(self):,} examples from {len(self.rows):,} texts; "
            f"{self.sentence_count - kept:,} of {self.sentence_count:,} sentences exceed a window, and are left out"
        )

    def __len__(self) -> int:
        return len(self.excerpts)

    def __getitem__(self, index: int) -> dict[str, Any]:
        excerpt = self.excerpts[index]
        row = self.rows[excerpt.row]
        outline = parse_outline(row)
        text, all_targets = parse_reference(row)
        targets = all_targets[excerpt.first : excerpt.stop]
        sentences = {target.item: text[target.start : target.end] for target in targets}
        # An item that the text never realises stays: it teaches the scorer to pass one over.
        unrealised = set(range(len(outline.items))) - {target.item for target in all_targets}
        title, items, rng = outline.title, [outline.items[item] for item in sentences], None
        if self.noise is not None:
            # Seeded by place, so that a resumed run, or another process, sees the same example.
            rng = random.Random(f"{self.seed} {self.epoch} {index}")
            title, items = self.noise(title, items, list(sentences.values()), rng)
        offset, kept = targets[0].start, list(sentences)
        example = {
            "title": title,
            "instruction": outline.instruction,
            "items": items + [outline.items[item] for item in sorted(unrealised)],
            "text": text[offset : targets[-1].end],
            "targets": [
                Target(start=target.start - offset, end=target.end - offset, item=kept.index(target.item))
                for target in targets
            ],
        }
        return self.processor.encode_row(example, with_labels=True, where=f"row {excerpt.row}", rng=rng)


def is_for_ggp(row: Any) -> bool:
    return isinstance(row, Mapping) and any(row.get(key) is not None for key in ("phrases", "gold_plan"))


def read_prepared(paths: Iterable[str | Path], for_ggp: bool | None = None) -> list[dict[str, Any]]:
    """The rows of prepared files, all for one method: by default, the one that the first is for.

    A bad one is named by file and line, before any time goes into training.
    """
    rows = [placed for path in paths for placed in read_rows(path)]
    for where, row in rows:
        if is_for_ggp(rows[0][1]) if for_ggp is None else for_ggp:
            read_gold(row, where)
            continue
        if isinstance(row, Mapping):
            parse_reference(row, where)
        parse_outline(row, where)
    return [row for _, row in rows]
