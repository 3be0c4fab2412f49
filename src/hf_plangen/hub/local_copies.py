"""Copies a local checkpoint into the one that depends on it, which then needs no local path."""

import json
import re
import shutil
from pathlib import Path

from ..content import InputError

# What `base_model` is, if the backbone is the copy in the checkpoint's own subdirectory.
LOCAL_BACKBONE = "./backbone"

# A training run's resumable state, which has local paths and pickles.
_ignore_run_state = shutil.ignore_patterns("stages", "checkpoint-*", "training_args.bin", ".*", "__pycache__")
# Anything else beside a checkpoint may be its training data.
_CHECKPOINT_FILE = re.compile(
    r".*\.(?:safetensors|bin|model|tiktoken|jinja|py|index\.json)|(?:.*config|tokenizer|vocab|.*tokens(?:_map)?)\.json"
    r"|(?:vocab|merges)\.txt|README\.md|LICENSE.*"
)


def _find_ignored_names(directory: str, names: list[str]) -> set[str]:
    unrelated = {name for name in names if Path(directory, name).is_file() and not _CHECKPOINT_FILE.fullmatch(name)}
    return unrelated | _ignore_run_state(directory, names)


def copy_checkpoint(source: Path, target: Path) -> None:
    source = source.resolve()
    if source == target.resolve():
        return
    if target.resolve().is_relative_to(source):
        raise InputError(f"{target}: expected a directory outside {source}, which is copied into it. Name another.")
    if target.is_symlink():  # writing through it would leave the checkpoint
        target.unlink()
    shutil.copytree(source, target, ignore=_find_ignored_names, dirs_exist_ok=True)
    for path in target.rglob("config.json"):
        config = json.loads(path.read_text(encoding="utf-8"))
        if (cleaned := remove_local_names(config)) != config:
            path.write_text(json.dumps(cleaned, indent=2) + "\n", encoding="utf-8")


def remove_local_names(config: dict) -> dict:
    """Drop each `_name_or_path` that is no Hub id from a config and its sub-configs."""
    return {
        key: remove_local_names(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if key != "_name_or_path" or not (Path(value).is_absolute() or Path(value).exists())
    }
