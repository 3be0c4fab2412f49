"""Natural language inference between a fact and a sentence."""

import os
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, Self

import torch
from transformers import AutoModelForSequenceClassification, PreTrainedModel, PreTrainedTokenizerBase

from ..content import InputError
from ..hub.auto_loading import load_stock_model
from ..shipped import resolve_checkpoint
from ..text import tidy
from ..text.statements import format_sentence

DEFAULT_VERIFIER = "fact-verifier"

_BATCH_SIZE = 16
_MAX_TOKENS = 512


class EntailmentScores(NamedTuple):
    entailment: float
    contradiction: float


def build_entailment_pairs(title: str | None, fact: str, sentence: str) -> tuple[tuple[str, str], tuple[str, str]]:
    """Build two premise-hypothesis pairs. The first fails if `sentence` adds to `fact`, the second if it omits part."""
    premise = f"{format_sentence(title)} {fact}" if title and title.strip() else fact
    return (premise, tidy(sentence)), (tidy(sentence), fact)


class EntailmentModel:
    """A sequence classifier with a label called "entailment"."""

    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
        self.label_ids = {str(label).lower(): int(index) for index, label in (model.config.id2label or {}).items()}
        if "entailment" not in self.label_ids:
            raise InputError(
                f"verifier: expected a classifier with the label 'entailment', found {model.name_or_path} with "
                f"{list(self.label_ids)}. Name an NLI model, such as cross-encoder/nli-deberta-v3-small."
            )
        self.model = model.eval()
        self.tokenizer = tokenizer

    @classmethod
    def from_pretrained(
        cls, name: str | os.PathLike | None = None, device: torch.device | str = "cpu", **hub_options: object
    ) -> Self:
        """Load a directory or a Hub id, and by default the bundled `fact-verifier`."""
        name = resolve_checkpoint(name, DEFAULT_VERIFIER)
        model, tokenizer = load_stock_model(AutoModelForSequenceClassification, name, **hub_options)
        return cls(model.to(device), tokenizer)

    @property
    def languages(self) -> list[str] | None:
        """The languages that the model can check, if its config names them."""
        return getattr(self.model.config, "languages", None)

    @torch.inference_mode()
    def score_pairs(self, pairs: Sequence[tuple[str, str]]) -> list[EntailmentScores]:
        """Score each premise-hypothesis pair. One that exceeds the model's length is never entailed."""
        if not pairs:
            return []
        premises, hypotheses = map(list, zip(*pairs, strict=True))
        encoded = self.tokenizer(premises, hypotheses, split_special_tokens=True, verbose=False)
        lengths = [len(ids) for ids in encoded["input_ids"]]
        max_length = min(self.tokenizer.model_max_length, _MAX_TOKENS)
        indices = sorted(
            (index for index, length in enumerate(lengths) if length <= max_length), key=lengths.__getitem__
        )
        scores = [EntailmentScores(0.0, 0.0)] * len(pairs)
        contradiction_id = self.label_ids.get("contradiction")
        for start in range(0, len(indices), _BATCH_SIZE):
            batch_indices = indices[start : start + _BATCH_SIZE]
            features = {name: [column[index] for index in batch_indices] for name, column in encoded.items()}
            batch = self.tokenizer.pad(features, return_tensors="pt").to(self.model.device)
            for index, row in zip(batch_indices, self.model(**batch).logits.float().softmax(-1).tolist(), strict=True):
                contradiction = 0.0 if contradiction_id is None else row[contradiction_id]
                scores[index] = EntailmentScores(row[self.label_ids["entailment"]], contradiction)
        return scores


@lru_cache(maxsize=1)
def load_default_entailment_model(device: torch.device) -> EntailmentModel:
    """Load the bundled model once, for every pipeline of the process."""
    return EntailmentModel.from_pretrained(None, device)
