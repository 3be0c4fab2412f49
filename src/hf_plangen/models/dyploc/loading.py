"""The ways to get a DYPLOC model: from a backbone, a whole checkpoint or an adapter checkpoint."""

import contextlib
import os
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import torch
from transformers import CONFIG_MAPPING, AutoConfig, GenerationConfig, PreTrainedConfig, PreTrainedModel

from ...content import InputError
from ...hub.adapter_checkpoint import (
    ACCESS_OPTIONS,
    HUB_OPTIONS,
    Source,
    attach_adapter,
    check_complete,
    merge_adapter,
    pick,
)
from ...hub.pinned_backbones import download_backbone, resolve_base_model, restore_hub_name
from ...hub.weight_identity import register_weights
from ..own_checkpoint import OwnCheckpoint
from ..trained_whole import TrainsHeadsWhole
from .backbones import auto_class, check_block_mask, is_decoder_only
from .configuration_dyploc import DyplocConfig
from .processing_dyploc import DyplocProcessor

_OWN_FIELDS = (
    *("plan_hidden_size", "generation_loss", "plan_level", "scorer", "keep_item_prompts"),
    *("planner", "expander", "claim_generator"),
)


class DyplocLoadingMixin(TrainsHeadsWhole, OwnCheckpoint):
    head_names = ["plan_scorer"]
    part_role = "planner"
    # The weights are in half precision only until Transformers has to run them on a CPU.
    defers_upcast = False
    _load_processor: Callable[[], DyplocProcessor] | None = None

    @classmethod
    def from_backbone(
        cls: Any, name: str | os.PathLike | PreTrainedModel, *, probe_block_mask: bool = True, **kwargs: Any
    ) -> Any:
        """A pretrained backbone, by name or loaded, with a new plan scorer.

        `kwargs` set fields of the config or go to the backbone. `probe_block_mask=False` skips the forward pass
        that checks a decoder-only backbone's attention.
        """
        own: dict[str, Any] = {key: kwargs.pop(key) for key in _OWN_FIELDS if key in kwargs}
        hub_options = pick(kwargs, HUB_OPTIONS)
        if isinstance(name, torch.nn.Module):
            loaded: Any = name
            backbone = loaded.get_base_model() if hasattr(loaded, "get_base_model") else loaded  # PEFT's wrapper
            name = backbone.name_or_path or ""
        else:
            config = kwargs.get("config") or AutoConfig.from_pretrained(name, **hub_options)
            # Loaded on its own: inside a wrapper, bart-base's weights would match no name and load as random.
            options = {"dtype": torch.float32, **kwargs, "output_loading_info": True}
            backbone, info = auto_class(config).from_pretrained(name, **options)
            check_complete(name, info["missing_keys"])
        own["attn_implementation"] = backbone.config._attn_implementation  # or the new config would unset it
        model = cls(DyplocConfig(text_config=backbone.config, **own), backbone).eval()
        model._set_processor_source(name, hub_options, is_backbone=True)
        model.name_or_path, model.card = str(name), None
        if not backbone.config.is_encoder_decoder:
            if probe_block_mask:
                check_block_mask(model)
            with contextlib.suppress(InputError):  # the labels end with the tokenizer's token, if the two differ
                processor = model.own_processor
                model._set_special_tokens(processor.tokenizer.eos_token_id, processor.pad_token_id)
        return model

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike, *args: Any, **kwargs: Any) -> Any:
        name = pretrained_model_name_or_path
        if kwargs.get("_from_pipeline") and _is_plain_language_model(name, pick(kwargs, HUB_OPTIONS)):
            return cls._for_prompting(str(name), kwargs)
        return super().from_pretrained(name, *args, **kwargs)

    def _loaded_from(self: Any, source: Source) -> None:
        super()._loaded_from(source)
        self._set_processor_source(*source)
        self.note_training()

    @classmethod
    def _for_prompting(cls: Any, name: str, kwargs: dict[str, Any]) -> Any:
        """What `pipeline()` gets for a plain language model."""
        options = {key: value for key, value in kwargs.items() if key != "_from_pipeline"}
        if options.get("dtype", "auto") == "auto":
            # Most are stored in bf16, which many CPUs only emulate.
            options["dtype"] = "auto" if torch.accelerator.is_available() else torch.float32
        return cls.from_backbone(name, **options)

    @classmethod
    def with_unmerged_adapter(cls: Any, name: str | os.PathLike, config: Any) -> Any:
        """An adapter checkpoint in PEFT's wrapper, so that its adapter can train further, if it has one."""
        model = cls._without_adapter(name, config, {})
        return attach_adapter(model, name, "default")[0] if config.has_adapter else model

    @classmethod
    def _without_adapter(
        cls: Any, name: str | os.PathLike, config: Any, kwargs: dict[str, Any], **backbone_options: object
    ) -> Any:
        hub_options = pick(kwargs, HUB_OPTIONS)
        base_model = resolve_base_model(config.base_model, name, hub_options)
        model = cls.from_backbone(
            download_backbone(base_model, config.base_revision, pick(kwargs, ACCESS_OPTIONS)),
            revision=config.base_revision,
            config=config.get_text_config(),
            **{field: kwargs.get(field, getattr(config, field)) for field in _OWN_FIELDS},
            **pick(kwargs, (*ACCESS_OPTIONS, "attn_implementation", "device_map", "quantization_config")),
            **backbone_options,
        )
        restore_hub_name(model, base_model)
        model._set_processor_source(name, hub_options)
        model.generation_config = kwargs.get("generation_config") or GenerationConfig.from_pretrained(
            name, **hub_options
        )
        return model

    @classmethod
    def _over_base_model(cls: Any, name: str | os.PathLike, config: Any, kwargs: dict[str, Any]) -> Any:
        dtype = kwargs.get("dtype") or kwargs.get("torch_dtype") or "auto"
        if not config.has_adapter:
            return cls._over_unchanged_backbone(name, config, kwargs, dtype)
        model = cls._without_adapter(name, config, kwargs)
        merge_adapter(model, name, **pick(kwargs, HUB_OPTIONS))
        # The adapter is stored in half precision only to be small, so "auto" stays with the backbone's fp32.
        if dtype != "auto":
            model.to(getattr(torch, dtype) if isinstance(dtype, str) else dtype)
        return model.eval()

    @classmethod
    def _over_unchanged_backbone(cls, name: str | os.PathLike, config: Any, kwargs: dict[str, Any], dtype: Any) -> Any:
        """In its stored dtype the backbone is memory-mapped, and takes no memory while another backend decodes."""
        keeps_stored_dtype = dtype == "auto" and (kwargs.get("_from_pipeline") or torch.accelerator.is_available())
        if dtype == "auto":
            dtype = config.get_text_config().dtype if keeps_stored_dtype else torch.float32
        # The probe of the block mask would read every weight. It passed when the checkpoint was made.
        model = cls._without_adapter(name, config, kwargs, dtype=dtype, probe_block_mask=False)
        model.defers_upcast = bool(keeps_stored_dtype)
        if config.base_revision is not None:
            register_weights(model.backbone, f"{config.base_model}@{config.base_revision}")
        return model.eval()

    def _set_processor_source(
        self, name: str | os.PathLike, options: dict[str, Any], is_backbone: bool = False
    ) -> None:
        load: Any = DyplocProcessor.from_backbone if is_backbone else DyplocProcessor.from_pretrained
        self._load_processor = partial(load, str(name), **options) if name else None
        self.source = Source(str(name), options) if name else None
        vars(self).pop("own_processor", None)

    @cached_property
    def own_processor(self) -> DyplocProcessor:
        if self._load_processor is not None:
            with contextlib.suppress(OSError, ValueError):
                processor = self._load_processor()
                # A folder with no tokenizer's files yields one that has only special tokens.
                if len(processor.tokenizer) > 2 * len(processor.tokenizer.all_special_ids):
                    return processor
        raise InputError(
            "expected a tokenizer beside this model, found none. Save its processor in the same folder, or pass "
            "tokenizer=processor.tokenizer to generate(), or processor=processor to pipeline()."
        )


def _is_plain_language_model(name: str | os.PathLike, hub_options: dict[str, Any]) -> bool:
    fields, _ = PreTrainedConfig.get_config_dict(name, **hub_options)
    return fields.get("model_type") in CONFIG_MAPPING and is_decoder_only(
        AutoConfig.from_pretrained(name, **hub_options)
    )
