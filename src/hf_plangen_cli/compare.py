"""`hf-plangen compare`."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated

import typer

lazy from hf_plangen import comparison

from .options import hide_progress_in_logs, pick_device


def compare(
    config: Annotated[str, typer.Argument(help="A TOML file, or a shipped one such as dyploc-cmv-two-cores.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for models, results and the table.")],
    data: Annotated[Path, typer.Option(help="The folder of the config's train, validation and test files.")] = Path(),
    system: Annotated[list[str] | None, typer.Option(help="Run only this system. Repeat it for several.")] = None,
    device: Annotated[str | None, typer.Option(help="Such as cpu or cuda. By default a GPU, if any.")] = None,
) -> None:
    """Train and score several systems on one corpus, and print one table. Run it again to resume."""
    settings = comparison.read_config(config)
    hide_progress_in_logs()
    with contextlib.redirect_stdout(sys.stderr):  # Trainer prints its progress to stdout
        comparison.compare(settings, data, output, system or (), pick_device(device))
    print((output / "table.md").read_text(encoding="utf-8"), end="")
