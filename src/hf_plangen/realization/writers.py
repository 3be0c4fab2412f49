"""What turns outlines into results: a DYPLOC model, or a seq2seq realiser."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np
from transformers import AutoTokenizer
from transformers.utils import logging

from ..backends.selection import LLAMA_CPP, TRANSFORMERS, choose_backend, find_llama_cpp_obstacle
from ..backends.transformers import DecodingSession, TransformersBackend
from ..content import InputError, Outline
from ..generation.sentence_decoder import SentenceDecoder
from ..models.dyploc.alignment import add_sentence_plan_scores, trace
from ..models.dyploc.backbones import is_decoder_only
from ..models.dyploc.collator import pad_features
from ..models.dyploc.configuration_dyploc import DyplocConfig
from ..models.dyploc.generation_dyploc import pinned_error
from ..models.dyploc.mixture import TOKEN_SELECTIONS
from ..models.dyploc.modeling_dyploc import DyplocForConditionalGeneration
from ..models.dyploc.processing_dyploc import DyplocProcessor, unsupported_instruction_error
from ..models.generation_options import resolve_seed, stated_options
from ..models.plan_format import PLAN_FORMAT, PlanFormat
from ..result import Result, build_result, join_sentences
from ..text import Span, split_sentences
from .group_writer import GroupWriter, source_phrases
from .llama_cpp_runner import LlamaCppRunner
from .one_pass import check_source, generate_in_one_pass
from .spelling import check_script

logger = logging.get_logger(__name__)


class Writer(Protocol):
    """
    Args:
        orders_items: Whether it orders the items that an outline leaves free. If not, a planner has to.
        reads_loose_phrases: Whether it takes phrases that no planner has grouped.
        follows_order: Whether it can write items in a given order.
    """

    orders_items: bool
    reads_loose_phrases: bool
    follows_order: bool
    model: Any
    processor: Any

    def prepare(self, device: Any, backend: str | None, options: Mapping[str, Any]) -> None: ...
    def needs_planned_order(self, backend: str | None) -> bool: ...
    def encode(self, outline: Outline, where: str, selection: str) -> dict[str, Any]: ...
    def write(
        self,
        outlines: Sequence[Outline],
        features: Sequence[Mapping[str, Any]],
        decoder: SentenceDecoder,
        backend: str | None,
        **options: Any,
    ) -> list[list[Result]]: ...
    def save_pretrained(self, folder: str, **kwargs: Any) -> None: ...


class DyplocWriter:
    """Writes one sentence for each item, and orders the items that an outline leaves free."""

    orders_items = True
    reads_loose_phrases = False
    follows_order = True
    backend_class: type[TransformersBackend] = TransformersBackend

    def __init__(self, model: Any, processor: Any = None) -> None:
        if is_decoder_only(model.config) and model.can_generate():
            model = DyplocForConditionalGeneration.from_backbone(model)
        DyplocConfig.check_kind(model.name_or_path, model.config.model_type)
        self.model = model.eval()
        # Beside a plain language model, AutoProcessor finds a tokenizer.
        self.processor = processor if isinstance(processor, DyplocProcessor) else _processor_for(model, processor)
        if (found := self.processor.tokenizer.vocab_size) > (size := model.get_input_embeddings().weight.shape[0]):
            raise InputError(
                f"expected a tokenizer of at most the model's {size:,} tokens, found one of {found:,}. Use the "
                "processor that was saved with the model."
            )
        self._llama_cpp = LlamaCppRunner(self.model, self.processor)

    def prepare(self, device: Any, backend: str | None, options: Mapping[str, Any]) -> None:
        """Move the model to `device`, and load now what the first call with these options would."""
        if self.model.device != device and getattr(self.model, "hf_device_map", None) is None:
            self.model.to(device)
        if self._choose_backend(backend, options) == LLAMA_CPP:
            self._llama_cpp.load_engine()
        else:
            self.model.prepare_decoding(self.processor.tokenizer, self._precision(options.get("precision")))

    def needs_planned_order(self, backend: str | None) -> bool:
        return self.model.config.scorer == "planner" or backend == LLAMA_CPP

    def _choose_backend(self, backend: str | None, options: Mapping[str, Any]) -> str:
        chosen = choose_backend(backend, self.model, self.processor, options)
        if chosen == TRANSFORMERS and self.model.defers_upcast and self.model.device.type == "cpu":
            if backend != TRANSFORMERS and (obstacle := find_llama_cpp_obstacle(self.model, self.processor, options)):
                logger.warning(f"llama.cpp does not support {obstacle}. Decoding with Transformers, which is slower.")
            self.model.float()  # most CPUs only emulate bf16
            self.model.defers_upcast = False
        return chosen

    def _precision(self, given: str | None) -> str:
        return given or getattr(self.model.generation_config, "precision", None) or "auto"

    def encode(self, outline: Outline, where: str, selection: str) -> dict[str, Any]:
        features = self.processor.encode_row(outline, where=where)
        check_script(outline, self.model.config.get_text_config(), self.processor.tokenizer, where)
        if selection in TOKEN_SELECTIONS and features.keys() & {"order", "kept_ids", "paragraph_ids"}:
            raise pinned_error(selection, where)
        return features

    def write(
        self,
        outlines: Sequence[Outline],
        features: Sequence[Mapping[str, Any]],
        decoder: SentenceDecoder,
        backend: str | None,
        **options: Any,
    ) -> list[list[Result]]:
        """The results for each of one batch of outlines. `options` go to `generate`, or to llama.cpp."""
        if self._choose_backend(backend, options) == LLAMA_CPP:
            return self._llama_cpp.write(outlines, features, decoder, resolve_seed(options.get("seed")), options)
        with_scores = options.pop("return_plan_scores", False)
        if options["selection"] == "sentence":
            return self._write_by_sentence(outlines, features, decoder, with_scores, options)
        output = self._generate(features, options | {"return_plan_scores": True})
        texts = (output[name].cpu().chunk(len(outlines)) for name in ("sequences", "plan_scores"))
        return [
            [trace(outline, self.processor, *text, with_scores=with_scores) for text in zip(*tensors, strict=True)]
            for outline, *tensors in zip(outlines, *texts, strict=True)
        ]

    def _write_by_sentence(
        self,
        outlines: Sequence[Outline],
        features: Sequence[Mapping[str, Any]],
        decoder: SentenceDecoder,
        with_scores: bool,
        options: dict[str, Any],
    ) -> list[list[Result]]:
        by_group = not self.orders_items
        # With no retries there is no seed to draw, and the global generator must not move.
        session = DecodingSession(outlines, decoder, resolve_seed(options.get("seed")) if decoder.retry else 0)
        if (report := options.get("on_sentence")) is not None:
            session.on_sentence = lambda sentences: report(join_sentences(outlines[0], sentences, by_group))
        self._generate(features, options | {"sentence_writer": partial(self.backend_class, session)})
        count = len(session.sentences) // len(outlines)
        results = [
            join_sentences(outlines[index // count], sentences, by_group)
            for index, sentences in enumerate(session.sentences)
        ]
        for result, text in zip(results, session.texts, strict=True):
            if with_scores:
                add_sentence_plan_scores(result, self.processor, text.sentences)
        return [results[start : start + count] for start in range(0, len(results), count)]

    def _generate(self, features: Sequence[Mapping[str, Any]], options: dict[str, Any]) -> Any:
        batch = pad_features(features, self.processor.pad_token_id)
        inputs = {name: tensor.to(self.model.device) for name, tensor in batch.items()}
        options = {
            "tokenizer": self.processor.tokenizer,
            **options,
            "precision": self._precision(options.get("precision")),
        }
        return self.model.generate(**inputs, **options)

    def vectors(self, texts: list[str]) -> np.ndarray:
        """The mean of each text's word embeddings."""
        table = self.model.get_input_embeddings().weight.detach()
        return np.stack(
            [table[self.processor.encode_text(text) or [0]].float().mean(0).cpu().numpy() for text in texts]
        )

    def save_pretrained(self, folder: str, **kwargs: Any) -> None:
        self.processor.save_pretrained(folder, **kwargs)
        self.model.save_pretrained(folder, **kwargs)


class Seq2SeqWriter(DyplocWriter):
    """GGP's own realiser. It reads the whole plan, and writes one or more sentences for each group."""

    orders_items = False
    backend_class = GroupWriter

    def __init__(self, model: Any, tokenizer: Any = None) -> None:
        if (found := getattr(model.config, "plan_format", None)) != PLAN_FORMAT:
            cure = "Upgrade hf_plangen" if found else "Train it with `hf-plangen train`, or name a chat model"
            raise InputError(
                f"realizer: expected a seq2seq model that was trained on plans of format {PLAN_FORMAT}, found "
                f"{model.name_or_path}, with format {found}. {cure}."
            )
        mixture = DyplocForConditionalGeneration.from_backbone(model, plan_hidden_size=1)
        vars(mixture.generation_config).update(stated_options(model.generation_config))
        super().__init__(mixture, DyplocProcessor(tokenizer or AutoTokenizer.from_pretrained(model.name_or_path)))

    def encode(self, outline: Outline, where: str, selection: str) -> dict[str, Any]:
        if selection == "sentence":
            return super().encode(outline, where, selection)
        if selection != "weighted":
            raise InputError(
                f'selection: expected "sentence" or "weighted" for a seq2seq realizer, found {selection!r}. Choose '
                "one, or a DYPLOC checkpoint as the realizer."
            )
        if (outline.instruction or "").strip():
            raise unsupported_instruction_error(where)
        if any(item.text for item in outline.items):
            raise pinned_error(selection, where)
        check_script(outline, self.model.config.get_text_config(), self.processor.tokenizer, where)
        plan = [source_phrases(outline.items[item]) for item in _order(outline)]
        source = PlanFormat(self.processor.tokenizer).source(outline.title, plan)
        return {"source": check_source(source, self.model.config.max_positions, where)}

    def write(
        self,
        outlines: Sequence[Outline],
        features: Sequence[Mapping[str, Any]],
        decoder: SentenceDecoder,
        backend: str | None,
        **options: Any,
    ) -> list[list[Result]]:
        """Selection "weighted" is the paper's realiser: one stock search, which nothing holds to its plan."""
        if options["selection"] == "sentence":
            return super().write(outlines, features, decoder, backend, **options)
        self._choose_backend(backend, options)
        del options["selection"]
        sources, plans = [row["source"] for row in features], PlanFormat(self.processor.tokenizer)
        written = generate_in_one_pass(self.model.backbone, self.processor.tokenizer, outlines, sources, **options)
        return [
            [_trace_groups(outline, plans, tokens) for tokens in texts]
            for outline, texts in zip(outlines, written, strict=True)
        ]

    def save_pretrained(self, folder: str, **kwargs: Any) -> None:
        self.processor.tokenizer.save_pretrained(folder, **kwargs)
        self.model.backbone.save_pretrained(folder, **kwargs)


def _order(outline: Outline) -> list[Any]:
    return outline.order or list(range(len(outline.items)))


def _trace_groups(outline: Outline, plans: PlanFormat, tokens: list[int]) -> Result:
    """The text after the nth segmenter is the nth group's. Any more belong to no group."""
    whole, items = "", iter(_order(outline))
    spans: list[tuple[Span, int | None]] = []
    for text in plans.texts([plans.segmenter] * (tokens[0] != plans.segmenter) + tokens):
        item = next(items, None)
        if text:
            whole += " " * bool(whole) + text
            start = len(whole) - len(text)
            parts = split_sentences(text) if item is None else [(0, len(text))]
            spans += [((start + first, start + stop), item) for first, stop in parts]
    return build_result(outline, whole, spans, by_group=True)


def _processor_for(model: Any, tokenizer: Any) -> DyplocProcessor:
    if tokenizer is None:
        return model.own_processor
    if isinstance(tokenizer, str | os.PathLike):
        tokenizer = AutoTokenizer.from_pretrained(tokenizer)
    if model.config.scorer != "likelihood":  # a trained model needs the prompt that it was trained with
        with contextlib.suppress(InputError):
            saved = model.own_processor
            return DyplocProcessor.from_tokenizer(tokenizer, model.config, saved.prompt_template, saved.item_format)
    return DyplocProcessor.from_tokenizer(tokenizer, model.config)
