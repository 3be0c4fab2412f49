"""Retrieval: for each item the nearest training sentence by TF-IDF, and then a pointer network for their order.

The checkpoint is GGP's planner, without its graph and its groups, and a file of the sentences.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from transformers.utils import cached_file
lazy from sklearn.feature_extraction.text import TfidfVectorizer

from ..content import InputError, Outline
from ..key_phrases import MAX_PHRASES, KeyPhrases
from ..realization.planner import Planner
from ..result import Result, build_result
from ..text.phrases import stems
from .whole_text import WholeTextWriter

RETRIEVAL = "retrieval"
_SENTENCES_FILE = "sentences.json"


def save_sentences(sentences: Iterable[str], folder: str | Path) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, _SENTENCES_FILE).write_text(json.dumps(sorted(set(sentences)), ensure_ascii=False), encoding="utf-8")


class RetrievalWriter(WholeTextWriter):
    def __init__(self, model: Any, processor: Any = None) -> None:
        self.pointer = Planner(model, processor)
        self.model, self.processor, self.source = self.pointer.model, self.pointer.processor, model.source
        path = cached_file(model.source.name, _SENTENCES_FILE, **model.source.hub_options)
        self.sentences: list[str] = json.loads(Path(str(path)).read_text(encoding="utf-8"))
        # Items hold lemmas, and sentences their inflections.
        self.vectorizer = TfidfVectorizer(analyzer=stems)
        self.index = self.vectorizer.fit_transform(self.sentences).T.tocsr()

    def _encode(self, outline: Outline, where: str) -> dict[str, Any]:
        if len(outline.items) > (limit := min(len(self.sentences), MAX_PHRASES)):
            raise InputError(f"{where}: expected at most {limit} items, found {len(outline.items):,}. Split them.")
        return {"where": where}

    def retrieve(self, outline: Outline) -> dict[str, int]:
        """A sentence for each item. Of two items that are nearest to one sentence, the further takes its next."""
        queries = [item.source_text for item in outline.items]
        similarities = (self.vectorizer.transform(queries) @ self.index).toarray()
        chosen = {}
        for item in sorted(range(len(queries)), key=lambda item: (-similarities[item].max(), queries[item])):
            nearest = int(np.argmax(similarities[item]))
            chosen[self.sentences[nearest]], similarities[:, nearest] = item, -1
        return chosen

    def _write(
        self, outlines: Sequence[Outline], features: Sequence[Mapping[str, Any]], options: dict[str, Any]
    ) -> list[list[Result]]:
        retrieved = [*map(self.retrieve, outlines)]
        inputs = [
            self.pointer.encode(KeyPhrases(title=outline.title, phrases=list(own)), row["where"])
            for outline, own, row in zip(outlines, retrieved, features, strict=True)
        ]
        options = {name: value for name, value in options.items() if value and name != "precision"}
        return [
            [_joined(outline, [(sentence, own[sentence]) for [sentence] in planned.plan]) for planned in plans]
            for outline, own, plans in zip(outlines, retrieved, self.pointer.plan(inputs, **options), strict=True)
        ]

    def save_pretrained(self, folder: str, **kwargs: Any) -> None:
        save_sentences(self.sentences, folder)
        super().save_pretrained(folder, **kwargs)


def _joined(outline: Outline, sentences: list[tuple[str, int]]) -> Result:
    ends = np.cumsum([len(sentence) + 1 for sentence, _ in sentences]).tolist()
    spans = [((end - len(text) - 1, end - 1), item) for (text, item), end in zip(sentences, ends, strict=True)]
    return build_result(outline, " ".join(sentence for sentence, _ in sentences), spans)
