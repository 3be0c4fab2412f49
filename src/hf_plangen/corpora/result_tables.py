"""Results as a CSV, TSV or Excel table, beside their inputs' columns."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

lazy import openpyxl
lazy from openpyxl.cell import WriteOnlyCell

from ..result import Result
from .attribute_tables import OUTPUT_COLUMNS
from .lines import get_extension
from .outputs import replace_file, write_text

TABLE_EXTENSIONS = (".csv", ".tsv", ".xlsx")

# From the status that needs the most attention.
_STATUS_ORDER = ("failed", "literal", "unchecked", "elaborated", "verified")
_FORMULA = re.compile(r"(?![+-]\d+(?:[.,]\d+)*%?$)\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_MAX_EXCEL_CELL_CHARACTERS = 32_767


def write_result_table(rows: Iterable[tuple[Mapping[str, object], Result]], columns: Sequence[str], path: Path) -> None:
    """Write a row for each result: its input's cells, its sentences' most severe status, and its text."""
    columns = [name for name in columns if name not in OUTPUT_COLUMNS]

    def build_rows() -> Iterator[list[str]]:
        yield [*columns, *OUTPUT_COLUMNS]
        for cells, result in rows:
            statuses = {sentence["status"] for sentence in result["sentences"]}
            status = "incomplete" if result["unused_items"] else min(statuses, key=_STATUS_ORDER.index, default="")
            text = result["generated_text"] or json.dumps(result["plan"], ensure_ascii=False)
            yield [*(_format_value(cells.get(name)) for name in columns), status, text]

    if get_extension(path) == ".xlsx":
        _write_workbook(build_rows(), path)
    else:
        delimiter = "\t" if get_extension(path) == ".tsv" else ","
        # Excel takes a file with no byte order mark for Windows-1252.
        write_text((_format_line(cells, delimiter) for cells in build_rows()), path, encoding="utf-8-sig")


def _format_value(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)


def _format_line(cells: Sequence[str], delimiter: str) -> str:
    """CSV has no type for text, so an apostrophe keeps a spreadsheet from evaluating a cell."""
    line = io.StringIO()
    # With every cell quoted, none can be split at another locale's delimiter.
    writer = csv.writer(line, delimiter=delimiter, quoting=csv.QUOTE_ALL)
    writer.writerow("'" + cell if _FORMULA.match(cell) else cell for cell in cells)
    return line.getvalue()


def _write_workbook(rows: Iterable[list[str]], path: Path) -> None:
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet("Results")
    for *values, text in rows:
        # A text that is too long for one cell continues in the next.
        values += [
            text[start : start + _MAX_EXCEL_CELL_CHARACTERS]
            for start in range(0, len(text), _MAX_EXCEL_CELL_CHARACTERS)
        ]
        cells = [WriteOnlyCell(sheet, _NOT_XML.sub("\ufffd", value)) for value in values]
        for cell in cells:
            cell.data_type = "s"  # never a formula
        sheet.append(cells)
    with replace_file(path) as partial_path:
        workbook.save(partial_path)
