"""Key phrases and gold plans to GGP's tensors, and plan ids back to groups of phrases."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, Self

from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers
from transformers import (
    AutoTokenizer,
    BatchFeature,
    PreTrainedConfig,
    PreTrainedTokenizerBase,
    PreTrainedTokenizerFast,
    ProcessorMixin,
)
from transformers.utils import cached_file

from ...content import InputError
from ...hub.adapter_checkpoint import ACCESS_OPTIONS, HUB_OPTIONS, pick
from ...hub.pinned_backbones import load_pinned_tokenizer, resolve_base_model
from ...hub.training_text import TrainingTextGuardMixin
from ...key_phrases import KeyPhrases, Plan, parse_gold_plan, parse_key_phrases
from ...text.attributes import readable
from ...text.inventions import known_spans
from ...text.phrases import stems
from ..plain_text import PlainText
from ..remote_code import InstalledCode
from .collator import GGPCollator
from .configuration_ggp import GGPConfig
from .corpus_graph import GRAPH_FILE, CorpusGraph
from .name_hashes import HashedSet, hash_name
from .phrase_nodes import ValueKind, get_node_value, links, parts
from .plan_ids import PAD, read_phrase, read_plan, spell, spell_phrase, to_steps

# BERT's limit on a sequence.
MAX_PHRASE_TOKENS = 512


class GGPProcessor(TrainingTextGuardMixin, InstalledCode, ProcessorMixin):
    """Encodes each phrase on its own, and looks the input's subgraph up in the corpus graph, which it owns.

    Args:
        phrases_are_facts: Whether a text invents something when it says a phrase of the corpus that its input lacks.
            True suits ingredients, and False loose keywords. The value of a `key#value` phrase is always a fact.
        everyday: The stems of phrases that are no facts even so. `fit_everyday` finds them. They are saved as hashes.
    """

    auto_classes = {"AutoProcessor": "GGPProcessor"}
    config_class: ClassVar[Any] = GGPConfig
    tokenizer: Any

    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, phrases_are_facts: bool = True, everyday: Iterable[str] = ()
    ) -> None:
        super().__init__(tokenizer)
        self.phrases_are_facts, self.everyday = phrases_are_facts, sorted(everyday)
        self.graph = CorpusGraph.from_plans([])

    @classmethod
    def from_backbone(cls, name: str, phrases_are_facts: bool = True, **kwargs: Any) -> Self:
        return cls(AutoTokenizer.from_pretrained(name, **kwargs), phrases_are_facts)

    @classmethod
    def from_scratch(cls, texts: Iterable[str], vocab_size: int = 4000, phrases_are_facts: bool = True) -> Self:
        """With a new tokenizer, learned from `texts`: the phrases and titles of a corpus."""
        tokenizer = Tokenizer(models.BPE(unk_token="[UNK]"))
        tokenizer.normalizer = normalizers.BertNormalizer(handle_chinese_chars=False)
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        trainer = trainers.BpeTrainer(
            vocab_size=vocab_size, min_frequency=3, special_tokens=["[PAD]", "[UNK]"], show_progress=False
        )
        tokenizer.train_from_iterator(map(_spaced, texts), trainer)
        wrapped = PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]", unk_token="[UNK]")
        return cls(wrapped, phrases_are_facts)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike, **kwargs: Any) -> Self:  # type: ignore[override]
        name, options = pretrained_model_name_or_path, pick(kwargs, HUB_OPTIONS)
        fields, _ = PreTrainedConfig.get_config_dict(name, **options)
        if fields:  # a processor may be saved alone, with no config beside it
            cls.config_class.check_kind(name, fields.get("model_type"))
        if fields.get("base_model"):
            settings = pick(cls.get_processor_dict(name, **options)[0] | kwargs, ("phrases_are_facts", "everyday"))
            access = pick(kwargs, ACCESS_OPTIONS)
            base_model = resolve_base_model(fields["base_model"], name, options)
            tokenizer = load_pinned_tokenizer(base_model, fields["base_revision"], access)
            processor = cls(tokenizer, **settings)
        else:
            processor = super().from_pretrained(name, **kwargs)
        processor.graph = CorpusGraph.load(str(cached_file(name, GRAPH_FILE, **options)))
        return processor

    def describe_training_text(self) -> str | None:
        # `from_scratch` learns its vocabulary from the training phrases, and adds only these special tokens.
        is_learned = set(self.tokenizer.all_special_tokens) == {"[PAD]", "[UNK]"}
        return "a tokenizer with the words of the training phrases" if is_learned else None

    def save_pretrained(self, *args: Any, include_training_text: bool = False, **kwargs: Any) -> Any:
        if kwargs.get("push_to_hub"):
            self.check_push(include_training_text)
        return super().save_pretrained(*args, **kwargs)

    def to_dict(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return super().to_dict(*args, **kwargs) | {"everyday": sorted(map(hash_name, self.everyday))}

    def to_json_file(self, json_file_path: str | os.PathLike, *args: Any, **kwargs: Any) -> None:
        # Here and not in save_pretrained, which would upload before the graph exists.
        self.graph.save(Path(json_file_path).with_name(GRAPH_FILE))
        super().to_json_file(json_file_path, *args, **kwargs)

    def fit_graph(self, plans: Iterable[Plan], min_count: int = 1) -> Self:
        """Replace the corpus graph with that of `plans`: training plans only, read once, so an iterator will do.

        Args:
            min_count: A phrase that occurs less often is dropped, and backs off like an unseen one.
        """
        self.graph = CorpusGraph.from_plans(plans, min_count)
        return self

    def fit_everyday(self, rows: Iterable[Mapping[str, Any]]) -> Self:
        """Find the graph's phrases that these texts mostly say unasked, such as "water" or "dough"."""
        known, balance = _known_values(self.graph, self.phrases_are_facts, ()), Counter[str]()
        for row in rows if self.phrases_are_facts else ():
            given = set(stems("\n".join([row.get("title") or "", *row["phrases"]])))
            said = stems(row.get("text") or "")
            for value in {" ".join(said[span]) for span in known_spans(said, known)}:
                balance[value] += 1 if given.issuperset(value.split()) else -1
        attributes = _known_values(self.graph, False, ())
        self.everyday = sorted(value for value, lead in balance.items() if lead < 0 and value not in attributes)
        return self

    @property
    def known_values(self) -> frozenset[str]:
        """The stems of the facts in the corpus graph."""
        return _known_values(self.graph, self.phrases_are_facts, tuple(self.everyday))

    @property
    def model_input_names(self) -> list[str]:
        tokens = ["input_ids", "attention_mask", "key_ids", "title_ids"]
        return [*tokens, "links", "transitions", "phrase_stats", "input_positions", "phrase_chars"]

    def __call__(
        self,
        rows: Mapping[str, Any] | Iterable[Mapping[str, Any] | KeyPhrases],
        *,
        with_labels: bool = False,
        return_tensors: str | None = None,
    ) -> BatchFeature:
        """Encode one input, several, or the columns that `Dataset.map(batched=True)` passes.

        Returns:
            The features of each input's distinct phrases, which are sorted, so that their order cannot matter.
            `input_ids`, `attention_mask`, `key_ids` and `phrase_chars` are batch x phrases x length; `links` and
            `transitions` are batch x phrases x phrases x features; `phrase_stats` and `input_positions` have a row
            for each phrase. With `with_labels`, `labels` has the steps of the gold plan. Without `return_tensors` they
            are unpadded lists, for `GGPCollator`.
        """
        features = [
            self.encode_row(row, with_labels=with_labels, where=f"input {index}")
            for index, row in enumerate(_as_rows(rows))
        ]
        if not features:
            raise InputError('expected at least one input, found none. Pass a list of rows with "phrases".')
        if return_tensors is None:
            return BatchFeature({name: [_as_list(row[name]) for row in features] for name in features[0]})
        return BatchFeature(GGPCollator(self)(features), tensor_type=return_tensors)

    def encode_row(
        self, row: Any, *, with_labels: bool = False, where: str = "input", own_plans: Sequence[Plan] = ()
    ) -> dict[str, Any]:
        """One input's unpadded features. `where` names it in errors.

        Args:
            own_plans: All the gold plans of a training input that has several, to hide from its subgraph.
        """
        given = parse_key_phrases(row, where)
        positions = {phrase: position for position, phrase in enumerate(given.distinct)}
        phrases = sorted(positions)
        gold = parse_gold_plan(row, given.phrases, where) if with_labels else None
        transitions, stats = self.graph.subgraph(phrases, own_plans or [*filter(None, [gold])])
        # A tokenizer may make nothing of a phrase, such as an emoji, and it must still be planned.
        ids = [self._encode(readable(phrase), where) or self._encode("?", where) for phrase in phrases]
        features = {
            "input_ids": ids,
            "attention_mask": [[1] * len(tokens) for tokens in ids],
            "key_ids": [self._encode(parts(phrase).key or "", where) for phrase in phrases],
            "title_ids": self._encode(given.title or "", where),
            "links": links(phrases),
            "transitions": transitions,
            "phrase_stats": stats,
            "input_positions": [positions[phrase] for phrase in phrases],
            "phrase_chars": [spell_phrase(phrase) for phrase in phrases],
        }
        return features if gold is None else {**features, "labels": to_steps(gold, phrases)}

    def _encode(self, text: str, where: str) -> list[int]:
        ids = list(_encoder_for(self.tokenizer)(text))
        if len(ids) > (limit := min(self.tokenizer.model_max_length, MAX_PHRASE_TOKENS)):
            raise InputError(
                f"{where}: expected a phrase or a title of at most {limit} tokens, found {len(ids):,} in the one that "
                f"starts {text[:30]!r}. Shorten it, or split it."
            )
        return ids

    def decode(self, ids: Any, **kwargs: Any) -> Plan:
        """The groups of phrases that one row of `generate`'s output spells."""
        return self.batch_decode([ids])[0]

    def batch_decode(self, sequences: Any, inputs: Mapping[str, Any] | None = None, **kwargs: Any) -> list[Plan]:
        """The groups of phrases for each row of `generate`'s output. With the batch as `inputs`, `labels` work too."""
        plans = []
        for index, ids in enumerate(map(_as_list, sequences)):
            if ids[0] != PAD:
                if inputs is None:
                    raise InputError("expected ids from generate(), found steps. Pass the batch too, as `inputs`.")
                ids = spell(
                    ids, _as_list(inputs["phrase_chars"][index * len(inputs["phrase_chars"]) // len(sequences)])
                )
            plans.append(read_plan(ids))
        return plans

    def decode_phrases(self, inputs: Mapping[str, Any]) -> list[list[str]]:
        """Each input's phrases as its tensors order them, which is how the axes of graph attention are ordered."""
        return [[*filter(None, map(read_phrase, row))] for row in _as_list(inputs["phrase_chars"])]


def _spaced(text: str) -> str:
    """Keys often come from code: "batteryLife", "battery_life"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", text)


@lru_cache(maxsize=4)
def _encoder_for(tokenizer: Any) -> Any:
    plain = PlainText(tokenizer)
    bare, whole = plain.encode("a"), tokenizer.encode(" a")
    start = next(at for at in range(len(whole)) if whole[at : at + len(bare)] == bare)

    @lru_cache(maxsize=2**16)
    def encode(text: str) -> tuple[int, ...]:
        ids = plain.encode(_spaced(text))
        return (*whole[:start], *ids, *whole[start + len(bare) :]) if ids else ()

    return encode


@lru_cache(maxsize=4)
def _known_values(graph: CorpusGraph, plain_too: bool, everyday: tuple[str, ...]) -> frozenset[str]:
    kinds = (ValueKind.ATTRIBUTE, ValueKind.PLAIN) if plain_too else (ValueKind.ATTRIBUTE,)
    excluded = HashedSet(everyday)
    return HashedSet(
        value for kind, value in map(get_node_value, graph.names) if kind in kinds and value not in excluded
    )


def _as_list(values: Any) -> list[Any]:
    return values.tolist() if hasattr(values, "tolist") else list(values)


def _as_rows(rows: Any) -> Iterable[Any]:
    if isinstance(rows, str | KeyPhrases):
        return [rows]
    if not isinstance(rows, Mapping):
        return rows
    column = rows.get("phrases")
    if not (isinstance(column, list) and column and isinstance(column[0], list | Mapping)):
        return [rows]
    return [dict(zip(rows, values, strict=True)) for values in zip(*rows.values(), strict=True)]
