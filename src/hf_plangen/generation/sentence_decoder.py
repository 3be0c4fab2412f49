"""The sentence decoder: propose a candidate, check it, retry, and fall back on the item's own words."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from transformers.utils import logging

from ..result import Status
from ..text import tidy, words
from ..verification.literal import format_literal
from ..verification.verifier import ItemText, Verdict, Verifier
from .protocols import AttemptConfig, Backend, Candidate, SentenceRequest, Strategy
from .trimming import trim_trailing_clause

logger = logging.get_logger(__name__)


class DecodedSentence(NamedTuple):
    """`candidate` is None for a literal sentence."""

    item_index: int
    text: str
    status: Status
    candidate: Candidate | None = None


@dataclass(frozen=True)
class SentenceDecoder:
    """
    Args:
        retry: False keeps each first candidate, with the status "failed" if it does not pass.
        require_phrases: Never accept a paraphrase of an attribute's value.
    """

    verifier: Verifier
    retry: bool = True
    require_phrases: bool = False

    def decode[Context](
        self, backend: Backend[Context], requests: Sequence[SentenceRequest[Context]], seed: int
    ) -> list[DecodedSentence]:
        """Write a sentence for each request. Only the requests that are still open go into the next attempt."""
        sentences: dict[int, DecodedSentence] = {}
        for attempt_index, strategy in enumerate(backend.schedule if self.retry else backend.schedule[:1]):
            indices = [
                index
                for index, request in enumerate(requests)
                if index not in sentences and _is_applicable(strategy, request)
            ]
            if not indices:
                continue
            open_requests = [requests[index] for index in indices]
            config = AttemptConfig(strategy, attempt_index, random.Random(f"{seed} {attempt_index}").getrandbits(31))
            candidates = backend.generate_sentences(open_requests, config)
            verdicts = self.check_candidates(open_requests, candidates)
            for index, request, candidate, verdict in zip(indices, open_requests, candidates, verdicts, strict=True):
                is_accepted = not (verdict.problems or verdict.missing_phrases or _is_repeat(request, candidate))
                if is_accepted or candidate.is_final or not self.retry:
                    sentences[index] = self._accept(request, candidate, verdict)
                else:
                    logger.info("Rejected %r: %s", candidate.text, verdict.problems or verdict.missing_phrases)
                    request.failures.append((candidate, verdict))
        return [sentences.get(index) or self._fall_back(request) for index, request in enumerate(requests)]

    def check_candidates(self, requests: Sequence[SentenceRequest], candidates: Sequence[Candidate]) -> list[Verdict]:
        pairs = zip(requests, candidates, strict=True)
        verdicts = self.verifier.check_texts(
            [ItemText(request.outline, request.item_index, candidate.text) for request, candidate in pairs]
        )
        for candidate, verdict in zip(candidates, verdicts, strict=True):
            if not (candidate.is_complete and candidate.text.strip()):
                verdict.problems.append("is not a complete, allowed sentence")
        return verdicts

    def _accept(self, request: SentenceRequest, candidate: Candidate, verdict: Verdict) -> DecodedSentence:
        status = self.verifier.get_status(request.item, verdict)
        return DecodedSentence(request.item_index, candidate.text, status, candidate)

    def _fall_back(self, request: SentenceRequest) -> DecodedSentence:
        """Prefer a faithful candidate that paraphrases a value, or repeats a rejected wording, to the literal one."""
        faithful = [
            (candidate, verdict)
            for candidate, verdict in request.failures
            if not verdict.problems and not (self.require_phrases and verdict.missing_phrases)
        ]
        if not faithful:
            return DecodedSentence(request.item_index, format_literal(request.item), "literal")
        best = min(faithful, key=lambda pair: (_is_repeat(request, pair[0]), len(pair[1].missing_phrases)))
        return self._accept(request, *best)


def _is_applicable(strategy: Strategy, request: SentenceRequest) -> bool:
    if strategy is Strategy.TRIM:
        return request.item.is_fact and trim_trailing_clause(request.failures[-1][0].text) is not None
    if strategy is Strategy.OPEN_WITH_KEYWORD:
        return not request.item.is_fact and bool(request.failures[-1][1].missing_phrases)
    return strategy is not Strategy.CONSTRAINED or any(verdict.missing_phrases for _, verdict in request.failures)


def _is_repeat(request: SentenceRequest, candidate: Candidate) -> bool:
    return any(words(tidy(text)) == words(candidate.text) for text in request.rejected_texts)
