"""How each of this package's models loads. Transformers alone would fill a gap with random weights."""

import os
from typing import Any

from transformers import PreTrainedConfig

from ..hub.adapter_checkpoint import HUB_OPTIONS, Source, check_complete, pick
from .composite import WithPart


class OwnCheckpoint(WithPart):
    """A model whose config can name a `base_model` supplies `_over_base_model`."""

    @classmethod
    def from_pretrained(cls: Any, pretrained_model_name_or_path: str | os.PathLike, *args: Any, **kwargs: Any) -> Any:
        """Load a whole checkpoint, or a small one over the backbone that its config names."""
        name, hub_options = pretrained_model_name_or_path, pick(kwargs, HUB_OPTIONS)
        wants_info = kwargs.pop("output_loading_info", False)
        config: Any = kwargs.get("config")
        if not isinstance(config, PreTrainedConfig):
            config = cls.config_class.from_pretrained(config or name, **hub_options)
        cls.config_class.check_kind(name, config.model_type)

        info: dict[str, Any] = {"missing_keys": set(), "unexpected_keys": set(), "mismatched_keys": set()}
        if getattr(config, "base_model", None):
            model = cls._over_base_model(name, config, kwargs)
            model.name_or_path = model.config.name_or_path = str(name)
        else:
            model, info = super().from_pretrained(name, *args, output_loading_info=True, **kwargs)  # type: ignore[misc]
            check_complete(name, info["missing_keys"], info["unexpected_keys"])
        model._loaded_from(Source(str(name), hub_options))
        return (model, info) if wants_info else model

    def _loaded_from(self, source: Source) -> None:
        self.source = source
        vars(self).pop("card", None)
