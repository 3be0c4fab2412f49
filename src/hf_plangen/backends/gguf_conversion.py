"""Converts a decoder-only backbone of the Llama family to GGUF, the weight format of llama.cpp."""

import json
from pathlib import Path

import numpy as np
import torch
from tokenizers.decoders import ByteLevel
from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import logging
lazy import gguf

# Part of the cache key. Raise it whenever the same weights would give another file.
CONVERSION_VERSION = 1

_ARCHITECTURES = {"llama": "LLAMA", "smollm3": "SMOLLM3", "granite": "GRANITE"}
_BLOCK_SIZE = 32
# Below this parameter count, 4-bit weights cost too much accuracy.
_MIN_PARAMETERS_FOR_4_BITS = 1_000_000_000
# These are the most sensitive to rounding, and are few.
_8_BIT_WEIGHTS = ("k_proj.weight", "v_proj.weight", "embed_tokens.weight", "lm_head.weight")
# The levels that a block's largest weight may map to. The plain Q4_0 rule always uses 8.
_SCALE_DIVISORS = (7.0, 7.5, 8.0, 8.5, 9.0)
_BLOCKS_PER_CHUNK = 8192


def find_conversion_obstacle(backbone: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> str | None:
    """Return the reason why `backbone` cannot be converted, or None if it can."""
    config = backbone.config
    if config.model_type not in _ARCHITECTURES:
        return f"a backbone of type {config.model_type!r}, which is not one of {', '.join(_ARCHITECTURES)}"
    if config.rope_parameters.get("rope_type", "default") != "default":
        return f"rotary embeddings of type {config.rope_parameters['rope_type']!r}"
    if config.hidden_act != "silu" or getattr(config, "use_sliding_window", False):
        return "a sliding window, or an activation other than SiLU"
    if config.model_type == "smollm3" and any(
        uses_rope != bool((index + 1) % 4) for index, uses_rope in enumerate(config.no_rope_layers)
    ):
        return "no_rope_layers other than every fourth layer"
    if config.hidden_size % _BLOCK_SIZE or config.intermediate_size % _BLOCK_SIZE:
        return f"a layer width that is not a multiple of {_BLOCK_SIZE}"
    if hasattr(backbone, "peft_config") or any("lora_" in name for name, _ in backbone.named_parameters()):
        return "an unmerged PEFT adapter"
    if any(not weight.is_floating_point() or weight.is_meta for weight in backbone.parameters()):
        return "quantized or offloaded weights"
    if not isinstance(getattr(getattr(tokenizer, "backend_tokenizer", None), "decoder", None), ByteLevel):
        return "a tokenizer that is not byte-level BPE"
    return None


def write_gguf(backbone: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, path: Path) -> None:
    """Write `backbone` to `path`, with 8-bit weights, or mostly 4-bit weights from a billion parameters up.

    The file has the vocabulary, but not the pre-tokenizer: send token ids to it, and not text.
    """
    config = backbone.config
    architecture = gguf.MODEL_ARCH[_ARCHITECTURES[config.model_type]]
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[architecture])
    _add_hyperparameters(writer, config)
    _add_vocabulary(writer, tokenizer, config.vocab_size)
    name_map = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    uses_4_bits = backbone.num_parameters() >= _MIN_PARAMETERS_FOR_4_BITS
    for name, parameter in logging.tqdm(list(backbone.named_parameters()), desc="Converting weights for llama.cpp"):
        weight = _interleave_rotary_rows(name, parameter.detach().cpu().float(), config)
        tensor_name = name_map.get_name(name, try_suffixes=(".weight", ".bias"))
        if tensor_name is None:
            raise ValueError(f"expected a weight that llama.cpp has for {config.model_type}, found {name!r}.")
        if weight.dim() == 1:
            writer.add_tensor(tensor_name, weight.numpy())
        elif uses_4_bits and not name.endswith(_8_BIT_WEIGHTS):
            writer.add_tensor(tensor_name, quantize_q4_0(weight), raw_dtype=gguf.GGMLQuantizationType.Q4_0)
        else:
            q8_0 = gguf.GGMLQuantizationType.Q8_0
            writer.add_tensor(tensor_name, gguf.quantize(weight.numpy(), q8_0), raw_dtype=q8_0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def quantize_q4_0(weight: Tensor) -> np.ndarray:
    """Quantize rows x columns to Q4_0 bytes, with the scale of least squared error for each block of 32.

    `gguf.quantize` takes the scale from the largest weight alone, which gives a larger error.
    """
    chunks = []
    for blocks in weight.reshape(-1, _BLOCK_SIZE).split(_BLOCKS_PER_CHUNK):
        largest = blocks.gather(1, blocks.abs().argmax(1, keepdim=True))
        normalized = (blocks / -largest).nan_to_num_()
        best_gain = torch.full_like(largest, -1.0)
        best_divisor = torch.zeros_like(largest)
        best_scale = torch.zeros_like(largest)
        for divisor in _SCALE_DIVISORS:
            levels = (normalized * divisor).round_().clamp_(-8, 7)
            correlation = (levels * blocks).sum(1, keepdim=True)
            scale = correlation / levels.square_().sum(1, keepdim=True).clamp_(min=1)
            is_better = scale * correlation > best_gain
            best_gain = torch.where(is_better, scale * correlation, best_gain)
            best_divisor = torch.where(is_better, divisor, best_divisor)
            best_scale = torch.where(is_better, scale, best_scale)
        low, high = ((normalized * best_divisor).round_().clamp_(-8, 7) + 8).to(torch.uint8).chunk(2, 1)
        chunks.append(torch.cat([best_scale.half().view(torch.uint8), low | (high << 4)], 1))
    return torch.cat(chunks).reshape(len(weight), -1).numpy()


def _interleave_rotary_rows(name: str, weight: Tensor, config: PreTrainedConfig) -> Tensor:
    """Transformers pairs dimension i of a head with i + head_dim / 2, and llama.cpp pairs neighbors."""
    if ".q_proj." not in name and ".k_proj." not in name:
        return weight
    head_count = config.num_attention_heads if ".q_proj." in name else config.num_key_value_heads
    return weight.unflatten(0, (head_count, 2, -1)).transpose(1, 2).reshape(weight.shape)


def _add_hyperparameters(writer: gguf.GGUFWriter, config: PreTrainedConfig) -> None:
    head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    if config.model_type == "granite":
        writer.add_attention_scale(config.attention_multiplier)
        writer.add_embedding_scale(config.embedding_multiplier)
        writer.add_residual_scale(config.residual_multiplier)
        writer.add_logit_scale(config.logits_scaling)


def _add_vocabulary(writer: gguf.GGUFWriter, tokenizer: PreTrainedTokenizerBase, vocab_size: int) -> None:
    tokens = {index: token for token, index in tokenizer.get_vocab().items()}
    token_types = dict.fromkeys(tokens, gguf.TokenType.NORMAL)
    token_types |= dict.fromkeys(tokenizer.added_tokens_decoder, gguf.TokenType.CONTROL)
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list([tokens.get(index, f"[PAD{index}]") for index in range(vocab_size)])
    writer.add_token_types([token_types.get(index, gguf.TokenType.UNUSED) for index in range(vocab_size)])
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
