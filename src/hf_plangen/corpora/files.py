"""Rows from files of every supported format."""

import enum
import itertools
import json
import re
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..content import InputError
from .attribute_tables import AttributeColumns, drop_missing_values
from .columns import has_content_column, parse_record
from .json_rows import read_json_rows
from .lines import get_display_name, get_extension, join_lines, read_lines
from .notices import report_notice
from .outlines import parse_outlines, split_phrases
from .table_files import Record, read_delimited_records, read_parquet_records, read_workbook_records

_SPOOL_BYTES_IN_MEMORY = 2**20
_MAX_OUTLINE_CHARACTERS = 8_000_000
_JSON_START = re.compile(r'\s*(?:\{\s*(?:"|$)|\[\s*(?:\{|$))')


class FileFormat(enum.StrEnum):
    JSON = enum.auto()
    CSV = enum.auto()
    TSV = enum.auto()
    XLSX = enum.auto()
    PARQUET = enum.auto()
    MARKDOWN = enum.auto()


_FORMATS = {
    **dict.fromkeys((".md", ".markdown"), FileFormat.MARKDOWN),
    **dict.fromkeys((".xlsx", ".xlsm"), FileFormat.XLSX),
    ".csv": FileFormat.CSV,
    ".tsv": FileFormat.TSV,
    ".parquet": FileFormat.PARQUET,
}


class _OpenFile(NamedTuple):
    """`entries` are a table's records, or else finished rows."""

    entries: Iterator[tuple[str, Any]]
    is_table: bool


def _open_file(path: str | Path, file_format: str | None, takes_outlines: bool) -> _OpenFile:
    name = get_display_name(path)
    extension = get_extension(path)
    if extension in (".xls", ".ods", ".numbers", ".docx") and file_format is None:
        raise InputError(f"{name}: expected a supported format, found {extension}. Save it as .xlsx, .csv or .txt.")
    has_no_format = file_format is None and (str(path) == "-" or extension == ".txt")
    file_format = file_format or _FORMATS.get(extension, FileFormat.JSON)
    if file_format in (FileFormat.XLSX, FileFormat.PARQUET):
        return _OpenFile(
            read_workbook_records(path) if file_format == FileFormat.XLSX else read_parquet_records(path), True
        )
    lines: Iterator[tuple[int, str]] = read_lines(path, detect_encoding=has_no_format or file_format != FileFormat.JSON)
    first = next((line for line in lines if line[1].strip()), None)
    if first is None:
        return _OpenFile(iter(()), False)
    lines = itertools.chain([first], lines)
    if has_no_format and not _JSON_START.match(first[1]):
        file_format = FileFormat.TSV if _is_table_header(first[1]) or not takes_outlines else FileFormat.MARKDOWN
    if file_format == FileFormat.JSON:
        return _OpenFile(read_json_rows(lines, name), False)
    if file_format == FileFormat.MARKDOWN:
        return _OpenFile(
            parse_outlines("\n" * (first[0] - 1) + join_lines(lines, name, _MAX_OUTLINE_CHARACTERS), name), False
        )
    return _OpenFile(read_delimited_records(lines, name, "\t" if file_format == FileFormat.TSV else ","), True)


def _is_table_header(line: str) -> bool:
    """For input with no telling extension. Excel's "Unicode Text" is a .txt file of tab-separated cells."""
    names = [cell.strip().strip('"').lower() for cell in re.split("[,;\t]", line)]
    return ("title" in names and has_content_column(names)) or bool(re.search(r"[^\W\d_]{2}\)?\"?\t+\S", line))


def _drop_missing_values(records: Iterable[Record], name: str) -> Iterator[tuple[str, dict, dict]]:
    """Yield each record's location, its cells as they are, and its cells without missing values."""
    total_count = 0
    for location, record in records:
        cleaned, count = drop_missing_values(record)
        total_count += count
        yield location, record, cleaned
    if total_count:
        report_notice(f"{name}: {total_count:,} cells with an error or a missing value, such as n/a, are left out.")


def _no_rows_error(path: str | Path) -> InputError:
    return InputError(
        f"{get_display_name(path)}: expected at least one row, found none. Check that it is the right file."
    )


def read_rows(path: str | Path, file_format: str | None = None) -> list[tuple[str, Any]]:
    """Read the rows of a file, each after its location ("data.jsonl, line 3"). A path of "-" is standard input."""
    entries, is_table = _open_file(path, file_format, takes_outlines=False)
    if is_table:
        records = _drop_missing_values(entries, get_display_name(path))
        entries = ((location, parse_record(record, location)) for location, _, record in records)
    if not (rows := list(entries)):
        raise _no_rows_error(path)
    return rows


class SpooledRows:
    """The inputs of a file or a directory, to iterate several times, even from a pipe, in constant memory.

    A table with no column of items or phrases is a table of attributes.

    Args:
        attributes: The columns to use as attributes, separated by commas. By default all but the title and the id.
    """

    def __init__(
        self,
        path: str | Path,
        attributes: str | None = None,
        title_column: str | None = None,
        file_format: str | None = None,
    ) -> None:
        self._file = tempfile.SpooledTemporaryFile(_SPOOL_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._attributes = None if attributes is None else split_phrases(attributes)
        self._title_column = title_column
        self._count = 0
        self._columns: dict[str, None] = {}
        paths: Sequence[Path | str] = sorted(Path(path).glob("[!.~]*")) if Path(path).is_dir() else []
        for file_path in paths or [path if path == "-" else Path(path)]:
            count_before = self._count
            for entry in self._read_inputs(file_path, file_format):
                self._file.write(json.dumps(entry).encode() + b"\n")
                self._columns |= dict.fromkeys(entry[2])
                self._count += 1
            if self._count == count_before:
                raise _no_rows_error(file_path)

    def _read_inputs(self, path: str | Path, file_format: str | None) -> Iterator[tuple[str, object, dict]]:
        """Yield each input's location, the input, and the cells to repeat beside its result."""
        name = get_display_name(path)
        entries, is_table = _open_file(path, file_format, takes_outlines=self._attributes is None)
        if not is_table and self._attributes is None:
            for location, row in entries:
                cells = {key: row[key] for key in ("id", "title") if key in row} if isinstance(row, dict) else {}
                yield location, row, cells
            return
        if is_table:
            first = list(itertools.islice(entries, 1))
            entries = itertools.chain(first, entries)
        else:  # each JSON row has its own keys
            first = [(location, row if isinstance(row, dict) else {}) for location, row in entries]
            entries = iter(first)
        header = list(dict.fromkeys(column for _, record in first for column in record))
        columns = None
        if first and (self._attributes is not None or not has_content_column(header)):
            columns = AttributeColumns.from_header(header, self._attributes, self._title_column)
            if self._attributes is None:
                report_notice(f"{name}: {columns.describe()}.")
        for location, cells, record in _drop_missing_values(entries, name):
            if columns is None and self._title_column is not None:
                title_column = AttributeColumns.from_header(header, [], self._title_column).title
                record["title"] = record.pop(title_column)
            yield location, columns.build_input(record, location) if columns else parse_record(record, location), cells

    @property
    def columns(self) -> list[str]:
        """The names of the cells that `iter_cells` yields."""
        return list(self._columns)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return ((location, row) for location, row, _ in self._iter_entries())

    def iter_cells(self) -> Iterator[dict[str, object]]:
        """Yield each input's cells as its table has them, or else its id and its title."""
        return (cells for _, _, cells in self._iter_entries())

    def _iter_entries(self) -> Iterator[list]:
        position = 0  # each iterator has its own
        for _ in range(self._count):
            self._file.seek(position)
            line = self._file.readline()
            position = self._file.tell()
            yield json.loads(line)
