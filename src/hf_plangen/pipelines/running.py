"""A batch of jobs on its way to results: augmented, planned and laid out if need be, and written."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ..content import InputError, Outline, parse_outline
from ..generation.sentence_decoder import SentenceDecoder
from ..key_phrases import KeyPhrases, Ungrouped
from ..models.dyploc.sentence_search import SentenceSearch
from ..models.generation_options import get_default_seed, stated_options
from ..models.word_ban import RowError
from ..realization.item_order import plan_item_orders
from ..realization.paragraphs import needs_paragraphs, with_paragraphs
from ..realization.planner import Planned, ordered_by
from ..result import Result, add_known_values, add_unused_item, plan_result, without_text
from ..result_edits import compute_checksum
from ..verification.statuses import check_remaining_sentences
from ..verification.verifier import Verifier
from .jobs import Job, Parts

# They say how to search, for a plan as for a text.
_SHARED_OPTIONS = ("num_beams", "do_sample", "temperature", "top_k", "top_p", "seed")
_PLANNER_OPTIONS = ("max_uses", "max_group_size", "coverage_reward", "reuse_penalty", "consensus")


@dataclass
class _Draft:
    """An outline to write `count` times. The planner's view of it is `planned`."""

    job: Job
    outline: Outline
    planned: Planned | None
    count: int


def run_jobs(
    parts: Parts,
    jobs: Sequence[Job],
    *,
    plan_only: bool = False,
    cover_all: bool | None = None,
    plan_options: Mapping[str, Any] | None = None,
    return_graph_attention: bool = False,
    num_return_sequences: int | None = None,
    expand: bool = False,
    verify: bool = True,
    retry: bool = True,
    backend: str | None = None,
    **options: Any,
) -> list[list[Result]]:
    options = {"selection": "sentence", "seed": get_default_seed(), **options}
    if (config := options.pop("generation_config", None)) is not None:
        options = stated_options(config) | options
        num_return_sequences = num_return_sequences or options.pop("num_return_sequences", None)
    if misplaced := [name for name in _PLANNER_OPTIONS if name in options]:
        raise InputError(f"{misplaced[0]}: expected it in plan_options, found it outside. Move it there.")
    count = 1 if num_return_sequences is None else num_return_sequences
    if count < 1:
        raise InputError(f"num_return_sequences: expected 1 or more, found {count}. Raise it, or leave it unset.")
    planning = {name: options[name] for name in _SHARED_OPTIONS if name in options} | {"cover_all": cover_all}
    planning |= {**(plan_options or {}), "num_return_sequences": count, "output_attentions": return_graph_attention}
    if not isinstance(expand, bool):
        raise InputError(f"expand: expected True or False, found {expand!r}. Pass another model as expander=.")
    _draft_claims(parts, jobs, options)
    keeps_order = options["selection"] == "sentence" or plan_only or not parts.writer.orders_items
    drafts = _plan(parts, jobs, count, planning, keeps_order)
    if options["selection"] == "sentence":
        _lay_out(parts, drafts)
        drafts = [ordered for draft in drafts for ordered in _order_items(parts, draft, backend, planning)]
    if expand:
        _expand(parts, drafts, options)
    to_write = [draft for draft in drafts if not plan_only or draft.job.for_writer]
    decoder = _build_decoder(parts, verify, retry, options) if to_write else SentenceDecoder(Verifier())
    finish = partial(_finish, parts, decoder.verifier, with_scores=options.get("return_plan_scores", False))
    written = _write(parts, to_write, options | {"decoder": decoder, "backend": backend}, finish)
    results: dict[int, list[Result]] = {id(job): [] for job in jobs}
    for draft in drafts:
        if id(draft) not in written:
            order: Any = draft.outline.order
            own = [plan_result(draft.outline, order) for _ in range(draft.count)]
        else:
            own = [*map(without_text, written[id(draft)])] if plan_only else written[id(draft)]
        results[id(draft.job)] += [finish(draft, result) for result in own]
    return list(results.values())


def _build_decoder(parts: Parts, verify: bool, retry: bool, options: Mapping[str, Any]) -> SentenceDecoder:
    settings = vars(parts.writer.model.generation_config) | {name: on for name, on in options.items() if on is not None}
    verifier = Verifier(
        load_entailment_model=(lambda: parts.entailment_model) if verify else None,
        allow_figures=bool(settings.get("allow_figures")),
        allow_names=settings.get("name_penalty") == 0,
    )
    return SentenceDecoder(verifier, retry, bool(settings.get("require_phrases")))


def _order_items(parts: Parts, draft: _Draft, backend: str | None, options: dict[str, Any]) -> list[_Draft]:
    """Complete the order with the planner, for a writer that leaves it to one. Each further order is another draft."""
    order = draft.outline.order
    if (order is not None and None not in order) or not parts.writer.needs_planned_order(backend):
        return [draft]
    if len(draft.outline.items) == 1:
        return [replace(draft, outline=draft.outline.model_copy(update={"order": [0]}))]
    if not (parts.plans_first or parts.has_other_part):
        raise InputError(
            f"{draft.job.where}: expected a complete order or a planner, since this backend does not order items, "
            'found neither. Pass order=, or planner="ggp-general".'
        )
    outlines = plan_item_orders(parts.planner, draft.outline, draft.count, options)
    draft.job.for_writer = None  # the prompt may list the items in their order
    return [
        _Draft(draft.job, outline, draft.planned, len(range(index, draft.count, len(outlines))))
        for index, outline in enumerate(outlines)
    ]


def _draft_claims(parts: Parts, jobs: Sequence[Job], options: Mapping[str, Any]) -> None:
    if not (asking := [job for job in jobs if isinstance(job.given, Outline) and job.given.asks_for_claims]):
        return
    outlines, places = [job.given for job in asking], [job.where for job in asking]
    drafted = parts.claim_generator(outlines, options["seed"], precision=options.get("precision"), places=places)
    for job, outline in zip(asking, drafted, strict=True):
        job.given = outline
        if job.for_planner is not None:
            job.for_planner = parts.planner.encode(outline, job.where)
        if job.for_writer is not None:
            job.for_writer = parts.writer.encode(outline, job.where, options["selection"])


def _lay_out(parts: Parts, drafts: Sequence[_Draft]) -> None:
    for draft in drafts:
        if needs_paragraphs(draft.outline) and not draft.job.rejected and parts.topic_reader is not None:
            draft.outline = with_paragraphs(draft.outline, parts.topic_reader.vectors)
            if draft.job.for_writer is not None:
                draft.job.for_writer = parts.writer.encode(draft.outline, draft.job.where, "sentence")


def _expand(parts: Parts, drafts: Sequence[_Draft], options: Mapping[str, Any]) -> None:
    """It comes after planning, so that a planner's groups are expanded too."""
    outlines, places = [draft.outline for draft in drafts], [draft.job.where for draft in drafts]
    expanded = parts.expander(outlines, precision=options.get("precision"), places=places)
    for draft, outline in zip(drafts, expanded, strict=True):
        draft.outline = outline
        if draft.job.for_writer is not None:
            draft.job.for_writer = parts.writer.encode(outline, draft.job.where, options["selection"])


def is_watched(options: Mapping[str, Any]) -> bool:
    return options.get("streamer") is not None or options.get("on_sentence") is not None


def _batches[T](rows: Sequence[T], model: Any, options: Mapping[str, Any]) -> list[Sequence[T]]:
    """The rows of a batch would share one seed, and one streamer."""
    samples = options.get("do_sample", model.generation_config.do_sample) or options.get("selection") == "random"
    return [[row] for row in rows] if (samples and options.get("seed") is not None) or is_watched(options) else [rows]


def _plan(parts: Parts, jobs: Sequence[Job], count: int, options: dict[str, Any], keeps_order: bool) -> list[_Draft]:
    plans: dict[int, list[Planned]] = {}
    # An item is never left out, whatever `cover_all` says of loose phrases.
    for kind, changes in ((KeyPhrases, {}), (Outline, {"cover_all": True})):
        open_jobs = [job for job in jobs if job.for_planner is not None and isinstance(job.given, kind)]
        for batch in _batches(open_jobs, parts.planner.model, options) if open_jobs else ():
            planned = parts.planner.plan([job.for_planner or {} for job in batch], **options | changes)
            plans |= dict(zip(map(id, batch), planned, strict=True))
    return [draft for job in jobs for draft in _drafts(job, plans.get(id(job)), count, keeps_order)]


def _drafts(job: Job, plans: list[Planned] | None, count: int, keeps_order: bool) -> Iterator[_Draft]:
    given = job.given
    # The planner may have been asked only for its attention.
    unfollowed = plans[0]._replace(score=None) if plans else None
    if isinstance(given, KeyPhrases) and given.plan is not None:
        yield _Draft(job, given.outline(given.plan), unfollowed, count)
    elif isinstance(given, Outline) and (plans is None or job.for_writer is not None):
        yield _Draft(job, given, unfollowed, count)
    else:
        drafts: list[_Draft] = []
        for outline, planned in _outlines(given, plans or []):
            if all(draft.outline != outline for draft in drafts):
                drafts.append(_Draft(job, outline, planned, 0))
            if len(drafts) == count:
                break
        for place, draft in enumerate(drafts):
            draft.count = len(range(place, count, len(drafts)))  # where the plans run out, the wordings differ
            draft.outline = draft.outline if keeps_order else draft.outline.model_copy(update={"order": None})
            yield draft


def _outlines(given: Outline | KeyPhrases, plans: list[Planned]) -> Iterator[tuple[Outline, Planned]]:
    if isinstance(given, KeyPhrases):
        return ((given.outline(planned.plan), planned) for planned in plans)
    # Several plans of phrases may give one order of items, so other orders stand by.
    planned_orders = ((next(ordered_by(planned.plan, given)), planned) for planned in plans)
    others = ((outline, plans[0]._replace(score=None)) for outline in ordered_by(plans[0].plan, given))
    return itertools.chain(planned_orders, others)


def _write(
    parts: Parts, drafts: Sequence[_Draft], options: dict[str, Any], finish: Callable[[_Draft, Result], Result]
) -> dict[int, list[Result]]:
    written: dict[int, list[Result]] = {}
    report = options.get("on_sentence")
    for count in {draft.count for draft in drafts}:
        writer = parts.writer
        for batch in _batches([draft for draft in drafts if draft.count == count], writer.model, options):
            features = [
                draft.job.for_writer or writer.encode(draft.outline, draft.job.where, options["selection"])
                for draft in batch
            ]
            own = {**options, "num_return_sequences": count}
            uses_beams = not options.get("do_sample") and not writer.needs_planned_order(options["backend"])
            if count > 1 and any(draft.planned for draft in batch) and uses_beams:
                # The caller asked for plans, and could not know that one would need this many wordings.
                own["num_beams"] = max(count, options.get("num_beams") or SentenceSearch.sentence_beams)
            if report is not None:
                own["on_sentence"] = lambda result, draft=batch[0]: report(finish(draft, result))
            if any(draft.job.rejected for draft in batch):
                own["rejected"] = [draft.job.rejected for draft in batch]
            try:
                results = writer.write([draft.outline for draft in batch], features, **own)
            except RowError as error:
                raise InputError(f"{batch[error.row].job.where}: {error.problem}") from None
            written |= dict(zip(map(id, batch), results, strict=True))
    return written


def _finish(parts: Parts, verifier: Verifier, draft: _Draft, result: Result, with_scores: bool) -> Result:
    """Add what the writer does not know."""
    given, planned = draft.job.given, draft.planned
    # A baseline's groups are read off its text.
    outline = parse_outline(result | {"order": None}) if isinstance(draft.outline, Ungrouped) else draft.outline
    check_remaining_sentences(result, outline, verifier)
    for index in draft.job.held:
        result["items"][index].pop("text", None)
    if isinstance(given, KeyPhrases):
        add_unused_item(result, given.left_out_by(draft.outline))
    if parts.plans_first or (isinstance(given, KeyPhrases) and parts.has_other_part):
        add_known_values(result, draft.outline.source_text, parts.planner.processor.known_values)
    if planned is not None and with_scores and planned.score is not None:
        result["planner_score"] = planned.score
    if planned is not None and planned.attention is not None:
        result["graph_attention"] = planned.attention
    result["checksum"] = compute_checksum(result["plan"], result["generated_text"])
    return result
