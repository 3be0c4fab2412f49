"""The records of CSV, TSV, Excel and Parquet files: each row's cells under their column names."""

import contextlib
import csv
import datetime
import itertools
import json
import re
import reprlib
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from decimal import Decimal
from pathlib import Path
from xml.etree.ElementTree import ParseError

lazy import openpyxl
lazy import pyarrow
lazy from openpyxl.cell.read_only import ReadOnlyCell
lazy from pyarrow import parquet

from ..content import InputError
from .columns import is_known_column, normalize_column_name
from .notices import report_notice

Record = tuple[str, dict[str, object]]

_DELIMITERS = ",;\t"
_SAMPLE_LINE_COUNT = 30
_MAX_TITLE_ROW_COUNT = 5
_MAX_CELL_CHARACTERS = 4_000_000
_MAX_WORKBOOK_BYTES = 100_000_000
_MAX_ROW_GROUP_BYTES = 1_000_000_000


def read_delimited_records(lines: Iterator[tuple[int, str]], name: str, default_delimiter: str) -> Iterator[Record]:
    sample = list(itertools.islice(lines, _SAMPLE_LINE_COUNT))
    if declared := re.fullmatch(r"sep=([,;|\t])\s*", sample[0][1]):  # Excel's
        del sample[0]
    csv.field_size_limit(_MAX_CELL_CHARACTERS)
    sample_lines = [line for _, line in sample]
    delimiter = (
        declared[1]
        if declared
        else max(default_delimiter + _DELIMITERS, key=lambda d: _score_delimiter(d, sample_lines))
    )
    first_line_number = sample[0][0] if sample else 1
    reader = csv.reader(itertools.chain(sample_lines, (line for _, line in lines)), delimiter=delimiter, strict=True)

    def read_cells() -> Iterator[tuple[str, list[str]]]:
        line_number = first_line_number
        try:
            for cells in reader:
                yield f"{name}, line {line_number}", [re.sub(r"\r\n?", "\n", cell) for cell in cells]
                line_number = first_line_number + reader.line_num
        except csv.Error as error:
            raise InputError(
                f"{name}, line {line_number}: expected a row of a table, found a stray quotation mark ({error}). Put "
                'the whole cell in quotation marks, and write each one inside it as "".'
            ) from None

    return _build_records(read_cells())


def _score_delimiter(delimiter: str, lines: list[str]) -> tuple[bool, int, int]:
    """Prefer the delimiter that gives a known column, then the most rows as wide as the header, then the widest."""
    rows: list[list[str]] = []
    with contextlib.suppress(csv.Error):
        rows.extend(cells for cells in csv.reader(lines, delimiter=delimiter) if any(map(str.strip, cells)))
    if not rows:
        return False, 0, 0
    header, *others = rows[_find_header(rows) :]
    row_count = sum(len(cells) == len(header) for cells in (header, *others)) if len(header) > 1 else 0
    return any(map(is_known_column, header)), row_count, len(header)


def _find_header(rows: list[list[str]]) -> int:
    """Skip title rows: those with one filled cell, that is no known column, above a row with several."""
    for index, cells in enumerate(rows[: _MAX_TITLE_ROW_COUNT + 1]):
        filled = [cell for cell in cells if cell.strip()]
        if len(filled) > 1 or is_known_column(filled[0]):
            return index
    return 0


def _build_records(rows: Iterable[tuple[str, list[str]]], pad_rows: bool = False) -> Iterator[Record]:
    filled_rows = (row for row in rows if any(map(str.strip, row[1])))
    first_rows = list(itertools.islice(filled_rows, _MAX_TITLE_ROW_COUNT + 1))
    if not first_rows:
        return
    header_index = _find_header([cells for _, cells in first_rows])
    for location, cells in first_rows[:header_index]:
        report_notice(f"{location}: {reprlib.repr(''.join(cells).strip())} stands above the header, and is not read.")
    header_location, header = first_rows[header_index]
    header = _check_header(header, header_location)
    for location, cells in itertools.chain(first_rows[header_index + 1 :], filled_rows):
        cells += [""] * (len(header) - len(cells)) * pad_rows
        unnamed = [
            cell for name, cell in itertools.zip_longest(header, cells, fillvalue="") if cell.strip() and not name
        ]
        if len(cells) < len(header) or (unnamed and len(cells) > len(header) and not pad_rows):
            raise InputError(
                f"{location}: expected {len(header)} cells, as in the header {reprlib.repr(header)}, found "
                f"{len(cells)}. Put the header first, and a cell that holds the delimiter in quotation marks."
            )
        if unnamed and not (not header[0] and unnamed == cells[:1] and cells[0].isdigit()):  # pandas' index
            raise InputError(
                f"{location}: expected a header above {reprlib.repr(unnamed[-1])}, found none. Name its column."
            )
        yield location, {name: cell for name, cell in zip(header, cells, strict=False) if name}


def _check_header(cells: Iterable[str], location: str) -> list[str]:
    header = [" ".join(cell.split()) for cell in cells]
    seen: set[str] = set()
    for name in map(normalize_column_name, filter(None, header)):
        if name in seen:
            raise InputError(f"{location}: expected each column once, found {name!r} twice. Rename one.")
        seen.add(name)
    return header


def read_workbook_records(path: str | Path) -> Iterator[Record]:
    """Read the first visible sheet that has rows. Each cell is the text that Excel shows, with no digit rounded off."""
    try:
        with open(path, "rb") as file:
            if (size := sum(entry.file_size for entry in zipfile.ZipFile(file).infolist())) > _MAX_WORKBOOK_BYTES:
                raise InputError(
                    f"{path}: expected a workbook of at most {_MAX_WORKBOOK_BYTES:,} bytes uncompressed, found "
                    f"{size:,}. Save the sheet as CSV."
                )
            with warnings.catch_warnings(action="ignore"):  # about styles and extensions that it does not load
                workbooks = [openpyxl.load_workbook(file, read_only=True, data_only=mode) for mode in (True, False)]
            has_rows = False
            for sheet, formula_sheet in zip(*(workbook.worksheets for workbook in workbooks), strict=True):
                sheet.reset_dimensions()
                formula_sheet.reset_dimensions()
                if sheet.sheet_state != "visible":
                    continue
                rows = _read_sheet(sheet.iter_rows(), formula_sheet.iter_rows(), f"{path}, sheet {sheet.title!r}")
                if has_rows and any(any(cells) for _, cells in rows):
                    report_notice(f"{path}: only the first sheet with rows is read, and not {sheet.title!r}.")
                for record in () if has_rows else _build_records(rows, pad_rows=True):
                    has_rows = True
                    yield record
    except (OSError, KeyError, zipfile.BadZipFile, ParseError) as error:
        raise InputError(f"{path}: cannot be read ({error}). Check the path, and save it as .xlsx.") from None


def _read_sheet(rows: Iterable[tuple], formula_rows: Iterable[tuple], name: str) -> Iterator[tuple[str, list[str]]]:
    for row_number, (cells, formula_cells) in enumerate(zip(rows, formula_rows, strict=True), 1):
        for cell, formula_cell in zip(cells, formula_cells, strict=True):
            if cell.value is None and formula_cell.data_type == "f" and cell.data_type != "str":
                raise InputError(
                    f"{name}, cell {formula_cell.coordinate}: expected a value, found a formula that was never "
                    "calculated. Open the workbook in a spreadsheet program, and save it."
                )
        yield f"{name}, row {row_number}", [*map(_format_cell, cells)]


def _format_cell(cell: ReadOnlyCell) -> str:
    value = cell.value
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, datetime.datetime):
        return str(value.date() if value.time() == datetime.time() else value)
    if isinstance(value, int | float):
        return _format_number(value, cell.number_format or "")
    return "" if value is None else str(value)


def _format_number(value: float, number_format: str) -> str:
    """Apply what a number format adds to the meaning: zeros, a percent sign, a currency or a unit."""
    pattern = re.sub(r"\[\$([^]-]*)[^]]*\]", r'"\1"', number_format.split(";")[0])
    pattern = re.sub(r"\[[^]]*\]|[_*].", "", pattern)
    parts = re.fullmatch(r'((?:"[^"]*"|\\.|[^#0?"\\])*)([#0?,]+)(?:\.([0#?,]*))?((?:"[^"]*"|\\.|[^#0?"\\])*)', pattern)
    if parts is None:
        return f"{value:.15g}"
    prefix, suffix = (re.sub(r'"|\\(?=.)', "", part) for part in (parts[1], parts[4]))
    scale = 100 if "%" in re.sub(r'"[^"]*"|\\.', "", pattern) else 1
    digits = parts[2] if parts[3] is None else parts[3]
    divisor = 1000 ** (len(digits) - len(digits.rstrip(",")))  # as in `#,##0,"K"`
    integer, _, decimals = f"{Decimal(f'{abs(value) * scale / divisor:.15g}'):f}".partition(".")
    integer = f"{int(integer):,}" if "," in parts[2].rstrip(",") else integer.zfill(parts[2].count("0"))
    decimals = decimals.ljust((parts[3] or "").count("0"), "0")
    return f"{'-' * (value < 0)}{prefix}{integer}{'.' * bool(decimals)}{decimals}{suffix}".strip()


def read_parquet_records(path: str | Path) -> Iterator[Record]:
    try:
        with open(path, "rb") as source:
            file = parquet.ParquetFile(source)
            header = _check_header(file.schema_arrow.names, str(path))
            sizes = (file.metadata.row_group(index).total_byte_size for index in range(file.num_row_groups))
            if (size := max(sizes, default=0)) > _MAX_ROW_GROUP_BYTES:
                raise InputError(
                    f"{path}: expected row groups of at most {_MAX_ROW_GROUP_BYTES:,} bytes, found {size:,}. Save it "
                    "with a smaller row_group_size."
                )
            batches = (batch.to_pylist(maps_as_pydicts="strict") for batch in file.iter_batches(256))
            for row_number, row in enumerate(itertools.chain.from_iterable(batches), 1):
                values = json.loads(json.dumps([*row.values()], default=str), parse_constant=lambda _: None)
                pairs = zip(header, values, strict=True)
                yield (
                    f"{path}, row {row_number}",
                    {name: value for name, value in pairs if not name.startswith("__index")},
                )
    except (OSError, KeyError, pyarrow.ArrowException) as error:
        raise InputError(f"{path}: cannot be read ({error}). Check the path, and that the file is whole.") from None
