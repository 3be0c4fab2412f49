"""The ways to get a planner: from an encoder, from a whole checkpoint, or from one that leaves its encoder out."""

import copy
import os
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, GenerationConfig
from transformers.utils import cached_file

from ...hub.adapter_checkpoint import ACCESS_OPTIONS, HUB_OPTIONS, Source, check_complete, pick
from ...hub.pinned_backbones import download_backbone, resolve_base_model, restore_hub_name, store_base_model
from ..own_checkpoint import OwnCheckpoint
from ..trained_whole import TrainsHeadsWhole
from .configuration_ggp import GGPConfig
from .phrase_encoder import encoder_class

_OWN_WEIGHTS = "planner.safetensors"
_OWN_FIELDS = tuple(GGPConfig.__annotations__)


class GGPLoadingMixin(TrainsHeadsWhole, OwnCheckpoint):
    part_role = "realizer"

    @property
    def head_names(self: Any) -> list[str]:
        """Everything after the phrase encoder."""
        projections = ["phrase_projection", "key_projection", "title_projection", "edge_summary"]
        layers = [f"set_layers.{index}" for index in range(self.config.set_layers)]
        return [*projections, *layers, "set_norm", *["graph_encoder"] * self.config.use_graph, "copy_decoder"]

    @classmethod
    def from_backbone(cls: Any, name: str | os.PathLike, **kwargs: Any) -> Any:
        """A new planner over a pretrained phrase encoder. `kwargs` set fields of the config, or go to the encoder."""
        own = {key: kwargs.pop(key) for key in _OWN_FIELDS if key in kwargs}
        config = AutoConfig.from_pretrained(name, **pick(kwargs, HUB_OPTIONS))
        options = {"dtype": torch.float32, **kwargs, "output_loading_info": True}
        encoder, info = encoder_class(config).from_pretrained(name, **options)
        check_complete(name, {key for key in info["missing_keys"] if not key.startswith("pooler.")})
        own["attn_implementation"] = encoder.config._attn_implementation  # or the new config would unset it
        model = cls(GGPConfig(encoder_config=encoder.config, **own), encoder)
        model.name_or_path = str(name)
        return model.to(encoder.device, encoder.dtype).eval()

    def _loaded_from(self: Any, source: Source) -> None:
        super()._loaded_from(source)
        self.freeze_as_configured()

    @classmethod
    def _over_base_model(cls, name: str | os.PathLike, config: Any, kwargs: dict[str, Any]) -> Any:
        hub_options = pick(kwargs, HUB_OPTIONS)
        fields = {field: kwargs.get(field, getattr(config, field)) for field in _OWN_FIELDS}
        for field in ("encoder_config", "base_model", "base_revision"):
            del fields[field]
        options = pick(kwargs, (*ACCESS_OPTIONS, "attn_implementation", "device_map"))
        # The weights are stored in half precision only to be small, so "auto" stays with fp32.
        if (dtype := kwargs.get("dtype") or kwargs.get("torch_dtype") or "auto") != "auto":
            options["dtype"] = dtype
        base_model = resolve_base_model(config.base_model, name, hub_options)
        directory = download_backbone(base_model, config.base_revision, pick(kwargs, ACCESS_OPTIONS))
        model = cls.from_backbone(directory, revision=config.base_revision, **fields, **options)
        restore_hub_name(model, base_model)
        weights = load_file(str(cached_file(name, _OWN_WEIGHTS, **hub_options)))
        check_complete(name, _own_weights(model).keys() - weights.keys(), weights.keys() - _own_weights(model).keys())
        model.load_state_dict(weights, strict=False)
        model.generation_config = kwargs.get("generation_config") or GenerationConfig.from_pretrained(
            name, **hub_options
        )
        return model


def _own_weights(model: Any) -> dict[str, torch.Tensor]:
    return {name: weight for name, weight in model.state_dict().items() if not name.startswith("encoder.")}


def save_without_encoder(
    model: Any, processor: Any, folder: str | os.PathLike, base_model: str, base_revision: str | None
) -> None:
    """Save a planner whose encoder is frozen, in half precision, naming that encoder in place of holding it."""
    with model.copy_parts(folder):
        config = copy.deepcopy(model.config)
    config.base_model = store_base_model(base_model, folder)
    config.base_revision = base_revision
    config.architectures = [type(model).__name__]
    model.generation_config.save_pretrained(folder)
    save_file({name: weight.half() for name, weight in _own_weights(model).items()}, Path(folder, _OWN_WEIGHTS))
    processor.to_json_file(Path(folder, "processor_config.json"))
    config.save_pretrained(folder)
