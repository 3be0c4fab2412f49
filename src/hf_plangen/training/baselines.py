"""Training the baselines, on the rows and the Trainer that the two methods use."""

import dataclasses
import itertools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from transformers import AutoConfig, Seq2SeqTrainingArguments

from ..baselines.concatenation import CONCATENATIONS, NO_PLANNER, Concatenation
from ..baselines.planners import PLANNERS, BaselinePlanner, BaselinePlannerConfig, BaselinePlannerProcessor
from ..baselines.retrieval import RETRIEVAL, save_sentences
from ..content import InputError, parse_reference
from ..hub.auto_loading import load_seq2seq
from ..models.ggp.collator import GGPCollator
from ..models.plan_format import PlanFormat
from ..text import tidy
from .card import write_card
from .examples import TrainingExamples
from .ggp import GGPRecipe, train_ggp
from .planner import PlannerExamples, read_gold
from .realizer import realizer_examples, train_seq2seq
from .runs import Rows, note_scripts, open_run, option, run_stage, set_dropout

BASELINES = (*CONCATENATIONS, RETRIEVAL, *PLANNERS)


@dataclass
class BaselineRecipe:
    baseline: str = option("seq2seq-full", f"One of {', '.join(BASELINES)}.")
    backbone: str = option("facebook/bart-base", "BART or T5, for the baselines that write.")
    encoder: str = option(GGPRecipe.encoder, "What Retrieval's pointer reads sentences with.")
    lora_rank: int = option(16, "0 trains every weight.")
    dropout: float | None = option(None, "Replaces the backbone's dropout rates.")
    max_items: int = option(10, "A longer text is split into windows of at most this many items.")
    max_target_tokens: int = option(200, "Likewise, of whole sentences, or groups, that fit in this many tokens.")
    patience: int = option(3, "Stop after this many evaluations with no better validation loss.")
    resume: bool = option(False, "Go on from the last checkpoint in the output folder.")
    save_adapter: bool = option(False, "Save only the LoRA weights, over the named backbone.")


def train_baseline(
    recipe: BaselineRecipe, args: Seq2SeqTrainingArguments, train: Rows, validation: Rows | None = None
) -> None:
    """Train on prepared rows, and save a checkpoint that the pipeline opens in `args.output_dir`."""
    if recipe.baseline not in BASELINES:
        raise InputError(f"baseline: expected one of {', '.join(BASELINES)}, found {recipe.baseline!r}. Choose one.")
    if recipe.baseline == RETRIEVAL:
        _train_retrieval(recipe, args, train, validation)
    else:
        record_run = open_run(recipe, args, train, validation is not None)
        train_kind = _train_planner if recipe.baseline in PLANNERS else _train_concatenation
        train_kind(recipe, args, train, validation, record_run)
    if args.should_save:
        bases = [recipe.backbone] * (recipe.baseline in CONCATENATIONS) + [recipe.encoder] * (
            recipe.baseline == RETRIEVAL
        )
        write_card(recipe.baseline, bases, recipe, args, len(train))


def _gold(rows: Rows) -> Rows:
    return [read_gold(row, f"row {index}") for index, row in enumerate(rows)]


def _train_concatenation(
    recipe: BaselineRecipe,
    args: Seq2SeqTrainingArguments,
    train: Rows,
    validation: Rows | None,
    record_run: Callable[[], None],
) -> None:
    config = AutoConfig.from_pretrained(recipe.backbone)
    set_dropout(config, recipe.dropout)
    note_scripts(config, train)
    model, tokenizer = load_seq2seq(recipe.backbone, config)

    def examples_of(rows: Rows) -> Any:
        if recipe.baseline == NO_PLANNER:
            return realizer_examples(_gold(rows), PlanFormat(tokenizer), recipe.max_target_tokens, shows_plan=False)
        limits = {"max_items": recipe.max_items, "max_target_tokens": recipe.max_target_tokens}
        return TrainingExamples(rows, Concatenation(recipe.baseline, tokenizer), **limits)  # type: ignore[arg-type]

    examples, held_out = examples_of(train), validation and examples_of(validation)
    record_run()
    folder = Path(str(args.output_dir))
    train_seq2seq("texts", model, tokenizer, recipe, args, examples, held_out, folder, baseline=recipe.baseline)


def _train_planner(
    recipe: BaselineRecipe,
    args: Seq2SeqTrainingArguments,
    train: Rows,
    validation: Rows | None,
    record_run: Callable[[], None],
) -> None:
    train = _gold(train)
    plans = [row["gold_plan"] for row in train]
    texts = (text for row in train for text in (row["title"] or "", *row["phrases"]))
    processor = BaselinePlannerProcessor.from_scratch(texts).fit_graph(plans).fit_everyday(train)
    model = BaselinePlanner(BaselinePlannerConfig(baseline=recipe.baseline, vocab_size=len(processor.tokenizer)))  # type: ignore[arg-type]
    model.fit_groups(plans)
    record_run()
    if recipe.baseline == "dualenc":
        run_stage(
            "planner",
            dataclasses.replace(args, remove_unused_columns=False, train_sampling_strategy="group_by_length"),
            recipe.patience,
            model=model,
            train_dataset=PlannerExamples(train, processor),
            eval_dataset=validation and PlannerExamples(_gold(validation), processor),
            data_collator=GGPCollator(processor),
        )
    if args.should_save:
        processor.save_pretrained(str(args.output_dir))
        model.save_pretrained(str(args.output_dir))


def _train_retrieval(
    recipe: BaselineRecipe, args: Seq2SeqTrainingArguments, train: Rows, validation: Rows | None
) -> None:
    def sentences_of(row: Any, where: str) -> list[str]:
        text, targets = parse_reference(row, where)
        return list(dict.fromkeys(tidy(text[target.start : target.end]) for target in targets))

    def as_orders(rows: Rows) -> Rows:
        return [
            {"title": row.get("title"), "phrases": list(window), "gold_plan": [[sentence] for sentence in window]}
            for index, row in enumerate(rows)
            for window in itertools.batched(sentences_of(row, f"row {index}"), recipe.max_items, strict=False)
        ]

    pointer = GGPRecipe(
        encoder=recipe.encoder,
        use_graph=False,
        use_grouping_copynet=False,
        min_count=sys.maxsize,  # it reads no graph, so none is kept
        phrases_are_facts=False,
        planner_epochs=None if args.max_steps > 0 else args.num_train_epochs,
        planner_batch_size=args.per_device_train_batch_size,
        planner_learning_rate=args.learning_rate,
        realizer="none",
        patience=recipe.patience,
        resume=recipe.resume,
    )
    train_ggp(pointer, args, as_orders(train), validation and as_orders(validation))
    if args.should_save:
        save_sentences((sentence for row in train for sentence in sentences_of(row, "row")), str(args.output_dir))
        config = AutoConfig.from_pretrained(str(args.output_dir))
        config.baseline = RETRIEVAL
        config.save_pretrained(args.output_dir)
