"""Writes an ordered outline through a backend that continues token ids."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

from ..backends.llama_cpp import CompletionContext, LlamaCppBackend
from ..content import Outline
from ..generation.prompts import CONTEXT_TOKENS_WITH_PROMPTS
from ..generation.protocols import SentenceRequest
from ..generation.sentence_decoder import SentenceDecoder
from ..models.padding import IGNORE_INDEX
from ..result import ItemSentence

# What a prompt must leave free for its sentence.
_MIN_SENTENCE_TOKENS = 96


class CompletionWriter:
    """Builds the same prompts as the model's own streams read, from the processor's features.

    Args:
        keep_item_prompts: The model config's field of that name.
    """

    def __init__(self, backend: LlamaCppBackend, decoder: SentenceDecoder, keep_item_prompts: bool) -> None:
        self.backend = backend
        self.decoder = decoder
        self.keep_item_prompts = keep_item_prompts

    def write_sentences(
        self,
        outline: Outline,
        features: Mapping[str, list],
        rejected_texts: Mapping[int, Sequence[str]],
        draw_seed: Callable[[], int],
    ) -> Iterator[ItemSentence]:
        """Yield a sentence for each item of `outline`, whose order must be complete, up to `max_new_tokens`."""
        processor = self.backend.processor
        prefix_ids = [token for token in features["prefix_ids"] if token != IGNORE_INDEX]
        paragraph_numbers = outline.paragraph_numbers
        remaining_tokens = self.backend.config.max_new_tokens or math.inf
        history: list[list[int]] = []
        paragraph_number = None
        for item_index in outline.order or ():
            assert item_index is not None
            if paragraph_numbers[item_index] != paragraph_number:  # a model copies its own faults, so each starts anew
                history = []
                paragraph_number = paragraph_numbers[item_index]
            item_ids = features["input_ids"][item_index]
            kept_text = outline.items[item_index].text
            is_final = False
            if kept_text is None:
                free_length = (
                    self.backend.engine.context_length - len(prefix_ids) - len(item_ids) - _MIN_SENTENCE_TOKENS
                )
                history = _trim_history(history, min(CONTEXT_TOKENS_WITH_PROMPTS, free_length))
                prompt_ids = [*prefix_ids, *(token for entry in history for token in entry), *item_ids]
                context = CompletionContext(prompt_ids, len(item_ids), remaining_tokens)
                request = SentenceRequest(outline, item_index, context, rejected_texts.get(item_index, ()))
                (decoded,) = self.decoder.decode(self.backend, [request], draw_seed())
                sentence = ItemSentence(item_index, decoded.text, decoded.status)
                is_final = decoded.candidate is not None and decoded.candidate.is_final
            else:
                sentence = ItemSentence(item_index, kept_text.strip(), "unchecked")
            if sentence.text:
                yield sentence
            sentence_ids = processor.encode_text(sentence.text)
            history.append(item_ids * self.keep_item_prompts + sentence_ids)
            remaining_tokens -= len(sentence_ids)
            if is_final or remaining_tokens <= 0:
                return


def _trim_history(history: list[list[int]], max_length: int) -> list[list[int]]:
    """Past `max_length` tokens, keep half of that, so that the prompt cache then serves several more sentences."""
    if sum(map(len, history)) <= max_length:
        return history
    while history and sum(map(len, history)) > max_length // 2:
        history = history[1:]
    return history
