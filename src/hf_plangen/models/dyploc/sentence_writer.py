"""`selection="sentence"`: the plan scorer picks an unused item, and that item's model alone writes one sentence."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ...content import InputError
from ...generation.prompts import CONTEXT_TOKENS_WITH_PROMPTS
from ...result import unsaid_values
from ..word_ban import RowError, WordBan
from .best_beam import StopAtBestBeam
from .conditioning import Candidates, Stream, left_pad
from .fact_guard import FactGuard, Facts
from .generation_inputs import GenerationInputs
from .phrase_banks import MIN_BEAMS, PhraseBanks
from .sentence_end import sentence_end_for
from .sentence_hooks import SentenceStreamer, WholeTextHooks
from .sentence_search import SentenceGoal, SentenceLogitsProcessor, SentenceSearch, required_values
from .texts_in_progress import Order, ScoredText, Text, ranking

# With more, a step gains no speed, and only takes memory.
_BEAMS_PER_SEARCH = 64
# Every candidate reads every sentence, so with no bound time would grow with the square of the items.
_ITEMS_PER_PART = 16


@dataclass
class Job:
    """One sentence to search for."""

    text: Text
    stream: Stream
    context: list[int]
    goal: SentenceGoal
    is_last_chance: bool = True  # to say its phrases


class SentenceWriter:
    """Writes a batch of texts, a sentence of each at a time. `plan` and `next_job` decide what the sentences are."""

    # Models are trained on about 200 tokens. Past this many, the decoder starts again from the last few sentences.
    context_tokens = 176
    first_processors: Sequence[Callable[[Tensor, Tensor], Tensor]] = ()

    def __init__(self, model: Any, inputs: GenerationInputs, search: SentenceSearch, options: dict[str, Any]) -> None:
        processor, positions = inputs.processor, model.conditioning.text_room(inputs.item_mask, inputs.prefix_ids)
        self.model, self.inputs, self.processor, self.search = model, inputs, processor, search
        self.options = dict(options)
        self.streamer = self.options.pop("streamer", None)
        self.on_sentence = self.options.pop("on_sentence", None)
        self.requires_phrases, self.banned = self.options.pop("require_phrases"), self.options.pop("banned_words")
        self.forces_phrases = self.requires_phrases
        self.rejected = self.options.pop("rejected", None) or [{}] * len(inputs.input_ids)
        self.samples = bool(options.get("do_sample", model.generation_config.do_sample))
        # With these, a sequence's score is not the plain sum of its tokens'.
        rescoring = ("do_sample", "length_penalty", "renormalize_logits")
        self.is_rescored = any(options.get(name, getattr(model.generation_config, name)) for name in rescoring)
        self.hooks = WholeTextHooks(self.options)
        self.eos, self.pad = processor.tokenizer.eos_token_id, model.generation_config.pad_token_id
        start_id = options.get("decoder_start_token_id", model.generation_config.decoder_start_token_id)
        self.start_ids = [start_id, *processor.text_start_ids]
        context_tokens = CONTEXT_TOKENS_WITH_PROMPTS if model.config.keep_item_prompts else self.context_tokens
        self.context_limit = min(context_tokens, positions // 3)
        # Less the period and the end token that close a sentence which runs to its limit.
        self.sentence_room = positions - len(self.start_ids) - self.context_limit - 2
        self.end = sentence_end_for(inputs.vocabulary)
        self.filler = self.end.filler if self.pad == self.eos else self.pad
        self.options |= {"eos_token_id": self.eos, "pad_token_id": self.filler}

    def plan(
        self, orders: Sequence[Order], facts: Sequence[Facts] | None, variants: int, sampling: bool, room: float
    ) -> list[Text]:
        """`variants` empty texts for each input."""
        inputs, texts = self.inputs, []
        encoded = self.model.encode_items(inputs.input_ids, inputs.item_mask)
        for row, order in enumerate(orders):
            ids = inputs.content(row)
            prefix = None if inputs.prefix_ids is None else inputs.prefix_ids[row]
            # By content, so that even a tie between scores does not depend on the input's order.
            free = sorted(ids.keys() - set(order), key=lambda item: (ids[item], item))
            streams_of = partial(
                self.model.conditioning.candidates, encoded=encoded[row], item_mask=inputs.item_mask[row], prefix=prefix
            )
            paragraphs = [[item for item in free if item in own] for own in inputs.paragraphs(row)]
            # BART spells a text's first word in another way, so it cannot start afresh in the middle of one.
            fresh = inputs.paragraphs(row) if self.processor.text_starts_with_space else [set(ids)]
            paragraph_of = {item: number for number, own in enumerate(fresh) for item in own}
            parts = [part for items in paragraphs if items for part in self._parts(items, streams_of)] or [[]]
            plans, rankings = math.prod(math.factorial(len(part)) for part in parts), dict[Any, list[int]]()
            item_prompts = {
                item: inputs.input_ids[row, item][inputs.item_mask[row, item].bool()].tolist()
                for item in ids
                if self.model.config.keep_item_prompts
            }
            for variant in range(variants):
                wording, plan = 0 if sampling else variant // plans, variant % plans
                if wording >= self.options["num_beams"]:
                    raise too_many_variants(variant, self.options["num_beams"], variants)
                text: Text = ScoredText(
                    row=row,
                    items=dict(zip(ids, inputs.outline(row).items, strict=True)),
                    kept=inputs.kept(row),
                    facts=None if facts is None else facts[row],
                    slots=[slot for entry in order for slot in ([None] * len(free) if entry is None else [entry])],
                    wording_rank=wording,
                    room=room,
                    parts=[*map(streams_of, parts)],
                    plan_rank=plan,
                    rankings=rankings,
                    paragraph_of=paragraph_of,
                    item_prompts=item_prompts,
                )
                texts.append(text)
        return texts

    def _parts(self, items: list[int], streams_of: Callable[[list[int]], Candidates]) -> list[list[int]]:
        """Parts of like size, from the items that would best open a text to those that would least."""
        if len(items) <= _ITEMS_PER_PART:
            return [items]
        ranked = torch.tensor(ranking(streams_of(items), self.start_ids, self.model.score_items))
        return [part.tolist() for part in ranked.tensor_split(math.ceil(len(items) / _ITEMS_PER_PART))]

    def next_job(self, text: Any) -> Job | None:
        """The next sentence to search for, or None if the text has moved on without a search."""
        context = self.start_ids + text.context(self.context_limit)
        # A kept sentence in a pinned place needs no model.
        is_settled = text.kept is not None and text.slots[0] is not None and text.kept[text.slots[0]]
        stream = None if is_settled else text.choose_item(context, self.model.score_items)
        item = text.slots.pop(0) if stream is None else stream.item
        if stream is None or (text.kept is not None and text.kept[item]):
            self.keep(text, item, text.kept[item])
            return None
        earlier, rejected = [sentence for _, sentence in text.sentences], self.rejected[text.row].get(item, ())
        goal = SentenceGoal(text.items[item], self.processor, self.search, earlier, self.sentence_room, rejected)
        return Job(text, stream, context, goal)

    def write(self, texts: list[Text]) -> None:
        if len(texts) > 1 and (self.streamer is not None or self.on_sentence is not None):
            name = "on_sentence" if self.streamer is None else "streamer"
            raise InputError(f"{name}: expected one text, found {len(texts)}. Stream them one at a time.")
        if self.streamer is not None:
            self.streamer.put(torch.tensor([self.start_ids]))
        while unfinished := [text for text in texts if text.slots]:
            # Each text goes on to its next search, so that the texts keep step and share their searches.
            jobs = [job for job in map(self._job_of, unfinished) if job is not None]
            self._write_sentences(sorted(jobs, key=lambda job: job.goal.natural_length))
        if self.streamer is not None:
            self.streamer.end()
        for text in texts if self.requires_phrases else ():
            self._check_phrases(text)

    def _write_sentences(self, jobs: list[Job]) -> None:
        # A sentence that may be searched for again cannot be streamed as it comes.
        is_streamed = self.streamer is not None and self.options["num_beams"] == 1 and not self.forces_phrases
        self.search_sentences(jobs, is_streamed)

    def search_sentences(self, jobs: list[Job], is_streamed: bool) -> None:
        beams = self.options["num_beams"]
        found = self._search_in_batches(jobs, beams, is_streamed=is_streamed)
        again = [index for index, job in enumerate(jobs) if self._falls_short(job, *found[index])]
        exact = [dataclasses.replace(jobs[index], goal=jobs[index].goal.exact()) for index in again]
        for index, sentence in zip(again, self._search_in_batches(exact, max(beams, MIN_BEAMS)), strict=True):
            found[index] = sentence
        for job, (tokens, is_whole) in zip(jobs, found, strict=True):
            job.text.wording_rank = 0
            tokens = tokens[: int(min(len(tokens), job.text.room))]
            self.add(job.text, job.stream.item, tokens, is_whole=is_whole, is_streamed=is_streamed)

    def _falls_short(self, job: Job, tokens: list[int], is_whole: bool) -> bool:
        is_due = self.forces_phrases and job.is_last_chance and is_whole
        return is_due and bool(unsaid_values(job.goal.values, self.processor.decode_text(tokens)))

    def _check_phrases(self, text: Text) -> None:
        item_texts = self.get_item_texts(text)
        for item, content in text.items.items():
            is_kept = text.kept is not None and text.kept[item]
            if not is_kept and (missing := unsaid_values(required_values(content), item_texts.get(item, ""))):
                raise missing_phrase_error(text.row, item, missing[0])

    def get_item_texts(self, text: Text) -> dict[int, str]:
        token_ids: dict[int, list[int]] = defaultdict(list)
        for item, tokens in text.sentences:
            token_ids[item] += tokens
        return {item: self.processor.decode_text(tokens) for item, tokens in token_ids.items()}

    def _search_in_batches(
        self, jobs: list[Job], beams: int, is_streamed: bool = False, overrides: Mapping[str, object] | None = None
    ) -> list[tuple[list[int], bool]]:
        count = min(len(jobs), math.ceil(len(jobs) * beams / _BEAMS_PER_SEARCH))
        batches = (jobs[len(jobs) * index // count : len(jobs) * (index + 1) // count] for index in range(count))
        return [sentence for batch in batches for sentence in self._search(batch, beams, is_streamed, overrides or {})]

    def _job_of(self, text: Text) -> Job | None:
        job = None
        while text.slots and job is None:
            job = self.next_job(text)
        return job

    def keep(self, text: Text, item: int, tokens: list[int]) -> None:
        if not (text.sentences or self.processor.text_starts_with_space):
            tokens = self.processor.encode_text(self.processor.decode_text(tokens), leading_space=False) or tokens
        self.add(text, item, tokens, is_whole=True, is_streamed=False)

    def add(self, text: Text, item: int, tokens: list[int], *, is_whole: bool, is_streamed: bool) -> None:
        text.add(item, tokens, is_whole)
        if self.streamer is not None and tokens and not is_streamed:
            self.streamer.put(torch.tensor(tokens))
        self.report(text, item, tokens)

    def report(self, text: Text, item: int, tokens: list[int]) -> None:
        if self.on_sentence is not None and tokens:
            self.on_sentence(item, tokens)

    def _search(
        self, jobs: list[Job], beams: int, is_streamed: bool, overrides: Mapping[str, object]
    ) -> list[tuple[list[int], bool]]:
        """Each job's tokens, and whether they are a whole sentence. `overrides` replace generation options."""
        contexts = [torch.tensor(job.context, device=self.model.device) for job in jobs]
        start = max(map(len, contexts))
        item_mask = pad_sequence([job.stream.item_mask for job in jobs], batch_first=True)
        encoded = pad_sequence([job.stream.encoded for job in jobs], batch_first=True)
        options: dict[str, Any] = {**self.options, "num_beams": beams, **overrides}
        samples = bool(overrides.get("do_sample", self.samples))
        is_exact = jobs[0].goal.is_exact
        if is_exact:
            options |= {"do_sample": False, "length_penalty": 0.0, "renormalize_logits": False}
            options |= dict.fromkeys(("temperature", "top_k", "top_p"))
        if is_streamed:
            options["streamer"] = SentenceStreamer(self.streamer, self.eos, jobs[0].text.room)
        written = [self.start_ids + job.text.tokens() for job in jobs]
        options |= self.hooks.for_search([job.text.row for job in jobs], written, start)
        options["logits_processor"][:0] = self.first_processors
        options["logits_processor"].append(SentenceLogitsProcessor([job.goal for job in jobs], self.end, start))
        if facts := [job.text.facts for job in jobs if job.text.facts is not None]:
            options["logits_processor"].append(FactGuard(facts, start, (self.eos, self.filler)))
        if self.banned is not None:
            sources = [job.text.items[job.stream.item].source_text for job in jobs]
            options["logits_processor"].append(WordBan(self.banned, sources, start, samples and not is_exact))
        if is_exact:
            options["logits_processor"].append(PhraseBanks([job.goal for job in jobs], beams, self.eos, start))
        wordings = 1 + max(job.text.wording_rank for job in jobs)
        if wordings == 1 and beams > 1 and (is_exact or not self.is_rescored):
            rewarded = torch.tensor([job.goal.natural_length for job in jobs], device=self.model.device)
            stop = StopAtBestBeam(rewarded, beams, self.eos, start)
            options["logits_processor"].append(stop)
            options["has_ended"] = stop.has_ended
        if any(len(context) < start for context in contexts):
            options["decoder_attention_mask"] = left_pad([torch.ones_like(context) for context in contexts])
        sequences = self.model.run_stock_loop(
            encoded[:, None],
            item_mask[:, None],
            start + max(job.goal.max_length for job in jobs) + 2,
            decoder_input_ids=left_pad(contexts, self.filler),
            cache=self.model.conditioning.cache_from([job.stream for job in jobs], beams, start - 1),
            num_return_sequences=wordings,
            tokenizer=self.processor.tokenizer,
            **options,
        ).sequences
        found = []
        for index, job in enumerate(jobs):
            tokens = sequences[index * wordings + job.text.wording_rank, start:].tolist()
            length = next((at for at, token in enumerate(tokens) if token in (self.eos, self.filler)), len(tokens))
            # With no end token, one of the caller's stopping criteria has ended the whole text.
            found.append((tokens[:length], tokens[length : length + 1] == [self.eos]))
        return found

    def as_tensors(self, texts: Sequence[Text], with_scores: bool) -> tuple[Tensor, Tensor | None]:
        """The texts' token ids, and on request the one-hot weights of each token after the first: tokens x items."""
        ids, sequences, weights = self.inputs.input_ids, [], []
        for text in texts:
            end = [self.eos] if text.room > 0 else []
            # As in training, the first item also writes the start, and the last one the end.
            pieces = [(text.sentences[0][0], self.start_ids[1:]), *text.sentences, (text.sentences[-1][0], end)]
            owners = [item for item, piece in pieces for _ in piece]
            sequences.append(ids.new_tensor(self.start_ids + text.tokens() + end))
            if with_scores:
                weights.append(torch.nn.functional.one_hot(ids.new_tensor(owners), ids.shape[1]).float())
        scores = pad_sequence(weights, batch_first=True) if with_scores else None
        return pad_sequence(sequences, batch_first=True, padding_value=self.pad), scores


def missing_phrase_error(row: int, item_index: int, phrase: str) -> RowError:
    return RowError(
        row,
        f"items[{item_index}]: expected a sentence that says {phrase!r}, found none. Check that the model can spell "
        "it, and that no length limit or ban rules it out.",
    )


def too_many_variants(limit: int, beams: int, found: int) -> InputError:
    return InputError(
        f"num_return_sequences: expected at most {limit} for this input and {beams} beams, found {found}. "
        "Raise num_beams, or pass do_sample=True."
    )
