"""Orders an outline's items with a GGP planner, for a writer that does not order them itself."""

import itertools
from collections import defaultdict
from collections.abc import Mapping

from ..content import ContentItem, Outline
from ..key_phrases import KeyPhrases
from ..text import tidy
from ..text.attributes import readable
from .planner import Planner

_NUM_BEAMS = 8
# A planner learns from one paragraph at a time, and its cost grows with the square of the items.
_MAX_ITEMS_PER_PLAN = 64
_MAX_CHARACTERS = 200


def summarize_item(item: ContentItem) -> str:
    """Format `item` as the one phrase that stands for it in a plan of items."""
    phrases = sorted(map(readable, item.typed_phrases or item.expanded_concepts))
    summary = ", ".join(filter(None, [item.stated_claim, *phrases])) or item.source_text
    return tidy(summary.replace("#", " "))[:_MAX_CHARACTERS] or "#"


def plan_item_orders(planner: Planner, outline: Outline, count: int, options: Mapping[str, object]) -> list[Outline]:
    """Return `outline` with up to `count` distinct complete orders, the best first. Pinned items stay in position.

    Args:
        options: For the planner's `generate`.
    """
    pinned_order = outline.order or [None]
    summaries = {
        index: summarize_item(outline.items[index]) for index in set(range(len(outline.items))) - set(pinned_order)
    }
    paragraph_numbers = outline.paragraph_numbers
    free_items = sorted(summaries, key=lambda index: (paragraph_numbers[index], summaries[index], index))
    segments = [
        segment
        for _, paragraph in itertools.groupby(free_items, paragraph_numbers.__getitem__)
        for segment in itertools.batched(paragraph, _MAX_ITEMS_PER_PLAN, strict=False)
    ]
    rankings = [
        _rank_orders(planner, outline.title, {index: summaries[index] for index in segment}, count, options)
        for segment in segments
    ]
    orders = []
    for choice in itertools.islice(itertools.product(*reversed(rankings)), count):  # the first paragraph varies first
        free_order = list(itertools.chain(*reversed(choice)))
        orders.append([index for entry in pinned_order for index in (free_order if entry is None else [entry])])
    return [outline.model_copy(update={"order": order}) for order in orders]


def _rank_orders(
    planner: Planner, title: str | None, summaries: Mapping[int, str], count: int, options: Mapping[str, object]
) -> list[tuple[int, ...]]:
    indices_by_summary: dict[str, list[int]] = defaultdict(list)
    for index, summary in summaries.items():
        indices_by_summary[summary].append(index)
    if len(indices_by_summary) == 1:
        return [tuple(summaries)]
    phrases = KeyPhrases(title=(title or "")[:_MAX_CHARACTERS], phrases=list(indices_by_summary))
    search = {"num_beams": _NUM_BEAMS, **options, "num_return_sequences": count, "output_attentions": False}
    search |= {"max_group_size": 1, "max_uses": 1, "cover_all": True}
    (plans,) = planner.plan([planner.encode(phrases, "input")], **search)
    orders = (
        tuple(index for group in planned.plan for summary in group for index in indices_by_summary[summary])
        for planned in plans
    )
    return list(dict.fromkeys(orders))
