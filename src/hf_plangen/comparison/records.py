"""What each finished or started piece of a comparison was made with, so that a resumed run never mixes settings."""

import json
from pathlib import Path
from typing import Any

from ..content import InputError
from ..corpora.files import read_rows
from ..corpora.outputs import write_rows


def claim(product: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """Note `settings` beside `product`, or check them against those that it was started with. Returns them."""
    record, settings = product.with_name(f"{product.name}.settings.json"), json.loads(json.dumps(settings))
    if not product.exists():
        write_rows([settings], record)
    elif not record.exists():
        raise InputError(f"{product}: expected {record.name} beside it, found none. Delete it, or name another folder.")
    elif change := _first_change(read_rows(record)[0][1], settings, ""):
        raise InputError(f"{product}: {change}. Put that back, delete it to make it anew, or name another folder.")
    return settings


def _first_change(old: Any, new: Any, place: str) -> str | None:
    if isinstance(old, dict) and isinstance(new, dict):
        changes = (_first_change(old.get(key), new.get(key), f"{place}.{key}") for key in old | new)
        return next(filter(None, changes), None)
    return None if old == new else f"expected {place[1:]} to be {old!r}, as when it was started, found {new!r}"
