"""Outlines and prepared rows to DYPLOC's tensors."""

import os
import random
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Self, get_args

from transformers import (
    AutoConfig,
    AutoTokenizer,
    BatchFeature,
    PreTrainedConfig,
    PreTrainedTokenizerBase,
    ProcessorMixin,
)
from transformers.utils import logging

from ...content import ContentItem, InputError, Outline, Target, parse_outline, parse_reference
from ...generation.prompts import ItemFormat, format_item
from ...hub.adapter_checkpoint import ACCESS_OPTIONS, HUB_OPTIONS, pick
from ...hub.pinned_backbones import load_pinned_tokenizer, resolve_base_model
from ...text import tidy
from ...text.attributes import parse_boolean, readable, split_attribute, value_of, whole
from ...text.statements import format_attribute_statement
from ..padding import IGNORE_INDEX
from ..plain_text import PlainText, plain_text_for
from ..remote_code import InstalledCode
from .collator import REST, pad_features
from .configuration_dyploc import MAX_TOKENS, DyplocConfig
from .prompt import INSTRUCTION_FIELD, OUTLINE_FIELD, default_template, split_template

logger: Any = logging.get_logger(__name__)

_MARKS = (".", "!", "?", "...", "。")
_BRACKETS = ("", *"\"'”’)]%", "%)")
# A longer outline is left out of the prompt, which every paragraph would otherwise pay for.
_MAX_OUTLINE_TOKENS = 400


class DyplocProcessor(InstalledCode, ProcessorMixin):
    """Encodes each content item as a sequence of its own.

    Args:
        prompt_template: For a decoder-only backbone, what it reads before each sentence: a string with `{title}`,
            `{text}` and `{item}`, and optionally `{instruction}` and `{outline}`. None for an encoder-decoder one.
        item_format: How `{item}` is worded in a template that has `{instruction}`: "compact" or "request".
    """

    auto_classes = {"AutoProcessor": "DyplocProcessor"}
    tokenizer: Any

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        prompt_template: str | None = None,
        item_format: ItemFormat = "compact",
    ) -> None:
        super().__init__(tokenizer)
        if tokenizer.eos_token_id is None:
            raise InputError("tokenizer: expected an end token, found none. Set its eos_token.")
        if prompt_template is not None:
            split_template(prompt_template)
        if item_format not in get_args(ItemFormat):
            raise InputError(f'item_format: expected "compact" or "request", found {item_format!r}. Choose one.')
        self.prompt_template = prompt_template
        self.item_format = item_format

    @classmethod
    def from_backbone(cls, name: str, prompt_template: str | None = None, **kwargs: Any) -> Self:
        config = AutoConfig.from_pretrained(name, **pick(kwargs, HUB_OPTIONS))
        return cls.from_tokenizer(AutoTokenizer.from_pretrained(name, **kwargs), config, prompt_template)

    @classmethod
    def from_tokenizer(
        cls,
        tokenizer: Any,
        config: PreTrainedConfig,
        prompt_template: str | None = None,
        item_format: ItemFormat = "compact",
    ) -> Self:
        """A processor for the model or the backbone that has this config."""
        if not (config.get_text_config() if isinstance(config, DyplocConfig) else config).is_encoder_decoder:
            return cls(tokenizer, prompt_template or default_template(tokenizer), item_format)
        if prompt_template is not None:
            raise InputError("prompt_template: expected none for an encoder-decoder backbone, found one. Remove it.")
        return cls(tokenizer)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike, **kwargs: Any) -> Self:  # type: ignore[override]
        name, options = pretrained_model_name_or_path, pick(kwargs, HUB_OPTIONS)
        fields, _ = PreTrainedConfig.get_config_dict(name, **options)
        if not fields:  # a processor may be saved alone, with no config beside it
            return super().from_pretrained(name, **kwargs)
        DyplocConfig.check_kind(name, fields.get("model_type"))
        config = DyplocConfig.from_dict(fields)
        if config.base_model:
            access = pick(kwargs, ACCESS_OPTIONS)
            base_model = resolve_base_model(config.base_model, name, options)
            tokenizer = load_pinned_tokenizer(base_model, config.base_revision, access)
            saved, _ = cls.get_processor_dict(name, **options)
            settings = pick(saved | kwargs, ("prompt_template", "item_format"))
            return cls.from_tokenizer(tokenizer, config, **settings)
        loaded = super().from_pretrained(name, **kwargs)
        return cls.from_tokenizer(loaded.tokenizer, config, loaded.prompt_template, loaded.item_format)

    @property
    def text(self) -> PlainText:
        return plain_text_for(self.tokenizer)

    @property
    def pad_token_id(self) -> int:
        return self.tokenizer.eos_token_id if self.tokenizer.pad_token_id is None else self.tokenizer.pad_token_id

    @property
    def reads_instruction(self) -> bool:
        return INSTRUCTION_FIELD in (self.prompt_template or "")

    @property
    def static_prefix_ids(self) -> list[int]:
        """The start of `prefix_ids`, which is the same for every input."""
        return self._encode_template(split_template(str(self.prompt_template))[0].removesuffix(" "))

    @property
    def model_input_names(self) -> list[str]:
        prompted = [] if self.prompt_template is None else ["prefix_ids", "sentence_end_ids", "content_ids"]
        return ["input_ids", "attention_mask", *prompted]

    def __call__(
        self,
        rows: Mapping[str, Any] | Iterable[Mapping[str, Any] | Outline],
        *,
        with_labels: bool = False,
        return_tensors: str | None = None,
    ) -> BatchFeature:
        """Encode one input, several, or the columns that `Dataset.map(batched=True)` passes.

        Returns:
            `input_ids` and `attention_mask`, batch x items x length. With `with_labels`, `labels` and `plan_labels`,
            batch x steps. Where an input has them, `order`, `paragraph_ids` and `kept_ids` (its items' `text`).
            For a decoder-only backbone, `prefix_ids`, `sentence_end_ids` and `content_ids`. Without `return_tensors`
            they are unpadded lists, for `DyplocCollator`.
        """
        features = [
            self.encode_row(row, with_labels=with_labels, where=f"input {index}")
            for index, row in enumerate(_as_rows(rows))
        ]
        if not features:
            raise InputError("expected at least one input, found none. Pass a list of outlines.")
        if return_tensors is None:
            names = dict.fromkeys(name for row in features for name in row)
            return BatchFeature({name: [row.get(name, []) for row in features] for name in names})
        return BatchFeature(pad_features(features, self.pad_token_id), tensor_type=return_tensors)

    def encode_row(
        self, row: Any, *, with_labels: bool = False, where: str = "input", rng: random.Random | None = None
    ) -> dict[str, Any]:
        """One input's unpadded features. `where` names it in errors, and `rng` shuffles each item's phrases."""
        outline = parse_outline(row, where)
        if outline.asks_for_claims:
            _check_undrafted(outline, where, is_training=with_labels)
        if (outline.instruction or "").strip() and not (self.reads_instruction or self._has_default_chat_template):
            raise unsupported_instruction_error(where)
        fields, shown = zip(*(item_fields(item, rng) for item in outline.items), strict=True)
        titles = [": ".join(filter(None, [outline.title, heading])) for heading in outline.item_headings]
        content = [self._encode_fields([title, *item]) for title, item in zip(titles, fields, strict=True)]
        for index, ids in enumerate(content):
            self._check_length(ids, f"{where}: items[{index}], with the title", "Shorten the title, or split the item")
        features: dict[str, Any] = {"input_ids": content}
        if self.prompt_template is not None:
            if self.reads_instruction:
                prompts = [format_item(item, self.item_format, rng) for item in outline.items]
                if self.item_format == "request":
                    pairs = zip(outline.item_headings, prompts, strict=True)
                    prompts = [f"Section: {heading}. {text}" if heading else text for heading, text in pairs]
            else:
                prompts = [as_notes(*item) for item in shown]
            features = {**self._encode_prompts(outline, prompts), "content_ids": content}
        features["attention_mask"] = [[1] * len(ids) for ids in features["input_ids"]]
        if outline.order is not None:
            features["order"] = [REST if index is None else index for index in outline.order]
        if outline.paragraphs is not None:
            features["paragraph_ids"] = outline.paragraph_numbers
        if any(item.text for item in outline.items):
            features["kept_ids"] = [self.encode_text(item.text or "") for item in outline.items]
        if with_labels:
            features["labels"], features["plan_labels"] = self._encode_labels(*parse_reference(row, where))
            self._check_length(features["labels"], f"{where}: text", "Cut it with `hf-plangen prepare --max-words`")
        return features

    @property
    def text_start_ids(self) -> list[int]:
        """What the backbone writes before a text's first word."""
        return [] if self.prompt_template or self.tokenizer.bos_token_id is None else [self.tokenizer.bos_token_id]

    @property
    def text_starts_with_space(self) -> bool:
        """After a prompt, the first sentence is spelled like every other."""
        return self.prompt_template is not None

    @property
    def _segmenter_id(self) -> int:
        return (self.text_start_ids or [self.tokenizer.eos_token_id])[0]

    def encode_text(self, text: str, *, leading_space: bool = True) -> list[int]:
        return self.text.encode(text, leading_space=leading_space)

    def _encode_fields(self, fields: Sequence[str]) -> list[int]:
        """`<s> title <s> entities <s> concepts <s> expanded concepts <s> claim </s>` (section 3.2)."""
        ids = [token for field in fields for token in (self._segmenter_id, *self.encode_text(field))]
        return [*ids, self.tokenizer.eos_token_id]

    def _template_for(self, outline: Outline) -> str:
        """The default prompt asks for an argument, which is no way to write about `key#value` attributes."""
        has_instruction = bool((outline.instruction or "").strip())
        if (outline.has_attributes or has_instruction) and self._has_default_chat_template:
            return default_template(self.tokenizer, outline.has_attributes, has_instruction)
        return str(self.prompt_template)

    @property
    def _has_default_chat_template(self) -> bool:
        return bool(self.tokenizer.chat_template) and self.prompt_template == default_template(self.tokenizer)

    def _encode_prompts(self, outline: Outline, prompts: Sequence[str]) -> dict[str, Any]:
        template = self._template_for(outline)
        prefix_parts = split_template(template)[:-4]
        values = {"{title}": outline.title or "", INSTRUCTION_FIELD: outline.instruction or ""}
        # The user's words are encoded apart, since only the template may hold special tokens.
        prefix = self._encode_template(prefix_parts[0].removesuffix(" "))
        for before, field, after in zip(prefix_parts[::2], prefix_parts[1::2], prefix_parts[2::2], strict=False):
            if field == OUTLINE_FIELD:
                prefix += self._encode_outline(outline)
            else:
                prefix += self.encode_text(values[field], leading_space=before.endswith(" "))
            prefix += self.encode_inside(after.removesuffix(" "))
        item_ids = self.encode_item_prompts(prompts, template)
        headings = map(self._encode_heading, outline.item_headings)
        return {
            "input_ids": [heading + ids for heading, ids in zip(headings, item_ids, strict=True)],
            "prefix_ids": prefix or [IGNORE_INDEX],
            "sentence_end_ids": list(_sentence_end_ids(self.tokenizer)),
        }

    def _encode_heading(self, heading: str | None) -> list[int]:
        """Any item may come first in its paragraph, so each one's prompt starts with the paragraph's heading."""
        if not heading or self.item_format == "request":
            return []
        return self.encode_inside("\n") + self.encode_text(f"({heading})", leading_space=False)

    def encode_item_prompts(self, texts: Sequence[str], template: str | None = None) -> list[list[int]]:
        """Encode each text as the template's `{item}`, with the words around that field."""
        *_, before_item, _, after_item = split_template(template or str(self.prompt_template))
        opening = self.encode_inside(before_item.removesuffix(" "))
        closing = self.encode_inside(after_item)
        return [opening + self.encode_text(text, leading_space=before_item.endswith(" ")) + closing for text in texts]

    def _encode_outline(self, outline: Outline) -> list[int]:
        """Encode a bullet for each item: in the outline's order, and sorted where that leaves items free."""
        prompts = [format_item(item).removeprefix("= ") for item in outline.items]
        order = outline.order or [None]
        free_items = sorted(set(range(len(prompts))) - set(order), key=prompts.__getitem__)
        bullet = self.encode_inside("\n-")
        ids: list[int] = []
        for entry in order:
            for index in free_items if entry is None else [entry]:
                ids += bullet + self.encode_text(prompts[index])
                if len(ids) > _MAX_OUTLINE_TOKENS:
                    return []
        return ids

    def _encode_template(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False)

    def encode_inside(self, text: str) -> list[int]:
        """After a word, because SentencePiece puts a space before the start of a text."""
        anchor, ids = self._encode_template("a"), self._encode_template("a" + text)
        return ids[len(anchor) :] if ids[: len(anchor)] == anchor else self._encode_template(text)

    def decode_item(self, ids: Sequence[int]) -> tuple[str, ContentItem]:
        """The title and the item that one unpadded row of `content_ids`, or else of `input_ids`, stands for."""
        fields: list[list[int]] = []
        for token in ids[:-1]:
            if token == self._segmenter_id:
                fields.append([])
            elif fields:
                fields[-1].append(token)
        if len(fields) != 5:
            raise InputError(
                f"input_ids: expected an item of five fields, found {len(fields)}. Encode inputs with DyplocProcessor."
            )
        title, entities, concepts, hints, claim = map(self.decode_text, fields)
        return title.strip(), ContentItem.model_construct(
            entities=[*map(whole, _split_phrases(entities))],
            concepts=[*map(whole, _split_phrases(concepts))],
            expanded_concepts=_split_phrases(hints),
            claim=claim.strip() or None,
        )

    def decode(self, *args: Any, **kwargs: Any) -> Any:
        texts = super().decode(*args, **kwargs)
        return texts.removeprefix(" ") if isinstance(texts, str) else [text.removeprefix(" ") for text in texts]

    def batch_decode(self, *args: Any, **kwargs: Any) -> list[str]:
        return [text.removeprefix(" ") for text in super().batch_decode(*args, **kwargs)]

    def decode_text(self, ids: Sequence[int]) -> str:
        return self.text.decode(ids)

    def _encode_labels(self, text: str, targets: list[Target]) -> tuple[list[int], list[int]]:
        """A text's tokens, and the item that each one realises."""
        pieces, done = [], 0
        for target in targets:
            pieces += [(text[done : target.start], IGNORE_INDEX), (text[target.start : target.end], target.item)]
            done = target.end
        labels: list[int] = []
        plan: list[int] = []
        for piece, item in [*pieces, (text[done:], IGNORE_INDEX)]:
            ids = self.encode_text(piece, leading_space=bool(labels) or self.text_starts_with_space)
            labels += ids
            plan += [item] * len(ids)
        start = self.text_start_ids
        return [*start, *labels, self.tokenizer.eos_token_id], plan[:1] * len(start) + plan + plan[-1:]

    def _check_length(self, ids: list[int], place: str, cure: str) -> None:
        limit = min(self.tokenizer.model_max_length, MAX_TOKENS)
        if len(ids) > limit:
            raise InputError(f"{place}: expected at most {limit} tokens, found {len(ids)}. {cure}.")


@lru_cache(maxsize=4)
def _sentence_end_ids(tokenizer: Any) -> list[int]:
    ends = [f"a{end}" for mark in _MARKS for bracket in _BRACKETS for end in (mark + bracket, bracket + mark)]
    last = {ids[-1] for ids in tokenizer(ends, add_special_tokens=False)["input_ids"]}
    pieces = {token: tokenizer.decode([token], clean_up_tokenization_spaces=False) for token in last}
    return sorted(token for token, piece in pieces.items() if any(mark in piece for mark in _MARKS))


def unsupported_instruction_error(location: str) -> InputError:
    return InputError(
        f"{location}: instruction: expected none, since this checkpoint cannot read one, found one. Remove it, or use "
        "dyploc-instruct or dyploc-instruct-small."
    )


def _check_undrafted(outline: Outline, where: str, is_training: bool) -> None:
    """`prepare` marks claims on items that stand without them. A processor loads no model to draft one."""
    cure = "Draft it with hf_plangen.ClaimGenerator, or use the pipeline."
    if bare := [index for index, item in enumerate(outline.items) if not item.source_text]:
        raise InputError(f"{where}: items[{bare[0]}]: expected content, found only a request for a claim. {cure}")
    if not is_training:
        logger.warning_once(f'DyplocProcessor encodes an item with "claim": true as one with no claim. {cure}')


def item_fields(item: ContentItem, rng: random.Random | None = None) -> tuple[list[str], list[str]]:
    """An item's entities, concepts, expanded concepts and claim: as content, and as a prompt shows them.

    They differ in a `key#value`. As content, the value is a phrase and the key a hint. A prompt keeps the two together.
    A boolean attribute has no value to say, so as content it is a sentence of the claim.
    """
    # Phrases are sets, so the order they were typed in must not reach the model.
    lists = [sorted(set(map(tidy, phrases))) for phrases in (item.entities, item.concepts, item.expanded_concepts)]
    if rng is not None:
        lists = [rng.sample(phrases, len(phrases)) for phrases in lists]
    content = [[value_of(phrase) for phrase in phrases if parse_boolean(phrase) is None] for phrases in lists]
    booleans = sorted(phrase for phrase in item.attributes if parse_boolean(phrase) is not None)
    content[2] += sorted({key for key, _ in map(split_attribute, lists[0] + lists[1]) if key})
    shown = [list(map(readable, phrases)) for phrases in lists]
    claim = item.text or item.written_claim or ""
    content_claim = " ".join(filter(None, [claim, *map(format_attribute_statement, booleans)]))
    return [*map(_join_phrases, content), content_claim], [*map(_join_phrases, shown), claim]


def as_notes(entities: str, concepts: str, hints: str, claim: str) -> str:
    """`London, charge, traffic (jam, toll); The charge worked.`"""
    phrases = ", ".join(filter(None, (entities, concepts))) + (hints and f" ({hints})")
    return "; ".join(filter(None, (phrases, claim)))


def _join_phrases(phrases: list[str]) -> str:
    # A space before a phrase's own comma tells it from a separator.
    return ", ".join(phrase.replace(", ", " , ") for phrase in phrases)


def _split_phrases(field: str) -> list[str]:
    return [phrase.replace(" , ", ", ").strip() for phrase in re.split(r"(?<! ), ", field) if phrase.strip()]


def _as_rows(rows: Any) -> Iterable[Any]:
    if isinstance(rows, str | Outline):
        return [rows]
    if not isinstance(rows, Mapping):
        return rows
    # No single input has a list in every field, unless `items` is its only one. Then its items are not lists of items.
    if not all(isinstance(column, list) for column in rows.values()) or not _is_items_column(rows.get("items")):
        return [rows]
    return [dict(zip(rows, values, strict=True)) for values in zip(*rows.values(), strict=True)]


def _is_items_column(items: Any) -> bool:
    first = items[0] if items else None
    return isinstance(first, list) and bool(first) and isinstance(first[0], Mapping | list)
