"""A whole comparison. Whatever the output folder already holds is kept, so running it again resumes it."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..content import InputError
from ..corpora.outputs import write_text
from ..metrics.results import METRICS
from .config import Comparison, check_choice
from .splits import Splits
from .systems import SystemRun
from .table import as_markdown, tabulate

_OWN_NAMES = {"data", "models", "results", "table.json", "table.md"}


def compare(
    config: Comparison, corpus: str | Path, output: str | Path, only: Sequence[str] = (), device: str = "cpu"
) -> dict[str, Any]:
    """Train and score the config's systems, or `only` some, and write `table.json` and `table.md` in `output`.

    Args:
        corpus: The folder that the config's files are in.
    """
    output = Path(output)
    found = {path.name.removesuffix(".partial") for path in output.glob("[!.]*")}
    if output.is_file() or found - _OWN_NAMES:
        raise InputError(f"{output}: expected a new folder or a comparison to resume, found other files. Name another.")
    for metric in config.metrics:
        check_choice("metrics", metric, METRICS)
    splits = Splits(config, Path(corpus), output / "data", device)
    runs = {name: SystemRun(name, splits, output) for name, system in config.systems.items() if system.is_run}
    for name in only:
        check_choice("systems", name, runs)
    for run in runs.values():  # a bad file or a changed setting comes to light before any training
        run.claim()
    references = splits.rows("test")
    for name in only or runs:
        print(f"{name}: {'done already' if runs[name].path.exists() else 'running'}.", file=sys.stderr)
        runs[name].run()
    table = tabulate(config, runs, references)
    write_text([json.dumps(table, ensure_ascii=False, indent=1), "\n"], output / "table.json")
    write_text([as_markdown(table)], output / "table.md")
    return table
