"""The checkpoints that ship inside the package."""

import os
from pathlib import Path

from .content import InputError

DEFAULT_CHECKPOINT = "dyploc-instruct"

CHECKPOINTS = Path(__file__).parent / "checkpoints"


def checkpoint_names() -> list[str]:
    return sorted(config.parent.name for config in CHECKPOINTS.glob("*/config.json"))


def checkpoint(name: str) -> str:
    """The folder of a shipped checkpoint, for `from_pretrained` or `pipeline(model=...)`."""
    if name not in checkpoint_names():
        raise InputError(f"No shipped checkpoint is called {name!r}. Choose one of: {', '.join(checkpoint_names())}.")
    return str(CHECKPOINTS / name)


def resolve_checkpoint(model: str | os.PathLike | None, default: str = DEFAULT_CHECKPOINT) -> str:
    """A shipped checkpoint's folder for its name. A folder or a Hub id ("org/name") stays as it is."""
    if model is None:
        return checkpoint(default)
    model = os.fspath(model)
    return model if Path(model).exists() or "/" in model else checkpoint(model)


def resolve_backbone(name: str) -> str:
    """Likewise, but any other name stays too, since old Hub ids have no owner."""
    return checkpoint(name) if name in checkpoint_names() and not Path(name).is_dir() else name
