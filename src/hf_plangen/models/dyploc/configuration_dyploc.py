"""DYPLOC's configuration."""

from typing import Any, Literal

from huggingface_hub.dataclasses import strict
from transformers import AutoConfig, PreTrainedConfig
from transformers.configuration_utils import SubConfigSpec

from ...content import InputError
from ..own_config import CONFIG_FORMAT, OwnConfig

# BART's limit on a sequence. It also stands in for T5, which has none.
MAX_TOKENS = 1024


@strict
class DyplocConfig(OwnConfig, PreTrainedConfig):
    """
    Args:
        text_config: The backbone's configuration.
        plan_hidden_size: The plan scorer's hidden width (equation 4). Defaults to the backbone's.
        generation_loss: What mixes the items in training. "gold" uses the gold plan, as the authors' code does, and
            needs one output layer a token. "marginal" uses the plan scorer's weights (equation 2).
        plan_level: "token" scores the items at every token, as the paper does. "sentence" scores them where a sentence
            starts, which trains several times faster. It needs a decoder-only backbone.
        scorer: A record of what orders the items: the backbone's own "likelihood" until the plan scorer has been
            trained, and "learned" from then on. The model keeps it up to date. Set it to "planner" to have the
            pipeline order items with `planner`, and to train without the plan loss, on the gold items' streams alone.
        keep_item_prompts: Keep each item's prompt before its sentence in the text that later streams read. A text is
            then one causal sequence, which suits a prefix cache. It needs `plan_level="sentence"`.
        planner: A GGP checkpoint that groups an input's loose `phrases` into items: a subfolder, a shipped
            checkpoint or a Hub id.
        expander, claim_generator: Likewise, what the pipeline augments items with, if not the shipped ones.
        base_model: Set only in an adapter checkpoint: the backbone that its LoRA weights apply to.
        base_revision: The commit of `base_model`.
        has_adapter: False if the checkpoint is `base_model` unchanged, with a prompt and an untrained plan scorer.
    """

    model_type = "dyploc"
    method = "DYPLOC"
    example_checkpoint = "dyploc-opinion"
    sub_configs_defaults = {"text_config": SubConfigSpec(config_class=AutoConfig, model_type="bart")}
    keys_to_ignore_at_inference = ["logits", "plan_scores", "cache"]
    auto_classes = {
        "AutoConfig": "DyplocConfig",
        "AutoModel": "DyplocForConditionalGeneration",
        "AutoModelForSeq2SeqLM": "DyplocForConditionalGeneration",
    }

    text_config: dict | PreTrainedConfig | None = None
    plan_hidden_size: int | None = None
    generation_loss: Literal["gold", "marginal"] = "gold"
    plan_level: Literal["token", "sentence"] = "token"
    scorer: Literal["likelihood", "learned", "planner"] = "likelihood"
    keep_item_prompts: bool = False
    planner: str | None = None
    expander: str | None = None
    claim_generator: str | None = None
    base_model: str | None = None
    base_revision: str | None = None
    has_adapter: bool = True
    format_version: int = CONFIG_FORMAT
    is_encoder_decoder: bool = True  # on any backbone: items go in, and only the text comes out
    tie_word_embeddings: bool = True

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        backbone = self.get_text_config()
        if self.plan_level == "sentence" and backbone.is_encoder_decoder:
            raise InputError(
                f'plan_level: expected "token" for a backbone of type {backbone.model_type!r}, found "sentence". '
                "Leave it unset, or choose a decoder-only backbone."
            )
        if (self.keep_item_prompts or self.scorer == "planner") and self.plan_level != "sentence":
            raise InputError(
                'plan_level: expected "sentence" with keep_item_prompts or scorer="planner", found "token". Set it.'
            )
        self.tie_word_embeddings = getattr(backbone, "tie_word_embeddings", False)
        self.pad_token_id = getattr(backbone, "pad_token_id", None)  # Seq2SeqTrainer reads it here

    @property
    def max_positions(self) -> int:
        backbone = self.get_text_config().get_text_config()  # a multimodal model has one more level
        table = getattr(backbone, "max_position_embeddings", MAX_TOKENS)
        if backbone.is_encoder_decoder:
            return table
        # Rotary positions have no table to run out of. A block mask replaces a sliding window, so it must fit in one.
        limits = (
            None if getattr(backbone, "rope_parameters", None) else table,
            getattr(backbone, "sliding_window", None),
        )
        return min([2 * MAX_TOKENS, *filter(None, limits)])

    @property
    def plans_by_sentence(self) -> bool:
        is_untrained_prompt = self.scorer == "likelihood" and not self.get_text_config().is_encoder_decoder
        return self.plan_level == "sentence" or is_untrained_prompt

    @classmethod
    def from_backbone(cls, name: str, **kwargs: Any) -> DyplocConfig:
        return cls(text_config=AutoConfig.from_pretrained(name), **kwargs)
