"""What the two ways to condition a backbone on an item have in common.

A *stream* is one item's language model running over one text.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ...acceleration.growing_cache import Memory


@dataclass
class Steps:
    """The part of a batch of texts that one pass reads. It follows what is in the cache.

    Args:
        ids: batch x steps.
        mask: It covers the cached steps too, and may pad the left.
        lengths: In place of a mask, for whole texts. Little work then goes into their padding.
        starts: For a decoder-only backbone, the steps that predict the first token of a sentence, batch x steps.
        wanted: For a decoder-only backbone, the states to compute, batch x steps x items. The others are zero.
        owners: With `keep_item_prompts`, the item that wrote each of `ids`, or a negative number for none.
    """

    ids: Tensor
    mask: Tensor | None = None
    lengths: Tensor | None = None
    starts: Tensor | None = None
    wanted: Tensor | None = None
    owners: Tensor | None = None


@dataclass
class Reading:
    """What the streams make of some steps of a text.

    Args:
        states: s_t of equation 4, batch x steps x items x hidden.
        summaries: h_i of equation 4, in the same shape, or with one step for all.
        likelihood: Computes the backbone's own score for each item, batch x steps x items.
    """

    states: Tensor
    summaries: Tensor
    likelihood: Callable[[], Tensor]


@dataclass
class Stream:
    """The stream that is to write a sentence.

    Args:
        memory: It stops one token short, which the stock loop reads itself.
        item_memory: An encoder-decoder's keys and values for cross-attention.
    """

    item: int
    encoded: Tensor
    item_mask: Tensor
    memory: Memory
    item_memory: Memory = field(default_factory=list)


class Candidates(Protocol):
    """The streams of some of a text's items. They stand still while a sentence is written, then read it in one pass."""

    items: list[int]

    def read(self, context: list[int]) -> Reading:
        """One step of one text: the step that follows `context`."""

    def take(self, stream: int) -> Stream:
        """Remove a stream, counting among those that are left."""

    def only(self, item: int) -> Candidates:
        """The stream of an item that is not among these."""


def used_lengths(mask: Tensor) -> Tensor:
    """Each row's length without the padding on its right."""
    return (mask.bool() * torch.arange(1, mask.shape[-1] + 1, device=mask.device)).amax(-1)


def left_pad(rows: Sequence[Tensor], fill: float = 0) -> Tensor:
    return pad_sequence(list(rows), batch_first=True, padding_value=fill, padding_side="left")


def spread(streams: Tensor, real: Tensor) -> Tensor:
    """streams x ... to batch x items x ..., where `real` (batch x items) marks the items that are not padding."""
    return streams.new_zeros((*real.shape, *streams.shape[1:])).index_put_((real,), streams)


def additive_mask(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """Eager attention would add a boolean mask as it is, and SDPA would convert it in every layer."""
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, torch.finfo(dtype).min)
