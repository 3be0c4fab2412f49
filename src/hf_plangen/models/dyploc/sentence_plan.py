"""Plans that choose an item for each sentence, and not for each token. They need a decoder-only backbone."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional
from transformers import LogitsProcessor

from ..padding import IGNORE_INDEX
from .conditioning import Steps
from .mixture import log_probabilities

# What an item's score loses once a sentence has said it. It is finite, so that a text can go on after the last one.
_SAID = -30.0


def after_sentence_end(text_ids: Tensor, sentence_end_ids: Tensor) -> Tensor:
    """The steps (batch x steps) that have just read a token which ends a sentence."""
    return (text_ids[..., None] == sentence_end_ids[:, None]).any(-1)


def sentence_starts(
    text_ids: Tensor, sentence_end_ids: Tensor, labels: Tensor | None, plan_labels: Tensor | None, plan_level: str
) -> Tensor:
    """The steps that predict a sentence's first token. A gold plan knows that "Dr." ends none, and a heading does."""
    starts = after_sentence_end(text_ids, sentence_end_ids)
    if labels is None or plan_labels is None:
        return starts
    undecided = plan_labels == IGNORE_INDEX
    if plan_level == "token":  # the streams restart before they decide to stop, as they will in decoding
        undecided |= functional.pad(labels[:, 1:], (0, 1), value=IGNORE_INDEX) == IGNORE_INDEX
    return (plan_labels != functional.pad(plan_labels[:, :-1], (1, 0), value=IGNORE_INDEX)) | (starts & undecided)


def contenders(plan_labels: Tensor, starts: Tensor, item_count: int, gold_only: bool = False) -> Tensor:
    """The items in play at each step: all unused ones where a sentence starts, unless `gold_only`, then its own."""
    gold = plan_labels[..., None] == torch.arange(item_count, device=plan_labels.device)
    unused = (gold.cumsum(1) == 0) & (not gold_only)
    return gold | (starts[..., None] & unused) | (plan_labels == IGNORE_INDEX)[..., None]


def follow_sentences(
    scores: Tensor, steps: Steps, states: Tensor, output_layer: Callable[[Tensor], Tensor], carried: dict[str, Tensor]
) -> Tensor:
    """Log-weights by Bayes' rule: an item's score where the sentence starts, and the likelihood of its words so far.

    Args:
        scores: batch x steps x items, and minus infinity for padding.
        carried: Empty for a text's first step. It is updated for the step after the last.
    """
    batch, count, items = scores.shape
    started = carried.get("started", torch.zeros(batch, 1, dtype=torch.bool, device=scores.device))
    real = torch.ones_like(steps.ids).bool() if steps.mask is None else steps.mask[:, -count:].bool()
    # The start token and the padding before it are no words, and need not be in the vocabulary.
    is_word = torch.cat([started, real[:, :-1]], 1)
    with torch.no_grad():
        earlier = torch.cat([carried.get("states", states[:, :1]), states[:, :-1]], 1)
        tokens = (steps.ids * is_word).repeat_interleave(items)
        evidence = log_probabilities(earlier.flatten(0, 2), output_layer, tokens).view_as(scores)
    ends = is_word & (False if steps.starts is None else steps.starts)
    belief, said = carried.get("belief", scores[:, 0]), carried.get("said", torch.zeros_like(scores[:, 0]))
    beliefs = []
    for step in range(count):
        belief = belief + evidence[:, step]
        said = said + _SAID * functional.one_hot(belief.argmax(-1), items) * ends[:, step, None]
        belief = torch.where((ends | ~is_word)[:, step, None], scores[:, step] + said, belief).log_softmax(-1)
        beliefs.append(belief)
    carried |= {"belief": belief, "said": said, "states": states[:, -1:], "started": real[:, -1:]}
    return torch.stack(beliefs, 1)


class EndAfterLastItem(LogitsProcessor):
    """Ends a text once it has as many sentences as items. Under such a plan, no stream learns when to stop."""

    def __init__(self, sentence_end_ids: Tensor, item_counts: Tensor, eos: int) -> None:
        self.sentence_end_ids, self.item_counts, self.eos = sentence_end_ids, item_counts, eos

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        beams = len(input_ids) // len(self.item_counts)
        sentences = after_sentence_end(input_ids, self.sentence_end_ids.repeat_interleave(beams, 0)).sum(-1)
        only_end = torch.full_like(scores[0], -torch.inf)
        only_end[self.eos] = 0
        return torch.where((sentences >= self.item_counts.repeat_interleave(beams))[:, None], only_end, scores)
