"""Ends a beam search once its best sequence is found. The stock loop goes on until every beam has finished."""

import torch
from torch import Tensor
from transformers import LogitsProcessor


class BeamTotals:
    """The score of each beam so far, which the stock loop does not show to a logits processor."""

    def __init__(self, beams: int, start: int) -> None:
        self.beams, self.start = beams, start
        self.last: dict[tuple[int, ...], Tensor] = {}  # for each beam of the last step, its total after each token

    def after(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        """Each beam's total after each next token. Call it at every step."""
        paths = [(row // self.beams, *ids) for row, ids in enumerate(input_ids[:, self.start :].tolist())]
        if self.last:
            scores = scores + torch.stack([self.last[path[:-1]][path[-1]] for path in paths])[:, None]
        self.last = dict(zip(paths, scores, strict=True))
        return scores


class StopAtBestBeam(LogitsProcessor):
    """Drops an input's running beams when a finished one outscores them all. It must be the last processor.

    Args:
        min_lengths: For each input, the tokens up to which a running beam may still gain, and so is never dropped.
        start: The position of the first token that is searched for.
    """

    def __init__(self, min_lengths: Tensor, beams: int, eos: int, start: int) -> None:
        self.min_lengths, self.beams, self.eos, self.start = min_lengths, beams, eos, start
        self.totals = BeamTotals(beams, start)
        self.best_finished = torch.tensor(-torch.inf)
        self.is_over = torch.zeros_like(min_lengths, dtype=torch.bool)

    def has_ended(self, input_ids: Tensor) -> Tensor:
        return self.is_over.repeat_interleave(self.beams)

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        totals = self.totals.after(input_ids, scores)
        # The loop accepts an end token only among an input's top candidates.
        top, places = totals.view(-1, self.beams * scores.shape[1]).topk(self.beams)
        ends = places % scores.shape[1] == self.eos
        self.best_finished = top.masked_fill(~ends, -torch.inf).amax(-1).maximum(self.best_finished)
        is_due = input_ids.shape[1] - self.start >= self.min_lengths
        self.is_over = self.is_over | (is_due & (self.best_finished >= top[:, 0]))
        if not self.is_over.any():
            return scores
        beaten = scores + torch.where(self.has_ended(input_ids), -torch.inf, 0.0)[:, None]
        beaten[:, self.eos] = scores[:, self.eos]
        return beaten
