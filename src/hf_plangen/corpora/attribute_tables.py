"""A table of products, people or places as inputs: a title, an id, and attributes."""

import contextlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from ..content import InputError
from .columns import is_missing_value, parse_literal
from .json_rows import format_typed_numbers
from .notices import report_notice

# In order of preference, as lowercase letters alone.
_TITLE_NAMES = ("title", "name", "productname", "producttitle", "itemname", "fullname", "product", "item")
_ID_NAMES = ("id", "sku", "productid", "itemid", "uuid")
# What `generate` adds to a table.
OUTPUT_COLUMNS = ("generated_status", "generated_text")


@dataclass(frozen=True)
class AttributeColumns:
    attributes: list[str]
    title: str | None
    id: str | None
    instruction: str | None

    @classmethod
    def from_header(cls, header: Sequence[str], attributes: Sequence[str] | None, title: str | None) -> Self:
        """Resolve the named columns, and choose the others by their names. By default all the rest are attributes."""
        named = None if attributes is None else [_find_column(header, name) for name in attributes]
        free_columns = [name for name in header if name not in (named or ())]
        title = _find_obvious_column(free_columns, _TITLE_NAMES) if title is None else _find_column(header, title)
        id_column = _find_obvious_column([name for name in free_columns if name != title], _ID_NAMES)
        instruction = _find_obvious_column(free_columns, ["instruction"])
        if named is None:
            named = [name for name in header if name not in (title, id_column, instruction, *OUTPUT_COLUMNS)]
        return cls(named, title, id_column, instruction)

    def describe(self) -> str:
        roles = {"title": self.title, "id": self.id, "instruction": self.instruction}
        parts = [f"the {role} is {name!r}" for role, name in roles.items() if name is not None]
        return ", ".join([*parts, f"the attributes are {self.attributes}"])

    def build_input(self, record: Mapping[str, object], location: str) -> dict[str, object]:
        def get_value(name: str | None) -> object:
            value = format_typed_numbers(record.get(name or ""))
            return (value.strip() or None) if isinstance(value, str) else value

        phrases = {
            name: _parse_value(value) for name in self.attributes if (value := get_value(name)) not in (None, [])
        }
        if not phrases:
            raise InputError(
                f"{location}: expected a value for {' or '.join(self.attributes) or 'an attribute'}, found none. Fill "
                "one in, or remove the row."
            )
        title = get_value(self.title)
        if title is None and self.title is not None:
            report_notice(f"{location}: {self.title!r} is empty. If the row holds totals or units, remove it.")
        row = {"id": get_value(self.id), "title": title if title is None else str(title), "phrases": phrases}
        return row if self.instruction is None else row | {"instruction": get_value(self.instruction)}


def _parse_value(value: object) -> object:
    if isinstance(value, str) and re.fullmatch(r"""\[["'].*["']\]""", value, re.DOTALL):
        with contextlib.suppress(ValueError, SyntaxError, RecursionError, TypeError):
            return parse_literal(value)
    return value


def _find_column(header: Sequence[str], name: str) -> str:
    """The exact name comes first. Another case counts only if it is unambiguous."""
    matches = [name] if name in header else [column for column in header if column.casefold() == name.casefold()]
    if len(matches) != 1:
        raise InputError(f"expected a column {name!r}, found {list(matches or header)}. Name one of those.")
    return matches[0]


def _find_obvious_column(header: Sequence[str], names: Iterable[str]) -> str | None:
    by_letters = {re.sub(r"[\W_]", "", column.lower()): column for column in reversed(header)}
    return next((by_letters[name] for name in names if name in by_letters), None)


def drop_missing_values(record: Mapping[str, object]) -> tuple[dict[str, object], int]:
    """Empty each cell such as "#DIV/0!" or "n/a", but for a text to train on or to score. Return their count too."""
    names = [
        name
        for name, cell in record.items()
        if is_missing_value(cell) and name.lower() not in ("text", "generated_text")
    ]
    return {**record, **dict.fromkeys(names, "")}, len(names)
