"""The fast CPU backend: candidate sentences from llama.cpp."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..generation.configuration import RETRY_SAMPLING, CompletionConfig
from ..generation.prompts import format_revision
from ..generation.protocols import AttemptConfig, Candidate, SentenceRequest, Strategy
from ..generation.trimming import trim_trailing_clause
from ..models.dyploc.processing_dyploc import DyplocProcessor
from ..models.word_ban import BannedWords
from ..text import Ending, ending, missing_phrases, split_sentences, surface_forms, tidy, words
from ..text.attributes import readable
from .llama_cpp_engine import LlamaCppEngine

_BAN = -100.0
# Each attempt's strategy, and what it adds to the logit of a token of a phrase that an earlier candidate lacked.
# The first has no bias, which would put keywords where they make no sense.
_ATTEMPTS = (
    (Strategy.DEFAULT, 0.0),
    (Strategy.TRIM, 0.0),
    (Strategy.OPEN_WITH_KEYWORD, 0.0),
    (Strategy.REVISE, 2.0),
    (Strategy.TRIM, 0.0),
    (Strategy.CONSTRAINED, 5.0),
    (Strategy.SAMPLE, 2.0),
    (Strategy.TRIM, 0.0),
    (Strategy.REVISE, 4.0),
    (Strategy.CONSTRAINED, 9.0),
    (Strategy.SAMPLE, 4.0),
    (Strategy.CONSTRAINED, 15.0),
    (Strategy.SAMPLE, 4.0),
)
_BASE_TOKENS = 48
# What a prompt puts around an item. In a sentence it is a copy of the prompt.
_PROMPT_MARKS = re.compile(r"[][=|*\ufffd\x00-\x1f]")


@dataclass(frozen=True)
class CompletionContext:
    """
    Args:
        prompt_ids: The prefix, the text so far and the item's prompt.
        item_length: How many of them are the item's prompt.
        remaining_tokens: What is left of the caller's limit on the text.
    """

    prompt_ids: list[int]
    item_length: int
    remaining_tokens: float


class LlamaCppBackend:
    def __init__(
        self,
        engine: LlamaCppEngine,
        processor: DyplocProcessor,
        config: CompletionConfig,
        banned_words: BannedWords | None = None,
    ) -> None:
        self.engine = engine
        self.processor = processor
        self.config = config
        self.banned_words = banned_words
        # Only a chat model can be asked for a revision.
        can_revise = processor.item_format == "request"
        self._attempts = [attempt for attempt in _ATTEMPTS if can_revise or attempt[0] is not Strategy.REVISE]
        self.schedule = [strategy for strategy, _ in self._attempts]
        self._period_ids = [*{processor.encode_inside(end)[0] for end in (".", ".\n", ".\n\n", "!", "?", "\n")}]
        forms = [form for word in banned_words.single_words for form in (word, word.title())] if banned_words else []
        self._banned_ids = [ids[0] for ids in map(processor.encode_text, forms) if len(ids) == 1]

    def generate_sentences(
        self, requests: Sequence[SentenceRequest[CompletionContext]], config: AttemptConfig
    ) -> list[Candidate]:
        return [self._generate_sentence(request, config) for request in requests]

    def _generate_sentence(self, request: SentenceRequest[CompletionContext], config: AttemptConfig) -> Candidate:
        if config.strategy is Strategy.TRIM:
            last, _ = request.failures[-1]
            text = trim_trailing_clause(last.text) or last.text
            return last._replace(text=text, token_ids=self.processor.encode_text(text))
        context = request.context
        prompt_ids = self._build_prompt(request, config)
        max_length = min(_BASE_TOKENS + 2 * context.item_length, self.engine.context_length - len(prompt_ids) - 1)
        is_limited_by_caller = context.remaining_tokens < max_length
        max_length = int(min(max_length, context.remaining_tokens))
        token_ids = self._complete(request, config, prompt_ids, max_length)
        text = _cut_to_sentences(self.processor.decode_text(token_ids), request)
        has_ended = ending(text) is not Ending.OPEN
        has_prompt_marks = any(mark not in request.outline.source_text for mark in _PROMPT_MARKS.findall(text))
        has_banned_word = self.banned_words is not None and self.banned_words.find_in(text) is not None
        is_complete = has_ended and not has_prompt_marks and not has_banned_word
        is_final = is_limited_by_caller and len(token_ids) >= max_length and not has_ended and not has_banned_word
        return Candidate(text, self.processor.encode_text(text), is_complete, is_final)

    def _complete(
        self, request: SentenceRequest[CompletionContext], config: AttemptConfig, prompt_ids: list[int], max_length: int
    ) -> list[int]:
        """Decode one line, with a bias toward the phrases that it still lacks.

        A request's bias is fixed, so decoding stops at each token that starts a phrase, and the bias is computed anew.
        """
        _, bias = self._attempts[config.index]
        lacked_phrases = {phrase for _, verdict in request.failures for phrase in verdict.missing_phrases if bias}
        bans = dict.fromkeys(self._find_banned_ids(request), _BAN)
        sampling = self._get_sampling(request, config)
        token_ids = self._encode_opening(request) if config.strategy is Strategy.OPEN_WITH_KEYWORD else []
        while len(token_ids) < max_length:
            first_ids, next_ids = self._find_phrase_tokens(lacked_phrases, token_ids)
            logit_bias = dict.fromkeys(first_ids, bias) | dict.fromkeys(next_ids, 2 * bias)
            if first_ids:
                logit_bias |= dict.fromkeys(self._period_ids, -bias)
            is_single_step = bool(next_ids or (first_ids and not token_ids))
            if not token_ids:  # every sentence would otherwise open with a keyword
                logit_bias = {}
            completion = self.engine.complete(
                prompt_ids + token_ids,
                1 if is_single_step else max_length - len(token_ids),
                ["\n", *(self.processor.decode_text([token]) for token in first_ids)],
                logit_bias | bans,
                sampling and sampling | {"seed": config.seed + len(token_ids)},
            )
            token_ids += completion.token_ids
            has_ended = not (completion.stop_string or completion.reached_limit)
            if has_ended or "\n" in self.processor.decode_text(completion.token_ids):
                break
        return token_ids

    def _encode_opening(self, request: SentenceRequest[CompletionContext]) -> list[int]:
        """Encode the longest keyword that the last candidate lacked. The model builds a sound sentence around it."""
        _, verdict = request.failures[-1]
        keyword = readable(max(verdict.missing_phrases, key=len))
        return self.processor.encode_text(keyword[0].upper() + keyword[1:] if keyword.split()[0].islower() else keyword)

    def _build_prompt(self, request: SentenceRequest[CompletionContext], config: AttemptConfig) -> list[int]:
        if config.strategy is not Strategy.REVISE:
            return request.context.prompt_ids
        candidate, verdict = request.failures[-1]
        (revision_ids,) = self.processor.encode_item_prompts([format_revision(request.item, verdict.missing_phrases)])
        prompt_ids = request.context.prompt_ids + candidate.token_ids + revision_ids
        has_space = len(prompt_ids) + len(candidate.token_ids) < self.engine.context_length
        return prompt_ids if has_space and (verdict.problems or verdict.missing_phrases) else request.context.prompt_ids

    def _get_sampling(self, request: SentenceRequest, config: AttemptConfig) -> dict[str, float] | None:
        if config.strategy is Strategy.DEFAULT and self.config.do_sample:
            options = {"temperature": self.config.temperature, "top_k": self.config.top_k, "top_p": self.config.top_p}
            return options
        # Greedy decoding would only repeat a rejected wording.
        if config.strategy is Strategy.SAMPLE or request.rejected_texts:
            return dict(RETRY_SAMPLING)
        return None

    def _find_phrase_tokens(self, phrases: Iterable[str], token_ids: list[int]) -> tuple[list[int], list[int]]:
        """Find the tokens that would start a missing phrase after `token_ids`, and those that would continue one."""
        first_ids: set[int] = set()
        next_ids: set[int] = set()
        for phrase in missing_phrases(phrases, self.processor.decode_text(token_ids)):
            for form in surface_forms(phrase):
                spelling = self.processor.encode_text(form)
                first_ids.update(spelling[:1])
                for ids in (spelling, self.processor.encode_text(form[0].upper() + form[1:])):
                    next_ids.update(ids[count] for count in range(1, len(ids)) if token_ids[-count:] == ids[:count])
        return sorted(first_ids), sorted(next_ids)

    def _find_banned_ids(self, request: SentenceRequest[CompletionContext]) -> Iterable[int]:
        """Find the tokens of banned words, and a token of each number or name that an earlier candidate invented."""
        # With its prefix: if only "170" of "BK-170" were banned, the model would write "BK-169".
        invented = [
            match[0] if (match := re.search(rf"(?<![\w-])[\w-]*{re.escape(word)}", candidate.text)) else word
            for candidate, verdict in request.failures
            for word in verdict.invented_words
        ]
        item_ids = request.context.prompt_ids[-request.context.item_length :]
        needed_ids = {*item_ids, *self.processor.encode_text(request.item.source_text)}
        first_ids = [
            token
            for word in invented
            for token in [token for token in self.processor.encode_text(word) if token not in needed_ids][:1]
        ]
        return [token for token in (*self._banned_ids, *first_ids) if token not in needed_ids]


def _cut_to_sentences(text: str, request: SentenceRequest) -> str:
    """Keep the first sentence of the first line, or as many as the item's claim has."""
    text = tidy(text.partition("\n")[0])
    sentence_count = len(split_sentences(request.item.stated_claim or "")) or 1
    # After an abbreviation such as "fl.", a lowercase word or a number continues the sentence.
    starts = [start for start, _ in split_sentences(text) if not start or not re.match(r"[a-z\d]", text[start])]
    text = text[: starts[sentence_count]].rstrip() if len(starts) > sentence_count else text
    return text if words(text) else ""
