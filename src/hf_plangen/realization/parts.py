"""Finding and loading the parts of a checkpoint: its planner, and what writes its text."""

import os
import posixpath
from typing import Any

import torch
from transformers import AutoConfig, PreTrainedConfig

from ..content import InputError
from ..hub.adapter_checkpoint import ACCESS_OPTIONS, HUB_OPTIONS, Source, pick
from ..hub.auto_loading import load_seq2seq
from ..models.dyploc.modeling_dyploc import DyplocForConditionalGeneration
from ..models.ggp.configuration_ggp import GGPConfig
from ..models.ggp.modeling_ggp import GGPPlannerModel
from ..shipped import checkpoint, checkpoint_names
from .planner import Planner
from .writers import DyplocWriter, Seq2SeqWriter


class ModelOfEitherMethod:
    """Opens a checkpoint of either method, or a plain language model."""

    @staticmethod
    def from_pretrained(name: str | os.PathLike, **kwargs: Any) -> Any:
        fields, _ = PreTrainedConfig.get_config_dict(name, **pick(kwargs, HUB_OPTIONS))
        kind: Any = GGPPlannerModel if fields.get("model_type") == "ggp" else DyplocForConditionalGeneration
        return kind.from_pretrained(name, **{"_from_pipeline": True, **kwargs})


def locate(role: str, name: str | os.PathLike, owner: Source | None, is_own: bool) -> Source:
    """Where a part is. If the owner's config names it, `is_own`, it may be a subfolder of the owner."""
    name = os.fspath(name)
    options = {} if owner is None else owner.hub_options
    if is_own and owner is not None and not os.path.isabs(name):
        subfolder = posixpath.join(options.get("subfolder", ""), name)
        if os.path.isdir(folder := os.path.join(owner.name, subfolder)):
            return Source(folder, pick(options, ACCESS_OPTIONS))
        if not (os.path.isdir(owner.name) or "/" in name or name in checkpoint_names()):
            return Source(owner.name, {**options, "subfolder": subfolder})
    if name in checkpoint_names() and (is_own or not os.path.isdir(name)):
        return Source(checkpoint(name), pick(options, ACCESS_OPTIONS))
    if "/" in name or os.path.isabs(name) or (os.path.isdir(name) and not is_own):
        return Source(name, pick(options, ACCESS_OPTIONS))
    raise InputError(
        f"{role}: expected a folder, a Hub id or one of {', '.join(checkpoint_names())}, found {name!r}. "
        f"Pass {role}= with one of those, or save every part with the pipeline's save_pretrained."
    )


def load_planner(source: Source, dtype: Any) -> Planner:
    return Planner(GGPPlannerModel.from_pretrained(source.name, dtype=dtype, **source.hub_options))


def load_writer(source: Source, dtype: Any, follows_ggp: bool = True) -> DyplocWriter:
    """A GGP checkpoint stands for its own realiser."""
    config = AutoConfig.from_pretrained(source.name, **source.hub_options)
    if isinstance(config, GGPConfig):
        if config.realizer is None or not follows_ggp:
            raise InputError(
                f"realizer: expected a model that writes, found only a planner in {source.name}. Name one."
            )
        return load_writer(locate("realizer", config.realizer, source, is_own=True), dtype, follows_ggp=False)
    if _is_seq2seq(config):
        return Seq2SeqWriter(*load_seq2seq(source.name, config, dtype, **source.hub_options))
    if not getattr(config, "has_adapter", True) and dtype == torch.float32:
        dtype = "auto"  # it is upcast only if Transformers runs it
    return DyplocWriter(ModelOfEitherMethod.from_pretrained(source.name, dtype=dtype, **source.hub_options))


def writer_for(model: Any) -> DyplocWriter:
    return Seq2SeqWriter(model) if _is_seq2seq(model.config) else DyplocWriter(model)


def _is_seq2seq(config: Any) -> bool:
    return config.is_encoder_decoder and config.model_type != "dyploc"
