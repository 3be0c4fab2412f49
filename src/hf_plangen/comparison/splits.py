"""A comparison's rows: sampled, prepared once, and varied for its ablations."""

import hashlib
import json
import random
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from ..augmentation import ClaimGenerator, ConceptExpander
from ..corpora.files import read_rows
from ..corpora.outputs import write_rows
from ..corpora.readers import Placed, read_corpus
from ..extraction.augmented_items import Row, fill_items
from ..extraction.corpus import ItemOptions, prepare_items, prepare_plans
from ..extraction.gold_plans import find_groups
from ..key_phrases import parse_key_phrases
from ..text.attributes import split_attribute
from ..text.ingredients import bare_name
from .config import Comparison
from .records import claim

# An item cannot be empty. One that an ablation empties keeps its place with this hint.
_NOTHING = "-"


class Splits:
    def __init__(self, config: Comparison, corpus: Path, folder: Path, device: str) -> None:
        self.config, self.corpus, self.folder, self.device = config, corpus, folder, device
        self.raw, self.settings, self.rows = cache(self._raw), cache(self._settings), cache(self._rows)

    def _raw(self, split: str) -> list[Placed]:
        paths = [self.corpus / name for name in getattr(self.config.data, split)]
        rows = list(read_corpus(paths, file_format=self.config.data.format))
        count = min(getattr(self.config.data, f"{split}_rows") or len(rows), len(rows))
        return [rows[index] for index in sorted(random.Random(self.config.seed).sample(range(len(rows)), count))]

    def _settings(self, split: str) -> dict[str, Any]:
        checksum = hashlib.sha256(json.dumps([row for _, row in self.raw(split)]).encode()).hexdigest()[:16]
        options = self.config.data.model_dump(include={"max_words", "claims", "bare_names", "title_key"})
        return {"rows": len(self.raw(split)), "checksum": checksum, "seed": self.config.seed, **options}

    def _rows(self, split: str, predicted_concepts: bool = False) -> list[Row]:
        path = self.folder / f"{split}{'-predicted' * predicted_concepts}.jsonl"
        claim(path, self.settings(split))
        if not path.exists():
            write_rows(self._predicted(split) if predicted_concepts else self._prepared(split), path)
        return [row for _, row in read_rows(path)]

    def _prepared(self, split: str) -> list[Row]:
        data, rows = self.config.data, self.raw(split)
        if self.config.method == "dyploc":
            options = (
                ItemOptions(claim_generator=ClaimGenerator.task) if data.claims else ItemOptions(claim_detector=None)
            )
            return prepare_items(rows, options, max_words=data.max_words, seed=self.config.seed, device=self.device)
        if data.title_key is not None:
            rows = [(where, _with_title(row, where, data.title_key)) for where, row in rows]
        prepared = prepare_plans(rows, max_words=data.max_words)
        return [*map(_with_bare_names, prepared)] if data.bare_names else prepared

    def _predicted(self, split: str) -> list[Row]:
        rows = [dict(row) for row in self.rows(split)]
        expander = ConceptExpander.from_pretrained(ConceptExpander.task, self.device)
        fill_items(rows, [f"{split} row {index}" for index in range(len(rows))], expander=expander)
        return rows


def without(rows: Sequence[Row], parts: Sequence[str]) -> list[Row]:
    def reduced(item: dict[str, Any]) -> dict[str, Any]:
        # Left as a request, a claim would be drafted.
        kept = {part: value for part, value in item.items() if part not in parts and value and value is not True}
        return kept or {"expanded_concepts": [_NOTHING]}

    return [row | {"items": [*map(reduced, row["items"])]} if "items" in row else row for row in rows]


def _with_title(row: Row, where: str, key: str) -> Row:
    """ATG's kind of garment is in no group of its authors' plans."""
    phrases = parse_key_phrases({"phrases": row.get("phrases")}, where).phrases
    titles = [value for own, value in map(split_attribute, phrases) if own == key]
    others = [phrase for phrase in phrases if split_attribute(phrase)[0] != key]
    if not titles or not others:
        return row
    plan = [kept for group in row.get("gold_plan") or () if (kept := [one for one in group if one in others])]
    return row | {"title": ", ".join(titles), "phrases": others, "gold_plan": plan or None}


def _with_bare_names(row: Row) -> Row:
    """Each line as the text words it: "olive oil" alone is no longer known as an ingredient, and would miss "oil"."""
    groups = find_groups(row["phrases"], row["text"])
    mentions = [mention for group in groups for mention in group.mentions.items()]
    shortest = dict(sorted(mentions, key=lambda mention: -len(mention[1])))

    def bare(phrases: list[str]) -> list[str]:
        return list(dict.fromkeys(shortest.get(phrase) or bare_name(phrase) for phrase in phrases))

    phrases, plan = bare(row["phrases"]), [*map(bare, row["gold_plan"])]
    if row["gold_plan"] == [list(group.mentions) for group in groups]:  # read again, as a realiser's training will
        plan = [list(group.mentions) for group in find_groups(phrases, row["text"])]
    return row | {"phrases": phrases, "gold_plan": plan}
