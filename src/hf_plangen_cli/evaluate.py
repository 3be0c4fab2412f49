"""`hf-plangen evaluate`."""

import json
import sys
import warnings
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any

import typer

lazy from hf_plangen.corpora.files import read_rows
lazy from hf_plangen.metrics.results import check_match, tally_placed
lazy from hf_plangen.verification.entailment import EntailmentModel
lazy from hf_plangen.verification.statuses import recheck_result
lazy from hf_plangen.verification.verifier import Verifier


def evaluate(
    results: Annotated[Path, typer.Argument(help="Rows from `generate --json`, or any rows with a generated_text.")],
    references: Annotated[
        list[Path] | None,
        typer.Option(help="A row for each result, with its text or gold plan. Repeat it for several."),
    ] = None,
    baseline: Annotated[Path | None, typer.Option(help="Another system's results, to test each gap against.")] = None,
    intervals: Annotated[bool, typer.Option("--intervals", help="Add 95% bootstrap intervals.")] = False,
    verify: Annotated[bool, typer.Option("--verify", help="Check each sentence again, to set its status.")] = False,
    verifier: Annotated[str | None, typer.Option(help="Another NLI model for that. It implies --verify.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="For resampling.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object, and not a table.")] = False,
) -> None:
    """Score results with every metric that their rows allow."""
    rows, golds = read_rows(results), [read_rows(path) for path in references or ()]
    other_rows = [] if baseline is None else read_rows(baseline)
    if verify or verifier is not None:
        checker = Verifier(cache(partial(EntailmentModel.from_pretrained, verifier)))
        rows = [(location, recheck_result(row, location, checker)) for location, row in rows]
        other_rows = [(location, recheck_result(row, location, checker)) for location, row in other_rows]
    with warnings.catch_warnings(record=True) as notes:
        tallies, others = tally_placed(rows, golds), {}
        if baseline is not None:
            check_match(rows, other_rows, "rows of the baseline")
            others = tally_placed(other_rows, golds)
    for note in dict.fromkeys(str(note.message) for note in notes):
        print(note, file=sys.stderr)
    scored = {name: tally for name, tally in tallies.items() if tally is not None}
    shared = {name: other for name in scored if (other := others.get(name)) is not None}
    scores = {name: None if tally is None else tally.score for name, tally in tallies.items()}
    extras: dict[str, dict[str, Any]] = {}
    if intervals:
        extras["intervals"] = {name: tally.interval(seed=seed) for name, tally in scored.items()}
    if baseline is not None:
        extras["baseline"] = {name: other.score for name, other in shared.items()}
        extras["p_values"] = {name: scored[name].p_value(other, seed=seed) for name, other in shared.items()}
    print(json.dumps({"rows": len(rows), **scores, **extras}) if as_json else _table({"score": scores, **extras}))


def _table(columns: dict[str, dict[str, Any]]) -> str:
    def cell(column: str, value: Any) -> str:
        if isinstance(value, tuple):
            return " to ".join(cell(column, end) for end in value)
        return "" if value is None else f"{value:.{4 if column == 'p_values' else 2}f}"

    rows = [["metric", *columns], ["---"] * (len(columns) + 1)]
    rows += [[name, *(cell(column, own.get(name)) for column, own in columns.items())] for name in columns["score"]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths, strict=True))} |" for row in rows)
