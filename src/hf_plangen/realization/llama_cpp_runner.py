"""Turns the pipeline's options into llama.cpp's, and its sentences into results."""

import dataclasses
import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import torch

from ..backends.gguf_cache import get_gguf_path
from ..backends.llama_cpp import LlamaCppBackend
from ..backends.llama_cpp_engine import LlamaCppEngine
from ..content import InputError, Outline
from ..generation.configuration import CompletionConfig
from ..generation.sentence_decoder import SentenceDecoder
from ..models.dyploc.alignment import add_sentence_plan_scores
from ..models.dyploc.modeling_dyploc import DyplocForConditionalGeneration
from ..models.dyploc.processing_dyploc import DyplocProcessor
from ..models.dyploc.sentence_writer import missing_phrase_error
from ..models.generation_options import stated_options
from ..models.word_ban import BannedWords, RowError
from ..result import ItemSentence, Result, find_missing_phrases, join_sentences
from .completion_writer import CompletionWriter

_MIN_FREE_TOKENS = 16


class LlamaCppRunner:
    def __init__(self, model: DyplocForConditionalGeneration, processor: DyplocProcessor) -> None:
        self.model = model
        self.processor = processor
        self._engine: LlamaCppEngine | None = None

    def load_engine(self) -> LlamaCppEngine:
        """Return the engine for the model's present weights. It is loaded on first use, and after they change."""
        path = get_gguf_path(self.model.backbone, self.processor.tokenizer)
        if self._engine is None or self._engine.path != path:
            self._engine = None  # free the old weights first
            self._engine = LlamaCppEngine(path, self.model.config.max_positions, self.processor.static_prefix_ids)
        return self._engine

    def write(
        self,
        outlines: Sequence[Outline],
        features: Sequence[Mapping[str, list]],
        decoder: SentenceDecoder,
        seed: int,
        options: dict,
    ) -> list[list[Result]]:
        options = stated_options(self.model.generation_config) | {
            name: value for name, value in options.items() if value is not None
        }
        count = options.get("num_return_sequences", 1)
        if count > 1 and (watcher := next((name for name in ("streamer", "on_sentence") if name in options), None)):
            raise InputError(f"{watcher}: expected one text, found {count}. Stream them one at a time.")
        if options.get("max_new_tokens", 1) < 1:
            raise InputError(f"max_new_tokens: expected 1 or more, found {options['max_new_tokens']}. Raise it.")
        banned_words = (
            BannedWords(options["banned_words"], self.processor.tokenizer) if options.get("banned_words") else None
        )
        for row, outline in enumerate(outlines if banned_words else ()):
            kept_items = [index for index, item in enumerate(outline.items) if item.text]
            banned_words.check(outline, row, kept_items)  # type: ignore[union-attr]
        names = [field.name for field in dataclasses.fields(CompletionConfig)]
        config = CompletionConfig(**{name: options[name] for name in names if name in options})
        backend = LlamaCppBackend(self.load_engine(), self.processor, config, banned_words)
        writer = CompletionWriter(backend, decoder, self.model.config.keep_item_prompts)
        rejected_by_row = options.get("rejected") or [{}] * len(outlines)
        results: list[list[Result]] = []
        for row, (outline, row_features) in enumerate(zip(outlines, features, strict=True)):
            self._check_length(row_features, row)
            rejected_texts = defaultdict(list, {index: list(texts) for index, texts in rejected_by_row[row].items()})
            draw_seed = partial(random.Random(seed).getrandbits, 31)
            results.append([])
            for _ in range(count):
                with backend.engine.open_text():
                    sentences = self._stream(
                        outline, writer.write_sentences(outline, row_features, rejected_texts, draw_seed), options
                    )
                for sentence in sentences:  # the next wording of this plan must differ
                    rejected_texts[sentence.item_index].append(sentence.text)
                if decoder.require_phrases:
                    _check_phrases(outline, sentences, row)
                results[-1].append(self._build_result(outline, sentences, options))
        return results

    def _check_length(self, features: Mapping[str, list], row: int) -> None:
        length = len(features["prefix_ids"]) + max(map(len, features["input_ids"])) + _MIN_FREE_TOKENS
        if length > self.model.config.max_positions:
            raise RowError(
                row,
                f"expected the title, an item and its sentence to fit in {self.model.config.max_positions} tokens, "
                f"found that they need {length}. Shorten the title or the instruction, or split the item.",
            )

    def _stream(self, outline: Outline, sentences: Iterable[ItemSentence], options: Mapping) -> list[ItemSentence]:
        streamer = options.get("streamer")
        if streamer is not None:
            streamer.put(torch.tensor([[self.model.generation_config.decoder_start_token_id]]))
        written: list[ItemSentence] = []
        for sentence in sentences:
            written.append(sentence)
            if streamer is not None:
                streamer.put(torch.tensor(self.processor.encode_text(sentence.text)))
            if "on_sentence" in options:
                options["on_sentence"](join_sentences(outline, written))
        if streamer is not None:
            streamer.end()
        return written

    def _build_result(self, outline: Outline, sentences: Sequence[ItemSentence], options: Mapping) -> Result:
        result = join_sentences(outline, sentences)
        if options.get("return_plan_scores"):
            pieces = [(sentence.item_index, self.processor.encode_text(sentence.text)) for sentence in sentences]
            add_sentence_plan_scores(result, self.processor, pieces)
        return result


def _check_phrases(outline: Outline, sentences: Sequence[ItemSentence], row: int) -> None:
    texts = {sentence.item_index: sentence.text for sentence in sentences}
    for index, item in enumerate(outline.items):
        if item.text is None and (missing := find_missing_phrases(item, texts.get(index, ""))):
            raise missing_phrase_error(row, index, missing[0])
