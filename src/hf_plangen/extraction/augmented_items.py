"""Marks the items of prepared rows that are claims, and fills them in as the pipeline would."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from tqdm.auto import tqdm

from ..augmentation import ClaimDetector, ClaimGenerator, ConceptExpander
from ..augmentation.item_model import longest
from ..content import ContentItem, parse_outline
from ..corpora.journal import Step, unrecorded

Row = dict[str, Any]

_ROWS_AT_ONCE = 128


def mark_claims(rows: Sequence[Row], detector: ClaimDetector, step: Step = unrecorded) -> None:
    """Set `"claim": True` on each item whose sentence is a claim. The sentence itself would give the answer away."""
    for part in _parts(len(rows), "Marking claims"):
        pairs = [(row, target) for row in rows[part] for target in row["targets"]]
        chances = step(partial(detector, [row["text"][target["start"] : target["end"]] for row, target in pairs]))
        for (row, target), chance in zip(pairs, chances, strict=True):
            if chance > 0.5:
                row["items"][target["item"]]["claim"] = True


def fill_items(
    rows: Sequence[Row],
    places: Sequence[str],
    generator: ClaimGenerator | None = None,
    expander: ConceptExpander | None = None,
    seed: int = 0,
    step: Step = unrecorded,
) -> None:
    """Draft each marked claim, and put predicted concepts in place of the text's own `expanded_concepts`."""

    def filled(part: slice) -> list[list[Row]]:
        outlines = [*map(parse_outline, rows[part], places[part], strict=True)]
        if expander is not None:
            outlines = [outline.with_items([*map(core_of, outline.items)]) for outline in outlines]
        if generator is not None:
            outlines = generator(outlines, seed, places=places[part])
        if expander is not None:
            outlines = expander(outlines, places=places[part])
        return [[item.model_dump(exclude_none=True) for item in outline.items] for outline in outlines]

    for part in _parts(len(rows), "Augmenting items"):
        for row, items in zip(rows[part], step(partial(filled, part)), strict=True):
            row["items"] = items


def core_of(item: ContentItem) -> ContentItem:
    """`item` without its expanded concepts. If it has no other phrase, the longest becomes its core concept."""
    concepts = item.concepts if item.phrases else longest(item.expanded_concepts, 1)
    return item.model_copy(update={"concepts": concepts, "expanded_concepts": []})


def _parts(count: int, description: str) -> Iterator[slice]:
    with tqdm(total=count, desc=description, unit="text", disable=None) as progress:
        for start in range(0, count, _ROWS_AT_ONCE):
            yield slice(start, start + _ROWS_AT_ONCE)
            progress.update(min(_ROWS_AT_ONCE, count - start))
