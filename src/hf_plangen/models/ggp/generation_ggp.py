"""`generate()` for GGP's planner."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import (
    GenerationConfig,
    GenerationMixin,
    LogitsProcessorList,
    TemperatureLogitsWarper,
    TopKLogitsWarper,
    TopPLogitsWarper,
)
from transformers.utils import ModelOutput

from ...content import InputError
from ..generation_options import seeded, stated_options
from ..padding import pad
from .consensus import CONSENSUS_KINDS, expected_agreement
from .plan_ids import FIRST_PHRASE, PAD, spell
from .plan_search import search
from .plan_state import PlanState

# Each option, with its value where neither the call nor the generation config has one.
PLAN_OPTIONS: dict[str, Any] = {
    "num_beams": 1,
    "num_return_sequences": 1,
    "do_sample": False,
    "temperature": 1.0,
    "top_k": 0,
    "top_p": 1.0,
    "cover_all": True,
    "max_uses": 3,
    "max_group_size": 10,
    "coverage_reward": 1.0,
    "reuse_penalty": 2.0,
    "consensus": None,
    "return_dict_in_generate": False,
    "output_attentions": False,
}
# Seq2SeqTrainer and PEFT pass these. A plan ends by itself, so no length applies, and its scores are always returned.
_UNREAD = ("labels", "max_length", "max_new_tokens", "output_scores", "synced_gpus", "use_cache")
_INPUTS = ("key_ids", "title_ids", "links", "transitions", "phrase_stats", "input_positions", "phrase_chars")


@dataclass
class GGPGenerateOutput(ModelOutput):
    """
    Args:
        sequences: plans x length, for `processor.batch_decode`. Each input's plans are consecutive, the best first.
        sequences_scores: Each plan's log-probability, with its rewards and penalties.
        steps: The decoder's choices, numbered as in `labels`.
        graph_attentions: For each GAT layer, inputs x heads x phrases x phrases (figure 3).
    """

    sequences: Tensor | None = None
    sequences_scores: Tensor | None = None
    steps: Tensor | None = None
    graph_attentions: tuple[Tensor, ...] | None = None


class GGPGenerationMixin(GenerationMixin):
    """The stock loop has one vocabulary for every row, and cannot make its samples distinct. So this has its own.

    A planner supplies `has_groups` and `step_scorer`.
    """

    generation_config: GenerationConfig

    @torch.no_grad()
    def generate(
        self: Any,
        input_ids: Tensor,
        attention_mask: Tensor,
        *,
        seed: int | None = None,
        generation_config: GenerationConfig | None = None,
        **options: Any,
    ) -> Any:
        """Plan each row of the processor's output.

        Args:
            seed: Seeds sampling, and leaves the global generator as it was.
            options: `num_beams`, `do_sample`, `temperature`, `top_k`, `top_p`, `return_dict_in_generate` and
                `output_attentions`, as in Transformers; and these.
                `num_return_sequences`: distinct plans for each input. If it has fewer, they come round again.
                `cover_all`: hold every phrase. False lets the planner select.
                `max_uses`, `max_group_size`: the most groups that a phrase is in, and the most phrases in a group.
                `coverage_reward`, `reuse_penalty`: added to a phrase's log-probability if the plan lacks it, and
                taken from it for each time that the plan has it. Likelihood alone favours short plans, and loops.
                `consensus`: "order" or "overlap" ranks the beams by how far they agree, and not by their scores.
        """
        if absent := [name for name in _INPUTS if name not in options]:
            raise InputError(f"{absent[0]}: expected it, found none. Pass everything that the processor returns.")
        inputs = {"input_ids": input_ids, "attention_mask": attention_mask}
        inputs |= {name: options.pop(name) for name in _INPUTS}
        phrase_chars, phrase_mask = inputs.pop("phrase_chars"), attention_mask.bool().any(-1)
        settings = _settings(options, generation_config, self.generation_config)
        score_steps, attentions = self.step_scorer(inputs, settings["cover_all"], settings["output_attentions"])
        has_groups, count = self.has_groups, settings["num_return_sequences"]
        steer = partial(_steer, phrase_mask=phrase_mask, has_groups=has_groups, settings=settings)
        warp = _warp(settings) if settings["do_sample"] else None
        beams = count if settings["do_sample"] else max(count, settings["num_beams"])
        with seeded(seed, settings["do_sample"]):
            steps, scores = search(score_steps, phrase_mask, beams, steer, warp)
        if settings["consensus"] and not settings["do_sample"]:
            agreement_of = partial(expected_agreement, kind=settings["consensus"])
            agreement = torch.stack([*map(agreement_of, steps, scores, strict=True)])
            ranking = agreement.masked_fill(scores.isneginf(), -1).argsort(descending=True, stable=True)
            steps, scores = steps.take_along_dim(ranking[..., None], 1), scores.gather(1, ranking)
        chosen = torch.arange(count, device=scores.device) % scores.isfinite().sum(-1, keepdim=True)
        steps, scores = steps.take_along_dim(chosen[..., None], 1), scores.gather(1, chosen)
        spelled = [
            spell(plan, phrases, has_groups)
            for plans, phrases in zip(steps.tolist(), phrase_chars.tolist(), strict=True)
            for plan in plans
        ]
        output = GGPGenerateOutput(
            pad(spelled, PAD).to(steps.device), scores.flatten(), steps.flatten(0, 1), attentions
        )
        return output if settings["return_dict_in_generate"] or settings["output_attentions"] else output.sequences


def _settings(options: dict[str, Any], given: GenerationConfig | None, own: GenerationConfig) -> dict[str, Any]:
    options = {name: value for name, value in options.items() if value is not None and name not in _UNREAD}
    if unknown := sorted(options.keys() - PLAN_OPTIONS.keys()):
        raise InputError(
            f"expected one of {', '.join(PLAN_OPTIONS)} as a planner's option, found {unknown[0]}. Remove it."
        )
    settings: dict[str, Any] = (
        PLAN_OPTIONS | stated_options(own) | ({} if given is None else stated_options(given)) | options
    )
    for name in ("num_beams", "num_return_sequences", "max_uses", "max_group_size"):
        if type(settings[name]) is not int or settings[name] < 1:
            raise InputError(f"{name}: expected 1 or more, found {settings[name]!r}. Raise it, or leave it unset.")
    if not isinstance(settings["cover_all"], bool):
        raise InputError(f"cover_all: expected True or False, found {settings['cover_all']!r}. Choose one.")
    if settings["consensus"] and settings["consensus"] not in CONSENSUS_KINDS:
        raise InputError(f"consensus: expected one of {CONSENSUS_KINDS}, found {settings['consensus']!r}. Choose one.")
    return settings


def _steer(scores: Tensor, state: PlanState, phrase_mask: Tensor, has_groups: bool, settings: dict[str, Any]) -> Tensor:
    # A lone phrase has no new company to come back in.
    max_uses = phrase_mask.sum(-1).clamp(max=settings["max_uses"])[:, None, None]
    limits = {"cover_all": settings["cover_all"], "max_uses": max_uses, "max_group_size": settings["max_group_size"]}
    scores[..., FIRST_PHRASE:] += (
        settings["coverage_reward"] * (state.uses == 0) - settings["reuse_penalty"] * state.uses
    )
    return scores.masked_fill(~state.allowed(phrase_mask, has_groups=has_groups, **limits), -torch.inf)


def _warp(settings: dict[str, Any]) -> Any:
    warpers = LogitsProcessorList([TemperatureLogitsWarper(float(settings["temperature"]))])
    if settings["top_k"]:
        warpers.append(TopKLogitsWarper(settings["top_k"]))
    if settings["top_p"] < 1:
        warpers.append(TopPLogitsWarper(settings["top_p"]))
    return partial(warpers, None)  # type: ignore[arg-type]
