"""Rows from JSON and JSON Lines."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Self

from ..content import InputError
from .lines import join_lines

_SPACE = re.compile(r"\s*")


class TypedFloat(float):
    """A number that prints as it was typed, so that the attribute 19.90 does not become 19.9."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __str__(self) -> str:
        return self.text


def _parse_float(text: str) -> float:
    number = float(text)
    return number if repr(number) == text else TypedFloat(text)


class _IncompleteValueError(InputError):
    pass


def _build_object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    fields: dict[str, object] = {}
    for key, value in pairs:
        if key in fields:  # json would keep the last and lose the rest
            raise InputError(f"expected each key once, found {key!r} twice. Merge the two.")
        fields[key] = value
    return fields


# NaN and Infinity are no JSON, but Python and pandas write them for a missing value.
JSON_DECODER = json.JSONDecoder(
    object_pairs_hook=_build_object, parse_float=_parse_float, parse_constant=lambda _: None
)


def format_typed_numbers(value: object) -> object:
    """Replace each `TypedFloat` in the values of a mapping of attributes with its text."""
    if isinstance(value, dict):
        return {key: format_typed_numbers(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [*map(format_typed_numbers, value)]
    return value.text if isinstance(value, TypedFloat) else value


def read_json_rows(lines: Iterator[tuple[int, str]], name: str) -> Iterator[tuple[str, object]]:
    """Yield each row after its location. JSON Lines are read a line at a time, and any other JSON whole."""
    for line_number, line in lines:
        try:
            rows = list(_parse_values(line, name, line_number))
        except _IncompleteValueError:
            rows = list(
                _parse_values(join_lines(itertools.chain([(line_number, line)], lines), name), name, line_number)
            )
        yield from rows


def _parse_values(text: str, name: str, first_line_number: int) -> Iterator[tuple[str, object]]:
    start = end = 0
    line_number = first_line_number
    while (position := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line_number += text.count("\n", start, position)
        start = position
        location = f"{name}, line {line_number}"
        try:
            value, end = JSON_DECODER.raw_decode(text, start)
            json.dumps(value, ensure_ascii=False).encode()
        except json.JSONDecodeError as error:
            is_at_end = error.pos >= len(text)
            found = "the end" if is_at_end else repr(text[error.pos : error.pos + 20].partition("\n")[0])
            raise (_IncompleteValueError if is_at_end else InputError)(
                f"{location}: expected JSON or JSON Lines, found {found} at line {first_line_number + error.lineno - 1}"
                f", column {error.colno} ({error.msg}). Fix the row, or name the file's format with --format."
            ) from None
        except UnicodeEncodeError as error:
            found = ascii(error.object[error.start])
            raise InputError(f"{location}: expected whole characters, found half of one, {found}. Remove it.") from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"{location}: {error}") from None
        for row_number, row in enumerate(value if isinstance(value, list) else [value], 1):
            if isinstance(row, dict) and isinstance(row.get("phrases"), dict):
                row["phrases"] = format_typed_numbers(row["phrases"])
            yield f"{location}, row {row_number}" if isinstance(value, list) else location, row
