"""Keeps a checkpoint's card with it, as it is saved or pushed."""

import os
import re
from functools import cached_property
from pathlib import Path
from typing import Any

from transformers.utils import cached_file

from ..hub.adapter_checkpoint import Source

CARD_FILE = "README.md"


def read_card(source: Source) -> str | None:
    """Without its links to neighbouring files, which do not travel with it."""
    optional = {"_raise_exceptions_for_missing_entries": False, "_raise_exceptions_for_connection_errors": False}
    path = cached_file(source.name, CARD_FILE, **optional, **source.hub_options)
    if path is None:
        return None
    return re.sub(r"\[([^][]*)\]\([\w./-]+\.(?:md|py)(?:#[\w-]*)?\)", r"\1", Path(path).read_text(encoding="utf-8"))


class WithCard:
    source: Source | None = None

    @cached_property
    def card(self) -> str | None:
        """Set it to None once it no longer describes the weights."""
        return None if self.source is None else read_card(self.source)

    def save_card(self, folder: str | os.PathLike, replace: bool = False) -> None:
        if self.card is not None and (replace or not Path(folder, CARD_FILE).exists()):
            Path(folder).mkdir(parents=True, exist_ok=True)
            Path(folder, CARD_FILE).write_text(self.card, encoding="utf-8")

    def _upload_modified_files(self, working_dir: str | os.PathLike, *args: Any, **kwargs: Any) -> Any:
        self.save_card(working_dir, replace=True)  # Transformers has just put a blank one there
        return super()._upload_modified_files(working_dir, *args, **kwargs)  # type: ignore[misc]
