"""The corpus-level transition graph (section 2.3): how often one phrase follows another in the training plans."""

import itertools
import os
import reprlib
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from ...content import InputError
from ...key_phrases import Plan
from .name_hashes import HASH_BYTES, format_hashed_node, get_hash_bytes, hash_name
from .phrase_nodes import get_node_value, node_names

GRAPH_FILE = "corpus_graph.safetensors"
# Format 1 had readable names, and format 2 has their hashes.
GRAPH_FORMAT = 2
# For a phrase's own node and for its broader one.
TRANSITION_FEATURES = 2 * 4
PHRASE_FEATURES = 2 * 2

_PLANS_PER_CHUNK = 50_000


class _Tally(NamedTuple):
    """What some plans add to a graph: an edge for each transition, and a node and a position for each phrase."""

    edges: np.ndarray
    nodes: np.ndarray
    positions: np.ndarray


@dataclass(frozen=True, eq=False)
class CorpusGraph:
    """
    Args:
        names: The nodes. Each phrase has two: see `node_names`. They are hashes once saved.
        edges: Sorted. Each packs a source node, a target node, and whether a group boundary lies between them.
        position_sums: Of each node's places in its plans, which run from -0.5 at the start to 0.5 at the end.
        fingerprints: Sorted checksums of the plans that were counted.
    """

    names: list[str]
    edges: np.ndarray
    edge_counts: np.ndarray
    node_counts: np.ndarray
    position_sums: np.ndarray
    fingerprints: np.ndarray

    def __repr__(self) -> str:
        return f"CorpusGraph({len(self.fingerprints):,} plans, {len(self.names):,} nodes, {len(self.edges):,} edges)"

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # it never changes, and a processor deep-copies its attributes to print or to save itself

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {hash_name(name): index for index, name in enumerate(self.names)}

    @cached_property
    def phrase_count(self) -> int:
        return int(self.node_counts.sum()) // 2

    @classmethod
    def from_plans(cls, plans: Iterable[Plan], min_count: int = 1) -> CorpusGraph:
        """Count `plans` in one pass, a chunk at a time. Nodes seen fewer than `min_count` times are then dropped."""
        ids: dict[str, int] = {}
        edges, edge_counts = np.zeros(0, np.int64), np.zeros(0, np.int32)
        node_counts, position_sums = np.zeros(0, np.int64), np.zeros(0)
        fingerprints = [np.zeros(0, np.uint32)]
        checked = itertools.starmap(_check_plan, enumerate(plans))
        while chunk := list(itertools.islice(checked, _PLANS_PER_CHUNK)):
            tally = _tally(chunk, lambda name: ids.setdefault(name, len(ids)))
            edges, edge_counts = _merge(edges, edge_counts, tally.edges)
            growth = (0, len(ids) - len(node_counts))
            node_counts = np.pad(node_counts, growth) + np.bincount(tally.nodes, minlength=len(ids))
            position_sums = np.pad(position_sums, growth) + np.bincount(tally.nodes, tally.positions, len(ids))
            fingerprints.append(np.array([_fingerprint(plan) for plan in chunk], np.uint32))
        kept = node_counts >= min_count
        if not kept.all():
            sources, targets, new_ids = edges >> 32, edges >> 1 & 2**31 - 1, kept.cumsum() - 1
            stays = kept[sources] & kept[targets]
            edges, edge_counts = _pack(new_ids[sources], new_ids[targets], edges & 1)[stays], edge_counts[stays]
        return cls(
            list(itertools.compress(ids, kept)),
            edges,
            edge_counts,
            node_counts[kept].astype(np.int32),
            position_sums[kept].astype(np.float32),
            np.sort(np.concatenate(fingerprints)),
        )

    def subgraph(self, phrases: Sequence[str], own_plans: Sequence[Plan] = ()) -> tuple[np.ndarray, np.ndarray]:
        """The features of one input's edges (phrases x phrases x 8) and nodes (phrases x 4).

        Args:
            own_plans: The input's gold plans. Those that the graph has counted are taken out again. Otherwise each
                rare edge would give the answer away in training, and the planner would trust rare edges ever after.
        """
        counts, seen, positions = self.counts(phrases, own_plans)
        follows = counts.sum(-1)
        in_corpus, in_input = follows / (seen[:, None] + 1), follows / (follows.sum(1, keepdims=True) + 1)
        transitions = np.concatenate([np.sqrt(in_corpus), in_input, *np.moveaxis(np.log1p(counts) / 3, -1, 0)], -1)
        stats = np.concatenate([4 * positions / (seen + 2), np.log1p(seen) / 5], -1)
        return transitions.astype(np.float32), stats.astype(np.float32)

    def counts(self, phrases: Sequence[str], own_plans: Sequence[Plan] = ()) -> tuple[np.ndarray, ...]:
        """Transitions (source x target x level x within or across groups), uses and position sums (phrases x level).

        The two levels are a phrase's own node and its broader one.
        """
        nodes = np.array([[self._id(name) for name in node_names(phrase)] for phrase in phrases])
        edges = _pack(nodes[:, None, :, None], nodes[None, :, :, None], np.arange(2))
        counts = _look_up(self.edges, self.edge_counts, edges)
        seen, positions = (_at(values, nodes) for values in (self.node_counts, self.position_sums))
        if counted := [plan for plan in own_plans if _occurrences(self.fingerprints, np.uint32(_fingerprint(plan)))]:
            own = _tally(counted, self._id)
            counts = (counts - _occurrences(np.sort(own.edges), edges)).clip(0)
            is_own = (nodes[..., None] == own.nodes) & (own.nodes >= 0)
            seen, positions = (seen - is_own.sum(-1)).clip(0), positions - is_own @ own.positions
        return counts, seen, positions

    def mean_position(self, phrase: str) -> float:
        """Where the phrase, or else its broader node, tends to stand in a plan: from -0.5 to 0.5."""
        known = [node for name in node_names(phrase) if (node := self._id(name)) >= 0]
        return float(self.position_sums[known[0]] / self.node_counts[known[0]]) if known else 0.0

    def _id(self, name: str) -> int:
        return self._ids.get(hash_name(name), -1)

    def save(self, path: str | os.PathLike) -> None:
        """As compressed sparse rows, with each count in the smallest type that holds it."""
        counts = {
            "degrees": np.bincount(self.edges >> 32, minlength=len(self.names)),
            "targets": self.edges & 2**32 - 1,
            "edge_counts": self.edge_counts,
            "node_counts": self.node_counts,
        }
        arrays = {name: array.astype(np.min_scalar_type(array.max(initial=0))) for name, array in counts.items()}
        arrays |= {"position_sums": self.position_sums, "fingerprints": self.fingerprints}
        values = [get_node_value(name) for name in self.names]
        arrays["name_hashes"] = np.frombuffer(b"".join(map(get_hash_bytes, self.names)), np.uint8)
        arrays["value_kinds"] = np.array([kind for kind, _ in values], np.uint8)
        value_hashes = b"".join(get_hash_bytes(value) for kind, value in values if kind)
        arrays["value_hashes"] = np.frombuffer(value_hashes, np.uint8)
        save_file(arrays, path, metadata={"format_version": str(GRAPH_FORMAT)})

    @classmethod
    def load(cls, path: str | os.PathLike) -> CorpusGraph:
        try:
            with safe_open(path, "numpy") as file:
                version = (file.metadata() or {}).get("format_version")
                if version not in ("1", "2"):
                    raise InputError(
                        f"{path}: expected a corpus graph of format 1 or 2, found {version}. Upgrade hf_plangen."
                    )
                read = file.get_tensor
                names = read("names").tobytes().decode().splitlines() if version == "1" else _read_hashed_names(read)
                return cls(
                    names,
                    np.repeat(np.arange(len(names)), read("degrees")) << 32 | read("targets"),
                    read("edge_counts").astype(np.int32),
                    read("node_counts").astype(np.int32),
                    read("position_sums"),
                    read("fingerprints"),
                )
        except SafetensorError as error:
            raise InputError(
                f"{path}: expected a whole corpus graph, found a damaged one ({error}). Download or save it again."
            ) from None


def _read_hashed_names(read: Callable[[str], np.ndarray]) -> list[str]:
    name_hashes, value_hashes = (
        map(bytes, read(key).reshape(-1, HASH_BYTES)) for key in ("name_hashes", "value_hashes")
    )
    return [
        format_hashed_node(name_hash, kind, next(value_hashes) if kind else b"")
        for name_hash, kind in zip(name_hashes, read("value_kinds").tolist(), strict=True)
    ]


def _check_plan(index: int, plan: Any) -> Plan:
    if isinstance(plan, list | tuple) and all(
        isinstance(group, list | tuple) and all(isinstance(phrase, str) for phrase in group) for group in plan
    ):
        return plan  # type: ignore[return-value]
    raise InputError(
        f'plan {index}: expected groups of phrases, found {reprlib.repr(plan)}. Write [["a", "b"], ["c"]].'
    )


def _pack(sources: np.ndarray, targets: np.ndarray, across: np.ndarray) -> np.ndarray:
    """An unknown node, -1, gives a negative edge, which no graph has."""
    return sources << 32 | targets << 1 | across


def _tally(plans: Sequence[Plan], node_id: Callable[[str], int]) -> _Tally:
    groups = [group for plan in plans for group in plan]
    ids = {phrase: [*map(node_id, node_names(phrase))] for phrase in dict.fromkeys(itertools.chain(*groups))}
    nodes = np.array([node for group in groups for phrase in group for node in ids[phrase]], np.int64).reshape(-1, 2)
    group_of = np.repeat(np.arange(len(groups)), np.fromiter(map(len, groups), int))
    lengths = np.array([sum(map(len, plan)) for plan in plans])
    places = np.arange(len(nodes)) - np.repeat(lengths.cumsum() - lengths, lengths)
    edges = _pack(nodes[:-1], nodes[1:], (np.diff(group_of) > 0)[:, None])[places[1:] > 0]
    positions = (places + 0.5) / np.repeat(lengths, lengths) - 0.5
    return _Tally(edges.ravel(), nodes.ravel(), positions.repeat(2))


def _merge(edges: np.ndarray, counts: np.ndarray, more: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    more, more_counts = np.unique(more, return_counts=True)
    places, is_old = np.searchsorted(edges, more), _occurrences(edges, more) > 0
    counts[places[is_old]] += more_counts[is_old].astype(counts.dtype)
    return np.insert(edges, places[~is_old], more[~is_old]), np.insert(counts, places[~is_old], more_counts[~is_old])


def _fingerprint(plan: Plan) -> int:
    return zlib.crc32("\n".join("\t".join(node_names(phrase)[0] for phrase in group) for group in plan).encode())


def _occurrences(ordered: np.ndarray, values: Any) -> np.ndarray:
    return np.searchsorted(ordered, values, "right") - np.searchsorted(ordered, values)


def _at(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Zero for an index of -1."""
    return np.where(indices >= 0, values[indices], 0) if len(values) else np.zeros(indices.shape, values.dtype)


def _look_up(keys: np.ndarray, values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    places = np.searchsorted(keys, wanted, "right") - 1
    return np.where(_at(keys, places) == wanted, _at(values, places), 0)
