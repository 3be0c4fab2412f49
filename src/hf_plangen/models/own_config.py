"""What the configs of this package's models share."""

import json
import os
from typing import Any, ClassVar

from ..content import InputError
from ..hub.local_copies import remove_local_names
from .remote_code import InstalledCode

# Saved as `format_version`. It covers the processor's files too. A config that has none is of format 1.
CONFIG_FORMAT = 1


class OwnConfig(InstalledCode):
    model_type: ClassVar[str]
    method: ClassVar[str]
    example_checkpoint: ClassVar[str]

    @classmethod
    def get_config_dict(
        cls, pretrained_model_name_or_path: str | os.PathLike, **kwargs: Any
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        fields, unused = super().get_config_dict(pretrained_model_name_or_path, **kwargs)  # type: ignore[misc]
        cls.check_kind(pretrained_model_name_or_path, fields.get("model_type"))
        return fields, unused

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        if (found := config_dict.get("format_version", 1)) != CONFIG_FORMAT:
            name = kwargs.get("name_or_path", "config")
            raise InputError(
                f"{name}: expected a checkpoint of format {CONFIG_FORMAT}, found {found!r}. Upgrade hf_plangen."
            )
        return super().from_dict(config_dict, **kwargs)  # type: ignore[misc]

    def to_json_string(self, *args: Any, **kwargs: Any) -> str:
        """Transformers would save the backbone's local path in its sub-config."""
        fields = json.loads(super().to_json_string(*args, **kwargs))  # type: ignore[misc]
        return json.dumps(remove_local_names(fields), indent=2, sort_keys=True) + "\n"

    @classmethod
    def check_kind(cls, checkpoint: str | os.PathLike, model_type: str | None) -> None:
        # Transformers only warns, and then returns a model of random weights.
        if model_type != cls.model_type:
            found = f"one of type {model_type!r}" if model_type else "no config.json with a model type"
            raise InputError(
                f"{checkpoint}: expected a {cls.method} checkpoint, found {found}. Use a trained one, such as "
                f'hf_plangen.checkpoint("{cls.example_checkpoint}"), or start a new model with from_backbone(name) '
                "and train it."
            )
