"""Any supported corpus as rows of `text`, `title` and `id`, with whatever phrases, plan or items it has."""

import enum
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

lazy from datasets import load_dataset
lazy from datasets.exceptions import DatasetsError

from ..content import InputError
from .advertising import from_atg, is_native_atg, read_taodesc, taodesc_pair
from .cooking import has_recipes, read_cooking
from .dyploc_release import from_release, is_released
from .files import FileFormat, read_rows
from .notices import report_notice
from .nyt import SUFFIXES as NYT_SUFFIXES
from .nyt import read_nyt
from .text_files import TEXT_EXTENSIONS, read_text_files

Placed = tuple[str, dict[str, Any]]
Columns = Mapping[str, str]

# Recipe collections say "ingredients".
_PHRASE_KEYS = ("phrases", "ingredients")


class CorpusFormat(enum.StrEnum):
    """The papers' corpora whose files have no extension of their own, or may be in a directory of other files."""

    ATG = enum.auto()
    NYT = enum.auto()
    RECIPES = enum.auto()


def read_corpus(
    paths: Iterable[str | Path], columns: Columns | None = None, file_format: str | None = None
) -> Iterator[Placed]:
    """The rows of files and directories, each after its location.

    Args:
        columns: Where the rows call `text`, `title`, `phrases` or `id` something else, their name for each.
        file_format: A `FileFormat` or a `CorpusFormat`. By default each file's extension tells it.
    """
    seen: set[tuple[Path, Path]] = set()
    for path in map(Path, paths):
        if file_format is not None or (pair := taodesc_pair(path)) is None:
            yield from _standard(_read(path, file_format), columns or {}, file_format)
        elif pair not in seen:  # the user may name both of its files
            seen.add(pair)
            yield from read_taodesc(*pair)


def read_hub_dataset(
    name: str,
    config: str | None = None,
    split: str = "train",
    columns: Columns | None = None,
    file_format: str | None = None,
) -> Iterator[Placed]:
    """The rows of anything that `datasets.load_dataset` opens."""
    try:
        dataset = load_dataset(name, config, split=split)
    except (DatasetsError, OSError, ValueError, RuntimeError) as error:
        raise InputError(f"{name}: cannot be loaded ({error}). Check the name, the config and the split.") from None
    rows = ((f"{name}, {split} row {number}", row) for number, row in enumerate(dataset, 1))
    return _standard(rows, columns or {}, file_format)


def _read(path: Path, file_format: str | None) -> Iterable[tuple[str, Any]]:
    if path.is_dir():
        return _read_directory(path, file_format)
    if file_format == CorpusFormat.NYT or (file_format is None and _is_nyt_file(path) and path.is_file()):
        return read_nyt([path])
    if file_format == CorpusFormat.RECIPES or (file_format is None and _is_recipe_file(path)):
        return read_cooking(path)
    if file_format == FileFormat.MARKDOWN or (file_format is None and _is_text_file(path)):
        return read_text_files([path], path.parent)
    return read_rows(path, FileFormat.JSON if file_format == CorpusFormat.ATG else file_format)


def _is_text_file(path: Path) -> bool:
    return path.suffix.lower() in TEXT_EXTENSIONS


def _is_nyt_file(path: Path) -> bool:
    return path.name.lower().endswith(NYT_SUFFIXES)


def _is_recipe_file(path: Path) -> bool:
    return path.suffix.lower() == ".mmf"


def _read_directory(directory: Path, file_format: str | None) -> Iterable[tuple[str, Any]]:
    """With no `file_format`, any text file makes it a directory of texts."""
    files = sorted(file for file in directory.rglob("*") if file.is_file() and not file.name.startswith("."))
    by_extension: dict[str | None, Callable[[Path], bool]] = {
        FileFormat.MARKDOWN: _is_text_file,
        CorpusFormat.NYT: _is_nyt_file,
        CorpusFormat.RECIPES: _is_recipe_file,
    }
    is_selected = has_recipes if file_format == CorpusFormat.RECIPES else by_extension.get(file_format)
    if file_format is None:
        file_format, is_selected = next(
            (entry for entry in by_extension.items() if any(map(entry[1], files))), (None, None)
        )
    selected = [*filter(is_selected, files)] if is_selected else []
    if not selected:
        raise InputError(
            f"{directory}: expected a directory of texts, NITF XML or recipes, found none. Name the files instead."
        )
    for file in sorted({*files} - {*selected}):
        report_notice(f"{file}: passed over, since the directory is read as {file_format}. See --format.")
    if file_format == CorpusFormat.RECIPES:
        return (row for file in selected for row in read_cooking(file))
    return read_nyt(selected) if file_format == CorpusFormat.NYT else read_text_files(selected, directory)


def _standard(rows: Iterable[tuple[str, Any]], columns: Columns, file_format: str | None) -> Iterator[Placed]:
    seen: dict[str, None] = {}
    for where, row in rows:
        if isinstance(row, Mapping):
            row = from_atg(row, where) if file_format == CorpusFormat.ATG or is_native_atg(row) else row
            seen |= dict.fromkeys(row)
            row = with_standard_keys(_renamed(row, columns, where), where)
        _check(row, where)
        yield where, row
    # Only now, since one row's cell may just be empty.
    known = {name.casefold() for name in seen}
    if seen and (absent := [name for name in columns.values() if name.casefold() not in known]):
        raise InputError(f"expected the column {absent[0]!r}, found {list(seen)}. Name one of those.")


def _renamed(row: Mapping[str, Any], columns: Columns, where: str) -> Mapping[str, Any]:
    spelled = {str(key).casefold(): key for key in row}
    columns = {key: name if name in row else spelled.get(name.casefold(), name) for key, name in columns.items()}
    if "text" in columns and columns["text"] not in row:
        raise InputError(
            f"{where}: expected the column {columns['text']!r}, found {list(row)}. Fill it in, or name one of those."
        )
    rest = {key: value for key, value in row.items() if key not in (*columns, *columns.values())}
    return rest | {key: row[name] for key, name in columns.items() if name in row}


def with_standard_keys(row: Mapping[str, Any], where: str) -> dict[str, Any]:
    row = dict(row)
    for key in row:
        if (meant := key.strip().lower()) in (*_PHRASE_KEYS, "title") and meant not in row:
            raise InputError(f"{where}: expected the key {meant!r}, found {key!r}. Rename it.")
    if not isinstance(row.get("id"), str | int | float | list | dict | None):  # a dataset's timestamp is no JSON
        row["id"] = str(row["id"])
    if is_released(row):
        return from_release(row, where)
    phrases = next((row[key] for key in _PHRASE_KEYS if row.get(key)), None)
    if isinstance(phrases, str) and all("#" in part for part in phrases.split("*")):
        phrases = phrases.split("*")  # as ATG joins them
    if isinstance(phrases, list) and row.get("plan") is None and row.get("gold_plan") is None:  # a plan may count them
        phrases = [phrase for phrase in phrases if not isinstance(phrase, str) or phrase.strip()]
    return row if phrases is None else row | {"phrases": phrases}


def _check(row: Any, where: str) -> None:
    example = 'Write each row as {"title": "...", "text": "..."}'
    if not isinstance(row, dict) or "text" not in row:
        found = f"the keys {list(row)}" if isinstance(row, dict) else reprlib.repr(row)
        options = "--text-column, or --format atg for AdvertiseGen" if "summary" in found else "--text-column"
        raise InputError(f"{where}: expected a row with a text, found {found}. {example}, or pass {options}.")
    for key, value in (("text", row["text"]), ("title", "" if row.get("title") is None else row["title"])):
        if not isinstance(value, str):
            raise InputError(f"{where}: {key}: expected a string, found {reprlib.repr(value)}. {example}.")
