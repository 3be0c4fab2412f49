"""A seq2seq realiser's search: one sentence at a time, until each group is said and the model moves on.

A seq2seq model is a mixture of one item, so this borrows DYPLOC's search for a sentence, with the plan as that item.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from ..backends.transformers import DecodingSession, TransformersBackend
from ..content import ContentItem
from ..models.dyploc.conditioning import Stream
from ..models.dyploc.processing_dyploc import DyplocProcessor
from ..models.dyploc.sentence_search import SentenceGoal, required_values
from ..models.dyploc.sentence_writer import Job, too_many_variants
from ..models.dyploc.texts_in_progress import Text
from ..models.plan_format import PlanFormat
from ..result import ItemSentence, unsaid_values
from ..text import missing_phrases
from ..text.attributes import split_attribute, whole
from ..verification.literal import format_literal
from ..verification.verifier import ItemText

# Models are trained on plans and texts of about this many tokens. Longer ones are read through a moving window.
_PLAN_TOKENS = 80
_TEXT_TOKENS = 256
# Sentences that may come before the first phrase ("Preheat the oven."), and that may fail to say another.
_MAX_OPENING = 2
_MAX_TRIES = 3
_MAX_GROUP_SENTENCES = 8
_GROUPS_AHEAD = 8
_MAX_GROUP_ATTEMPTS = 3
# A spare closing step does less harm than a missing one, such as the baking.
_LAST_GROUP_CHANCE = 0.3


@dataclass(kw_only=True)
class _PlannedText(Text):
    title: str | None
    order: list[int]
    groups: list[list[list[int]]] = field(default_factory=lambda: [[]])  # the sentences of each group so far
    unsaid: int = 0
    tries: int = 0  # since the last phrase was said
    chance_to_stay: float = 1.0
    first_in_window: int = 0
    source: list[int] | None = None
    reader: Any = None  # the stream over that source
    failed_texts: list[str] = field(default_factory=list)  # the current group's earlier attempts


class _SpacedProcessor(DyplocProcessor):
    text_starts_with_space = True  # after a segmenter


class GroupWriter(TransformersBackend):
    """The unit that is checked, searched for again and replaced is a group's whole text."""

    context_tokens = _TEXT_TOKENS

    def __init__(self, session: DecodingSession, *args: Any) -> None:
        super().__init__(session, *args)
        self.outlines, self.format = session.outlines, PlanFormat(self.processor.tokenizer)
        self.forces_phrases = self.requires_phrases or session.decoder.retry
        self.processor = _SpacedProcessor(self.processor.tokenizer)
        self.first_processors = [self._end_at_segmenter]

    def plan(self, orders: Any, facts: Any, variants: int, sampling: bool, room: float) -> list[Text]:
        if variants > self.options["num_beams"] and not sampling:
            raise too_many_variants(self.options["num_beams"], self.options["num_beams"], variants)
        return [
            _PlannedText(
                row=row,
                items={index: _without_repeats(item) for index, item in enumerate(outline.items)},
                kept=self.inputs.kept(row),
                facts=None if facts is None else facts[row],
                slots=list(order),
                wording_rank=0 if sampling else variant,
                room=room,
                title=outline.title,
                order=order,
            )
            for row, (outline, order) in enumerate(zip(self.outlines, orders, strict=True))
            for variant in range(variants)
        ]

    def next_job(self, text: Any) -> Job | None:
        item = text.order[len(text.groups) - 1]
        content, written = text.items[item], text.groups[-1]
        if text.kept is not None and text.kept[item]:
            self.keep(text, item, text.kept[item])
            self._close_group(text)
            return None
        said = self.processor.decode_text(_joined(written))
        unsaid = missing_phrases(content.phrases, said)
        if self.forces_phrases:
            unsaid = unsaid_values(required_values(content), said)
        if len(unsaid) < text.unsaid:
            text.tries = 0
        text.unsaid = len(unsaid)
        is_opening = len(text.groups) == 1 and len(written) < _MAX_OPENING and unsaid == content.phrases != []
        must_go_on = not written or (bool(unsaid) and text.tries < _MAX_TRIES)
        stream, context, ending = self._read(text, unsaid if text.tries else [])
        patience = _LAST_GROUP_CHANCE if len(text.slots) == 1 else 0.5
        # It stops at the median length. Asked afresh after each sentence, a model in doubt would ramble.
        text.chance_to_stay *= 1 if must_go_on else 1 - ending
        if not must_go_on and (text.chance_to_stay < patience or len(written) >= _MAX_GROUP_SENTENCES):
            self._close_group(text)
            return None
        rest = ContentItem.model_construct(concepts=[*map(whole, unsaid)])
        search = dataclasses.replace(self.search, missing_penalty=0.0, phrase_reward=0.0) if is_opening else self.search
        text.tries += not is_opening
        earlier = [sentence for _, sentence in text.sentences]
        rejected = [*self.rejected[text.row].get(item, ()), *text.failed_texts]
        goal = SentenceGoal(rest if written else content, self.processor, search, earlier, self.sentence_room, rejected)
        if is_opening and content.claim is None:
            goal.natural_length = search.base_length  # or the longest sentence would always win
        goal.early_tokens = {ids[0] for value in _later_values(text) if (ids := self.processor.encode_text(value))}
        return Job(text, dataclasses.replace(stream, item=item), context, goal, text.tries == _MAX_TRIES)

    def _write_sentences(self, jobs: list[Job]) -> None:
        self.search_sentences(jobs, is_streamed=False)

    def add(self, text: Any, item: int, tokens: list[int], *, is_whole: bool, is_streamed: bool) -> None:
        """A group is streamed and reported whole, since only then is it known whether it passes."""
        text.groups[-1].append(tokens)
        text.add(item, tokens, is_whole)
        if not text.slots:  # a limit has cut the text short
            self._close_group(text)

    def _close_group(self, text: _PlannedText) -> None:
        """Check the group's text. Publish it, discard it for another attempt, or replace it with the literal one."""
        if not text.groups[-1]:  # a limit has closed it already
            return
        outline, item_index = self.outlines[text.row], text.order[len(text.groups) - 1]
        item, decoder = outline.items[item_index], self.session.decoder
        group_text = (item.text or self.processor.decode_text(_joined(text.groups[-1]))).strip()
        sentence = ItemSentence(item_index, group_text, "unchecked")
        text.tries, text.chance_to_stay = 0, 1.0
        if decoder.retry and text.slots and item.text is None:
            (verdict,) = decoder.verifier.check_texts([ItemText(outline, item_index, group_text)])
            sentence = sentence._replace(status=decoder.verifier.get_status(item, verdict))
            if verdict.problems or (decoder.require_phrases and verdict.missing_phrases):
                self._discard_group(text)
                if len(text.failed_texts) + 1 < _MAX_GROUP_ATTEMPTS:
                    text.failed_texts.append(group_text)
                    return
                sentence = ItemSentence(item_index, format_literal(item), "literal")
                text.groups[-1].append(self.encode_literal(text, sentence.text))
                text.add(item_index, text.groups[-1][0], is_whole=True)
        self.publish_sentence(text, sentence, _joined(text.groups[-1]))
        text.groups.append([])
        text.failed_texts = []
        del text.slots[:1]

    @staticmethod
    def _discard_group(text: _PlannedText) -> None:
        text.room += len(_joined(text.groups[-1]))
        del text.sentences[-len(text.groups[-1]) :]
        text.groups[-1] = []

    def _read(self, text: _PlannedText, overdue: list[str]) -> tuple[Stream, list[int], float]:
        """The model's stream at the end of the text, what it has read, and its probability of leaving the group."""
        source, context = self._window(text)
        if overdue:  # it has lost its place in the plan, so it starts afresh on these phrases alone
            source, context = self.format.source(text.title, [overdue]), [self.start_ids[0], self.format.segmenter]
        conditioning = self.model.conditioning
        if text.source != source:
            ids = torch.tensor([source], device=self.model.device)
            mask = torch.ones_like(ids)
            text.source, text.reader = source, conditioning.candidates([0], conditioning.encode(ids, mask), mask, None)
        following = conditioning.output_layer(text.reader.read(context).states[0, 0])[0].float().softmax(-1)
        return text.reader.peek(0), context, float(following[[self.format.segmenter, self.eos]].sum())

    def _window(self, text: _PlannedText) -> tuple[list[int], list[int]]:
        """The part of the plan that the encoder reads, and the part of the text that the decoder does."""
        current = len(text.groups) - 1

        def context_from(first: int) -> list[int]:
            return _joined([[self.format.segmenter, *_joined(group)] for group in text.groups[first:]])

        def source_to(stop: int) -> list[int]:
            items = [text.items[item] for item in text.order[text.first_in_window : stop]]
            return self.format.source(text.title, [source_phrases(item) for item in items])

        plan_limit = min(_PLAN_TOKENS, self.context_limit)
        if len(context_from(text.first_in_window)) > self.context_limit or len(source_to(current + 2)) > plan_limit:
            text.first_in_window = max(current - 1, 0)
        if len(source_to(current + 1)) > plan_limit:
            text.first_in_window = current
        stop = current + 1
        while stop < len(text.order) and len(source_to(stop + 1)) <= plan_limit:
            stop += 1
        return source_to(stop), self.start_ids[:1] + context_from(text.first_in_window)[-self.context_limit :]

    def _end_at_segmenter(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        scores = scores.clone()
        scores[:, self.eos] = scores[:, [self.format.segmenter, self.eos]].logsumexp(-1)
        return scores


def _later_values(text: _PlannedText) -> list[str]:
    """The attribute values of the next groups. The model sees them, and one that it says early it has to say again."""
    current = len(text.groups) - 1
    own = f"{text.title or ''}\n{text.items[text.order[current]].source_text}"
    later = (text.items[item] for item in text.order[current + 1 : current + _GROUPS_AHEAD + 1])
    values = [value for item in later for key, value in map(split_attribute, item.typed_phrases) if key]
    # Only a value that its first token gives away. To steer at its last would garble it.
    return missing_phrases([value for value in values if value[0].isdigit() or " " not in value], own)


def _without_repeats(item: ContentItem) -> ContentItem:
    return item.model_copy(update={key: list(dict.fromkeys(getattr(item, key))) for key in ("entities", "concepts")})


def source_phrases(item: ContentItem) -> list[str]:
    return [*item.typed_phrases, *item.expanded_concepts, *filter(None, [item.text or item.written_claim])]


def _joined(pieces: Sequence[Sequence[int]]) -> list[int]:
    return [token for piece in pieces for token in piece]
