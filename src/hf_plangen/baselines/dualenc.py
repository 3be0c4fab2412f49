"""DualEnc's planner (Zhao, Walker and Chaturvedi, 2020): a relational GCN over the input's own graph.

Each phrase is a predicate node and an object node, and the title is their subject. The graph is encoded anew at each
step, with two bits on each predicate: whether it has been visited, and whether it was the last.
"""

from typing import Any

import torch
from torch import Tensor, nn

from ..models.ggp.plan_state import PlanState
from ..models.padding import IGNORE_INDEX

_LAYERS = 2
# Among phrases: one subject or key, one value, and a value that is the other's subject, both ways.
_LINKS = 4


class RelationalLayer(nn.Module):
    """One weight for each relation, and one for a node itself. Dense, since each beam has its own copy of the graph."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.own = nn.Linear(size, size)
        self.subject_to_predicate, self.predicate_to_subject, self.object_to_predicate, self.predicate_to_object = (
            nn.Linear(size, size, bias=False) for _ in range(4)
        )
        self.linked = nn.Linear(_LINKS * size, size, bias=False)

    def forward(self, nodes: tuple[Tensor, ...], links: Tensor, shares: Tensor) -> tuple[Tensor, ...]:
        subject, predicates, objects = nodes
        heard = (
            self.predicate_to_subject((shares * predicates).sum(2, keepdim=True)),
            self.subject_to_predicate(subject)
            + self.object_to_predicate(objects)
            + self.linked(torch.einsum("bijr,bpjh->bpirh", links, predicates).flatten(-2)),
            self.predicate_to_object(predicates),
        )
        return tuple((self.own(own) + message).relu() for own, message in zip(nodes, heard, strict=True))


class DualEncPlanner(nn.Module):
    def __init__(self, vocab_size: int, size: int, dropout: float) -> None:
        super().__init__()
        self.words, self.dropout = nn.Embedding(vocab_size, size), nn.Dropout(dropout)
        self.bits = nn.Linear(2, size, bias=False)
        self.layers = nn.ModuleList(RelationalLayer(size) for _ in range(_LAYERS))
        self.match = nn.Linear(size, size, bias=False)

    def forward(self, inputs: dict[str, Any], state: PlanState) -> Tensor:
        """The log-probability that each phrase comes next, batch x plans x phrases."""
        mask = inputs["attention_mask"].bool().any(-1)
        objects = self._embed(inputs["input_ids"].masked_fill(inputs["attention_mask"] == 0, IGNORE_INDEX))
        has_key = (inputs["key_ids"] >= 0).any(-1, keepdim=True)
        bits = self.bits(torch.stack([state.uses > 0, state.is_last], -1).to(objects.dtype))
        predicates = torch.where(has_key, self._embed(inputs["key_ids"]), objects)[:, None] + bits
        nodes = (self._embed(inputs["title_ids"])[:, None, None], predicates, objects[:, None])
        links = torch.cat([inputs["links"][..., :3], inputs["links"][..., 1:2].transpose(1, 2)], -1).to(bits.dtype)
        links = links / links.sum(2, keepdim=True).clamp(min=1)
        shares = (mask / mask.sum(-1, keepdim=True))[:, None, :, None].to(bits.dtype)
        for layer in self.layers:
            nodes = layer(nodes, links, shares)
        scores = (nodes[1] * self.match((shares * nodes[1]).sum(2, keepdim=True))).sum(-1).float()
        # Not minus infinity, which would give NaN once every phrase is visited.
        return scores.masked_fill((state.uses > 0) | ~mask[:, None], -1e9).log_softmax(-1)

    def _embed(self, ids: Tensor) -> Tensor:
        is_word = (ids >= 0)[..., None]
        return self.dropout((self.words(ids.clamp(min=0)) * is_word).sum(-2) / is_word.sum(-2).clamp(min=1))
