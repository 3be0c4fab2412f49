"""Training DYPLOC on the stock Seq2SeqTrainer. `hf-plangen train` and examples/train_dyploc.py both call this."""

import dataclasses
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from peft import PeftModel
from transformers import AutoConfig, Seq2SeqTrainer, Seq2SeqTrainingArguments, TrainerCallback, TrainerState

from ..content import InputError
from ..hub.adapter_checkpoint import pick, save_adapter_checkpoint
from ..hub.pinned_backbones import resolve_base_model
from ..models.dyploc.collator import DyplocCollator
from ..models.dyploc.configuration_dyploc import DyplocConfig
from ..models.dyploc.modeling_dyploc import DyplocForConditionalGeneration
from ..models.dyploc.processing_dyploc import DyplocProcessor
from .card import write_card
from .examples import TrainingExamples
from .noise import SHORT_ITEMS, ItemNoise
from .runs import Rows, note_scripts, open_run, option, pinned, run_stage, set_dropout, with_lora


@dataclass
class DyplocRecipe:
    """What is particular to DYPLOC. Everything else is a stock `Seq2SeqTrainingArguments` field."""

    backbone: str = option("facebook/bart-base", "A decoder-only LM, BART, T5, or a DYPLOC checkpoint.")
    lora_rank: int = option(16, "0 trains every weight.")
    plan_level: str | None = option(None, '"sentence" scores items once a sentence: faster, for decoder-only LMs.')
    plan_hidden_size: int | None = option(None, "The width of a new plan scorer. By default the backbone's.")
    prompt_template: str | None = option(None, "For a decoder-only LM: a string with {title}, {text} and {item}.")
    keep_item_prompts: bool | None = option(None, "Keep each item's prompt in the text: one causal sequence.")
    planner: str | None = option(None, "A GGP checkpoint that orders the items. The plan scorer is then not trained.")
    sentence_steps: int = option(0, "Steps on single sentences first, which cost less than whole texts.")
    sentence_batch_size: int = option(16, "Sentences in each of those steps, on each device.")
    max_items: int = option(10, "A longer text is split into windows of at most this many items.")
    max_target_tokens: int = option(200, "Likewise, of whole sentences that fit in this many tokens.")
    item_noise: bool = option(True, "Shuffle, drop and join concepts, and add draft claims, anew in each epoch.")
    short_items: bool = option(False, "With item_noise, keep only a few keywords an item, and all its names.")
    dropout: float | None = option(None, "Replaces the backbone's dropout rates.")
    patience: int = option(3, "Stop after this many evaluations with no better validation loss.")
    resume: bool = option(False, "Go on from the last checkpoint in the output folder.")
    save_adapter: bool = option(False, "Save only the LoRA weights and the plan scorer, over the named backbone.")


class _FreshNoise(TrainerCallback):
    def __init__(self, examples: TrainingExamples) -> None:
        self.examples = examples

    def on_epoch_begin(self, args: Any, state: TrainerState, control: Any, **kwargs: Any) -> None:
        self.examples.epoch = int(state.epoch or 0)


def add_lora(model: DyplocForConditionalGeneration, rank: int) -> Any:
    """LoRA on every linear layer of the backbone but its output layer. The plan scorer is new, so it trains whole."""
    return with_lora(model, rank, "backbone", ["plan_scorer"])


def train_dyploc(
    recipe: DyplocRecipe, args: Seq2SeqTrainingArguments, train: Rows, validation: Rows | None = None
) -> None:
    """Train on prepared rows, and save a checkpoint in `args.output_dir`.

    With `validation`, each save is also an evaluation, training stops early, and the best weights are kept.
    """
    output = Path(str(args.output_dir))
    record_run = open_run(recipe, args, train, validation is not None)
    config = AutoConfig.from_pretrained(recipe.backbone)
    base_model = getattr(config, "base_model", None)
    base = base_model and resolve_base_model(base_model, recipe.backbone, {}), getattr(config, "base_revision", None)
    model, processor = _starting_point(recipe, config)
    note_scripts(model.config.get_text_config(), train)
    record_run()
    if recipe.lora_rank and not isinstance(model, PeftModel):
        model = add_lora(model, recipe.lora_rank)
    if recipe.sentence_steps:
        sentence_args = dataclasses.replace(
            args,
            max_steps=recipe.sentence_steps,
            per_device_train_batch_size=recipe.sentence_batch_size,
            per_device_eval_batch_size=recipe.sentence_batch_size,
            gradient_accumulation_steps=1,
            lr_scheduler_type="constant_with_warmup",
        )
        _run_stage("sentences", model, processor, recipe, sentence_args, train, validation)
    trainer = _run_stage("texts", model, processor, recipe, args, train, validation)
    if not trainer.is_world_process_zero():
        return
    model.note_training()
    write_card("dyploc", [base[0] or recipe.backbone], recipe, args, len(train))
    if recipe.save_adapter:
        with model.copy_parts(output):
            save_adapter_checkpoint(model, processor, output, *base if base[0] else pinned(recipe.backbone))
    else:
        processor.save_pretrained(str(output))
        (model.merge_and_unload() if recipe.lora_rank else model).save_pretrained(output)


def _starting_point(recipe: DyplocRecipe, config: Any) -> tuple[Any, DyplocProcessor]:
    is_trained = isinstance(config, DyplocConfig)
    if recipe.save_adapter and ((is_trained and not config.base_model) or not recipe.lora_rank):
        raise InputError(
            "save_adapter: expected LoRA, over a backbone or an adapter checkpoint. Set lora_rank, or save it whole."
        )
    set_dropout(config.get_text_config(), recipe.dropout)
    fields = pick(vars(recipe), ("plan_level", "plan_hidden_size", "keep_item_prompts", "planner"))
    if recipe.planner is not None:
        fields["scorer"] = "planner"
    template = pick(vars(recipe), ("prompt_template",))
    if not is_trained:
        model = DyplocForConditionalGeneration.from_backbone(recipe.backbone, config=config, **fields)
        return model, DyplocProcessor.from_backbone(recipe.backbone, **template)
    if recipe.plan_hidden_size is not None:
        raise InputError("plan_hidden_size: expected it unset, since this checkpoint has its scorer. Remove it.")
    config = DyplocConfig.from_dict(config.to_dict() | fields)
    if recipe.save_adapter:  # its own adapter trains on, at its own rank
        model = DyplocForConditionalGeneration.with_unmerged_adapter(recipe.backbone, config)
    else:
        model = DyplocForConditionalGeneration.from_pretrained(recipe.backbone, config=config, dtype="float32")
    return model, DyplocProcessor.from_pretrained(recipe.backbone, **template)


def _run_stage(
    stage: str,
    model: Any,
    processor: DyplocProcessor,
    recipe: DyplocRecipe,
    args: Seq2SeqTrainingArguments,
    train: Rows,
    validation: Rows | None,
) -> Seq2SeqTrainer:
    def examples_of(rows: Rows, noise: ItemNoise | None) -> TrainingExamples:
        return TrainingExamples(
            rows,
            processor,
            max_items=recipe.max_items,
            max_target_tokens=recipe.max_target_tokens,
            single_sentences=stage == "sentences",
            noise=noise,
            seed=args.seed,
        )

    noise = SHORT_ITEMS if recipe.short_items else ItemNoise()
    examples = examples_of(train, noise if recipe.item_noise else None)
    print(f"Training on {stage}: {examples.describe()}.", file=sys.stderr)
    return run_stage(
        stage,
        args,
        recipe.patience,
        [_FreshNoise(examples)],
        model=model,
        train_dataset=examples,
        eval_dataset=None if validation is None else examples_of(validation, None),
        data_collator=DyplocCollator(processor, loss_only=True),
    )
