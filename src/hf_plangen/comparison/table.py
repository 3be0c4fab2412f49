"""A comparison's one table, as JSON and as Markdown."""

from collections.abc import Mapping
from typing import Any

from ..corpora.files import read_rows
from ..metrics.results import tally_results
from .config import Comparison
from .systems import SystemRun

# A gap in these is no finding.
_UNTESTED = ("length", "length_ratio")


def tabulate(config: Comparison, runs: Mapping[str, SystemRun], references: list[dict[str, Any]]) -> dict[str, Any]:
    """A row for each system that has results, or that has only published figures."""
    tallies = {
        name: tally_results([row for _, row in read_rows(run.path)], references)
        for name, run in runs.items()
        if run.path.exists()
    }
    rows = []
    for name, system in config.systems.items():
        ablated = " (at inference)" * bool(system.without and not system.retrain and system.is_run)
        row: dict[str, Any] = {"system": name, "label": (system.label or name) + ablated}
        if name in tallies:
            own, other = tallies[name], tallies.get(system.against or "", {})
            shown = {metric: tally for metric in config.metrics if (tally := own.get(metric)) is not None}
            rivals = {metric: rival for metric in shown if (rival := other.get(metric)) and metric not in _UNTESTED}
            row |= {
                "scores": {metric: tally and tally.score for metric, tally in own.items()},
                "intervals": {metric: tally.interval(seed=config.seed) for metric, tally in shown.items()},
                "against": system.against if rivals else None,
                "p_values": {
                    metric: shown[metric].p_value(rival, seed=config.seed) for metric, rival in rivals.items()
                },
                "training": {model.kind: model.summary for model in runs[name].models},
            }
        if name in tallies or (name not in runs and name in config.published):
            rows.append(row | {"published": config.published.get(name, {})})
    unfinished = [name for name in runs if name not in tallies]
    return {"test_rows": len(references), "metrics": config.metrics, "systems": rows, "unfinished": unfinished}


def as_markdown(table: Mapping[str, Any]) -> str:
    systems, labels = table["systems"], {row["system"]: row["label"] for row in table["systems"]}
    metrics = table["metrics"]
    published = [metric for metric in metrics if any(metric in row["published"] for row in systems)]
    lines = [["system", *metrics, "against", "p", f"published {' / '.join(published)}".strip(), "validation loss"]]
    lines.append(["---"] * len(lines[0]))
    for row in systems:
        lines.append(
            [
                row["label"] + " (published only)" * ("scores" not in row),
                *(_score(row, metric) for metric in metrics),
                labels.get(row.get("against"), ""),
                " / ".join(map(_p_value, row.get("p_values", {}).values())),
                " / ".join(_number(row["published"].get(metric)) for metric in published if row["published"]),
                "; ".join(filter(None, map(_progress, row.get("training", {}).values()))),
            ]
        )
    used = [column for column in range(len(lines[0])) if any(line[column] for line in lines[2:])]
    text = "".join(f"| {' | '.join(line[column].replace('|', r'\|') for column in used)} |\n" for line in lines)
    text += (
        f"\n{table['test_rows']:,} test rows. In brackets, the 95% bootstrap interval. p is by approximate "
        "randomization, for each metric but the lengths.\n"
    )
    return text + f"\nUnfinished: {', '.join(table['unfinished'])}.\n" * bool(table["unfinished"])


def _number(value: float | None) -> str:
    return "none" if value is None else f"{value:.1f}"


def _score(row: Mapping[str, Any], metric: str) -> str:
    if (score := row.get("scores", {}).get(metric)) is None:
        return ""
    if metric in _UNTESTED:
        return f"{score:.0f}" if metric == "length" else f"{score:.2f}"
    return f"{score:.1f} [{', '.join(map(_number, row['intervals'][metric]))}]"


def _p_value(value: float) -> str:
    return "<.001" if value < 0.001 else f"{value:.{3 if value < 0.1 else 2}f}".removeprefix("0")


def _progress(summary: Mapping[str, Any] | None) -> str:
    if not (losses := (summary or {}).get("validation_losses")):
        return ""
    return f"{min(losses):.2f}, {'falling' if losses[-1] <= min(losses) else 'past its best'}"
