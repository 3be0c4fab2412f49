"""Raw texts to prepared rows: a valid input, plus the reference text and each item's span in it."""

import random
import re
from collections.abc import Mapping
from typing import Any

lazy from datasets import Dataset, Features, List, Value

from ..content import ROW_FORMAT, parse_outline, parse_reference
from ..text import HAN, split_sentences
from .content_items import SPACY_MODEL, Knowledge, extract_items, load_tagger, with_core_split

# A Chinese character counts as a word.
_COUNTED = re.compile(rf"[{HAN}]|[^\s\u3000-\u9fff\uff00-\uffef]+")


def cut_text(text: str, max_words: int) -> str:
    """The most whole sentences that fit in `max_words`, and always the first."""
    kept = count = 0
    for start, end in split_sentences(text):
        count += len(_COUNTED.findall(text[start:end]))
        if kept and count > max_words:
            return text[:kept]
        kept = end
    return text


def prepare_text(
    text: str, max_words: int | None = None, spacy_model: str = SPACY_MODEL, knowledge: Knowledge | None = None
) -> dict[str, Any]:
    text = text if max_words is None else cut_text(text, max_words)
    return _shuffled(text, *extract_items(text, spacy_model, knowledge))


def has_items(row: Mapping[str, Any]) -> bool:
    return row.get("items") is not None and row.get("targets") is not None


def prepare_row(
    row: Mapping[str, Any], where: str, *, max_words: int | None, spacy_model: str, knowledge: Knowledge, splits: bool
) -> dict[str, Any]:
    """A row that has items keeps them, as far as its text is kept. `splits` sorts their concepts into two kinds."""
    if not has_items(row):
        return prepare_text(row["text"], max_words, spacy_model, knowledge)
    if not (row["items"] or row["targets"]):
        return {"items": [], "text": row["text"], "targets": []}
    text, targets = parse_reference(row, where)
    given = parse_outline({"title": row.get("title"), "items": row["items"]}, where).items
    items = {index: item.model_dump(exclude_none=True) for index, item in enumerate(given)}
    if max_words is not None and len(cut := cut_text(text, max_words)) < len(text):
        kept = [target for target in targets if target.end <= len(cut)] or targets[:1]
        lost = {target.item for target in targets} - {target.item for target in kept}
        items = {index: item for index, item in items.items() if index not in lost}
        text, targets = text[: max(len(cut), kept[-1].end)], kept
    for target in targets if splits else ():
        if not given[target.item].expanded_concepts:  # otherwise it is split already
            sentence = load_tagger(spacy_model)(text[target.start : target.end])
            items[target.item] = with_core_split(items[target.item], sentence)
    places = {index: place for place, index in enumerate(items)}
    spans = [target.model_dump() | {"item": places[target.item]} for target in targets]
    return _shuffled(text, list(items.values()), spans)


def _shuffled(text: str, items: list[dict[str, Any]], targets: list[dict[str, int]]) -> dict[str, Any]:
    # Items in text order would give the plan away. They seed their own shuffle, so any process gives the same row.
    order = random.Random(repr(items)).sample(range(len(items)), len(items))
    return {
        "items": [items[index] for index in order],
        "text": text,
        "targets": [{**target, "item": order.index(target["item"])} for target in targets],
    }


def _with_format(text: str, **options: Any) -> dict[str, Any]:
    return prepare_text(text, **options) | {"format_version": ROW_FORMAT}


def prepare_dataset(
    dataset: Dataset,
    *,
    max_words: int | None = None,
    num_proc: int | None = None,
    spacy_model: str = SPACY_MODEL,
    knowledge: Knowledge | None = None,
) -> Dataset:
    """Add `items` and `targets` to a dataset with a `text` column. Of its other columns, `id` and `title` are kept.

    A text with no sentence of five tokens stays in the dataset, with no items. No claim is marked.
    """
    load_tagger(spacy_model)
    dataset = dataset.select_columns([name for name in ("id", "title", "text") if name in dataset.column_names])
    # Stated, because a first batch with no entities would be typed as lists of null.
    features = Features(
        **dataset.features,
        items=List({key: List(Value("string")) for key in ("entities", "concepts", "expanded_concepts")}),
        targets=List({key: Value("int64") for key in ("start", "end", "item")}),
        format_version=Value("int64"),
    )
    return dataset.map(
        _with_format,
        input_columns="text",
        fn_kwargs={"max_words": max_words, "spacy_model": spacy_model, "knowledge": knowledge},
        features=features,
        num_proc=num_proc,
        desc="Extracting content items",
    )
