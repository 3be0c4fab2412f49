"""What a phrase is to the graph: the nodes that stand for it, and its links to the other phrases of its input."""

import enum
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...text.attributes import split_attribute
from ...text.ingredients import bare_name
from ...text.phrases import stems
from .name_hashes import HASH_PREFIX

LINK_FEATURES = 4


class Parts(NamedTuple):
    """A phrase read as `subject | key | value`. An attribute has no subject, and a plain phrase only a value."""

    subject: str | None
    key: str | None
    value: str


@lru_cache(maxsize=2**16)
def parts(phrase: str) -> Parts:
    fields = phrase.split(" | ")
    return Parts(*fields) if len(fields) == 3 else Parts(None, *split_attribute(phrase))


@lru_cache(maxsize=2**16)
def node_names(phrase: str) -> tuple[str, str]:
    """The phrase's own node, and the broader one that it backs off to: its key, or else its head word."""
    subject, key, value = parts(phrase)
    if key is None:
        name = _name(bare_name(value))
        return name, f"*{name.rpartition(' ')[2]}"
    own = f"{_name(key)}={_name(value)}"
    return own if subject is None else f"{_name(subject)}|{own}", f"*{_name(key)}="


class ValueKind(enum.IntEnum):
    NONE = 0
    PLAIN = 1
    ATTRIBUTE = 2


def get_node_value(node: str) -> tuple[ValueKind, str]:
    """Return the kind of value that a node stands for, and its words, or their hash if the node is hashed."""
    if node.startswith(HASH_PREFIX):
        _, _, *fields = node.split(":")
        return (ValueKind(int(fields[0])), HASH_PREFIX + fields[1]) if fields else (ValueKind.NONE, "")
    if node.startswith("*") or "|" in node:
        return ValueKind.NONE, ""
    return ValueKind.ATTRIBUTE if "=" in node else ValueKind.PLAIN, node.rpartition("=")[2]


def _name(text: str) -> str:
    return " ".join(stems(text)) or text.encode("unicode_escape").hex()


def links(phrases: Sequence[str]) -> np.ndarray:
    """phrases x phrases x 4, for phrases i and j: whether they have one subject (or, with none, one key), whether i's
    value is j's subject, whether they have one value, and the share of the words of i's value that j's has.
    """
    split = [parts(phrase) for phrase in phrases]
    ids: dict[str, int] = {}
    heads = np.array([ids.setdefault(part.subject or part.key or f"\n{at}", len(ids)) for at, part in enumerate(split)])
    values = np.array([ids.setdefault(part.value, len(ids)) for part in split])
    columns: dict[str, int] = {}
    said = [[columns.setdefault(word, len(columns)) for word in _value_words(phrase)] for phrase in phrases]
    has_word = np.zeros((len(phrases), len(columns)), np.float32)
    for row, own in enumerate(said):
        has_word[row, own] = 1
    overlap = has_word @ has_word.T / has_word.sum(1, keepdims=True).clip(1)
    features = [heads[:, None] == heads, values[:, None] == heads, values[:, None] == values, overlap]
    return np.stack(features, -1, dtype=np.float32) * (1 - np.eye(len(phrases), dtype=np.float32))[..., None]


def _value_words(phrase: str) -> list[str]:
    return node_names(phrase)[0].rpartition("=")[2].split()
