"""Transformer layers for sets and plans. They have no positions, so a long input is no stranger than a short one."""

import torch
from torch import Tensor, nn

KeysAndValues = Tensor  # 2 x batch x heads x length x width


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))


class Attention(nn.Module):
    def __init__(self, size: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key_value, self.output = (nn.Linear(size, width) for width in (size, 2 * size, size))

    def memorize(self, states: Tensor) -> KeysAndValues:
        return self.key_value(states).unflatten(-1, (2, self.heads, -1)).permute(2, 0, 3, 1, 4)

    def forward(self, states: Tensor, memory: KeysAndValues, mask: Tensor | None, is_causal: bool = False) -> Tensor:
        """`mask` is batch x length, and true for the keys that are real."""
        queries = self.query(states).unflatten(-1, (self.heads, -1)).transpose(1, 2)
        mask = None if mask is None else mask[:, None, None]
        mixed = nn.functional.scaled_dot_product_attention(queries, memory[0], memory[1], mask, is_causal=is_causal)
        return self.output(mixed.transpose(1, 2).flatten(2))


class SetLayer(nn.Module):
    def __init__(self, size: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.attention_norm, self.attention = nn.LayerNorm(size), Attention(size, heads)
        self.feed_forward = nn.Sequential(nn.LayerNorm(size), mlp(size, 2 * size, size))
        self.dropout = nn.Dropout(dropout)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        normed = self.attention_norm(states)
        states = states + self.dropout(self.attention(normed, self.attention.memorize(normed), mask))
        return states + self.dropout(self.feed_forward(states))


class DecoderLayer(nn.Module):
    def __init__(self, size: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.attention_norm, self.attention = nn.LayerNorm(size), Attention(size, heads)
        self.cross_attention_norm, self.cross_attention = nn.LayerNorm(size), Attention(size, heads)
        self.feed_forward = nn.Sequential(nn.LayerNorm(size), mlp(size, 2 * size, size))
        self.dropout = nn.Dropout(dropout)

    def forward(
        self, states: Tensor, phrases: KeysAndValues, mask: Tensor, past: KeysAndValues | None
    ) -> tuple[Tensor, KeysAndValues]:
        """`states` is batch x steps x width. With `past`, it is batch x beams x width, for one step of each beam."""
        normed = self.attention_norm(states)
        if past is not None:
            normed = normed.flatten(0, 1)[:, None]
        memory = self.attention.memorize(normed)
        memory = memory if past is None else torch.cat([past, memory], 3)
        states = states + self.dropout(self.attention(normed, memory, None, is_causal=past is None)).view_as(states)
        states = states + self.dropout(self.cross_attention(self.cross_attention_norm(states), phrases, mask))
        return states + self.dropout(self.feed_forward(states)), memory
