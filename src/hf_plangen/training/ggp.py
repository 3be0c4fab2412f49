"""Training GGP on the stock Seq2SeqTrainer. `hf-plangen train` and examples/train_ggp.py both call this."""

import dataclasses
import os
import random
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, Seq2SeqTrainingArguments, set_seed

from ..content import InputError
from ..hub.adapter_checkpoint import pick
from ..hub.auto_loading import load_seq2seq
from ..models.ggp.collator import GGPCollator
from ..models.ggp.configuration_ggp import GGPConfig
from ..models.ggp.loading import save_without_encoder
from ..models.ggp.modeling_ggp import GGPPlannerModel
from ..models.ggp.processing_ggp import GGPProcessor
from ..models.plan_format import PLAN_FORMAT, PlanFormat
from ..shipped import checkpoint_names, resolve_backbone
from .card import write_card
from .planner import PlannerExamples, plan_limits, read_gold, with_bare_names
from .realizer import realizer_examples, train_seq2seq
from .runs import Rows, note_scripts, open_run, option, pinned, run_stage, set_dropout

REALIZER_FOLDER = "realizer"
_PLANNER_EPOCHS = 8
_CONFIG_FIELDS = ("hidden_size", "use_graph", "use_grouping_copynet", "use_input_order")


@dataclass
class GGPRecipe:
    """What is particular to GGP. The stock arguments are the realiser's, and the planner's unless set here."""

    encoder: str = option("sentence-transformers/all-MiniLM-L6-v2", 'Any Hub encoder, or "scratch" for a new one.')
    freeze_encoder: bool = option(True, "Keep a pretrained encoder as it is.")
    hidden_size: int = option(128, "The planner's width.")
    use_graph: bool = option(True, "False is the paper's first ablation.")
    use_grouping_copynet: bool = option(True, "False is its second.")
    use_input_order: bool = option(False, "Let the planner see the order of the input.")
    min_count: int = option(1, "The corpus graph keeps the phrases that occur this often.")
    phrases_are_facts: bool = option(True, "Report a known phrase as invented if the input lacks it.")
    bare_names: float = option(0.0, "The share of rows whose ingredient lines the planner sees as bare names.")
    planner_epochs: float | None = option(None, f"By default {_PLANNER_EPOCHS}, or max_steps if that is set.")
    planner_batch_size: int = option(32, "Plans in a step, on each device.")
    planner_learning_rate: float = option(1.5e-3, "A pretrained encoder that is not frozen gets a thirtieth of it.")
    planner_dropout: float = option(0.1, "The planner's dropout rate.")
    realizer: str = option(
        "facebook/bart-base", 'BART or T5, to train. A DYPLOC checkpoint or a chat model is used as it is. Or "none".'
    )
    lora_rank: int = option(16, "For the realiser. 0 trains every weight.")
    dropout: float | None = option(None, "Replaces the realiser's dropout rates.")
    max_target_tokens: int = option(256, "A longer text is split into windows of whole groups that fit.")
    patience: int = option(3, "Stop after this many evaluations with no better validation loss.")
    resume: bool = option(False, "Go on from the last checkpoint in the output folder.")
    save_adapter: bool = option(False, "Leave out the frozen encoder and the realiser's backbone, and name them.")


def train_ggp(recipe: GGPRecipe, args: Seq2SeqTrainingArguments, train: Rows, validation: Rows | None = None) -> None:
    """Train the planner and then the realiser on prepared rows, and save one checkpoint in `args.output_dir`."""
    output = Path(str(args.output_dir))
    if recipe.save_adapter and not (recipe.lora_rank and recipe.freeze_encoder and recipe.encoder != "scratch"):
        raise InputError("save_adapter: expected LoRA and a frozen, pretrained encoder. Set both, or save it whole.")
    record_run = open_run(recipe, args, train, validation is not None)
    train = [read_gold(row, f"row {index}") for index, row in enumerate(train)]
    if validation is not None:
        validation = [read_gold(row, f"validation row {index}") for index, row in enumerate(validation)]
    # Whatever can be wrong with the realiser comes to light before any time goes into the planner.
    name, realizer = _realizer(recipe)
    if realizer is not None:
        note_scripts(realizer[0].config, train)
        plan_format = PlanFormat(realizer[1])
        texts = realizer_examples(train, plan_format, recipe.max_target_tokens)
        held_out = None if validation is None else realizer_examples(validation, plan_format, recipe.max_target_tokens)
    model, processor = _new_planner(recipe, train)
    model.config.realizer = name
    record_run()
    _train_planner(model, processor, recipe, args, train, validation)
    if realizer is not None:
        set_seed(args.seed)  # so that the realiser is the same whether or not the planner's stage was resumed
        folder = output / REALIZER_FOLDER
        train_seq2seq("realizer", *realizer, recipe, args, texts, held_out, folder, plan_format=PLAN_FORMAT)
    if args.should_save:
        write_card("ggp", [recipe.encoder, *[recipe.realizer] * (realizer is not None)], recipe, args, len(train))
    # Last, because its config is what makes the folder a checkpoint.
    if args.should_save and recipe.save_adapter:
        save_without_encoder(model, processor, output, *pinned(recipe.encoder))
    elif args.should_save:
        processor.save_pretrained(str(output))
        model.save_pretrained(output)


def train_realizer(
    recipe: GGPRecipe, args: Seq2SeqTrainingArguments, train: Rows, validation: Rows | None = None
) -> None:
    """Train a realiser alone, for several planners to share."""
    record_run = open_run(recipe, args, train, validation is not None)
    if (realizer := _realizer(recipe)[1]) is None:
        raise InputError(f"realizer: expected BART or T5 to train, found {recipe.realizer}. Name one.")

    def examples_of(rows: Rows) -> Any:
        gold = [read_gold(row, f"row {index}") for index, row in enumerate(rows)]
        return realizer_examples(gold, PlanFormat(realizer[1]), recipe.max_target_tokens)

    texts, held_out, folder = examples_of(train), validation and examples_of(validation), Path(str(args.output_dir))
    note_scripts(realizer[0].config, train)
    record_run()
    train_seq2seq("realizer", *realizer, recipe, args, texts, held_out, folder, plan_format=PLAN_FORMAT)
    if args.should_save:
        write_card("realizer", [recipe.realizer], recipe, args, len(train))


def _realizer(recipe: GGPRecipe) -> tuple[str | None, tuple[Any, Any] | None]:
    """What `config.realizer` is to name, and the model and tokenizer to train, if any."""
    if recipe.realizer == "none":
        return None, None
    is_local = os.path.isdir(recipe.realizer)
    is_shipped = not is_local and recipe.realizer in checkpoint_names()
    config = AutoConfig.from_pretrained(resolve_backbone(recipe.realizer))
    if config.model_type == "dyploc" or not (config.is_encoder_decoder or config.model_type == "ggp"):
        if not (is_local or is_shipped or "/" in recipe.realizer):  # it would read as a subfolder
            raise InputError(f"realizer: expected a full Hub id, found {recipe.realizer!r}. Write it as owner/name.")
        return os.path.abspath(recipe.realizer) if is_local else recipe.realizer, None
    if config.model_type == "ggp" or (recipe.save_adapter and hasattr(config, "plan_format")):
        raise InputError(
            f"realizer: expected a backbone such as facebook/bart-base, found {recipe.realizer}. Name one."
        )
    set_dropout(config, recipe.dropout)
    return REALIZER_FOLDER, load_seq2seq(recipe.realizer, config=config, dtype="float32")


def _new_planner(recipe: GGPRecipe, rows: Rows) -> tuple[GGPPlannerModel, GGPProcessor]:
    fields = {**pick(vars(recipe), _CONFIG_FIELDS), "dropout": recipe.planner_dropout}
    if recipe.encoder == "scratch":
        texts = (text for row in rows for text in (row["title"] or "", *row["phrases"]))
        processor = GGPProcessor.from_scratch(texts, phrases_are_facts=recipe.phrases_are_facts)
        model = GGPPlannerModel(GGPConfig.from_scratch(processor.tokenizer, **fields))
    else:
        processor = GGPProcessor.from_backbone(recipe.encoder, recipe.phrases_are_facts)
        model = GGPPlannerModel.from_backbone(recipe.encoder, freeze_encoder=recipe.freeze_encoder, **fields)
    return model, processor


def _train_planner(
    model: GGPPlannerModel,
    processor: GGPProcessor,
    recipe: GGPRecipe,
    args: Seq2SeqTrainingArguments,
    train: Rows,
    validation: Rows | None,
) -> None:
    def examples_of(rows: Rows) -> PlannerExamples:
        rng = random.Random(args.seed)
        return PlannerExamples([with_bare_names(row, recipe.bare_names, rng) for row in rows], processor)

    examples = examples_of(train)
    processor.fit_graph((row["gold_plan"] for row in examples.rows), recipe.min_count).fit_everyday(train)
    vars(model.generation_config).update(plan_limits([row["gold_plan"] for row in examples.rows]))
    print(f"Training the planner with {processor.graph}.", file=sys.stderr)
    changes: dict[str, Any] = {
        "per_device_train_batch_size": recipe.planner_batch_size,
        "per_device_eval_batch_size": recipe.planner_batch_size,
        "gradient_accumulation_steps": 1,
        "learning_rate": recipe.planner_learning_rate,
        "train_sampling_strategy": "group_by_length",
    }
    if recipe.planner_epochs is not None or args.max_steps <= 0:
        changes |= {"num_train_epochs": recipe.planner_epochs or _PLANNER_EPOCHS, "max_steps": -1}
        changes |= {} if args.save_strategy == "no" else {"save_strategy": "epoch", "eval_strategy": "no"}
    planner_args = dataclasses.replace(args, **changes)
    with model.remembering_phrases():
        run_stage(
            "planner",
            planner_args,
            recipe.patience,
            model=model,
            train_dataset=examples,
            eval_dataset=None if validation is None else examples_of(validation),
            data_collator=GGPCollator(processor),
            optimizers=(_gentle_optimizer(model, planner_args) if recipe.encoder != "scratch" else None, None),
        )


def _gentle_optimizer(model: GGPPlannerModel, args: Seq2SeqTrainingArguments) -> Any:
    """The rate that suits the new layers would wreck a pretrained encoder."""
    if model.config.freeze_encoder:
        return None
    new = [weight for name, weight in model.named_parameters() if not name.startswith("encoder.")]
    groups: Any = [{"params": new}, {"params": model.encoder.parameters(), "lr": args.learning_rate / 30}]
    return torch.optim.AdamW(groups, lr=args.learning_rate, weight_decay=args.weight_decay)
