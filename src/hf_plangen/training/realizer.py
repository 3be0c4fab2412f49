"""Training GGP's realiser: a stock seq2seq model, from gold plans to their texts."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from transformers import Seq2SeqTrainingArguments

from ..content import InputError
from ..extraction.gold_plans import Group, find_groups
from ..hub.auto_loading import reset_generation_config
from ..models.plan_format import PlanFormat
from ..text import split_sentences
from ..text.attributes import attribute, split_attribute
from .runs import Rows, run_stage, save_stock_model, seq2seq_options, with_lora


def realizer_examples(
    rows: Rows, plan_format: PlanFormat, max_tokens: int, shows_plan: bool = True
) -> list[dict[str, list[int]]]:
    """An example for each window of whole groups that fit in `max_tokens`.

    Without `shows_plan`, the same texts come from their phrases, sorted: the baseline that has no planner.
    """
    examples, total, kept = [], 0, 0
    for row in rows:
        groups = _groups(row)
        texts = [row["text"][slice(*group.span)] for group in groups]
        # As the text words each phrase. Given "olive oil" for "oil", the model would learn to drop words.
        plan = [[_worded(phrase, wording) for phrase, wording in group.mentions.items()] for group in groups]
        total += len(row["gold_plan"])
        start = 0
        while start < len(groups):
            stop = start
            while stop < len(groups) and max_tokens >= max(
                len(plan_format.source(row.get("title"), plan[start : stop + 1])),
                len(plan_format.target(texts[start : stop + 1])),
            ):
                stop += 1
            if stop > start:
                phrases = sorted({phrase for group in groups[start:stop] for phrase in group.mentions})
                source = plan_format.source(row.get("title"), plan[start:stop] if shows_plan else [phrases])
                target = plan_format.target(texts[start:stop] if shows_plan else [" ".join(texts[start:stop])])
                examples.append({"input_ids": source, "labels": target})
                kept += stop - start
            start = max(stop, start + 1)  # a group that exceeds the limit by itself is skipped
    if not examples:
        raise InputError(
            f"expected a text that says its phrases within {max_tokens} tokens, found none in {len(rows):,} rows. "
            "Add rows, raise max_target_tokens, or train no realizer."
        )
    print(
        f"The realizer has {len(examples):,} examples from {len(rows):,} texts; {total - kept:,} of {total:,} groups "
        "are longer than a window, or cannot be found in their text.",
        file=sys.stderr,
    )
    return examples


def _worded(phrase: str, wording: str) -> str:
    key, _ = split_attribute(phrase)
    return wording if key is None else attribute(key, wording)


def _groups(row: Mapping[str, Any]) -> list[Group]:
    """Where the text says each group of the gold plan. One that was not derived from it must have a sentence each."""
    text, gold = row.get("text") or "", row["gold_plan"]
    groups = find_groups(row["phrases"], text)
    if [list(group.mentions) for group in groups] == gold:
        return groups
    sentences = split_sentences(text)
    if len(sentences) != len(gold):
        return []
    return [
        Group(span, {phrase: split_attribute(phrase)[1] for phrase in group})
        for span, group in zip(sentences, gold, strict=True)
    ]


def train_seq2seq(
    stage: str,
    model: Any,
    tokenizer: Any,
    recipe: Any,
    args: Seq2SeqTrainingArguments,
    examples: Any,
    validation: Any,
    folder: Path,
    **config_fields: Any,
) -> None:
    """Train and save a stock model. `config_fields` say what it reads, and mark it as trained for that."""
    backbone = model.name_or_path
    if not all(hasattr(model.config, name) for name in config_fields):
        reset_generation_config(model)
    model.config.update(config_fields)
    if recipe.lora_rank:
        model = with_lora(model, recipe.lora_rank)
    trainer = run_stage(
        stage,
        args,
        recipe.patience,
        model=model,
        train_dataset=examples,
        eval_dataset=validation,
        **seq2seq_options(model, tokenizer),
    )
    if trainer.is_world_process_zero():
        save_stock_model(model, tokenizer, folder, backbone if recipe.save_adapter else None)
