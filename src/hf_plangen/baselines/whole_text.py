"""What the baselines share that give a whole text at once, with no plan to pin."""

from collections.abc import Mapping, Sequence
from typing import Any

from transformers.utils import PushToHubMixin

from ..backends.selection import LLAMA_CPP
from ..content import ContentItem, InputError, Outline
from ..extraction.gold_plans import find_groups
from ..generation.sentence_decoder import SentenceDecoder
from ..key_phrases import Ungrouped, left_out
from ..models.cards import WithCard
from ..models.dyploc.processing_dyploc import unsupported_instruction_error
from ..result import Result, build_result
from ..text import missing_phrases, split_sentences


class WholeTextWriter(WithCard, PushToHubMixin):
    orders_items = True
    reads_loose_phrases = False
    follows_order = False
    model: Any
    processor: Any

    def needs_planned_order(self, backend: str | None) -> bool:
        return False

    def prepare(self, device: Any, backend: str | None, options: Mapping[str, Any]) -> None:
        if self.model.device != device and getattr(self.model, "hf_device_map", None) is None:
            self.model.to(device)

    def encode(self, outline: Outline, where: str, selection: str) -> dict[str, Any]:
        if selection != "sentence":
            raise InputError(f"selection: expected none for a baseline, found {selection!r}. Leave it unset.")
        if outline.order not in (None, [None]) or outline.paragraphs or any(item.text for item in outline.items):
            raise InputError(
                f"{where}: expected no order, plan, paragraphs or kept text, since a baseline cannot keep to one. "
                "Remove it."
            )
        if (outline.instruction or "").strip():
            raise unsupported_instruction_error(where)
        return self._encode(outline, where)

    def write(
        self,
        outlines: Sequence[Outline],
        features: Sequence[Mapping[str, Any]],
        decoder: SentenceDecoder,
        backend: str | None,
        **options: Any,
    ) -> list[list[Result]]:
        if backend == LLAMA_CPP:
            raise InputError(f'backend: expected "transformers" for a baseline, found {backend!r}. Leave it unset.')
        del options["selection"]
        report = options.pop("on_sentence", None)
        results = self._write(outlines, features, options)
        if report is not None:
            report(results[0][0])
        return results

    def save_pretrained(self, folder: str, **kwargs: Any) -> None:
        self.save_card(folder)
        self.processor.save_pretrained(folder, **kwargs)
        self.model.save_pretrained(folder, **kwargs)

    def _encode(self, outline: Outline, where: str) -> dict[str, Any]:
        raise NotImplementedError

    def _write(
        self, outlines: Sequence[Outline], features: Sequence[Mapping[str, Any]], options: dict[str, Any]
    ) -> list[list[Result]]:
        raise NotImplementedError


def trace_by_words(outline: Outline, text: str) -> Result:
    """The result for a text whose model kept no account of its items."""
    if isinstance(outline, Ungrouped):
        return _with_groups(outline, text)
    return build_result(
        outline, text, [(span, _item_of(outline, text[slice(*span)])) for span in split_sentences(text)]
    )


def _item_of(outline: Outline, sentence: str) -> int | None:
    """Of the items that have at least half of their phrases in it, the one that has the most."""
    counts = {}
    for index, item in enumerate(outline.items):
        phrases = item.phrases or item.expanded_concepts
        said = len(phrases) - len(missing_phrases(phrases, sentence))
        if said and 2 * said >= len(phrases):
            counts[index] = said, said / len(phrases), sorted(phrases)  # the last breaks ties, whatever the order
    return max(counts, key=counts.__getitem__, default=None)


def _with_groups(outline: Ungrouped, text: str) -> Result:
    """Its plan is read off the text, as a gold plan is. The phrases that it lacks are one unused item."""
    phrases = outline.items[0].concepts
    groups = find_groups(phrases, text)
    plan = [list(group.mentions) for group in groups]
    items = [ContentItem(concepts=group) for group in (*plan, left_out(phrases, plan)) if group]
    spans: Any = [(group.span, index) for index, group in enumerate(groups)]
    spans = spans or [(span, None) for span in split_sentences(text)]
    return build_result(outline.with_items(items), text, spans, by_group=True)
