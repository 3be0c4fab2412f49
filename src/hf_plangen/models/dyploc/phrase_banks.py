"""`require_phrases`: a beam search in which no sentence can end before it has said every phrase.

This is dynamic beam allocation (Post and Vilar, 2018). Candidates fall into banks by how much they have said, and the
furthest banks always keep a beam. So a whole sentence is always found, and the model still chooses where each phrase
stands and every word around it.
"""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import LogitsProcessor

from ...text import Ending
from .best_beam import BeamTotals
from .sentence_end import SentenceEnd
from .sentence_search import SentenceGoal, Tokens

# With fewer, the furthest banks would leave no room for a sentence that waits for a better place.
MIN_BEAMS = 8


class PhraseBanks(LogitsProcessor):
    """Chooses each input's next beams itself, and rules out every other token."""

    def __init__(self, goals: Sequence[SentenceGoal], beams: int, eos: int, start: int) -> None:
        self.goals, self.beams, self.eos, self.start = goals, beams, eos, start
        self.totals = BeamTotals(beams, start)

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        totals, allowed = self.totals.after(input_ids, scores), torch.zeros_like(scores, dtype=torch.bool)
        paths = [*map(tuple, input_ids[:, self.start :].tolist())]
        for index, goal in enumerate(self.goals):
            rows = range(index * self.beams, (index + 1) * self.beams)
            # The loop fills spare beams with copies, and with beams that have ended.
            live = {paths[row]: totals[row] for row in rows if self.eos not in paths[row]}
            for *path, token in self._choose(goal, live):
                allowed[[row for row in rows if paths[row] == tuple(path)], token] = True
        return scores.masked_fill(~allowed, -torch.inf)

    def _choose(self, goal: SentenceGoal, live: dict[Tokens, Tensor]) -> list[Tokens]:
        candidates: dict[Tokens, float] = {}
        for path, totals in live.items():
            tokens = [*totals.topk(self.beams // 2).indices.tolist(), *goal.progress(path).worth_after, self.eos]
            candidates |= {(*path, token): total for token, total in zip(tokens, totals[tokens].tolist(), strict=True)}
        ranked = sorted(
            (path for path in candidates if candidates[path] > -torch.inf), key=lambda path: -candidates[path]
        )
        # The loop accepts an end only among its top candidates, so one takes the place of a beam.
        ends = [path for path in ranked if path[-1] == self.eos and not goal.progress(path[:-1]).unsaid][:1]
        ranked = [path for path in ranked if path[-1] != self.eos and self._can_go_on(goal, path)]
        banks = itertools.groupby(
            sorted(ranked, key=lambda path: -goal.progress(path).level), lambda path: goal.progress(path).level
        )
        leaders = [next(bank) for _, bank in itertools.islice(banks, self.beams // 2)]
        return list(dict.fromkeys([*ends, *leaders, *ranked]))[: self.beams]

    @staticmethod
    def _can_go_on(goal: SentenceGoal, path: Tokens) -> bool:
        now = goal.progress(path)
        return not now.unsaid or bool(now.own_tokens) or SentenceEnd.state(now.text) is not Ending.CLOSED
