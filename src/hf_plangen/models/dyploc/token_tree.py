"""Every stream of a text in one row of a decoder-only LM.

The title and the finished sentences are the *trunk*. Where a sentence starts, each item forks a *branch* from it: the
item's prompt, then that sentence. A token attends to the trunk before its fork, and to its own branch. With
`keep_item_prompts`, the branch that wrote a sentence becomes part of the trunk, prompt included.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from ...acceleration.growing_cache import GrowingCache, Memory
from .conditioning import left_pad

TRUNK = -1
PADDING = -2


class Node(NamedTuple):
    token: int
    position: int
    branch: int
    fork: int  # how many tokens of the trunk it attends to


@dataclass(frozen=True)
class Tip:
    """Where one row's tree grows next."""

    trunk_length: int = 0
    sentences: int = 0  # how many have started
    unfinished: tuple[int, ...] = ()  # the last one's tokens, which are not on the trunk yet


@dataclass
class Growth:
    """The nodes that one row adds in one pass."""

    tip: Tip
    nodes: list[Node] = field(default_factory=list)
    readouts: list[tuple[int, int, int]] = field(default_factory=list)  # a step, an item, and the node with its state
    prompts: list[tuple[int, int, int, int]] = field(default_factory=list)  # a step, an item, and its range of nodes
    promoted_branches: list[int] = field(default_factory=list)  # these join the trunk

    def extend_trunk(self, tokens: Sequence[int]) -> None:
        start = self.tip.trunk_length
        self.nodes += [Node(token, at, TRUNK, at + 1) for at, token in enumerate(tokens, start)]
        self.tip = Tip(start + len(tokens), self.tip.sentences)

    def read(
        self, step: int, token: int, starts: bool, prompts: Sequence[list[int]], items: Sequence[int], owner: int = -1
    ) -> None:
        """Give `items` a state at `step`. The first step of a text only starts it, and its token is not read.

        If `token` ends a sentence and `owner` is not negative, that item's branch joins the trunk.
        """
        sentence = (*self.tip.unfinished, token) if self.tip.sentences else ()
        if starts and sentence and owner >= 0:
            self.promoted_branches.append(self.tip.sentences * len(prompts) + owner)
            self.tip = Tip(self.tip.trunk_length + len(prompts[owner]) + len(sentence) - 1, self.tip.sentences)
            sentence = (token,)
        if starts := starts or not self.tip.sentences:
            self.extend_trunk(sentence)
        self.tip = Tip(self.tip.trunk_length, self.tip.sentences + starts, () if starts else sentence)
        fork = self.tip.trunk_length
        for item in items:
            branch, prompt = self.tip.sentences * len(prompts) + item, prompts[item]
            if starts:
                self.prompts.append((step, item, len(self.nodes), len(self.nodes) + len(prompt)))
                self.nodes += [Node(piece, at, branch, fork) for at, piece in enumerate(prompt, fork)]
            else:
                self.nodes.append(Node(token, fork + len(prompt) + len(sentence) - 1, branch, fork))
            self.readouts.append((step, item, len(self.nodes) - 1))


def as_tensor(growths: Sequence[Growth], device: torch.device) -> Tensor:
    """batch x nodes x the four fields of `Node`."""
    width = max(len(growth.nodes) for growth in growths)
    padding = Node(0, 0, PADDING, 0)
    return torch.tensor([growth.nodes + [padding] * (width - len(growth.nodes)) for growth in growths], device=device)


def promote_branches(nodes: Tensor, growths: Sequence[Growth]) -> None:
    """Relabel, in place, the nodes (batch x nodes x 4) of each row's promoted branches as trunk."""
    for branches, growth in zip(nodes[..., 2], growths, strict=True):
        if growth.promoted_branches:
            branches[torch.isin(branches, branches.new_tensor(growth.promoted_branches))] = TRUNK


def block_mask(queries: Tensor, keys: Tensor) -> Tensor:
    """Which of the nodes `keys` each of the nodes `queries` attends to, batch x queries x keys."""
    _, position, branch, fork = queries[:, :, None].unbind(-1)
    _, key_position, key_branch, _ = keys[:, None].unbind(-1)
    return torch.where(key_branch == branch, key_position <= position, (key_branch == TRUNK) & (key_position < fork))


class TreeCache(GrowingCache):
    """The keys and values of a batch of trees, one to a row.

    Attributes:
        nodes: What each key stands for, as `as_tensor` gives it.
        steps: How many steps of the text have been read.
        carried: Whatever else a row's next step needs. Beam search reorders it with the rest.
    """

    def __init__(self) -> None:
        super().__init__()
        self.nodes = torch.empty(0)
        self.tips: list[Tip] = []
        self.steps = 0
        self.carried: dict[str, Tensor] = {}

    @classmethod
    def from_memories(cls, memories: Sequence[Memory], copies: int, steps: int) -> TreeCache:
        """Each memory as the trunk of a tree that has not forked yet."""
        cache = cls()
        cache.fill(memories, copies)
        lengths = [memory[0][0].shape[1] for memory in memories for _ in range(copies)]
        positions = left_pad([torch.arange(length, device=memories[0][0][0].device) for length in lengths], -1)
        branches = torch.where(positions < 0, PADDING, TRUNK)
        cache.nodes = torch.stack([torch.zeros_like(positions), positions, branches, positions + 1], -1)
        cache.tips, cache.steps = [Tip(length) for length in lengths], steps
        return cache

    def drop_finished_branches(self, current: Tensor) -> None:
        """Keep the trunk, and the branches from each row's number in `current` on."""
        branches = self.nodes[..., 2]
        kept = (branches == TRUNK) | (branches >= current[:, None])
        places = kept.argsort(dim=-1, descending=True, stable=True)[:, : int(kept.sum(-1).max())]
        self.nodes = self.nodes.take_along_dim(places[..., None], 1)
        self.take_steps(places)

    def keep_first_nodes(self, count: int) -> None:
        self.crop(count - self.nodes.shape[1])
        self.nodes = self.nodes[:, :count]

    def reorder_cache(self, beam_idx: Tensor) -> None:
        self.keep_texts(beam_idx)

    def keep_texts(self, texts: Tensor) -> None:
        """Text i becomes the former text `texts[i]`, and the others are dropped."""
        self.take_rows(texts)
        self.nodes = self.nodes[texts]
        self.tips = [self.tips[row] for row in texts.tolist()]
        self.carried = {name: rows[texts] for name, rows in self.carried.items()}
