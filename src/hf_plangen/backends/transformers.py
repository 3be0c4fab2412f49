"""The Transformers backend: candidate sentences from the model's own search, in which it also orders the items."""

import dataclasses
from collections.abc import Callable, Sequence

import torch

from ..content import Outline
from ..generation.configuration import RETRY_SAMPLING
from ..generation.protocols import AttemptConfig, Candidate, SentenceRequest, Strategy
from ..generation.sentence_decoder import DecodedSentence, SentenceDecoder
from ..models.dyploc.generation_inputs import GenerationInputs
from ..models.dyploc.modeling_dyploc import DyplocForConditionalGeneration
from ..models.dyploc.phrase_banks import MIN_BEAMS
from ..models.dyploc.sentence_search import SentenceSearch
from ..models.dyploc.sentence_writer import Job, SentenceWriter
from ..models.dyploc.texts_in_progress import Text
from ..models.generation_options import seeded
from ..result import ItemSentence


@dataclasses.dataclass
class DecodingSession:
    """What the pipeline shares with the backend that `model.generate` builds.

    Args:
        outlines: One for each row of the batch.
        seed: For the retries.
        on_sentence: Called with a text's sentences so far, whenever it gains one.
        sentences: Filled by the backend, with the sentences of each text in the order of `generate`'s output.
        texts: Filled likewise, with their token ids.
    """

    outlines: Sequence[Outline]
    decoder: SentenceDecoder
    seed: int
    on_sentence: Callable[[list[ItemSentence]], None] | None = None
    sentences: list[list[ItemSentence]] = dataclasses.field(default_factory=list)
    texts: list[Text] = dataclasses.field(default_factory=list)


class TransformersBackend(SentenceWriter):
    """Passes each sentence of `selection="sentence"` through the sentence decoder before the text goes on."""

    def __init__(
        self,
        session: DecodingSession,
        model: DyplocForConditionalGeneration,
        inputs: GenerationInputs,
        search: SentenceSearch,
        options: dict,
    ) -> None:
        super().__init__(model, inputs, search, options)
        self.session = session
        self.schedule = (Strategy.DEFAULT, Strategy.CONSTRAINED, Strategy.SAMPLE, Strategy.SAMPLE)
        self._sentences: dict[int, list[ItemSentence]] = {}

    def write(self, texts: list[Text]) -> None:
        self._sentences = {id(text): [] for text in texts}
        self.session.sentences = list(self._sentences.values())
        self.session.texts = texts
        super().write(texts)

    def generate_sentences(self, requests: Sequence[SentenceRequest[Job]], config: AttemptConfig) -> list[Candidate]:
        jobs = [request.context for request in requests]
        beams = self.options["num_beams"]
        if config.strategy is Strategy.SAMPLE:
            found = [self._sample_sentence(job, config.seed) for job in jobs]
        elif config.strategy is Strategy.CONSTRAINED:
            exact_jobs = [dataclasses.replace(job, goal=job.goal.exact()) for job in jobs]
            found = self._search_in_batches(exact_jobs, max(beams, MIN_BEAMS))
        else:
            found = self._search_in_batches(jobs, beams)
        return [self._build_candidate(job, *sentence) for job, sentence in zip(jobs, found, strict=True)]

    def _sample_sentence(self, job: Job, seed: int) -> tuple[list[int], bool]:
        """Sample alone, since the rows of a batch would share one generator."""
        job.text.wording_rank = 0
        with seeded(seed):
            overrides = {"do_sample": True, "length_penalty": None, **RETRY_SAMPLING}
            return self._search_in_batches([job], 1, overrides=overrides)[0]

    def _build_candidate(self, job: Job, token_ids: list[int], is_whole: bool) -> Candidate:
        is_final = not is_whole or len(token_ids) > job.text.room
        is_complete = not is_final and len(token_ids) <= job.goal.max_length  # a longer one looped, and was closed
        token_ids = token_ids[: int(min(len(token_ids), job.text.room))]
        return Candidate(self.processor.decode_text(token_ids).strip(), token_ids, is_complete, is_final)

    def _write_sentences(self, jobs: list[Job]) -> None:
        if not self.session.decoder.retry:
            return super()._write_sentences(jobs)
        requests = [
            SentenceRequest(
                self.session.outlines[job.text.row],
                job.stream.item,
                job,
                self.rejected[job.text.row].get(job.stream.item, ()),
            )
            for job in jobs
        ]
        for job, decoded in zip(jobs, self.session.decoder.decode(self, requests, self.session.seed), strict=True):
            job.text.wording_rank = 0
            token_ids = (
                decoded.candidate.token_ids if decoded.candidate else self.encode_literal(job.text, decoded.text)
            )
            self.append_sentence(job.text, decoded, token_ids)

    def encode_literal(self, text: Text, sentence: str) -> list[int]:
        leading_space = bool(text.sentences) or self.processor.text_starts_with_space
        return self.processor.encode_text(sentence, leading_space=leading_space)

    def append_sentence(self, text: Text, decoded: DecodedSentence, token_ids: list[int]) -> None:
        text.add(decoded.item_index, token_ids, is_whole=not (decoded.candidate and decoded.candidate.is_final))
        self.publish_sentence(text, ItemSentence(decoded.item_index, decoded.text, decoded.status), token_ids)

    def publish_sentence(self, text: Text, sentence: ItemSentence, token_ids: list[int]) -> None:
        if self.streamer is not None and token_ids:
            self.streamer.put(torch.tensor(token_ids))
        self._record_sentence(text, sentence)

    def report(self, text: Text, item: int, tokens: list[int]) -> None:
        """Record a sentence that bypassed the decoder. A kept one comes from the input, which has its exact text."""
        sentence = self.session.outlines[text.row].items[item].text or self.processor.decode_text(tokens)
        self._record_sentence(text, ItemSentence(item, sentence.strip(), "unchecked"))

    def _record_sentence(self, text: Text, sentence: ItemSentence) -> None:
        if sentence.text:
            self._sentences[id(text)].append(sentence)
            if self.session.on_sentence is not None:
                self.session.on_sentence(self._sentences[id(text)])

    def get_item_texts(self, text: Text) -> dict[int, str]:
        return {sentence.item_index: sentence.text for sentence in self._sentences[id(text)]}
