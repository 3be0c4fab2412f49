"""From generated tokens and their plan scores to sentences that are traced to items."""

import itertools
from collections.abc import Sequence

from torch import Tensor

from ...content import Outline
from ...result import Result, build_result
from ...text import Span, split_sentences
from .processing_dyploc import DyplocProcessor

ALIGNMENT_THRESHOLD = 0.5


def align(plan_scores: Tensor) -> int | None:
    """The item whose weight is above one half at every token (tokens x items) of a sentence, if any (section 6)."""
    leads = (plan_scores > ALIGNMENT_THRESHOLD).all(0)
    return int(leads.int().argmax()) if len(plan_scores) and leads.any() else None


def trace(
    outline: Outline, processor: DyplocProcessor, sequence: Tensor, plan_scores: Tensor, *, with_scores: bool
) -> Result:
    """The result for one text of a token-level selection, from `generate`'s output."""
    special = set(processor.tokenizer.all_special_ids)
    written = [step for step, token in enumerate(sequence[1:].tolist()) if token not in special]
    tokens, scores = sequence[1:][written].tolist(), plan_scores[written, : len(outline.items)]
    result = build_result(outline, *_by_rule(processor, tokens, scores))
    if with_scores:
        result["tokens"] = _pieces(processor, tokens)
        result["plan_scores"] = scores.tolist()
    return result


def add_sentence_plan_scores(
    result: Result, processor: DyplocProcessor, pieces: Sequence[tuple[int, list[int]]]
) -> None:
    """Add `tokens`, and one-hot `plan_scores`, from the item and the token ids of each sentence."""
    special = set(processor.tokenizer.all_special_ids)
    written = [(item, token) for item, tokens in pieces for token in tokens if token not in special]
    result["tokens"] = _pieces(processor, [token for _, token in written])
    result["plan_scores"] = [[float(index == item) for index in range(len(result["items"]))] for item, _ in written]


def _pieces(processor: DyplocProcessor, tokens: Sequence[int]) -> list[str]:
    """What each token adds to the text. A character that takes several tokens goes to the last of them."""
    pieces, start, done = [], 0, 0
    for stop in range(1, len(tokens) + 1):
        # From the last whole piece on, because a tokenizer may drop the space at the start of a text.
        text = processor.decode_text(tokens[start:stop])
        if text.endswith("\ufffd") and stop < len(tokens):
            pieces.append("")
            continue
        pieces.append(text[len(processor.decode_text(tokens[start:done])) :])
        start, done = done if pieces[-1].strip() else start, stop
    return pieces


def _by_rule(
    processor: DyplocProcessor, tokens: list[int], scores: Tensor
) -> tuple[str, list[tuple[Span, int | None]]]:
    pieces = _pieces(processor, tokens)
    whole = "".join(pieces)
    text, margin = whole.strip(), len(whole) - len(whole.lstrip())
    ends = scores.new_tensor(list(itertools.accumulate(map(len, pieces)))) - margin
    return text, [((start, end), align(scores[(ends > start) & (ends <= end)])) for start, end in split_sentences(text)]
