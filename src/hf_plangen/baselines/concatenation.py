"""Seq2seq, Seq2seqFull, and BART with no planner: a stock seq2seq model that reads the whole input as one string.

seq2seq:       <s> title <s> entities <s> concepts <s> entities <s> concepts ... </s>
seq2seq-full:  <s> title <s> entities <s> concepts <s> expanded concepts <s> claim ... </s>
no-planner:    <s> title <s> phrases </s>
"""

from collections.abc import Mapping, Sequence
from typing import Any

from ..content import InputError, Outline, parse_outline
from ..key_phrases import Ungrouped
from ..models.dyploc.configuration_dyploc import MAX_TOKENS
from ..models.dyploc.processing_dyploc import item_fields
from ..models.plan_format import PlanFormat
from ..realization.one_pass import check_source, generate_in_one_pass, max_positions
from ..realization.spelling import check_script
from ..result import Result
from .whole_text import WholeTextWriter, trace_by_words

# How many of an item's fields each kind reads.
ITEM_FIELDS = {"seq2seq": 2, "seq2seq-full": 4}
NO_PLANNER = "no-planner"
CONCATENATIONS = (*ITEM_FIELDS, NO_PLANNER)


class Concatenation:
    """Its two `encode_` methods let it stand in for DYPLOC's processor, so that both train on the same excerpts."""

    def __init__(self, kind: str, tokenizer: Any, limit: int = MAX_TOKENS) -> None:
        self.limit = limit
        self.kind, self.format = kind, PlanFormat(tokenizer)
        self.encode_text = self.format.text.encode

    def source(self, outline: Outline, where: str) -> list[int]:
        if isinstance(outline, Ungrouped) != (self.kind == NO_PLANNER):
            expected, found = ("phrases", "items") if self.kind == NO_PLANNER else ("items", "phrases")
            raise InputError(f"{where}: expected {expected} for the {self.kind} baseline, found {found}. Give those.")
        if self.kind == NO_PLANNER:
            ids = self.format.source(outline.title, [outline.items[0].concepts])
        else:
            # Sorted, or a training text's items would come in its own order.
            items = sorted(item_fields(item)[1][: ITEM_FIELDS[self.kind]] for item in outline.items)
            ids = self.format.target([outline.title or "", *(field for item in items for field in item)])
        return check_source(ids, self.limit, where)

    def encode_row(self, row: Mapping[str, Any], *, where: str, **_: Any) -> dict[str, list[int]]:
        return {"input_ids": self.source(parse_outline(row), where), "labels": self.format.target([row["text"]])}


class ConcatenationWriter(WholeTextWriter):
    reads_loose_phrases = True

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.model, self.processor = model.eval(), tokenizer
        self.source = getattr(model, "source", None)
        self.concatenation = Concatenation(model.config.baseline, tokenizer, max_positions(model))

    def _encode(self, outline: Outline, where: str) -> dict[str, Any]:
        check_script(outline, self.model.config, self.processor, where)
        return {"input_ids": self.concatenation.source(outline, where)}

    def _write(
        self, outlines: Sequence[Outline], features: Sequence[Mapping[str, Any]], options: dict[str, Any]
    ) -> list[list[Result]]:
        sources, decode = [row["input_ids"] for row in features], self.concatenation.format.text.decode
        written = generate_in_one_pass(self.model, self.processor, outlines, sources, **options)
        return [
            [trace_by_words(outline, decode(tokens).strip()) for tokens in texts]
            for outline, texts in zip(outlines, written, strict=True)
        ]
