"""Keeps each backbone's GGUF file in the Hugging Face assets cache, so that it is converted once."""

from pathlib import Path

import xxhash
from filelock import FileLock
from huggingface_hub import cached_assets_path
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..hub.weight_identity import identify_weights
from .gguf_conversion import CONVERSION_VERSION, write_gguf

# Settings that change the file, beside the shapes of the weights.
_CONFIG_FIELDS = (
    *("model_type", "num_attention_heads", "num_key_value_heads", "rope_parameters", "rms_norm_eps"),
    *("attention_multiplier", "embedding_multiplier", "residual_multiplier", "logits_scaling"),
)


def get_gguf_path(backbone: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> Path:
    """Return the path of the GGUF file for the present weights of `backbone`, converting them if there is none."""
    settings = [getattr(backbone.config, field, None) for field in _CONFIG_FIELDS]
    key = repr([CONVERSION_VERSION, identify_weights(backbone), settings, len(tokenizer), tokenizer.eos_token_id])
    path = cached_assets_path("hf_plangen", subfolder="gguf") / f"{xxhash.xxh3_128_hexdigest(key.encode())}.gguf"
    if not path.exists():
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                partial_path = path.with_suffix(".partial")
                try:
                    write_gguf(backbone, tokenizer, partial_path)
                    partial_path.replace(path)
                finally:
                    partial_path.unlink(missing_ok=True)
    return path
