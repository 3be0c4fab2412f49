"""Output files: one writer at a time, and a file that takes its name only once it is complete."""

import contextlib
import json
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from ..content import InputError
from .lines import OPENERS


def to_line(row: object) -> str:
    return json.dumps(row, ensure_ascii=False) + "\n"


def write_rows(rows: Iterable[object], path: Path) -> None:
    write_text(map(to_line, rows), path)


def write_text(pieces: Iterable[str], path: Path, encoding: str = "utf-8") -> None:
    """Write `pieces`, compressed if the name says so."""
    opener = OPENERS.get(path.suffix.lower(), open)
    with replace_file(path) as partial_path, opener(partial_path, "wt", encoding=encoding, newline="") as file:
        file.writelines(pieces)


def is_special_file(path: Path) -> bool:
    """Whether `path` is a device or a pipe, which must be written in place."""
    return path.exists() and not path.is_file() and not path.is_dir()


@contextlib.contextmanager
def replace_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path that then replaces `path`. A symbolic link is followed, and a file's mode is kept."""
    if is_special_file(path):
        yield path
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial_path = target.with_name(f"{target.name}.{secrets.token_hex(4)}.partial")
    try:
        create_file_like(partial_path, target)
        yield partial_path
        partial_path.replace(target)
    finally:
        partial_path.unlink(missing_ok=True)


def create_file_like(path: Path, model_path: Path) -> None:
    """Create `path` with the mode of `model_path`, if that exists, so that private results are never readable."""
    path.touch()
    if model_path.is_file():
        shutil.copymode(model_path, path)
        path.chmod(path.stat().st_mode | 0o600)


@contextlib.contextmanager
def reserve_outputs(*paths: Path | None, overwrite: bool) -> Iterator[None]:
    """Lock each of `paths` against other processes, and check that it is new unless `overwrite` is set."""
    files = [path for path in paths if path is not None and not is_special_file(path)]
    if len({path.resolve() for path in files}) < len(files):
        raise InputError(f"{files[-1]}: expected a file for each output, found one for both. Name another.")
    with contextlib.ExitStack() as stack:
        for path in files:
            if path.is_dir():
                raise InputError(f"{path}: expected a file to write, found a directory. Name a file in it.")
            stack.enter_context(lock_path(path))
            if path.exists() and not overwrite:
                raise InputError(f"{path}: expected a new file, found one there. Pass --overwrite, or name another.")
        yield


@contextlib.contextmanager
def lock_path(path: Path) -> Iterator[None]:
    """Hold a lock beside `path`. The system releases it if the process is killed."""
    target = path.resolve()
    lock_file = target.with_name(f".{target.name}.lock")
    lock = FileLock(lock_file, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"{path}: expected no other writer, found a process that is writing it. Wait for it, or name another."
        ) from None
    try:
        yield
    finally:
        # Removed while it is held: filelock retries if the file that it has just locked has been unlinked.
        with contextlib.suppress(OSError):
            os.unlink(lock_file)
        lock.release()
