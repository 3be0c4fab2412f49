"""Results as HTML: one page with no script and no outside file, or a part of a notebook."""

import hashlib
import itertools
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

lazy import jinja2

from ..result import Result, parse_result
from ..text.attributes import readable, value_of
from .marks import describe, get_heading, marked

# Of a heat map's block, in letters.
_BLOCK_WIDTH = 88
# With more items, a block shows only those that have some weight in it.
_MAX_ROWS = 12
# The golden angle keeps any few hues far apart.
_HUE_STEP, _FIRST_HUE = 137.5, 215


class Page:
    """Shows itself in a notebook."""

    def __init__(self, results: list[Result]) -> None:
        self.results = results

    def _repr_html_(self) -> str:
        return (
            _templates()
            .get_template("results.html")
            .render(results=[*itertools.starmap(_view, enumerate(self.results))])
        )

    @property
    def html(self) -> str:
        title = self.results[0]["title"] if self.results else None
        return _templates().get_template("page.html").render(title=title or "Planned text", body=self._repr_html_())

    def save(self, path: str | os.PathLike) -> None:
        Path(path).write_text(self.html, encoding="utf-8")


def show(results: Mapping[str, Any] | Iterable[Any]) -> Page:
    """A page of one result, or of whatever the pipeline returned. It draws `plan_scores` and `graph_attention` too."""
    groups = [results] if isinstance(results, Mapping | str) else results
    flat = (result for group in groups for result in (group if isinstance(group, list) else [group]))
    return Page([parse_result(result, f"result {index}") for index, result in enumerate(flat)])


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("hf_plangen.views")
    return jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)


def _view(number: int, result: Result) -> dict[str, Any]:
    missing, first_sentence = defaultdict(set), dict[int | None, int]()
    sentences = [
        {**sentence, "place": place, "pieces": marked(sentence)} for place, sentence in enumerate(result["sentences"])
    ]
    for place, sentence in enumerate(result["sentences"]):
        missing[sentence["item"]].update(sentence["missing"])
        first_sentence.setdefault(sentence["item"], place)
    statuses = {sentence["item"]: sentence["status"] for sentence in result["sentences"]}

    def item_view(index: int) -> dict[str, Any]:
        item = result["items"][index]
        phrases = item.get("entities", []) + item.get("concepts", [])
        return {
            "index": index,
            "sentence": first_sentence.get(index),
            "status": statuses.get(index),
            "is_unused": index in result["unused_items"],
            "phrases": [(readable(phrase), value_of(phrase) in missing[index]) for phrase in phrases],
            "notes": describe(item | {"entities": [], "concepts": []}),
        }

    return {
        # A notebook holds many pages, whose links must not cross.
        "id": f"plangen-{hashlib.sha256(json.dumps(result, default=str).encode()).hexdigest()[:8]}-{number}",
        "title": result["title"],
        "paragraphs": [list(run) for _, run in itertools.groupby(sentences, lambda sentence: sentence["paragraph"])],
        "headings": [
            get_heading(result, number)
            for number in sorted({sentence["paragraph"] for sentence in result["sentences"]})
        ],
        "plan": [*map(item_view, result["order"] + result["unused_items"])],
        "hues": [round(_FIRST_HUE + _HUE_STEP * index) % 360 for index in range(len(result["items"]))],
        "blocks": list(_heat_map(result)),
        "attention": result.get("graph_attention"),
    }


def _heat_map(result: Result) -> Iterator[dict[str, Any]]:
    tokens, scores = result.get("tokens", []), result.get("plan_scores", [])
    ends = itertools.accumulate(max(len(token), 3) for token in tokens)
    for _, run in itertools.groupby(enumerate(ends), lambda pair: pair[1] // _BLOCK_WIDTH):
        steps = [step for step, _ in run]
        rows = [(item, [scores[step][item] for step in steps]) for item in range(len(scores[0]))]
        yield {
            "tokens": [tokens[step].strip() for step in steps],
            "rows": [
                (item, describe(result["items"][item]), weights)
                for item, weights in rows
                if len(rows) <= _MAX_ROWS or max(weights) >= 0.05
            ],
        }
