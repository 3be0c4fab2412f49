"""One input, checked and encoded for the parts that it needs."""

import itertools
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from ..augmentation import ClaimGenerator, ConceptExpander
from ..content import ContentItem, InputError, Outline, with_order
from ..corpora.outlines import is_outline, parse_outlines
from ..editing import Rejected, for_rewriting
from ..key_phrases import KeyPhrases, parse_input
from ..models.dyploc.mixture import TOKEN_SELECTIONS
from ..realization.planner import Planner
from ..realization.spelling import detect_outline_language
from ..realization.writers import Writer
from ..result_edits import apply_result_edits
from ..text import missing_phrases
from ..verification.entailment import EntailmentModel


class Parts(Protocol):
    plans_first: bool
    reads_loose_phrases: bool

    @property
    def has_other_part(self) -> bool: ...
    @property
    def planner(self) -> Planner: ...
    @property
    def writer(self) -> Writer: ...
    @property
    def topic_reader(self) -> Any: ...
    @property
    def expander(self) -> ConceptExpander: ...
    @property
    def claim_generator(self) -> ClaimGenerator: ...
    @property
    def entailment_model(self) -> EntailmentModel: ...
    @property
    def verifier_languages(self) -> list[str] | None: ...


@dataclass
class Job:
    """
    Args:
        for_planner: Its features, if the planner has something to decide.
        for_writer: Its features, if its outline is settled and the writer is needed.
        rejected: In a rewrite, the earlier wordings of each item to write again.
        held: In a rewrite, the other items whose `text` is only lent to them.
    """

    given: Outline | KeyPhrases
    where: str
    for_planner: dict[str, Any] | None = None
    for_writer: dict[str, Any] | None = None
    rejected: Rejected = field(default_factory=dict)
    held: list[int] = field(default_factory=list)

    @property
    def size(self) -> int:
        return len(self.given.items if isinstance(self.given, Outline) else self.given.phrases)


def prepare_job(
    parts: Parts,
    row: Any,
    where: str,
    order: list[int | None] | None = None,
    selection: str = "sentence",
    plan_only: bool = False,
    cover_all: bool = True,
    return_graph_attention: bool = False,
    rewrite: Any = None,
    require_phrases: bool = False,
    instruction: str | None = None,
    reorder: bool = False,
    verify: bool = True,
    backend: str | None = None,
) -> Job:
    given = read_input(row, where, order, selection, cover_all, instruction, rewrite is not None)
    if isinstance(given, Outline) and not reorder and selection == "sentence" and given.has_only_claims:
        given = _keep_typed_order(given) if parts.plans_first or parts.writer.follows_order else given
    rejected: Rejected = {}
    held: list[int] = []
    if rewrite is not None:
        given, rejected, held = for_rewriting(given, row, rewrite, where)
    elif require_phrases:  # in a rewrite, it speaks only of the new sentences
        _check_kept_phrases(given, where)
    if isinstance(given, KeyPhrases) and given.plan is None and parts.reads_loose_phrases:
        given = given.ungrouped()
    if isinstance(given, KeyPhrases):
        needs_plan, needs_writer = given.plan is None, not plan_only
    else:
        is_free = given.order is None or None in given.order
        needs_plan = is_free and parts.plans_first and (plan_only or not parts.writer.orders_items)
        # DYPLOC plans as it writes, so it has to write in order to plan.
        needs_writer = not plan_only or (is_free and not needs_plan and not parts.writer.needs_planned_order(backend))
    job = Job(given, where, rejected=rejected, held=held)
    if isinstance(given, Outline) and given.asks_for_claims:
        given = _with_stand_ins(given)
    if needs_plan or return_graph_attention:
        job.for_planner = parts.planner.encode(given, where)
    if needs_writer and not needs_plan:
        outline = given.outline(given.plan or []) if isinstance(given, KeyPhrases) else given
        job.for_writer = parts.writer.encode(outline, where, selection)
    if not plan_only:
        _check_before_planning(parts, given.ungrouped() if isinstance(given, KeyPhrases) else given, where, verify)
    return job


def _keep_typed_order(outline: Outline) -> Outline:
    """Pin the items that `order` leaves free, in the order in which the input lists them."""
    pinned_order = outline.order or [None]
    typed_order = itertools.chain(*outline.paragraphs) if outline.paragraphs else range(len(outline.items))
    pinned_items = set(pinned_order)
    free_order = [index for index in typed_order if index not in pinned_items]
    order = [index for entry in pinned_order for index in (free_order if entry is None else [entry])]
    return outline.model_copy(update={"order": order})


def _check_before_planning(parts: Parts, outline: Outline, where: str, verify: bool) -> None:
    if (outline.instruction or "").strip():  # raises if the writer cannot read it, before any input is written
        parts.writer.encode(
            Outline(instruction=outline.instruction, items=[ContentItem(concepts=["a"])]), where, "sentence"
        )
    has_facts = any(item.is_fact for item in outline.items)
    if verify and has_facts and parts.verifier_languages == ["en"] and (language := detect_outline_language(outline)):
        raise InputError(
            f"{where}: expected facts in English, the one language that the verifier checks, found {language!r}. "
            "Pass verifier= with a multilingual NLI model, or verify=False to check only numbers, names and values."
        )


def _check_kept_phrases(given: Outline | KeyPhrases, where: str) -> None:
    for index, item in enumerate(given.items if isinstance(given, Outline) else ()):
        if item.text is not None and (unsaid := missing_phrases(item.phrases, item.text)):
            raise InputError(
                f"{where}: items[{index}]: expected its text to say {unsaid[0]!r}, as require_phrases asks, found "
                f"{reprlib.repr(item.text)}. Add the phrase to the text, or remove it from the item."
            )


def _with_stand_ins(outline: Outline) -> Outline:
    """Claims are drafted a batch at a time, but the rest of an input is checked at once."""
    stand_in = {"claim": "A claim."}
    return outline.with_items(
        [item.model_copy(update=stand_in) if item.asks_for_claim else item for item in outline.items]
    )


def read_input(
    row: Any,
    where: str,
    order: list[int | None] | None = None,
    selection: str = "sentence",
    cover_all: bool = True,
    instruction: str | None = None,
    is_rewrite: bool = False,
) -> Outline | KeyPhrases:
    """Every check that needs no model. `instruction` is for an input that has none of its own."""
    if isinstance(row, str) and is_outline(row):
        (_, row), *others = parse_outlines(row, where)
        if others:
            raise InputError(f"{where}: expected one outline, found {len(others) + 1}. Pass a list of them.")
    is_result = isinstance(row, Mapping) and "generated_text" in row
    order_before_edits = row.get("order") if is_result else None
    if isinstance(row, Mapping):
        row = apply_result_edits(row, where, is_rewrite)
    if selection in TOKEN_SELECTIONS and is_result and row.get("order") is order_before_edits:
        row = {**row, "order": None}  # a result's order only records what was written, and these modes plan anew
    if instruction is not None and isinstance(row, Mapping) and not row.get("instruction"):
        row = {**row, "instruction": instruction}
    elif instruction is not None and isinstance(row, Outline | KeyPhrases) and not row.instruction:
        row = row.model_copy(update={"instruction": instruction})
    has_items = isinstance(row, Outline) or (isinstance(row, Mapping) and row.get("items") is not None)
    given = parse_input(with_order(row, order) if has_items and order is not None else row, where)
    if isinstance(given, KeyPhrases) and order is not None:
        raise InputError(f"{where}: order: expected items to order, found phrases. Give them a plan in that order.")
    return given.check_plan_is_whole(where) if isinstance(given, KeyPhrases) and cover_all else given
