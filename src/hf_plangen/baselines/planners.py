"""The planners that GGP is compared with: Random, Step-By-Step and DualEnc. They share its inputs and its search."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import torch
from huggingface_hub.dataclasses import strict
from torch import Tensor, nn
from transformers import GenerationConfig, PreTrainedConfig, PreTrainedModel, initialization

from ..key_phrases import Plan, parse_key_phrases
from ..models.ggp.generation_ggp import GGPGenerationMixin
from ..models.ggp.modeling_ggp import GGPOutput
from ..models.ggp.plan_ids import END, FIRST_PHRASE, PAD
from ..models.ggp.plan_search import StepScorer
from ..models.ggp.plan_state import PlanState, without_groups
from ..models.ggp.processing_ggp import GGPProcessor
from ..models.own_checkpoint import OwnCheckpoint
from ..models.own_config import CONFIG_FORMAT, OwnConfig
from ..models.padding import IGNORE_INDEX
from .dualenc import DualEncPlanner

PLANNERS = ("random", "step-by-step", "dualenc")

# Larger groups share one chance of closing.
_GROUP_SIZES = 16
# A relation that was seen this often has as much say as the corpus at large.
_SMOOTHING = 10
# Finite, so that a user's `max_group_size` can overrule it.
_UNWANTED = -1e4


@strict
class BaselinePlannerConfig(OwnConfig, PreTrainedConfig):
    model_type = "plangen_baseline_planner"
    method = "baseline planner"
    example_checkpoint = "ggp-recipes"
    keys_to_ignore_at_inference = ["logits"]

    baseline: Literal["random", "step-by-step", "dualenc"] = "random"
    vocab_size: int = 4000
    hidden_size: int = 128
    dropout: float = 0.1
    realizer: str | None = None
    format_version: int = CONFIG_FORMAT
    pad_token_id: int = PAD  # Seq2SeqTrainer reads it here


class BaselinePlannerProcessor(GGPProcessor):
    """Its `transitions` are Step-By-Step's table: for each pair of phrases, within a group and across two."""

    auto_classes = {}
    config_class = BaselinePlannerConfig

    def encode_row(self, row: Any, *, where: str = "input", **options: Any) -> dict[str, Any]:
        features = super().encode_row(row, where=where, **options)
        counts, seen, _ = self.graph.counts(sorted(parse_key_phrases(row, where).distinct))
        counts, seen = counts[:, :, 1], seen[:, 1]  # a phrase's relation is its key, or else its head word
        prior = ((seen + 1) / (self.graph.phrase_count + 1))[None, :, None]
        chances = (counts + _SMOOTHING * prior / 2) / (seen[:, None, None] + _SMOOTHING)
        # Every whole plan has the same priors. Without them, beams that have come unequally far can be compared.
        return features | {"transitions": np.log(chances / prior, dtype=np.float32)}


class BaselinePlanner(OwnCheckpoint, PreTrainedModel, GGPGenerationMixin):  # type: ignore[misc]
    """Uses each phrase once. Only DualEnc has weights to train: the others count."""

    config_class = BaselinePlannerConfig
    processor_class = BaselinePlannerProcessor
    part_role = "realizer"
    has_groups = True
    accepts_loss_kwargs = True

    def __init__(self, config: BaselinePlannerConfig) -> None:
        super().__init__(config)
        self.closing = nn.Parameter(torch.empty(_GROUP_SIZES), requires_grad=False)  # by the group's size, less one
        if config.baseline == "dualenc":
            self.dualenc = DualEncPlanner(config.vocab_size, config.hidden_size, config.dropout)
        self.generation_config = GenerationConfig(
            pad_token_id=PAD, eos_token_id=END, do_sample=config.baseline == "random", coverage_reward=0.0, max_uses=1
        )
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        if module is self:
            initialization.constant_(self.closing, 0.5)
        elif isinstance(module, nn.Linear | nn.Embedding):
            initialization.normal_(module.weight, std=(3 * module.weight.shape[-1]) ** -0.5)
            if (bias := getattr(module, "bias", None)) is not None:
                initialization.zeros_(bias)

    def fit_groups(self, plans: Iterable[Plan]) -> None:
        sizes = torch.tensor([min(len(group), _GROUP_SIZES) - 1 for plan in plans for group in plan])
        ended = sizes.bincount(minlength=_GROUP_SIZES)
        self.closing.data.copy_((ended + 1) / (ended.flip(0).cumsum(0).flip(0) + 2))

    def step_scorer(self, inputs: dict[str, Any], cover_all: bool, output_attentions: bool) -> tuple[StepScorer, None]:
        mask = inputs["attention_mask"].bool().any(-1)[:, None]

        def score_steps(state: PlanState, parents: Tensor | None) -> Tensor:
            size, unused = state.in_group.sum(-1, keepdim=True), (state.uses == 0) & mask
            closes, stays = self._group_scores(size)
            phrases = self._phrase_scores(inputs, state, unused) + stays * (size > 0)
            is_whole = ~unused.any(-1, keepdim=True)
            never = torch.full_like(closes, -torch.inf)
            others = [never, closes.where(is_whole, never), closes.where(~is_whole, never)]
            return torch.cat([*others, phrases.masked_fill(~unused, -torch.inf)], -1)

        return score_steps, None

    def _group_scores(self, size: Tensor) -> tuple[Tensor, Tensor]:
        """The scores of closing a group of this size, and of adding to it."""
        closing = self.closing.float()
        if self.config.baseline == "dualenc":  # it only orders, so its groups all have the corpus's mean size
            is_full = size >= (1 + (1 - closing).cumprod(0).sum()).round()
            return _UNWANTED * ~is_full, _UNWANTED * is_full
        chance = closing[(size - 1).clamp(0, _GROUP_SIZES - 1)]
        return chance.log(), (1 - chance).log()

    def _phrase_scores(self, inputs: dict[str, Any], state: PlanState, unused: Tensor) -> Tensor:
        if self.config.baseline == "dualenc":
            return self.dualenc(inputs, state)
        if self.config.baseline == "random":
            return -unused.sum(-1, keepdim=True).clamp(min=1).log().expand_as(unused)
        within, across = torch.einsum("bpi,bijk->kbpj", state.is_last.float(), inputs["transitions"])
        return torch.where(state.in_group.any(-1, keepdim=True), within, across)

    def forward(self, labels: Tensor, num_items_in_batch: Tensor | int | None = None, **inputs: Any) -> GGPOutput:
        """DualEnc's loss, on the order in which the gold plan first has each phrase."""
        count = (labels != IGNORE_INDEX).sum() if num_items_in_batch is None else num_items_in_batch
        steps = without_groups(labels, IGNORE_INDEX)
        logits = self.dualenc(inputs, PlanState.before_each(steps, inputs["attention_mask"].bool().any(-1)))
        targets = (steps - FIRST_PHRASE).masked_fill(steps < FIRST_PHRASE, IGNORE_INDEX)
        loss = nn.functional.nll_loss(logits.flatten(0, 1), targets.flatten(), reduction="sum") / count
        return GGPOutput(loss=loss, logits=logits)
