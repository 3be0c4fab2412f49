"""The lines of a text file, which may be compressed, within limits on its size."""

import bz2
import contextlib
import gzip
import io
import lzma
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

lazy import charset_normalizer

from ..content import InputError

OPENERS: dict[str, Callable] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# For one line, and for whatever is parsed whole: an outline, a text or a JSON value.
MAX_CHARACTERS = 32_000_000

_SAMPLE_BYTES = 2**20
_NON_ASCII_BYTES = bytes(range(128, 256))
# Past this size, a file that expands by more than this ratio is refused. A line counts as at least 16 characters.
_MIN_BOMB_CHARACTERS = 64_000_000
_MAX_EXPANSION_RATIO = 200
_MIN_LINE_COST = 16


def get_display_name(path: str | Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


def get_extension(path: str | Path) -> str:
    """Return the last extension before any compression's, in lowercase: ".jsonl" for "x.csv.jsonl.gz"."""
    path = Path(str(path).lower())
    return (path.with_suffix("") if path.suffix in OPENERS else path).suffix


def read_lines(path: str | Path, errors: str = "strict", detect_encoding: bool = False) -> Iterator[tuple[int, str]]:
    """Yield each line with its number. A path of "-" is standard input.

    Args:
        errors: As for `bytes.decode`.
        detect_encoding: Also accept UTF-16 and Windows-1252, which Excel and Notepad save. Otherwise it is UTF-8.
    """
    name = get_display_name(path)
    line_number = 0
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if str(path) == "-" else open(path, "rb") as raw_file:
            opener = OPENERS.get(Path(path).suffix.lower())
            buffer_size = _SAMPLE_BYTES if detect_encoding else 2**14
            buffer = io.BufferedReader(opener(raw_file) if opener else raw_file, buffer_size)  # type: ignore[type-var]
            encoding = _detect_encoding(buffer.peek()) if detect_encoding else "utf-8"
            # A byte that does not decode is kept until its line is known.
            text = io.TextIOWrapper(buffer, encoding, "surrogateescape" if errors == "strict" else errors, newline="")
            try:
                for line_number, line in enumerate(_read_bounded_lines(text, raw_file if opener else None, name), 1):
                    if not line.isascii():
                        line.encode()
                    yield line_number, line.removeprefix("\ufeff") if line_number == 1 else line
            finally:
                text.detach().detach()  # or standard input would be closed with them
    except UnicodeError as error:
        found = f"byte {ord(error.object[error.start]) & 0xFF:#x}" if isinstance(error, UnicodeEncodeError) else error
        raise InputError(
            f"{name}, line {line_number}: expected UTF-8 text, found {found}. Save the file as UTF-8."
        ) from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{name}: cannot be read ({reason}). Check the path, and that the file is whole.") from None


def _detect_encoding(sample: bytes) -> str:
    if len(sample) >= _SAMPLE_BYTES:  # end it between two characters
        sample = sample.rstrip(_NON_ASCII_BYTES)
        sample = sample[: len(sample) // 2 * 2]
    matches = charset_normalizer.from_bytes(sample, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100)
    # Bytes that are valid as multibyte text are so by design, however odd that text is.
    return max(matches, key=lambda match: match.multi_byte_usage).encoding if matches else "utf-8"


def _read_bounded_lines(text: io.TextIOWrapper, compressed_file: BinaryIO | None, name: str) -> Iterator[str]:
    size = 0
    while line := text.readline(MAX_CHARACTERS + 1):
        if len(line) > MAX_CHARACTERS:
            raise InputError(
                f"{name}: expected lines of at most {MAX_CHARACTERS:,} characters, found a longer one. Put each row "
                "on a line of its own."
            )
        size += max(len(line), _MIN_LINE_COST)
        if compressed_file and size > _MIN_BOMB_CHARACTERS and size > _MAX_EXPANSION_RATIO * compressed_file.tell():
            raise InputError(
                f"{name}: expected a file that expands at most {_MAX_EXPANSION_RATIO} times, found more. If you trust "
                "it, decompress it first."
            )
        yield line


def join_lines(lines: Iterable[tuple[int, str]], name: str, max_characters: int = MAX_CHARACTERS) -> str:
    """Join the lines of something that is parsed whole."""
    text = io.StringIO(newline="")
    for _, line in lines:
        if text.write(line) and text.tell() > max_characters:
            raise InputError(
                f"{name}: expected at most {max_characters:,} characters in a file that is read whole, found more. "
                "Split it, or use JSON Lines, which may have any length."
            )
    return text.getvalue()
