"""Tells when a checkpoint has changed, so that a resumed job does not mix old and new results."""

import contextlib
import json
from pathlib import Path

from huggingface_hub import try_to_load_from_cache

from ..shipped import resolve_backbone

_CHECKPOINT_EXTENSIONS = (".json", ".safetensors", ".bin", ".txt", ".jinja", ".model")
_REFERENCE_FIELDS = ("base_model", "base_model_name_or_path", "planner", "realizer", "expander", "claim_generator")


def get_version(name: str | Path | None) -> list:
    """Return JSON that changes with any file of `name`, or of a checkpoint that one of its configs names.

    Args:
        name: A file, a directory, a bundled checkpoint, or a Hub id that has been loaded.
    """
    versions: dict[str, object] = {}
    pending = [str(name)] if name else []
    while pending:
        path = Path(resolve_backbone(current := pending.pop()))
        key = str(path.resolve()) if path.exists() else current
        if key in versions:
            continue
        if path.is_dir():
            files = sorted(file for file in path.rglob("*") if file.suffix in _CHECKPOINT_EXTENSIONS and file.is_file())
            versions[key] = [(str(file.relative_to(path)), *_get_file_version(file)) for file in files]
            pending += [reference for file in files for reference in _read_references(file)]
        elif path.is_file():
            versions[key] = _get_file_version(path)
        else:
            versions[key] = None
            with contextlib.suppress(ValueError):  # no Hub id
                versions[key] = str(try_to_load_from_cache(current, "config.json") or "").partition("snapshots")[2]
    return sorted(versions.items())


def _get_file_version(path: Path) -> tuple[int, int]:
    return path.stat().st_size, path.stat().st_mtime_ns


def _read_references(path: Path) -> list[str]:
    if path.name not in ("config.json", "adapter_config.json"):
        return []
    config = json.loads(path.read_text(encoding="utf-8"))
    # A pinned commit cannot change, whatever else is in the cache.
    fields = _REFERENCE_FIELDS[1:] if config.get("base_revision") else _REFERENCE_FIELDS
    names = [config[field] for field in fields if isinstance(config.get(field), str)]
    return [str(path.parent / name) if (path.parent / name).exists() else name for name in names]
