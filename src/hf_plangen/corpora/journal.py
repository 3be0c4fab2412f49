"""Lets a long job that was killed go on from where it stopped."""

import contextlib
import glob
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from .outputs import create_file_like, is_special_file

# Does a step of the job and returns its value, which is plain JSON.
Step = Callable[[Callable[[], Any]], Any]


def unrecorded(compute: Callable[[], Any]) -> Any:
    return compute()


@contextlib.contextmanager
def journal(output: Path | None, identity: Iterable[Any]) -> Iterator[Step]:
    """Each step's value is a line of a file beside `output`. A run with the same `identity` reads those lines back.

    The file is removed once the job is over. The caller holds the lock on `output`.
    """
    if output is None or is_special_file(output):
        yield unrecorded
        return
    checksum = hashlib.sha256()
    for part in identity:
        checksum.update(json.dumps(part, default=str).encode())
    output.parent.mkdir(parents=True, exist_ok=True)
    path = output.with_name(f"{output.name}.{checksum.hexdigest()[:12]}.progress")
    create_file_like(path, output)
    try:
        with path.open("a+b") as file:
            file.seek(0)

            def step(compute: Callable[[], Any]) -> Any:
                start = file.tell()
                if not (line := file.readline()).endswith(b"\n"):
                    file.truncate(start)  # a line that was cut off
                    file.write(line := json.dumps(compute()).encode() + b"\n")
                    file.flush()
                return json.loads(line)

            yield step
    finally:
        if path.exists() and not path.stat().st_size:
            path.unlink()
    for own in output.parent.glob(f"{glob.escape(output.name)}.{'?' * 12}.progress"):
        own.unlink()
