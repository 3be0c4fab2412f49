"""Minimum Bayes risk: of several likely plans, the one that agrees most with the others.

The likeliest plan tends to be short, and a plan's probability is spread over many ways to group one order.
"""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from .plan_ids import FIRST_PHRASE

CONSENSUS_KINDS = ("order", "overlap")


def expected_agreement(steps: Tensor, scores: Tensor, kind: str) -> Tensor:
    """How far each of one input's plans (plans x length) agrees with a plan drawn from them by their scores.

    Args:
        kind: Under "order", plans agree if they have the same phrases in the same order. Under "overlap", they agree
            as far as they have the same neighbours, and the same phrases before others.
    """
    orders = [tuple(step for step in plan if step >= FIRST_PHRASE) for plan in steps.tolist()]
    if kind == "order":
        agreement = _overlaps([{order} for order in orders])
    else:
        neighbours = _overlaps([set(itertools.pairwise([0, *order])) for order in orders])
        agreement = neighbours + _overlaps([set(itertools.combinations(order, 2)) for order in orders])
    # Rounded, so that of the plans with one order the likeliest stays first.
    return (agreement.to(scores.device) @ scores.softmax(-1)).round(decimals=5)


def _overlaps(sets: Sequence[set[tuple[int, ...]]]) -> Tensor:
    """The F1 of each set with each."""
    columns = {member: column for column, member in enumerate(set().union(*sets))}
    members = torch.zeros(len(sets), len(columns))
    for row, own in enumerate(sets):
        members[row, [columns[member] for member in own]] = 1
    sizes = members.sum(1)
    return 2 * members @ members.T / (sizes[:, None] + sizes).clamp(min=1)
