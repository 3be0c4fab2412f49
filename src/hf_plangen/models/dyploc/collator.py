"""Padding for DYPLOC's features, which have one more dimension than the stock collators handle."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from ..padding import IGNORE_INDEX, pad, pad_lists
lazy from .processing_dyploc import DyplocProcessor

# In an `order` tensor: the items that it does not name.
REST = -1


def pad_features(features: Sequence[Mapping[str, Any]], pad_token_id: int) -> dict[str, Tensor]:
    """One batch from the features of several rows. A row that lacks a feature gets padding in its place."""
    per_item = {"input_ids": pad_token_id, "attention_mask": 0, "kept_ids": IGNORE_INDEX, "content_ids": IGNORE_INDEX}
    item_count = max(len(row["input_ids"]) for row in features)
    batch = {}
    for name in (*per_item, "prefix_ids", "sentence_end_ids", "order", "paragraph_ids", "labels", "plan_labels"):
        rows: list[Any] = [[] if row.get(name) is None else row[name] for row in features]
        if not any(map(len, rows)):
            continue
        if name in per_item:
            batch[name] = pad_lists(rows, per_item[name], item_count)
        else:
            batch[name] = pad(rows, IGNORE_INDEX)
    return batch


@dataclass
class DyplocCollator:
    """Batches the processor's features for a `Trainer`.

    Args:
        loss_only: Tell the model to leave `logits` out of evaluation too, where they cost an output layer an item.
    """

    processor: DyplocProcessor
    loss_only: bool = False

    def __call__(self, features: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        batch = pad_features(features, self.processor.pad_token_id)
        return {**batch, "loss_only": True} if self.loss_only else batch
