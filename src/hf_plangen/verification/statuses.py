"""Sets the status of the sentences that no sentence decoder wrote: kept text, token-level selections, baselines."""

from collections import defaultdict

from ..content import Outline, parse_outline
from ..result import Result, Sentence, parse_result
from ..text.phrases import stems
from .literal import format_literal
from .verifier import ItemText, Verifier


def check_remaining_sentences(result: Result, outline: Outline, verifier: Verifier) -> None:
    """Check, in place, each sentence of `result` that is still "unchecked". An item's sentences are checked together.

    A sentence that is aligned with no item is checked against the item that shares the most words with it.
    """
    by_item: dict[int, list[Sentence]] = defaultdict(list)
    groups: list[tuple[int, list[Sentence]]] = []
    for sentence in result["sentences"]:
        if sentence["status"] != "unchecked":
            continue
        if sentence["item"] is None:
            groups.append((_find_closest_item(outline, sentence["text"]), [sentence]))
        else:
            by_item[sentence["item"]].append(sentence)
    groups += [group for group in by_item.items() if outline.items[group[0]].has_content]
    item_texts = [
        ItemText(outline, item_index, " ".join(sentence["text"] for sentence in sentences))
        for item_index, sentences in groups
    ]
    for item_text, (_, sentences), verdict in zip(item_texts, groups, verifier.check_texts(item_texts), strict=True):
        for sentence in sentences:
            sentence["status"] = verifier.get_status(item_text.item, verdict)


def recheck_result(row: object, location: str, verifier: Verifier) -> Result:
    """Return a saved result with the statuses that its sentences have now, as after an edit or another verifier."""
    result = parse_result(row, location)
    outline = parse_outline(result | {"order": None}, location)
    for sentence in result["sentences"]:
        index = sentence["item"]
        if index is None or sentence["status"] != "literal" or sentence["text"] != format_literal(outline.items[index]):
            sentence["status"] = "unchecked"
    check_remaining_sentences(result, outline, verifier)
    return result


def _find_closest_item(outline: Outline, text: str) -> int:
    text_stems = set(stems(text))
    # The sorted text breaks ties, so that the order of the items has no effect.
    keys = [
        (len(text_stems.intersection(stems(item.source_text))), sorted(item.source_text.split("\n")))
        for item in outline.items
    ]
    return max(range(len(keys)), key=keys.__getitem__)
