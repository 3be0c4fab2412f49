"""A result in the terminal: each sentence beside its item."""

import itertools
import re
from typing import Any

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..result import Result, Sentence
from .marks import STATUS_LABELS, describe, get_heading, marked

_ITEM_WIDTH = 36
_NO_ITEM = "no single item"
# The terminal's own, so that they suit its background. Yellow is for warnings.
_COLOURS = ("cyan", "magenta", "green", "blue")
_MARKS = {"said": "bold", "invented": "underline yellow", None: ""}


def _text(text: str, style: str = "") -> Text:
    """A typed "[bold]" is no markup, and an escape character no command."""
    return Text(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text), style)


def _row_of(sentence: Sentence) -> tuple[int | None, int]:
    return sentence["item"], sentence["start"] if sentence["item"] is None else 0


def _colour(result: Result, item: int | None) -> str:
    """By its place in the text, so that neighbours differ."""
    return _COLOURS[result["order"].index(item) % len(_COLOURS)] if item in result["order"] else ""


class SentenceTable:
    """Prints results as tables. Its columns have fixed widths, so a row can appear as soon as it is written."""

    def __init__(self, console: Console) -> None:
        self.console = console
        self.shown: int | None = None
        self.paragraph = -1
        self.labels: list[str] = []

    def update(self, result: Result) -> None:
        """Print the sentences that an unfinished result has gained."""
        if self.shown is None:
            self.console.print(_text(result["title"] or "", "bold"))
            self.console.rule(style="dim")
        # An item's sentences share a row. One with no item has its own.
        for _, run in itertools.groupby(result["sentences"][self.shown :], _row_of):
            sentences: list[Any] = list(run)
            if sentences[0]["paragraph"] > self.paragraph:
                self.paragraph = sentences[0]["paragraph"]
                if heading := get_heading(result, self.paragraph):
                    self.console.print(_text(heading, "bold"))
                elif self.paragraph:
                    self.console.print(f"¶ {self.paragraph + 1}", style="dim", highlight=False)
            pieces = (Text().join(_text(piece, _MARKS[mark]) for piece, mark in marked(own)) for own in sentences)
            text = Text(" ", _colour(result, sentences[0]["item"])).join(pieces)
            for label, key in (("missing", "missing"), ("not in the input", "invented")):
                if found := dict.fromkeys(phrase for sentence in sentences for phrase in sentence[key]):
                    text.append(_text(f"\n{label}: {', '.join(found)}", "yellow"))
            if (status := sentences[0]["status"]) in STATUS_LABELS:
                text.append(_text(f"\n{STATUS_LABELS[status]}", "dim" if status == "verified" else "yellow"))
            self._print_row(result, sentences[0]["item"], text)
        self.shown = len(result["sentences"])

    def finish(self, result: Result) -> None:
        self.update(result)
        for index in () if result["sentences"] else result["order"]:  # a plan alone
            self._print_row(result, index, None)
        for index in result["unused_items"]:
            self._print_row(result, index, Text("unused", "yellow"))
        self.shown, self.paragraph, self.labels = None, -1, []

    def _print_row(self, result: Result, index: int | None, text: Text | None) -> None:
        items = self.labels = self.labels or [*map(describe, result["items"])]
        row = Table.grid(padding=(0, 2), expand=True)
        row.add_column(justify="right", style="dim", width=len(str(len(items))))
        width = min(max(map(cell_len, [*items, _NO_ITEM])), _ITEM_WIDTH, self.console.width // 3)
        row.add_column(width=None if text is None else width, overflow="fold", ratio=1 if text is None else None)
        row.add_column(ratio=None if text is None else 1, overflow="fold")
        if index is None:
            row.add_row("", Text(_NO_ITEM, "dim"), text)
        else:
            row.add_row(str(index), _text(items[index], _colour(result, index)), text)
        self.console.print(row)
        self.console.rule(style="dim")
