"""GGP's planner as the pipeline uses it: from key phrases to plans."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from ..content import InputError, Outline
from ..key_phrases import KeyPhrases, Plan, parse_key_phrases
from ..models.ggp.collator import GGPCollator
from ..models.ggp.configuration_ggp import GGPConfig
from ..models.ggp.phrase_encoder import embed
from ..models.ggp.processing_ggp import GGPProcessor
from ..models.padding import IGNORE_INDEX, pad
from ..result import GraphAttention

# A batch takes as many steps as its longest plan, and its memory grows with its pairs of phrases.
_BATCH_FILL = 0.7
_MIN_BATCH = 32
_PAIRS_PER_BATCH = 2**17
# Enough of an item to tell its topic.
_TOPIC_TOKENS = 128


class Planned(NamedTuple):
    plan: Plan
    score: float | None
    attention: GraphAttention | None


def is_planner(model: Any) -> bool:
    return hasattr(model, "step_scorer")


class Planner:
    def __init__(self, model: Any, processor: Any = None) -> None:
        if not is_planner(model):
            GGPConfig.check_kind(model.name_or_path, model.config.model_type)
        if not isinstance(processor, GGPProcessor):
            if model.source is None:
                raise InputError("expected a GGPProcessor beside this planner, found none. Pass processor= too.")
            processor = model.processor_class.from_pretrained(model.source.name, **model.source.hub_options)
        self.model, self.processor = model.eval(), processor

    def encode(self, given: KeyPhrases | Outline, where: str) -> dict[str, Any]:
        if isinstance(given, Outline):
            phrases = [phrase for item in given.items for phrase in _content(item)]
            given = parse_key_phrases({"title": given.title, "phrases": phrases}, where)
        return self.processor.encode_row(given, where=where)

    def plan(self, features: Sequence[Mapping[str, Any]], **options: Any) -> list[list[Planned]]:
        """The plans for each input. Inputs of like size are planned together. `options` go to `generate`."""
        sizes = [len(row["input_ids"]) for row in features]
        waiting = sorted(range(len(features)), key=sizes.__getitem__, reverse=True)
        plans: dict[int, list[Planned]] = {}
        while waiting:
            largest = sizes[waiting[0]]
            alike = sum(sizes[row] >= _BATCH_FILL * largest for row in waiting)
            count = max(1, min(max(alike, _MIN_BATCH), _PAIRS_PER_BATCH // largest**2))
            batch, waiting = waiting[:count], waiting[count:]
            plans |= zip(batch, self._plan_batch([features[row] for row in batch], options), strict=True)
        return [plans[row] for row in range(len(features))]

    def _plan_batch(self, features: Sequence[Mapping[str, Any]], options: dict[str, Any]) -> list[list[Planned]]:
        inputs = {name: tensor.to(self.model.device) for name, tensor in GGPCollator(self.processor)(features).items()}
        output = self.model.generate(**inputs, **options | {"return_dict_in_generate": True})
        attentions: list[GraphAttention | None] = [None] * len(features)
        if output.graph_attentions is not None:
            layers = zip(self.processor.decode_phrases(inputs), output.graph_attentions[-1].mean(1), strict=True)
            attentions = [
                GraphAttention(phrases=phrases, weights=weights[: len(phrases), : len(phrases)].tolist())
                for phrases, weights in layers
            ]
        plans = zip(self.processor.batch_decode(output.sequences), output.sequences_scores.tolist(), strict=True)
        count = len(output.sequences) // len(features)
        return [[Planned(*next(plans), attention) for _ in range(count)] for attention in attentions]

    def vectors(self, texts: list[str]) -> np.ndarray:
        """What the phrase encoder makes of each text."""
        options = {"truncation": True, "max_length": _TOPIC_TOKENS, "split_special_tokens": True}
        ids = pad(self.processor.tokenizer(texts, **options)["input_ids"], IGNORE_INDEX)
        with torch.inference_mode():
            return embed(self.model.encoder, [ids], None)[0].float().cpu().numpy()

    def save_pretrained(self, folder: str, **kwargs: Any) -> None:
        self.processor.save_pretrained(folder, **kwargs)
        self.model.save_pretrained(folder, **kwargs)


def ordered_by(plan: Plan, outline: Outline) -> Iterator[Outline]:
    """`outline`, with its free items sorted by where `plan` puts their content, and then in each other order."""
    places: dict[str, int] = {}
    for phrase in (phrase for group in plan for phrase in group):
        places.setdefault(phrase, len(places))

    def place(index: int) -> tuple[float, list[int]]:
        own = sorted(places[phrase] for phrase in _content(outline.items[index]))
        return sum(own) / len(own), own

    pinned = outline.order or [None]
    free, numbers = sorted(set(range(len(outline.items))) - set(pinned), key=place), outline.paragraph_numbers
    paragraphs = [[item for item in free if numbers[item] == number] for number in sorted(set(numbers))]
    largest = paragraphs.index(max(paragraphs, key=len))
    for turned in itertools.permutations(paragraphs[largest]):
        rest = [*itertools.chain(*paragraphs[:largest], turned, *paragraphs[largest + 1 :])]
        order = [index for entry in pinned for index in (rest if entry is None else [entry])]
        yield outline.model_copy(update={"order": order})


def _content(item: Any) -> list[str]:
    return item.typed_phrases or item.expanded_concepts or [item.text or item.claim]
