"""Decides whether a sentence is faithful to its item."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..content import ContentItem, Outline
from ..result import Status, find_missing_phrases
from ..text import invented_words, missing_phrases, tidy
from ..text.attributes import value_of
from ..text.inventions import is_figure
from ..text.phrases import WORD
from ..text.statements import format_sentence
from .entailment import EntailmentModel, EntailmentScores, build_entailment_pairs
from .literal import format_fact, format_literal
from .rules import find_added_quantities, find_rule_violations, omits_negation

ENTAILMENT_THRESHOLD = 0.5


class ItemText(NamedTuple):
    """The text that is meant to realize one item of an outline."""

    outline: Outline
    item_index: int
    text: str

    @property
    def item(self) -> ContentItem:
        return self.outline.items[self.item_index]


@dataclass
class Verdict:
    """
    Args:
        problems: Why the text fails. It passes if there are none.
        missing_phrases: The item's phrases that it lacks. A fact can pass while it paraphrases an attribute's value.
        invented_words: Its numbers and names that the input lacks, or a fact's numbers that its item lacks.
        score: The lower of the two entailment probabilities, if the model was asked.
    """

    problems: list[str] = field(default_factory=list)
    missing_phrases: list[str] = field(default_factory=list)
    invented_words: list[str] = field(default_factory=list)
    score: float | None = None


class _OutlineContext(NamedTuple):
    outline: Outline  # held so that its id is not reused
    source_text: str
    item_titles: list[str]  # the title, with the heading of each item's paragraph
    entailment_scores: dict[tuple[str, str], EntailmentScores]  # a streamed text asks again after each sentence


@dataclass(frozen=True)
class Verifier:
    """Checks keywords by rule, and a fact by rule and then by entailment in both directions.

    Args:
        load_entailment_model: Called only once a fact needs the model. None skips entailment.
        allow_figures, allow_names: Whether a sentence from keywords may have numbers, or names, that the input lacks.
    """

    load_entailment_model: Callable[[], EntailmentModel] | None = None
    allow_figures: bool = False
    allow_names: bool = False
    _contexts: dict[int, _OutlineContext] = field(default_factory=dict, init=False, repr=False, compare=False)

    def _get_context(self, outline: Outline) -> _OutlineContext:
        """Both parts take time in proportion to the outline, and every sentence needs them."""
        if id(outline) not in self._contexts:
            titles = [": ".join(filter(None, [outline.title, heading])) for heading in outline.item_headings]
            self._contexts[id(outline)] = _OutlineContext(outline, outline.source_text, titles, {})
        return self._contexts[id(outline)]

    def check_texts(self, item_texts: Sequence[ItemText]) -> list[Verdict]:
        verdicts = [self._check_rules(item_text) for item_text in item_texts]
        undecided = [
            (item_text, verdict)
            for item_text, verdict in zip(item_texts, verdicts, strict=True)
            if item_text.item.is_fact and not verdict.problems and not _is_verbatim(item_text)
        ]
        if undecided and self.load_entailment_model is not None:
            self._check_entailment(self.load_entailment_model(), undecided)
        return verdicts

    def get_status(self, item: ContentItem, verdict: Verdict) -> Status:
        if verdict.problems:
            return "failed"
        if self.load_entailment_model is None:
            return "unchecked"
        return "verified" if item.is_fact else "elaborated"

    def _check_rules(self, item_text: ItemText) -> Verdict:
        outline, item_index, text = item_text
        context = self._get_context(outline)
        item = item_text.item
        verdict = Verdict(missing_phrases=find_missing_phrases(item, text))
        for phrase in invented_words(text, context.source_text):
            has_figure = any(map(is_figure, WORD.findall(phrase)))
            if item.is_fact or not (self.allow_figures if has_figure else self.allow_names):
                verdict.invented_words.append(phrase)
        # Only entailment can tell that an attribute's value has been paraphrased.
        required = item.phrases if self.load_entailment_model is None else [*map(value_of, item.keywords)]
        verdict.problems += [f"omits {phrase!r}" for phrase in verdict.missing_phrases if phrase in required]
        if item.is_fact and not _is_verbatim(item_text):
            title = f"{context.item_titles[item_index]}\n{outline.instruction or ''}"
            added = find_added_quantities(item, text, title)
            verdict.invented_words += [quantity for quantity in added if quantity not in verdict.invented_words]
            verdict.problems += find_rule_violations(item, text, title)
            if self.load_entailment_model is None and omits_negation(format_fact(item), text):
                verdict.problems.append("omits a negation")
        verdict.problems += [f"adds {phrase!r}" for phrase in verdict.invented_words]
        return verdict

    def _check_entailment(self, model: EntailmentModel, undecided: Sequence[tuple[ItemText, Verdict]]) -> None:
        requests = []
        for (outline, item_index, text), _ in undecided:
            context = self._get_context(outline)
            item = outline.items[item_index]
            pairs = build_entailment_pairs(context.item_titles[item_index], format_fact(item), text)
            if keywords := _find_extra_keywords(item):  # or the model would take them for a change to the fact
                pairs = pairs[0], (tidy(text), f"{format_fact(item).removesuffix('.')} ({', '.join(keywords)}).")
            requests += [(pair, context.entailment_scores) for pair in pairs]
        new_requests = [(pair, cache) for pair, cache in requests if pair not in cache]
        for (pair, cache), score in zip(
            new_requests, model.score_pairs([pair for pair, _ in new_requests]), strict=True
        ):
            cache[pair] = score
        scores = [cache[pair] for pair, cache in requests]
        for (item_text, verdict), forward, backward in zip(undecided, scores[::2], scores[1::2], strict=True):
            # Keywords beside a fact ask for more than the fact, so that part only must not contradict it.
            forward_score = 1 - forward.contradiction if _find_extra_keywords(item_text.item) else forward.entailment
            verdict.score = min(forward_score, backward.entailment)
            if forward_score < ENTAILMENT_THRESHOLD:
                verdict.problems.append("does not follow from the fact")
            if backward.entailment < ENTAILMENT_THRESHOLD:
                verdict.problems.append("does not state all of the fact")


def _find_extra_keywords(item: ContentItem) -> list[str]:
    return missing_phrases(map(value_of, item.keywords), format_fact(item))


def _is_verbatim(item_text: ItemText) -> bool:
    return format_sentence(tidy(item_text.text)) == format_literal(item_text.item)
