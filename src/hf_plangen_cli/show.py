"""`hf-plangen show`."""

from pathlib import Path
from typing import Annotated

import typer
lazy from rich.console import Console

lazy from hf_plangen.corpora.files import read_rows
lazy from hf_plangen.corpora.outputs import reserve_outputs, write_text
lazy from hf_plangen.result import parse_result
lazy from hf_plangen.views.page import Page
lazy from hf_plangen.views.terminal import SentenceTable

from .options import check_output_extension


def show(
    results: Annotated[Path, typer.Argument(help="Rows from `generate --json`. - is standard input.")],
    html: Annotated[Path | None, typer.Option(help="Write them to this page, and not to the terminal.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the page.")] = False,
) -> None:
    """Show saved results, each sentence beside its item."""
    check_output_extension(html)
    rows = [parse_result(row, where) for where, row in read_rows(results)]
    if html is not None:
        with reserve_outputs(html, overwrite=overwrite):
            write_text([Page(rows).html], html)
        return
    table = SentenceTable(Console())
    for row in rows:
        table.finish(row)
