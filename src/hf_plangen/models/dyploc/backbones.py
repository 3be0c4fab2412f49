"""Which language models can be a backbone, and how each is loaded."""

from typing import Any

import torch
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_MASKED_LM_MAPPING,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    PreTrainedConfig,
)

from ...content import InputError
from .conditioning import Steps

# Other families scale or bias their output layer in their own ways, and would go wrong without an error.
_ENCODER_DECODERS = ("bart", "t5", "mt5")
_CURE = "Start from one such as HuggingFaceTB/SmolLM2-360M-Instruct or facebook/bart-base."


def is_decoder_only(config: PreTrainedConfig) -> bool:
    # BERT's family has a causal head too, which its checkpoints were not trained with.
    kind = type(config)
    return (
        not config.is_encoder_decoder
        and kind in MODEL_FOR_CAUSAL_LM_MAPPING
        and kind not in MODEL_FOR_MASKED_LM_MAPPING
    )


def check_backbone(config: PreTrainedConfig) -> None:
    if not (config.model_type in _ENCODER_DECODERS or is_decoder_only(config)):
        raise InputError(
            f"backbone: expected a decoder-only language model or one of type {' or '.join(_ENCODER_DECODERS)}, "
            f"found {config.model_type!r}. {_CURE}"
        )


def auto_class(config: PreTrainedConfig) -> Any:
    check_backbone(config)
    return AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM


@torch.no_grad()
def check_block_mask(model: Any) -> None:
    """Refuse a decoder-only backbone that reads a branch of a token tree differently from the same tokens in a row.

    Recurrent layers and ALiBi ignore the mask or the positions, and some of them raise no error.
    """
    backbone = model.backbone
    prefix, items, text = [1, 2], [[3, 4, 5], [6, 7, 0]], [0, 8]
    tensor = torch.tensor([0], device=backbone.device).new_tensor
    problem = (
        f"backbone: expected attention that takes a block mask and position ids, found {type(backbone).__name__}, "
        f"which does not. {_CURE}"
    )
    # A few tokens do not show these: GPT-Neo's window and ALiBi's bias both count places in the row.
    if backbone.config.model_type in ("gpt_neo", "mpt") or getattr(backbone.config, "alibi", False):
        raise InputError(problem)
    plain = backbone(tensor([[*prefix, 6, 7, 8]]), use_cache=False).logits[0, -2:].float()
    try:
        mask = tensor([[[1, 1, 1], [1, 1, 0]]])
        reading = model.conditioning.read(tensor([items]), mask, Steps(tensor([text])), tensor([prefix]), None)
        branch = model.conditioning.output_layer(reading.states[0, :, 1]).float()
    except (AttributeError, IndexError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(problem) from error
    tolerance = 1e-3 if backbone.dtype == torch.float32 else 0.1
    if (branch - plain).norm() > tolerance * plain.norm():
        raise InputError(problem)
