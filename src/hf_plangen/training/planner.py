"""Training GGP's planner on gold plans."""

import itertools
import math
import random
import reprlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from ..content import InputError
from ..key_phrases import Plan, parse_gold_plan, parse_key_phrases
from ..models.ggp.processing_ggp import GGPProcessor
from ..text.ingredients import bare_name
from .runs import Rows

# Features grow with the square of the phrases, so only this many rows keep theirs between epochs.
_KEPT_ROWS = 50_000
# An input with more is so common that it will come again, and its edges are no leak.
_MAX_REFERENCES = 8


def read_gold(row: Any, where: str) -> dict[str, Any]:
    """A prepared row, checked, with its phrases as a list and its gold plan in those phrases."""
    given = parse_key_phrases(row, where)
    gold = parse_gold_plan(row, given.phrases, where)
    if not isinstance(row.get("text") or "", str):
        raise InputError(f"{where}: text: expected a string, found {reprlib.repr(row['text'])}. Put it in quotes.")
    return {"title": given.title, "phrases": given.phrases, "text": row.get("text"), "gold_plan": gold}


def with_bare_names(row: Mapping[str, Any], share: float, rng: random.Random) -> Mapping[str, Any]:
    """With probability `share`, the row with "onions" for "2 cups chopped onions", as people type it."""
    if rng.random() >= share:
        return row
    plan = [list(dict.fromkeys(map(bare_name, group))) for group in row["gold_plan"]]
    return {**row, "phrases": list(map(bare_name, row["phrases"])), "gold_plan": plan}


def plan_limits(plans: Sequence[Plan]) -> dict[str, int]:
    """The limits that 99 in 100 phrases and groups of these plans keep to."""
    uses = [count for plan in plans for count in Counter(itertools.chain(*plan)).values()]
    sizes = [len(group) for plan in plans for group in plan]
    return {"max_uses": math.ceil(np.quantile(uses, 0.99)), "max_group_size": math.ceil(np.quantile(sizes, 0.99))}


class PlannerExamples(torch.utils.data.Dataset):
    """Rows with the same title and phrases count as references for one input."""

    def __init__(self, rows: Rows, processor: GGPProcessor) -> None:
        self.rows, self.processor = rows, processor
        self.plans: dict[Any, list[Plan]] = defaultdict(list)
        for row in rows:
            self.plans[_input_of(row)].append(row["gold_plan"])
        self.kept: dict[int, dict[str, Any]] = {}

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> dict[str, Any]:
        if index in self.kept:
            return self.kept[index]
        row = self.rows[index]
        own_plans = self.plans[_input_of(row)][:_MAX_REFERENCES]
        own_plans = own_plans if row["gold_plan"] in own_plans else [*own_plans, row["gold_plan"]]
        features = self.processor.encode_row(row, with_labels=True, where=f"row {index}", own_plans=own_plans)
        return self.kept.setdefault(index, features) if index < _KEPT_ROWS else features


def _input_of(row: Mapping[str, Any]) -> tuple[str | None, frozenset[str]]:
    return row["title"], frozenset(row["phrases"])
