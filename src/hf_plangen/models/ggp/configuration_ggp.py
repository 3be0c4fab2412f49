"""GGP's configuration."""

from typing import Any

from huggingface_hub.dataclasses import strict
from transformers import AutoConfig, PreTrainedConfig
from transformers.configuration_utils import SubConfigSpec

from ...content import InputError
from ..own_config import CONFIG_FORMAT, OwnConfig
from .plan_ids import PAD


@strict
class GGPConfig(OwnConfig, PreTrainedConfig):
    """
    Args:
        encoder_config: The encoder that reads each phrase on its own (equation 1).
        freeze_encoder: Keep that encoder as it is.
        hidden_size, num_attention_heads, dropout: Of everything after it.
        set_layers: Of the encoder that relates the phrases to each other (equation 2).
        graph_layers: Of the GAT (equation 3).
        decoder_layers: Of the decoder (equation 5).
        use_graph: False is the paper's first ablation: no GAT, and nothing from the corpus graph.
        use_grouping_copynet: False is its second: the decoder only reorders, with no groups and no repeats.
        use_input_order: Tell the planner the order of the input. That helps where the order means something, as in
            a list of ingredients. The phrases are then no longer a set.
        graph_dropout: The share of training inputs that get no corpus graph, as if their phrases were unseen.
        realizer: What writes the text: a subfolder, a shipped checkpoint or a Hub id.
        expander, claim_generator: Likewise, what the pipeline augments items with, if not the shipped ones.
        base_model: Set only in a checkpoint that leaves its frozen encoder out: where that encoder is.
        base_revision: The commit of `base_model`.
    """

    model_type = "ggp"
    method = "GGP"
    example_checkpoint = "ggp-recipes"
    sub_configs_defaults = {"encoder_config": SubConfigSpec(config_class=AutoConfig, model_type="bert")}
    keys_to_ignore_at_inference = ["logits", "graph_attentions"]
    auto_classes = {"AutoConfig": "GGPConfig", "AutoModel": "GGPPlannerModel"}

    encoder_config: dict | PreTrainedConfig | None = None
    freeze_encoder: bool = False
    hidden_size: int = 128
    num_attention_heads: int = 4
    dropout: float = 0.1
    set_layers: int = 2
    graph_layers: int = 1
    decoder_layers: int = 2
    use_graph: bool = True
    use_grouping_copynet: bool = True
    use_input_order: bool = False
    graph_dropout: float = 0.15
    realizer: str | None = None
    expander: str | None = None
    claim_generator: str | None = None
    base_model: str | None = None
    base_revision: str | None = None
    format_version: int = CONFIG_FORMAT
    pad_token_id: int = PAD  # Seq2SeqTrainer reads it here

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        if self.hidden_size % self.num_attention_heads:
            raise InputError(
                f"hidden_size: expected a multiple of the {self.num_attention_heads} attention heads, found "
                f"{self.hidden_size}. Change one of them."
            )

    @classmethod
    def from_backbone(cls, name: str, **kwargs: Any) -> GGPConfig:
        return cls(encoder_config=AutoConfig.from_pretrained(name), **kwargs)

    @classmethod
    def from_scratch(cls, tokenizer: Any, **kwargs: Any) -> GGPConfig:
        """With a new phrase encoder of one layer, for the words of `tokenizer`."""
        size, heads = kwargs.get("hidden_size", cls.hidden_size), kwargs.get("num_attention_heads", 4)
        encoder = AutoConfig.for_model(
            "bert",
            vocab_size=len(tokenizer),
            pad_token_id=tokenizer.pad_token_id,
            hidden_size=size,
            intermediate_size=2 * size,
            num_hidden_layers=1,
            num_attention_heads=heads,
            hidden_dropout_prob=kwargs.get("dropout", cls.dropout),
            attention_probs_dropout_prob=0.0,
        )
        return cls(encoder_config=encoder, **kwargs)
