"""A stock Transformers model and its tokenizer, from a whole checkpoint or an adapter checkpoint."""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoTokenizer, GenerationConfig
from transformers.utils import logging

from .adapter_checkpoint import ACCESS_OPTIONS, check_complete, check_hub_options, merge_adapter, pick
from .pinned_backbones import download_backbone, resolve_base_model, restore_hub_name


def load_stock_model(
    auto_class: Any, name: str, config: Any = None, dtype: Any = "float32", **hub_options: Any
) -> tuple[Any, Any]:
    hub_options = check_hub_options(hub_options)
    config = config or AutoConfig.from_pretrained(name, **hub_options)
    base, revision = (vars(config).pop(field, None) for field in ("base_model", "base_revision"))
    base = base and resolve_base_model(base, name, hub_options)
    source, options = (
        (base, {"revision": revision, **pick(hub_options, ACCESS_OPTIONS)}) if base else (name, hub_options)
    )
    directory = download_backbone(base, revision, pick(hub_options, ACCESS_OPTIONS)) if base else name
    with _no_load_report():
        model, info = auto_class.from_pretrained(
            directory, config=config, dtype="float32" if base else dtype, output_loading_info=True, **options
        )
    supplied = merge_adapter(model, name, **hub_options) if base else set()
    check_complete(source, info["missing_keys"] - supplied)
    if base:
        restore_hub_name(model, base)
        if model.can_generate():
            model.generation_config = GenerationConfig.from_pretrained(name, **hub_options)
        model.to(getattr(torch, dtype) if isinstance(dtype, str) else dtype)
    return model.eval(), AutoTokenizer.from_pretrained(directory, **options)


load_seq2seq = partial(load_stock_model, AutoModelForSeq2SeqLM)


def reset_generation_config(model: Any, **options: Any) -> None:
    """BART's own has a forced start, four beams and a ban on repeated trigrams."""
    ids = ("bos_token_id", "decoder_start_token_id", "eos_token_id", "pad_token_id")
    model.generation_config = GenerationConfig(**{name: getattr(model.config, name, None) for name in ids}, **options)


@contextlib.contextmanager
def _no_load_report() -> Iterator[None]:
    """It would call a head untrained that the adapter is about to supply."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity(max(verbosity, logging.ERROR))
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
