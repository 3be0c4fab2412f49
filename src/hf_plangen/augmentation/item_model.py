"""What the expander and the claim generator share: a stock seq2seq model that reads fields of an item."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import torch
from transformers import AutoConfig, EncoderDecoderCache, GenerationConfig
from transformers.utils import PushToHubMixin

from ..acceleration import fast_linear_layers
from ..acceleration.growing_cache import GrowingCache
from ..content import ContentItem, InputError, Outline, parse_outline
from ..hub.adapter_checkpoint import Source, check_hub_options
from ..hub.auto_loading import load_seq2seq
from ..hub.pinned_backbones import resolve_base_model
from ..models.cards import WithCard
from ..models.dyploc.configuration_dyploc import MAX_TOKENS
from ..models.generation_options import stated_options
from ..models.plan_format import PlanFormat
from ..shipped import resolve_checkpoint
from ..text import tidy
from .batches import in_batches
from .shared_backbone import Backbone, shared_backbone

# Saved in the config, as `augmenter_format`. It covers the source and target strings of both tasks.
AUGMENTER_FORMAT = 1


class Request(NamedTuple):
    """An item that the model is to add to."""

    row: int
    outline: Outline
    item: ContentItem
    where: str


class ItemModel(WithCard, PushToHubMixin):
    """Make one with `from_pretrained`."""

    source: Source
    task: ClassVar[str]  # also the name of the shipped checkpoint

    def __init__(self, source: Source, device: Any) -> None:
        self.source, options = source, source.hub_options
        self.config = AutoConfig.from_pretrained(source.name, **options)
        found = getattr(self.config, "augmenter", None), getattr(self.config, "augmenter_format", None)
        if found != (self.task, AUGMENTER_FORMAT):
            cure = "Upgrade hf_plangen" if found[0] == self.task else f"Train one with `--task {self.task}`"
            kind = f"a {found[0]} of format {found[1]}" if found[0] else f"a {self.config.model_type} model"
            raise InputError(
                f"{source.name}: expected a {self.task} of format {AUGMENTER_FORMAT}, found {kind}. {cure}."
            )
        self.generation_config = GenerationConfig.from_pretrained(source.name, **options)
        self._adapter = None
        if getattr(self.config, "base_model", None):
            self.config.base_model = resolve_base_model(self.config.base_model, source.name, options)
            self.backbone = shared_backbone(self.config, torch.device(device), options)
            self._adapter = self.backbone.add_adapter(source)
        else:
            model, tokenizer = load_seq2seq(source.name, **options)
            self.backbone = Backbone(model.to(device), tokenizer)
        self.format = PlanFormat(self.backbone.tokenizer)

    @classmethod
    def from_pretrained(cls, name: str | os.PathLike | None = None, device: Any = "cpu", **hub_options: Any) -> Self:
        """From a folder or a Hub id. By default, the shipped checkpoint."""
        return cls(Source(resolve_checkpoint(name, cls.task), check_hub_options(hub_options)), device)

    def save_pretrained(self, folder: str | os.PathLike, **kwargs: Any) -> None:
        """Write a whole checkpoint, which `AutoModelForSeq2SeqLM` opens."""
        model, tokenizer = self.backbone.model, self.backbone.tokenizer
        if self._adapter is not None:  # merging would change the shared backbone
            model, _ = load_seq2seq(self.source.name, **self.source.hub_options)
        model.generation_config = self.generation_config
        self.save_card(folder)
        model.save_pretrained(folder, **kwargs)
        tokenizer.save_pretrained(folder, **kwargs)

    def _augment(
        self,
        rows: Sequence[Any],
        places: Sequence[str] | None,
        wants: Callable[[ContentItem], bool],
        changes: Callable[[list[Request]], list[dict[str, Any]]],
    ) -> list[Outline]:
        """`rows` as outlines, with the fields that `changes` gives for each item that it `wants`."""
        if isinstance(rows, Mapping | Outline):
            raise InputError("expected a list of outlines, found one outline. Put it in square brackets.")
        rows = list(rows)
        places = places or [f"input {index}" for index in range(len(rows))]
        if len(places) != len(rows):
            raise InputError(f"places: expected one for each of {len(rows)} outlines, found {len(places)}. Mend it.")
        outlines = [parse_outline(row, where) for row, where in zip(rows, places, strict=True)]
        requests = [
            Request(row, outline, item, f"{where}: items[{index}]")
            for row, (outline, where) in enumerate(zip(outlines, places, strict=True))
            for index, item in enumerate(outline.items)
            if wants(item)
        ]
        new = iter(changes(requests) if requests else ())
        return [
            outline.with_items([_update_item(item, next(new)) if wants(item) else item for item in outline.items])
            for outline in outlines
        ]

    def _encode(self, request: Request, *fields: Sequence[str]) -> list[int]:
        ids = source_ids(self.format, request.outline.title, *fields)
        if len(ids) > (limit := token_limit(self.backbone.tokenizer, self.config)):
            raise InputError(
                f"{request.where}, with the title: expected at most {limit} tokens for the {self.task}, found "
                f"{len(ids)}. Shorten the title, or split the item."
            )
        return ids

    def _generate(
        self, sources: Sequence[list[int]], precision: str | None, options_for: Callable[[list[int]], dict[str, Any]]
    ) -> list[list[int]]:
        """The tokens written for each source. `options_for` gets the indices of a batch."""
        # Stock sampling is left off: it would draw for all rows from one generator.
        neutral = {"do_sample": False, "temperature": 1.0, "top_k": 50, "top_p": 1.0}
        options = stated_options(self.generation_config) | neutral
        with self.backbone.using(self._adapter) as model, fast_linear_layers(model, precision or "auto"):

            def write(batch: dict[str, Any], indices: list[int]) -> list[list[int]]:
                cache = EncoderDecoderCache(GrowingCache(), GrowingCache())
                return model.generate(**batch, cache=cache, **options | options_for(indices))[:, 1:].tolist()

            return in_batches(sources, self.backbone.tokenizer.pad_token_id, model.device, write)


def _update_item(item: ContentItem, changes: dict[str, Any]) -> ContentItem:
    draft = {"drafted_claim": changes["claim"]} if changes.get("claim") else {}
    return item.model_copy(update=changes | draft)


def source_ids(plan_format: PlanFormat, title: str | None, *fields: Sequence[str]) -> list[int]:
    """`<s> title <s> a, b <s> c </s>`. A field is a set, so the order that it was typed in is hidden."""
    return plan_format.source(title, [sorted(set(map(tidy, field))) for field in fields])


def token_limit(tokenizer: Any, config: Any) -> int:
    return min(tokenizer.model_max_length, getattr(config, "max_position_embeddings", MAX_TOKENS), MAX_TOKENS)


def longest(phrases: Sequence[str], count: int) -> list[str]:
    """The telling words tend to be the longer ones."""
    return sorted(set(phrases), key=lambda phrase: (-len(phrase), phrase))[:count]
