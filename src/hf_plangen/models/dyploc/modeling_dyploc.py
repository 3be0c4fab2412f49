"""DYPLOC: one language model for each content item, mixed by a plan scorer (Hua, Sreevatsa and Wang, 2021)."""

from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import Cache, GenerationConfig, PreTrainedModel, initialization
from transformers.utils import ModelOutput, can_return_tuple

from ...acceleration import release_copies
from ...content import InputError
from ..padding import IGNORE_INDEX
from ..remote_code import InstalledCode
from .backbones import auto_class
from .conditioning import Reading, Steps, spread, used_lengths
from .configuration_dyploc import DyplocConfig
from .decoder_only import DecoderOnlyConditioning
from .encoder_decoder import EncoderDecoderConditioning
from .generation_dyploc import DyplocGenerationMixin
from .loading import DyplocLoadingMixin
from .mixture import PlanScorer, mix, mix_for_top_token, one_hot_log_weights, select
from .sentence_plan import contenders, follow_sentences, sentence_starts
from .token_tree import TreeCache


@dataclass
class DyplocOutput(ModelOutput):
    """
    Args:
        loss: Equation 5, for each target token: the generation loss plus the plan loss.
        logits: The mixture's log-probabilities, batch x steps x vocabulary. A training step leaves them out.
        plan_scores: The weights that mix the items, batch x steps x items: by default the scorer's (equation 3).
        cache: The streams' keys and values.
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    plan_scores: Tensor | None = None
    cache: Cache | None = None


class DyplocForConditionalGeneration(InstalledCode, DyplocLoadingMixin, PreTrainedModel, DyplocGenerationMixin):  # type: ignore[misc]
    """Writes text from unordered content items, and plans their order as it writes."""

    config: DyplocConfig
    backbone: Any
    base_model_prefix = "backbone"
    supports_gradient_checkpointing = True
    accepts_loss_kwargs = True
    _supports_sdpa = True

    def __init__(self, config: DyplocConfig, backbone: PreTrainedModel | None = None) -> None:
        super().__init__(config)
        text_config = config.get_text_config()
        backbone_class = auto_class(text_config)
        self.backbone = backbone_class.from_config(text_config) if backbone is None else backbone
        hidden_size = self.get_output_embeddings().in_features
        self.plan_scorer = PlanScorer(hidden_size, config.plan_hidden_size or hidden_size).to(self.backbone.dtype)
        if backbone is not None:
            self.plan_scorer.to(backbone.device)
            for module in backbone.modules():  # or `post_init` would reset any layer that was added after loading
                vars(module)["_is_hf_initialized"] = True
        # Not the backbone's: bart-base brings beams, n-gram blocking and a forced first token.
        token_ids = ("bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id")
        self.generation_config = GenerationConfig(
            max_length=config.max_positions, **{name: getattr(text_config, name, None) for name in token_ids}
        )
        if not text_config.is_encoder_decoder:
            # A fluent model leaves an awkward phrase out unless that costs more.
            vars(self.generation_config)["missing_penalty"] = 10.0
            ends = self.generation_config.eos_token_id
            self._set_special_tokens(ends[0] if isinstance(ends, list) else ends, self.generation_config.pad_token_id)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if module is self.plan_scorer.output:
            initialization.zeros_(self.plan_scorer.output.weight)

    def _set_special_tokens(self, eos: int | None, pad: int | None) -> None:
        """A decoder-only LM has no start token, and often no padding. Its end token stands in, unread."""
        self.config.pad_token_id = eos if pad is None else pad
        self.generation_config.update(
            eos_token_id=eos, decoder_start_token_id=eos, pad_token_id=self.config.pad_token_id
        )

    def train(self, mode: bool = True) -> Self:
        if mode:
            release_copies(self)
        return super().train(mode)

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        before = self.device, self.dtype
        super()._apply(*args, **kwargs)
        if (self.device, self.dtype) != before:
            release_copies(self)
        return self

    def resize_token_embeddings(self, *args: Any, **kwargs: Any) -> nn.Embedding:
        # BART has a bias of the vocabulary's size, which only its own method resizes.
        return self.backbone.resize_token_embeddings(*args, **kwargs)

    def get_input_embeddings(self) -> nn.Module:
        return self.backbone.get_input_embeddings()

    def get_output_embeddings(self) -> Any:
        return self.backbone.get_output_embeddings()

    @property
    def conditioning(self) -> Any:
        kind = EncoderDecoderConditioning if self.backbone.config.is_encoder_decoder else DecoderOnlyConditioning
        return kind(self.backbone, self.config.max_positions)

    def note_training(self) -> None:
        """Keep `config.scorer` true. The weights decide, so it holds for any optimizer, and for a loaded adapter."""
        if self.config.scorer == "planner":
            return
        if self.config.scorer == "likelihood" or "peft_config" in vars(self):  # an adapter can be switched off again
            self.config.scorer = "learned" if self.plan_scorer.output.weight.any() else "likelihood"

    def save_pretrained(self, *args: Any, **kwargs: Any) -> Any:
        if hasattr(self.backbone, "peft_config"):  # the weights would be saved under names that no model has
            raise InputError(
                "backbone: expected a plain model to save, found one with a PEFT adapter. Load it with PEFT, and pass "
                "the result of merge_and_unload() as the model."
            )
        self.note_training()
        return super().save_pretrained(*args, **kwargs)

    def score_items(self, reading: Reading) -> Tensor:
        """Equation 4, batch x steps x items. A new scorer gives zeros, and the backbone's likelihood decides."""
        if reading.states.shape[2] == 1 and not torch.is_grad_enabled():  # a lone item's weight is 1
            return reading.states.new_zeros(reading.states.shape[:3], dtype=torch.float32)
        scores = self.plan_scorer(reading.summaries, reading.states)
        if self.config.scorer != "learned" and scores.shape[-1] > 1:
            with torch.no_grad():
                likelihood = reading.likelihood()
            scores = scores + likelihood
        return scores

    def item_mask(self, input_ids: Tensor | None, attention_mask: Tensor | None) -> Tensor:
        """Check `input_ids`, and return their mask."""
        if not isinstance(input_ids, Tensor) or input_ids.dim() != 3:
            found = tuple(input_ids.shape) if isinstance(input_ids, Tensor) else type(input_ids).__name__
            raise InputError(
                f"input_ids: expected batch x items x length, found {found}. "
                'Encode outlines with DyplocProcessor, as in processor([outline], return_tensors="pt").'
            )
        if attention_mask is None and not self.backbone.config.is_encoder_decoder:
            # The padding token may also stand in a chat template.
            raise InputError("attention_mask: expected one, found none. Pass everything that the processor returns.")
        mask = input_ids != self.backbone.config.pad_token_id if attention_mask is None else attention_mask
        if not mask.bool().flatten(1).any(-1).all():
            raise InputError("attention_mask: expected an item in every row, found a row of padding. Remove that row.")
        return mask

    def check_prefix(self, prefix_ids: Tensor | None) -> None:
        if (prefix_ids is None) != self.backbone.config.is_encoder_decoder:
            expected, found = ("them", "none") if prefix_ids is None else ("none", "some")
            raise InputError(
                f"prefix_ids: expected {expected} for a backbone of type {self.backbone.config.model_type!r}, found "
                f"{found}. Pass everything that this model's own processor returns."
            )

    def encode_items(self, input_ids: Any, attention_mask: Tensor) -> Tensor:
        """What the streams need of the items, batch x items x length x ... Padding items cost nothing."""
        real = attention_mask.bool().any(-1)
        return spread(self.conditioning.encode(input_ids[real], attention_mask[real]), real)

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        decoder_attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        plan_labels: Tensor | None = None,
        prefix_ids: Tensor | None = None,
        sentence_end_ids: Tensor | None = None,
        content_ids: Tensor | None = None,
        encoder_outputs: ModelOutput | None = None,
        cache: Any = None,
        use_cache: bool | None = None,
        selection: str = "weighted",
        logits_to_keep: int = 0,
        loss_only: bool = False,
        top_token_only: bool = False,
        num_items_in_batch: Tensor | int | None = None,
        **kwargs: Any,
    ) -> DyplocOutput:
        """
        Args:
            input_ids, attention_mask: batch x items x length. An item whose mask is all zero is padding.
            decoder_input_ids, decoder_attention_mask: batch x steps. By default, `labels` shifted right.
            labels: The text's tokens, batch x steps, with -100 as padding.
            plan_labels: The item that each token realises, batch x steps, or -100 where there is none.
            prefix_ids, sentence_end_ids: For a decoder-only backbone, batch x length with -100 as padding: the prompt
                before the text, and the tokens after which the items are read again.
            content_ids: Only `generate` reads them. They are named here so that `Trainer` keeps their column.
            encoder_outputs: What `encode_items` returned, as `last_hidden_state`.
            selection: "weighted", "greedy" or "random". It changes `logits` and `plan_scores`, and not `loss`.
            logits_to_keep: Give logits for only this many of the last steps. 0 means all.
            loss_only: Leave `logits` out, as a training step does.
            top_token_only: Promise to read no more of `logits` than where each is largest, as greedy decoding does.
            num_items_in_batch: The number of target tokens over all accumulated batches, which `Trainer` passes.
        """
        _check_arguments(decoder_input_ids, labels, plan_labels, kwargs)
        if encoder_outputs is None:
            self.note_training()
            self.check_heads_train()
            attention_mask = self.item_mask(input_ids, attention_mask)
            self.check_prefix(prefix_ids)
        assert attention_mask is not None
        encoded = self.encode_items(input_ids, attention_mask) if encoder_outputs is None else encoder_outputs[0]
        real = attention_mask.bool().any(-1)
        if decoder_input_ids is None:
            decoder_input_ids = self.prepare_decoder_input_ids_from_labels(labels)
        if use_cache and cache is None:
            cache = self.conditioning.new_cache()
        wants_logits = labels is None or not (self.training or loss_only)
        steps = Steps(decoder_input_ids, decoder_attention_mask)
        if labels is not None and decoder_attention_mask is None and cache is None:
            steps.lengths = used_lengths(labels != IGNORE_INDEX).clamp(min=1)
        in_play = None
        if sentence_end_ids is not None:
            steps.starts = sentence_starts(steps.ids, sentence_end_ids, labels, plan_labels, self.config.plan_level)
            if self.config.plan_level == "sentence" and plan_labels is not None:
                in_play = contenders(plan_labels, steps.starts, real.shape[1], self.config.scorer == "planner")
                steps.wanted = None if wants_logits else in_play
            if self.config.keep_item_prompts:
                steps.owners = self._find_owners(encoded, attention_mask, steps, prefix_ids, plan_labels, cache)
        reading = self.conditioning.read(encoded, attention_mask, steps, prefix_ids, cache)
        scores = self.score_items(reading).masked_fill(~real[:, None], -torch.inf)
        log_weights = scores.log_softmax(-1)  # equation 3
        in_loss = None if in_play is None else scores.masked_fill(~in_play, -torch.inf).log_softmax(-1)
        if in_loss is not None and not wants_logits:
            log_weights = in_loss  # the other items' streams were not run
        elif self.config.plans_by_sentence and real.shape[1] > 1:
            carried = {} if cache is None else cache.carried
            log_weights = follow_sentences(scores, steps, reading.states, self.conditioning.output_layer, carried)
        loss = logits = None
        if labels is not None:
            in_loss = log_weights if in_loss is None else in_loss
            loss = self._loss(reading.states, in_loss, labels, plan_labels, num_items_in_batch)
        log_weights = select(log_weights, selection)
        if wants_logits:
            kept_states, kept_weights = reading.states[:, -logits_to_keep:], log_weights[:, -logits_to_keep:]
            mixer = mix_for_top_token if top_token_only and real.shape[1] > 1 else mix
            logits = mixer(kept_states.flatten(0, 1), kept_weights.flatten(0, 1), self.conditioning.output_layer)
            logits = logits.unflatten(0, kept_states.shape[:2])
        return DyplocOutput(loss=loss, logits=logits, plan_scores=log_weights.exp(), cache=cache)

    @torch.no_grad()
    def _find_owners(
        self,
        encoded: Tensor,
        item_mask: Tensor,
        steps: Steps,
        prefix_ids: Tensor | None,
        plan_labels: Tensor | None,
        cache: TreeCache | None,
    ) -> Tensor:
        """Find the item that wrote each token, batch x steps: the gold item, or else the one with the top weight."""
        if plan_labels is not None:
            return nn.functional.pad(plan_labels[:, :-1], (1, 0))
        if cache is not None and "belief" in cache.carried:
            return cache.carried["belief"].argmax(-1, keepdim=True).expand_as(steps.ids)
        owners = torch.zeros_like(steps.ids)
        is_padding = ~item_mask.bool().any(-1)[:, None]
        assert steps.starts is not None
        # A sentence's weights depend on the owners of earlier sentences, so each pass settles one more sentence.
        for _ in range(int(steps.starts[:, 1:].sum(-1).max())):
            reading = self.conditioning.read(encoded, item_mask, replace(steps, owners=owners), prefix_ids, None)
            scores = self.score_items(reading).masked_fill(is_padding, -torch.inf)
            log_weights = follow_sentences(scores, steps, reading.states, self.conditioning.output_layer, {})
            owners = nn.functional.pad(log_weights.argmax(-1)[:, :-1], (1, 0))
        return owners

    def _loss(
        self,
        states: Tensor,
        log_weights: Tensor,
        labels: Tensor,
        plan_labels: Tensor | None,
        token_count: Tensor | int | None,
    ) -> Tensor:
        """Equation 5. Both parts are sums over one count, so that gradient accumulation changes nothing."""
        scored = labels != IGNORE_INDEX
        states, log_weights, targets = states[scored], log_weights[scored], labels[scored]
        gold = torch.full_like(targets, IGNORE_INDEX) if plan_labels is None else plan_labels[scored]
        plan_loss = nn.functional.nll_loss(log_weights, gold, ignore_index=IGNORE_INDEX, reduction="sum")
        if self.config.generation_loss == "gold":
            # A token of a sentence with no item has no gold weights, and falls back on the scorer's.
            gold_weights = one_hot_log_weights(gold.clamp(min=0), log_weights.shape[-1])
            log_weights = torch.where(gold[:, None] == IGNORE_INDEX, log_weights, gold_weights)
        generation_loss = -mix(states, log_weights, self.conditioning.output_layer, targets).sum()
        return (generation_loss + plan_loss) / (len(targets) if token_count is None else token_count)

    def prepare_decoder_input_ids_from_labels(self, labels: Tensor | None) -> Tensor:
        if self.backbone.config.is_encoder_decoder:
            return self.backbone.prepare_decoder_input_ids_from_labels(labels)
        assert labels is not None
        return nn.functional.pad(labels[:, :-1], (1, 0)).clamp(min=0)


def _check_arguments(
    decoder_input_ids: Tensor | None, labels: Tensor | None, plan_labels: Tensor | None, others: dict[str, Any]
) -> None:
    if labels is None and plan_labels is not None:
        raise InputError(
            "labels: expected beside plan_labels, found none. Trainer removes them for label_smoothing_factor and "
            "compute_loss_func, which would lose the plan loss: leave both unset."
        )
    if labels is not None and (labels == IGNORE_INDEX).all():
        raise InputError("labels: expected a token to score, found only -100. Remove rows that have no text.")
    if labels is None and decoder_input_ids is None:
        raise InputError("expected labels or decoder_input_ids, found neither. To write a text, call generate().")
    # PEFT passes its usual arguments as None. The processor's other outputs only steer generation.
    for name, value in others.items():
        if value is not None and value is not False and name not in ("order", "paragraph_ids", "kept_ids"):
            raise TypeError(f"DyplocForConditionalGeneration.forward() does not support {name!r}.")
