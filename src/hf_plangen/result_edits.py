"""A result as an input: each edit to it is followed, or is an error."""

import reprlib
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from .content import ContentItem, InputError, Outline, parse_outline


def compute_checksum(plan: object, text: object) -> str:
    """Record a result's `plan` and `generated_text`, which repeat other keys, so that an edit to either shows."""
    return "-".join(f"{zlib.crc32(ascii(value).encode()):08x}" for value in (plan, text))


def apply_result_edits(row: Mapping[str, Any], location: str, is_rewrite: bool = False) -> Mapping[str, Any]:
    """Return `row` with an edited `plan` turned into items and an order, and an edited sentence into an item's `text`.

    Args:
        is_rewrite: The caller reads the sentences itself, and needs the items to stay as they are.
    """
    if row.get("items") is None or all(row.get(key) is None for key in ("plan", "generated_text", "sentences")):
        return row
    outline = parse_outline({key: row.get(key) for key in ("title", "items", "order", "unused_items")}, location)
    plan_checksum, _, text_checksum = str(row.get("checksum") or "").partition("-")
    plan_now, _, text_now = compute_checksum(row.get("plan"), row.get("generated_text")).partition("-")
    sentences = _get_sentences(row, location)
    text = row.get("generated_text") or ""
    edited = [sentence for sentence in sentences if _get_original_text(sentence, text) != sentence["text"]]
    # With no checksum, the offsets tell which of the two was edited: they fit the sentences as they were written.
    fits_offsets = all(
        len(sentence["text"]) == sentence.get("end", 0) - sentence.get("start", 0) for sentence in edited
    )
    has_extra_text = bool(sentences) and bool(text[sentences[-1].get("end", len(text)) :].strip())
    is_text_edited = text_checksum != text_now if text_checksum else fits_offsets and (bool(edited) or has_extra_text)
    if text and is_text_edited and text.split() != " ".join(sentence["text"] for sentence in sentences).split():
        raise InputError(
            f"{location}: generated_text: expected it unchanged, found an edit that belongs to no item. Make the edit "
            "in sentences, or give the item a text."
        )
    if text and not is_rewrite and row.get("sentences") is not None:
        outline = _keep_edited_sentences(outline, sentences, sentences if is_text_edited else edited, text, location)
    changes = {"items": [item.model_dump(exclude_defaults=True) for item in outline.items], "plan": None}
    if row.get("plan") is None or (plan_checksum and plan_checksum == plan_now):
        return {**row, **changes}
    order = [index for index in outline.order or range(len(outline.items)) if index is not None]
    derived_plan = [outline.items[index].typed_phrases for index in order]
    if derived_plan == row["plan"] or (not plan_checksum and _matches_sentences(row["plan"], sentences)):
        return {**row, **changes}
    are_items_edited = plan_checksum and not compute_checksum(derived_plan, None).startswith(plan_checksum)
    if is_rewrite or (are_items_edited and row.get("order") is not None):
        found = "rewrite=" if is_rewrite else "edits to items or order"
        raise InputError(f"{location}: expected an edited plan alone, found {found} too. Make one change at a time.")
    return {**row, **changes, **_follow_plan(row, outline, order, location)}


def _get_sentences(row: Mapping[str, Any], location: str) -> Sequence[Mapping[str, Any]]:
    sentences = row.get("sentences") or []
    if not isinstance(row.get("generated_text") or "", str) or not (
        isinstance(sentences, list)
        and all(isinstance(sentence, Mapping) and isinstance(sentence.get("text"), str) for sentence in sentences)
        and all(isinstance(sentence.get(key, 0), int) for sentence in sentences for key in ("start", "end"))
    ):
        raise InputError(
            f"{location}: expected a result's text and sentences, found {reprlib.repr(sentences)}. Remove both keys."
        )
    return sentences


def _get_original_text(sentence: Mapping[str, Any], text: str) -> str:
    return text[sentence.get("start", 0) : sentence.get("end", 0)]


def _keep_edited_sentences(
    outline: Outline, sentences: Sequence[Mapping], edited: Sequence[Mapping], text: str, location: str
) -> Outline:
    edited_items: set[int] = {sentence.get("item", -1) for sentence in edited}
    originals = " ".join(_get_original_text(sentence, text) for sentence in sentences)
    is_in_sequence = edited is sentences or originals.split() == text.split()
    if not is_in_sequence or not edited_items <= set(range(len(outline.items))):
        raise InputError(
            f"{location}: sentences: expected edits to the text of an item's sentence, found sentences added, removed, "
            "moved or with no item. Change items or order for that, or remove the key to write a new text."
        )
    items = list(outline.items)
    for index in edited_items:
        item_text = " ".join(sentence["text"] for sentence in sentences if sentence.get("item") == index)
        if not item_text.strip():
            raise InputError(f"{location}: sentences: expected text for item {index}, found none. Remove the item.")
        items[index] = items[index].model_copy(update={"text": item_text})
    return outline.with_items(items)


def _matches_sentences(plan: object, sentences: Sequence[Mapping]) -> bool:
    """Whether `plan` is still the one that the sentences were written from, so that only the items were edited."""
    written: dict[object, set[str]] = {}
    for sentence in sentences:
        written.setdefault(sentence.get("item"), set()).update(sentence.get("phrases") or ())
    try:
        planned = [set(ContentItem.model_construct(concepts=list(group)).phrases) for group in plan]  # type: ignore[attr-defined]
    except TypeError:
        return False
    return bool(written) and planned == [phrases for item, phrases in written.items() if item is not None]


def _follow_plan(row: Mapping[str, Any], outline: Outline, order: list[int], location: str) -> dict[str, object]:
    """A group that an item has keeps that item, with its claim. Any other group becomes a new item."""
    plan = row["plan"]
    if not (isinstance(plan, list) and all(isinstance(group, list) for group in plan)):
        raise InputError(f'{location}: plan: expected a list of groups, found {reprlib.repr(plan)}. Write [["a"]].')
    unmatched: dict[frozenset[str], list[int]] = {}
    for index in dict.fromkeys([*order, *range(len(outline.items))]):
        unmatched.setdefault(frozenset(outline.items[index].typed_phrases), []).append(index)
    items: list[object] = []
    for group in plan:
        indices = unmatched.get(frozenset(map(str, group)))
        items.append(
            outline.items[indices.pop(0)].model_dump(exclude_defaults=True) if indices else {"concepts": group}
        )
    planned_phrases = {str(phrase) for group in plan for phrase in group}
    for index in sorted(index for indices in unmatched.values() for index in indices):
        item = outline.items[index]
        if index not in order:  # it was in no group, so the edit has not removed it
            remaining = {
                key: [p for p in getattr(item, key) if p not in planned_phrases] for key in ("entities", "concepts")
            }
            if (rest := item.model_copy(update=remaining)).source_text:
                items.append(rest.model_dump(exclude_defaults=True))
        elif item.claim or item.text or item.expanded_concepts:
            raise InputError(
                f"{location}: plan: expected a group for items[{index}], which has more than phrases, found none. "
                "Edit items and order instead."
            )
    paragraphs = None
    sizes = [len(paragraph) for paragraph in row.get("paragraphs") or ()]
    if sum(sizes) == len(items):
        indices_left = iter(range(len(items)))
        paragraphs = [[next(indices_left) for _ in range(size)] for size in sizes]
    elif sizes:
        raise InputError(
            f"{location}: plan: expected {sum(sizes)} groups, as paragraphs has, found {len(items)}. Remove paragraphs."
        )
    return {"items": items, "order": list(range(len(items))), "paragraphs": paragraphs, "unused_items": None}
