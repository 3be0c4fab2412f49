"""The grouping copynet (equation 5): at each step it copies a phrase, closes the group, or ends the plan."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .configuration_ggp import GGPConfig
from .layers import DecoderLayer, KeysAndValues
from .plan_ids import FIRST_PHRASE
from .plan_state import PlanState

_PROGRESS_FEATURES = 8
_OWN_FEATURES = 4
# A phrase's edges from the last phrase, from the open group, and from the phrases that are still to come.
_VIEWPOINTS = 3


class EncodedPhrases(NamedTuple):
    """
    Args:
        states: batch x (1 + phrases) x width. The first is the title's.
        edges: batch x phrases x phrases x features.
        mask: batch x phrases.
    """

    states: Tensor
    edges: Tensor
    mask: Tensor


class Memory(NamedTuple):
    """What every step reads, and none changes."""

    encoded: EncodedPhrases
    keys: Tensor
    layers: list[KeysAndValues]


class CopyDecoder(nn.Module):
    def __init__(self, config: GGPConfig, edge_size: int) -> None:
        super().__init__()
        size, self.pair_size = config.hidden_size, config.hidden_size // 2
        self.step = nn.Sequential(nn.Linear(2 * size, size), nn.Dropout(config.dropout))
        self.progress = nn.Linear(_PROGRESS_FEATURES, size)
        self.layers = nn.ModuleList(
            DecoderLayer(size, config.num_attention_heads, config.dropout) for _ in range(config.decoder_layers)
        )
        self.norm = nn.LayerNorm(size)
        self.stop = nn.Linear(size, FIRST_PHRASE)
        self.copy_query, self.copy_key = (nn.Linear(size, 2 * self.pair_size) for _ in range(2))
        self.pair = nn.Linear(_VIEWPOINTS * edge_size + _OWN_FEATURES, self.pair_size)
        self.pair_score = nn.Linear(self.pair_size, 1)

    def memorize(self, encoded: EncodedPhrases) -> Memory:
        layers = [layer.cross_attention.memorize(encoded.states) for layer in self.layers]  # type: ignore[union-attr,operator]
        return Memory(encoded, self.copy_key(encoded.states[:, 1:]), layers)

    def forward(
        self, memory: Memory, state: PlanState, covers: Tensor, past: list[KeysAndValues] | None = None
    ) -> tuple[Tensor, list[KeysAndValues]]:
        """The logits of the step after each of `state`'s plans, batch x plans x (3 + phrases), and the new `past`.

        Args:
            covers: For each input, whether the plan is known to hold every phrase.
            past: In a search, each layer's earlier steps. Without it, the plans are the prefixes of one plan.
        """
        states, edges, mask = memory.encoded
        unused = (state.uses == 0) & mask[:, None]
        weights = torch.stack([state.is_last, unused, state.in_group], 2).to(states.dtype)
        weights = weights / weights.sum(-1, keepdim=True).clamp(min=1)
        last_and_rest = (weights[:, :, :2].flatten(1, 2) @ states[:, 1:]).view(*unused.shape[:2], -1)
        hidden = self.step(last_and_rest) + self.progress(_progress(state, unused, mask, covers).to(states.dtype))
        with_title = nn.functional.pad(mask, (1, 0), value=True)
        present = []
        for index, layer in enumerate(self.layers):
            hidden, seen = layer(hidden, memory.layers[index], with_title, None if past is None else past[index])
            present.append(seen)
        hidden = self.norm(hidden)

        seen_from = (weights.flatten(1, 2) @ edges.flatten(2)).view(*weights.shape, -1).transpose(2, 3).flatten(3)
        opens = ~state.in_group.any(-1, keepdim=True).expand_as(unused)
        own = torch.stack([state.uses > 0, state.uses > 1, state.in_previous_group, opens], -1)
        (query, pair_query), (key, pair_key) = self.copy_query(hidden).chunk(2, -1), memory.keys.chunk(2, -1)
        pairs = self.pair(torch.cat([seen_from, own.to(seen_from.dtype)], -1)) + pair_query[:, :, None]
        copy = query @ key.mT * self.pair_size**-0.5 + self.pair_score((pairs + pair_key[:, None]).relu())[..., 0]
        return torch.cat([self.stop(hidden), copy], -1).float(), present


def _progress(state: PlanState, unused: Tensor, mask: Tensor, covers: Tensor) -> Tensor:
    size, left = state.in_group.sum(-1), unused.sum(-1)
    features = [
        ~state.is_last.any(-1),
        size == 0,
        size == 1,
        size.log1p(),
        left == 0,
        1 / (1 + left),
        left / mask.sum(-1, keepdim=True),
        covers[:, None].expand_as(size),
    ]
    return torch.stack([feature.float() for feature in features], -1)
