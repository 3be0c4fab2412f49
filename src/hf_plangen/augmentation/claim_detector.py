"""Whether a sentence is a claim or a fact (section 4.2)."""

import os
from collections.abc import Sequence
from typing import Any, Self

import torch
from transformers import AutoModelForSequenceClassification
from transformers.utils import PushToHubMixin

from ..acceleration import fast_linear_layers
from ..content import InputError
from ..hub.adapter_checkpoint import HUB_OPTIONS, Source, pick
from ..hub.auto_loading import load_stock_model
from ..models.cards import WithCard
from ..shipped import resolve_checkpoint
from ..text import tidy
from .batches import in_batches
from .item_model import token_limit

LABELS = ("fact", "claim")


class ClaimDetector(WithCard, PushToHubMixin):
    """Any sequence classifier with a label called "claim".

    ```python
    ClaimDetector.from_pretrained()(["Cars should go.", "The bridge opened in 1932."])  # a probability for each
    ```
    """

    task = "claim-detector"

    def __init__(self, model: Any, tokenizer: Any) -> None:
        labels = {str(label).lower(): index for index, label in model.config.id2label.items()}
        if "claim" not in labels:
            raise InputError(
                f"{model.name_or_path}: expected a classifier with the label 'claim', found {list(labels)}. Train one "
                f"with `--task {self.task}`."
            )
        self.model, self.tokenizer, self._claim = model.eval(), tokenizer, labels["claim"]

    @classmethod
    def from_pretrained(cls, name: str | os.PathLike | None = None, device: Any = "cpu", **hub_options: Any) -> Self:
        """From a folder or a Hub id. By default, the shipped checkpoint."""
        name = resolve_checkpoint(name, cls.task)
        model, tokenizer = load_stock_model(AutoModelForSequenceClassification, name, **hub_options)
        detector = cls(model.to(device), tokenizer)
        detector.source = Source(name, pick(hub_options, HUB_OPTIONS))
        return detector

    def save_pretrained(self, folder: str | os.PathLike, **kwargs: Any) -> None:
        """Write a whole checkpoint, which `pipeline("text-classification")` opens."""
        self.save_card(folder)
        self.model.save_pretrained(folder, **kwargs)
        self.tokenizer.save_pretrained(folder, **kwargs)

    @torch.no_grad()
    def __call__(self, sentences: Sequence[str]) -> list[float]:
        """The probability that each is a claim. One past the encoder's limit is judged by its start."""
        if isinstance(sentences, str):
            raise InputError("expected a list of sentences, found one string. Put it in square brackets.")

        def score(batch: dict[str, Any], _: list[int]) -> list[float]:
            return self.model(**batch).logits.float().softmax(1)[:, self._claim].tolist()

        sources = encode_sentences(self.tokenizer, self.model.config, sentences)
        with fast_linear_layers(self.model):
            return in_batches(sources, self.tokenizer.pad_token_id, self.model.device, score)


def encode_sentences(tokenizer: Any, config: Any, sentences: Sequence[str]) -> list[list[int]]:
    # RoBERTa's family keeps two positions for itself.
    options = {"truncation": True, "max_length": token_limit(tokenizer, config) - 2, "split_special_tokens": True}
    return tokenizer([*map(tidy, sentences)], **options)["input_ids"] if sentences else []
