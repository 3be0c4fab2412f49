"""Lets `trust_remote_code=True` open a checkpoint in a process that has not imported this package."""

import os
from pathlib import Path
from typing import Any, ClassVar

_SHIM = "hf_plangen_shim"


class InstalledCode:
    """Saves a one-line import of the installed package beside a config, and never a copy of the source."""

    auto_classes: ClassVar[dict[str, str]] = {}

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Does nothing. The stock method makes the next save copy this package's source into the checkpoint."""

    def to_json_file(self, json_file_path: str | os.PathLike, *args: Any, **kwargs: Any) -> None:
        # Here and not in save_pretrained, which would upload before the shim exists.
        self.auto_map = {auto: f"{_SHIM}.{name}" for auto, name in self.auto_classes.items()}
        Path(json_file_path).with_name(f"{_SHIM}.py").write_text("from hf_plangen import *  # noqa: F403\n")
        super().to_json_file(json_file_path, *args, **kwargs)  # type: ignore[misc]
