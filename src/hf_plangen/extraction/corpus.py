"""A whole corpus made ready for either method. What is left out or cut is reported on stderr."""

import contextlib
import itertools
import multiprocessing
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from ..augmentation import ClaimDetector, ClaimGenerator, ConceptExpander
from ..content import MAX_TEXT_CHARACTERS, ROW_FORMAT, InputError
from ..corpora.journal import Step, unrecorded
from ..corpora.readers import Placed
from ..key_phrases import left_out
from .augmented_items import Row, fill_items, mark_claims
from .concept_net import ConceptNet
from .content_items import SPACY_MODEL, Knowledge, load_tagger
from .entity_links import EntityLinks
from .prepare import has_items, prepare_row
from .prepare_plans import prepare_plan

_ROWS_PER_STEP = 512


@dataclass(frozen=True)
class ItemOptions:
    """
    Args:
        entity_links, conceptnet: Files of knowledge, for the items that are extracted.
        split_concepts: Split the concepts of items that came with their row. An `expander` implies it.
        claim_detector, claim_generator, expander: The checkpoints that mark claims, draft them and predict concepts.
    """

    entity_links: Path | None = None
    conceptnet: Path | None = None
    split_concepts: bool = False
    claim_detector: str | None = ClaimDetector.task
    claim_generator: str | None = None
    expander: str | None = None


def prepare_items(
    rows: Sequence[Placed],
    options: ItemOptions,
    *,
    max_words: int | None = None,
    num_proc: int = 1,
    spacy_model: str = SPACY_MODEL,
    seed: int = 0,
    device: Any = "cpu",
    step: Step = unrecorded,
) -> list[Row]:
    """Rows for DYPLOC. One that has `items` and `targets` keeps them."""
    _check_lengths(rows, max_words)
    splits = options.split_concepts or options.expander is not None
    extracts = not all(has_items(row) for _, row in rows)
    if extracts and options.claim_generator and not options.claim_detector:
        raise InputError("expected marked claims to draft, found marking turned off. Remove one of the two options.")
    if not extracts and (options.entity_links or options.conceptnet):
        raise InputError("expected texts to extract items from, found only rows with items. Leave the knowledge out.")
    if extracts or splits:
        load_tagger(spacy_model)

    def load(kind: Any, name: str | None) -> Any:
        return None if name is None else kind.from_pretrained(name, device)

    # A mistyped name fails before the long work.
    detector = load(ClaimDetector, options.claim_detector if extracts or options.claim_generator else None)
    generator, expander = load(ClaimGenerator, options.claim_generator), load(ConceptExpander, options.expander)
    knowledge = Knowledge(
        None if options.entity_links is None else EntityLinks.from_file(options.entity_links),
        None if options.conceptnet is None else ConceptNet.from_file(options.conceptnet),
    )
    work = partial(prepare_row, max_words=max_words, spacy_model=spacy_model, knowledge=knowledge, splits=splits)
    extracted = _map(work, rows, num_proc, "Extracting content items", step)
    if detector:
        # Rows that came with items are marked only if there would be nothing to draft.
        marks_all = generator and not any(item.get("claim") for row in extracted for item in row["items"])
        pairs = zip(rows, extracted, strict=True)
        mark_claims([new for (_, row), new in pairs if marks_all or not has_items(row)], detector, step)
    kept = _usable(rows, extracted, "items", "of five or more tokens")
    prepared = [row for _, row in kept]
    if generator or expander:
        fill_items(prepared, [where for where, _ in kept], generator, expander, seed, step)
    return prepared


def prepare_plans(
    rows: Sequence[Placed],
    *,
    max_words: int | None = None,
    num_proc: int = 1,
    spacy_model: str = SPACY_MODEL,
    step: Step = unrecorded,
) -> list[Row]:
    """Rows for GGP."""
    _check_lengths(rows, max_words)
    work = partial(prepare_plan, max_words=max_words, spacy_model=spacy_model)
    extracted = _map(work, rows, num_proc, "Finding gold plans", step)
    kept = _usable(rows, extracted, "gold_plan", "that says one of its phrases")
    total = sum(len(set(row["phrases"])) for row in extracted)
    unfound = sum(len(set(left_out(row["phrases"], row["gold_plan"]))) for row in extracted)
    _report(f"{unfound:,} of {total:,} phrases ({unfound / total:.1%}) were not found in their text.")
    return [row for _, row in kept]


def _check_lengths(rows: Sequence[Placed], max_words: int | None) -> None:
    for where, row in rows if max_words is None else ():
        if len(row["text"]) > MAX_TEXT_CHARACTERS:
            raise InputError(
                f"{where}: text: expected at most {MAX_TEXT_CHARACTERS:,} characters, found {len(row['text']):,}. "
                "Split it into several rows, or cut it with --max-words."
            )


def _map(
    work: Callable[[Row, str], Row], rows: Sequence[Placed], num_proc: int, description: str, step: Step
) -> list[Row]:
    # Not a Dataset: Arrow could not hold lists of phrases beside mappings, nor a claim beside a request for one.
    # Any start but a fork imports PyTorch again in each process, and runs the caller's script again too.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else None)
    with context.Pool(num_proc) if num_proc > 1 else contextlib.nullcontext() as pool:

        def do(part: Sequence[Placed]) -> list[Row]:
            return list((map if pool is None else pool.map)(partial(_on_placed, work), part))

        parts = itertools.batched(rows, _ROWS_PER_STEP, strict=False)
        done = (row for part in parts for row in step(partial(do, part)))
        return list(tqdm(done, description, len(rows), unit="text", disable=None))


def _on_placed(work: Callable[[Row, str], Row], placed: Placed) -> Row:
    return work(placed[1], placed[0])


def _usable(rows: Sequence[Placed], extracted: list[Row], field: str, needed: str) -> list[Placed]:
    pairs = list(zip(rows, extracted, strict=True))
    for where in (where for (where, _), new in pairs if not new[field]):
        _report(f"{where}: left out, since it has no sentence {needed}.")
    kept = [
        (where, {key: row[key] for key in ("id", "title") if key in row} | new | {"format_version": ROW_FORMAT})
        for (where, row), new in pairs
        if new[field]
    ]
    if not kept:
        raise InputError(f"expected a text with a sentence {needed}, found none. Check the text field.")
    cut = sum(new["text"] != row["text"] for (_, row), new in pairs if new[field])
    parts = f"{sum(len(new[field]) for new in extracted):,} {'items' if field == 'items' else 'groups'}"
    _report(f"Prepared {len(kept):,} of {len(rows):,} texts ({cut:,} cut), with {parts}.")
    return kept


def _report(message: str) -> None:
    print(message, file=sys.stderr)
