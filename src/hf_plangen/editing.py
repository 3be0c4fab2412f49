"""`rewrite=`: a result as an input that keeps every sentence but those of some items."""

import reprlib
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from .content import InputError, Outline

Rejected = dict[int, list[str]]


def item_texts(result: Mapping[str, Any]) -> dict[int, str]:
    """What the result says for each item. It reads `sentences`, so that an edit made there counts."""
    texts = defaultdict(list)
    for sentence in result["sentences"]:
        texts[sentence["item"]].append(sentence["text"])
    return {item: " ".join(own) for item, own in texts.items()}


def for_rewriting(outline: Any, result: Any, rewrite: Any, where: str) -> tuple[Outline, Rejected, list[int]]:
    """The outline to write, the wordings to steer away from, and the items that are lent a `text` to keep."""
    try:
        texts = item_texts(result)
    except KeyError, TypeError:
        texts = {}
    if not texts or not isinstance(outline, Outline):
        raise InputError(f"{where}: expected a result to rewrite, found no sentences. Generate a text first.")
    items = [sentence["item"] for sentence in result["sentences"]]
    runs = [item for place, item in enumerate(items) if not place or item != items[place - 1]]
    if len(runs) > len(texts) or not texts.keys() <= set(range(len(outline.items))):
        raise InputError(
            f"{where}: expected one run of sentences for each item, found the items {reprlib.repr(runs)}. Rewrite a "
            'result of selection="sentence", with its items in place.'
        )
    rejected = _rejected(rewrite, len(outline.items), where)
    for item in rejected.keys() & texts.keys():
        rejected[item].append(texts[item])
    contents = list(outline.items)
    held = [item for item in texts if item not in rejected and contents[item].text is None]
    for item in held:
        contents[item] = contents[item].model_copy(update={"text": texts[item]})
    for item in rejected:
        own = contents[item]
        claim = own.text if own.source_text == own.text else own.claim  # or nothing would be left to write from
        contents[item] = own.model_copy(update={"text": None, "claim": claim})
    return outline.with_items(contents), rejected, held


def _rejected(rewrite: Any, count: int, where: str) -> Rejected:
    chosen = rewrite if isinstance(rewrite, list | tuple | set | Mapping) else [rewrite]
    if not all(type(item) is int and 0 <= item < count for item in chosen):
        raise InputError(
            f"{where}: rewrite: expected indices from 0 to {count - 1}, found {reprlib.repr(rewrite)}. Count from 0."
        )
    earlier = rewrite if isinstance(rewrite, Mapping) else {}
    return {
        item: [earlier[item]] if isinstance(earlier.get(item), str) else [*earlier.get(item, ())] for item in chosen
    }
