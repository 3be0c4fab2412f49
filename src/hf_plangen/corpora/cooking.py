"""Now You're Cooking's recipes: as Kiddon et al. (2016) released them, and in its own Meal-Master format."""

import itertools
import re
import reprlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..content import InputError
from ..text import tidy
from .lines import read_lines

_START = re.compile(r"\s*title\s*:(.*)", re.IGNORECASE)
_BANNER = re.compile(r"(?:MMMMM|-----).*Meal-Master", re.IGNORECASE)
_END = re.compile(r"END(?: RECIPE)?|M{5}")
_DASHED_END = re.compile(r"M{5}|-{5,}")  # after a banner of dashes
_FIELD = re.compile(r"\s*(?:categories|servings|yield)\s*:", re.IGNORECASE)
_NO_STEP = re.compile(
    r"\s*(?:contributor|NYC Nutrilink)\s*:.*"
    r"|(?:MMMMM|-----).*"  # a section's heading
    r"|(?:-?\d+_-?\d+_-?\d+\s*)+",  # the numbers that Kiddon's training files put under each step
    re.IGNORECASE,
)
_LISTED = re.compile(r"ingredients\s*:(.*)", re.IGNORECASE)
# Seven columns of quantity, two of unit, and the name from column 12. A second such column starts at 42.
_IN_COLUMNS = re.compile(r"[\d ,./¼-¾⅓-⅞-]{7} (?:[A-Za-z ]{2} |(?<=[^ ] )[A-Za-z]{3,} )\S.*")
_NAME_START, _SECOND_COLUMN = 11, 41
_UNITS = {"c": "cup", "t": "teaspoon", "ts": "teaspoon", "T": "tablespoon", "tb": "tablespoon", "cn": "can"}
_UNITS |= {"pk": "package", "pn": "pinch", "ds": "dash", "dr": "drop", "bn": "bunch", "sl": "slice", "ct": "carton"}
_UNITS |= {"sm": "small", "md": "medium", "lg": "large", "pt": "pint", "qt": "quart", "ga": "gallon", "fl": "oz"}
_UNITS |= {"x": "", "ea": ""}


def has_recipes(path: Path) -> bool:
    """Whether it starts with a recipe. Meal-Master's may come after a mail's headers."""
    lines = itertools.islice((line for _, line in read_lines(path, "replace") if line.strip()), 100)
    return any(_BANNER.match(line) or (not place and _START.match(line)) for place, line in enumerate(lines))


def read_cooking(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    where, lines, ends = "", None, _END
    for number, line in read_lines(path):
        line = line.rstrip().lstrip("\ufeff")  # joined files keep their byte order marks
        if lines is None:  # between recipes, Meal-Master allows any text
            if _BANNER.match(line):
                ends = _DASHED_END if line.startswith("-") else _END
            elif _START.match(line):
                where, lines = f"{path}, line {number}", [line]
            elif line.strip() == "END RECIPE":
                raise InputError(f"{path}, line {number}: expected a title before this end, found none. Add one.")
        elif ends.fullmatch(line.strip()):
            yield where, _recipe(lines, where)
            lines = None
        elif _START.match(line) or _BANNER.match(line):
            break
        else:
            lines.append(line)
    if lines is not None:
        raise InputError(f"{where}: expected this recipe to end with END RECIPE or MMMMM, found no end. Add the line.")


def _recipe(lines: list[str], where: str) -> dict[str, Any]:
    ingredients: list[str] = []
    steps: list[str] = []
    right_column: list[str] = []
    is_listed = any(map(_LISTED.match, lines))
    for line in lines[1:]:
        if listed := _LISTED.match(line):
            ingredients += [part for part in listed[1].split("\t") if part.strip()]
        elif not is_listed and _IN_COLUMNS.fullmatch(line) and (line[:_NAME_START].strip() or not steps):
            is_double = _IN_COLUMNS.fullmatch(line[_SECOND_COLUMN:]) and line[_SECOND_COLUMN - 1] == " "
            _add(ingredients, line[:_SECOND_COLUMN] if is_double else line)
            right_column += [line[_SECOND_COLUMN:]] if is_double else []
        else:
            while right_column:  # it is read after the left one
                _add(ingredients, right_column.pop(0))
            if line.strip() and not _NO_STEP.fullmatch(line) and (steps or not _FIELD.match(line)):
                steps.append(line)
    for cell in right_column:
        _add(ingredients, cell)
    if not ingredients:
        raise InputError(
            f"{where}: expected ingredients in {reprlib.repr(lines[0].strip())}, found none. Add them, or remove it."
        )
    title = lines[0].partition(":")[2]
    return {"title": _plain(title), "phrases": [*map(_plain, ingredients)], "text": _plain(" ".join(steps))}


def _add(ingredients: list[str], cell: str) -> None:
    unit_end = cell.index(" ", _NAME_START - 1)  # people type "tbsp", which has no room
    quantity, unit, name = cell[:7], cell[8:unit_end].strip(), cell[unit_end:].strip()
    if name.startswith("-") and ingredients and not cell[:_NAME_START].strip():
        ingredients[-1] += f" {name[1:]}"
    else:
        ingredients.append(f"{quantity} {_UNITS.get(unit, unit)} {name}")


def _plain(text: str) -> str:
    """Kiddon's files are tokenised as the Penn Treebank is."""
    text = re.sub(r"(?i) ?-rrb-", ")", re.sub(r"(?i)-lrb- ?", "(", tidy(text)))
    return re.sub(r" ([.,;:!?])(?= |$)", r"\1", text)
