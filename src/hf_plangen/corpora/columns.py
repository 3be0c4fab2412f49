"""The columns that this package knows, and how their cells become the keys of a row."""

import ast
import json
import re
import reprlib
from collections.abc import Mapping

from ..content import InputError
from .json_rows import JSON_DECODER, format_typed_numbers
from .outlines import parse_item, split_phrases

_TEXT_COLUMNS = ("id", "title", "instruction", "text", "label", "generated_text")
_PHRASE_COLUMNS = ("items", "phrases", "ingredients")
_JSON_COLUMNS = ("order", "paragraphs", "headings", "plan", "gold_plan", "targets", "sentences", "unused_items")
_KNOWN_COLUMNS = (*_TEXT_COLUMNS, *_PHRASE_COLUMNS, *_JSON_COLUMNS, "format_version")
_ITEM_COLUMN = re.compile(r"item[ _-]?\d+")
# Spreadsheet errors, and the usual ways to write a missing value. "NA" and "None" may be values.
_MISSING_VALUE = re.compile(r"#(?:DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|SPILL!|CALC!)|n/a|nan|null|<NA>|[-–—]", re.I)
_PYTHON_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""


def is_known_column(name: str) -> bool:
    name = name.strip().lower()
    return name in _KNOWN_COLUMNS or bool(_ITEM_COLUMN.fullmatch(name))


def normalize_column_name(name: str) -> str:
    """A known column may be in any case."""
    return name.strip().lower() if is_known_column(name) else name.strip()


def has_content_column(names: list[str]) -> bool:
    """Whether a header has items, phrases or a plan, and so is no table of attributes."""
    names = [*map(normalize_column_name, names)]
    is_plan_alone = "plan" in names and set(names) <= {"id", "title", "instruction", "plan"}
    return is_plan_alone or any(name in ("items", "phrases") or _ITEM_COLUMN.fullmatch(name) for name in names)


def is_missing_value(cell: object) -> bool:
    return isinstance(cell, str) and bool(_MISSING_VALUE.fullmatch(cell.strip()))


def parse_record(record: Mapping[str, object], location: str) -> dict[str, object]:
    """Convert a table's record to a row. An empty cell is a key left out."""
    row: dict[str, object] = {}
    items: list[object] = []
    for column, cell in record.items():
        name = normalize_column_name(column)
        if not isinstance(cell, str):  # Parquet has lists of its own
            row[name] = cell
        elif not cell.strip():
            continue
        elif _ITEM_COLUMN.fullmatch(name):
            items.append(parse_item(cell.strip()))
        elif name in _KNOWN_COLUMNS and name not in _TEXT_COLUMNS:
            row[name] = _parse_list_cell(name, cell.strip(), location)
        else:
            # Spaces count in a text, since its targets are offsets.
            row[name] = cell if name in ("text", "generated_text") else cell.strip()
    if items and not isinstance(row.get("items") or [], list):
        raise InputError(f"{location}: items: expected a list, found {reprlib.repr(row['items'])}. Remove the cell.")
    return row | {"items": [*(row.get("items") or []), *items]} if items else row  # type: ignore[misc]


def _parse_list_cell(name: str, cell: str, location: str) -> object:
    if name in _PHRASE_COLUMNS and not re.fullmatch(r"""\[\s*(?:["'\[{].*)?\]?|\{.*\}""", cell, re.DOTALL):
        entries = [entry.strip() for entry in re.split(r"\n" if "\n" in cell else r"\|", cell)]
        is_bulleted = len(entries) > 1 and all(entry.startswith("- ") for entry in entries if entry)
        entries = [entry.removeprefix("- ") if is_bulleted else entry for entry in entries if entry]
        if name == "items":
            return [*map(parse_item, entries)]
        return entries if len(entries) > 1 else split_phrases(entries[0] if entries else "")
    try:
        value = parse_literal(cell)
    except ValueError, SyntaxError, RecursionError, MemoryError, TypeError:
        raise InputError(
            f'{location}: {name}: expected JSON, found {reprlib.repr(cell)}. Write it as ["a", "b"].'
        ) from None
    return format_typed_numbers(value) if name == "phrases" else value


def parse_literal(cell: str) -> object:
    """Parse JSON, or a list as pandas prints one: `['a', 'b']`, or `['a' 'b']` for an array."""
    try:
        return JSON_DECODER.decode(cell)
    except ValueError:
        # Python would join neighboring strings, so each gets a comma.
        with_commas = re.sub(rf"({_PYTHON_STRING})(\s+(?=['\"]))?", lambda match: match[1] + "," * bool(match[2]), cell)
        return json.loads(json.dumps(ast.literal_eval(with_commas)))
