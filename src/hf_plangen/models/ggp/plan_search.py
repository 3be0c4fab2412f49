"""One search for greedy, beam and sampled plans. Its beams are always distinct plans."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from .plan_ids import END, PAD
from .plan_state import PlanState

# Each step's score (batch x beams x steps), given the beams' state and the place of each one's parent, if they moved.
StepScorer = Callable[[PlanState, Tensor | None], Tensor]


class Found(NamedTuple):
    """
    Args:
        steps: batch x beams x length.
        scores: batch x beams. They are minus infinity where an input has no more plans.
    """

    steps: Tensor
    scores: Tensor


def search(
    score_steps: StepScorer,
    phrase_mask: Tensor,
    beams: int,
    steer: Callable[[Tensor, PlanState], Tensor],
    warp: Callable[[Tensor], Tensor] | None = None,
) -> Found:
    """Beam search. With `warp`, which shapes each step's distribution, the beams are samples without replacement.

    That is stochastic beam search (Kool et al. 2019): beams are ranked by their scores plus Gumbel noise.
    `steer` adds the rewards to each step's score, and makes it minus infinity for a step that is ruled out.
    """
    state, rows = PlanState.start(phrase_mask), None
    batch, device = len(phrase_mask), phrase_mask.device
    steps = torch.zeros(batch, 1, 0, dtype=torch.long, device=device)
    scores = drawn = ranks = torch.zeros(batch, 1, device=device)
    is_done = scores.bool()
    while not is_done.all():
        logits = score_steps(state, rows)
        only_padding = torch.where(torch.arange(logits.shape[-1], device=device) == PAD, 0.0, -torch.inf)
        logits = torch.where(is_done[..., None], only_padding, steer(logits, state))
        totals = candidates = scores[..., None] + logits
        if warp is not None:
            drawn = drawn[..., None] + warp(logits.flatten(0, 1)).view_as(logits).log_softmax(-1)
            candidates = _perturb(drawn, ranks)
        # A stable sort, so that a tie does not depend on the padding.
        ranks, best = (part[:, :beams] for part in candidates.flatten(1).sort(descending=True, stable=True))
        parents, step = best // logits.shape[-1], best % logits.shape[-1]
        is_dead = ranks.isneginf()
        scores = totals.flatten(1).gather(1, best).masked_fill(is_dead, -torch.inf)
        if warp is not None:
            drawn = drawn.flatten(1).gather(1, best)
        if beams > 1:
            rows = (parents + torch.arange(batch, device=device)[:, None] * logits.shape[1]).flatten()
            state, steps = state.select(parents), steps.take_along_dim(parents[..., None], 1)
        step = step.masked_fill(is_dead, PAD)
        state, steps, is_done = state.after(step), torch.cat([steps, step[..., None]], -1), step <= END
    return Found(steps, scores)


def _perturb(scores: Tensor, ceilings: Tensor) -> Tensor:
    """Add Gumbel noise to each beam's children, shifted so that the best child ties with its parent."""
    noisy = scores - torch.empty_like(scores).exponential_().clamp(min=1e-20).log()
    gap = torch.log(-torch.expm1(noisy - noisy.amax(-1, keepdim=True)))
    return (-torch.logaddexp(-ceilings[..., None], gap - noisy)).masked_fill(scores.isneginf(), -torch.inf)
