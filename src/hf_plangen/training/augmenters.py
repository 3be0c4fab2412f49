"""Training DYPLOC's three augmenters. `hf-plangen train --task` and examples/train_augmenter.py both call this."""

import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any

from transformers import (
    AutoConfig,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    DataCollatorWithPadding,
    Seq2SeqTrainingArguments,
)

from ..augmentation import ClaimDetector, ClaimGenerator, ConceptExpander
from ..augmentation.claim_detector import LABELS
from ..augmentation.claim_generator import SAMPLING
from ..augmentation.concept_expander import MAX_CONCEPTS
from ..augmentation.item_model import AUGMENTER_FORMAT
from ..content import InputError
from ..hub.auto_loading import load_seq2seq, load_stock_model, reset_generation_config
from ..shipped import resolve_backbone
from .augmenter_examples import EXAMPLES, realised_items
from .card import write_card
from .runs import (
    Rows,
    open_run,
    option,
    run_stage,
    save_stock_model,
    seq2seq_options,
    set_dropout,
    with_lora,
)

BACKBONES = {
    ConceptExpander.task: "facebook/bart-base",
    ClaimGenerator.task: "facebook/bart-base",
    ClaimDetector.task: "google-bert/bert-base-uncased",
}


@dataclass
class AugmenterRecipe:
    """Everything else is a stock `Seq2SeqTrainingArguments` field."""

    task: str = option(ConceptExpander.task, f"One of {', '.join(BACKBONES)}.")
    backbone: str | None = option(None, "By default bart-base, or BERT for the detector. Or one to train further.")
    lora_rank: int = option(8, "0 trains every weight.")
    dropout: float | None = option(None, "Replaces the backbone's dropout rates.")
    patience: int = option(3, "Stop after this many evaluations with no better validation loss.")
    resume: bool = option(False, "Go on from the last checkpoint in the output folder.")
    save_adapter: bool = option(False, "Save only the LoRA weights and a new head, over the named backbone.")


def train_augmenter(
    recipe: AugmenterRecipe, args: Seq2SeqTrainingArguments, train: Rows, validation: Rows | None = None
) -> None:
    """Train on prepared rows, or the detector on rows of `text` and `label`, and save in `args.output_dir`."""
    if recipe.task not in BACKBONES:
        raise InputError(f"task: expected one of {', '.join(BACKBONES)}, found {recipe.task!r}. Choose one.")
    record_run = open_run(recipe, args, train, validation is not None)
    backbone = resolve_backbone(recipe.backbone or BACKBONES[recipe.task])
    config = AutoConfig.from_pretrained(backbone)
    if recipe.save_adapter and (hasattr(config, "base_model") or not recipe.lora_rank):
        raise InputError("save_adapter: expected LoRA over a whole checkpoint. Set lora_rank, or save it whole.")
    set_dropout(config, recipe.dropout)
    classifies = recipe.task == ClaimDetector.task
    model, tokenizer, new = _classifier(backbone, config) if classifies else _writer(backbone, config, recipe.task)
    examples = EXAMPLES[recipe.task](train, tokenizer, config, args.seed)
    held_out = None if validation is None else EXAMPLES[recipe.task](validation, tokenizer, config, args.seed)
    print(f"Training a {recipe.task}: {len(examples):,} examples from {len(train):,} rows.", file=sys.stderr)
    if recipe.task == ConceptExpander.task:
        counts = (len(item.expanded_concepts) for _, item, _ in realised_items(train))
        model.config.concepts_per_item = min(round(mean(filter(None, counts))), MAX_CONCEPTS)
    record_run()
    if recipe.lora_rank:
        model = with_lora(model, recipe.lora_rank, trained_whole=new)
    data = {"data_collator": DataCollatorWithPadding(tokenizer)} if classifies else seq2seq_options(model, tokenizer)
    data |= {"train_dataset": examples, "eval_dataset": held_out}
    if run_stage(recipe.task, args, recipe.patience, model=model, **data).is_world_process_zero():
        write_card(recipe.task, [backbone], recipe, args, len(train))
        save_stock_model(model, tokenizer, Path(str(args.output_dir)), backbone if recipe.save_adapter else None)


def _classifier(backbone: str, config: Any) -> tuple[Any, Any, list[str] | None]:
    """The model, its tokenizer, and the modules that the backbone had no weights for."""
    config.id2label, config.label2id = dict(enumerate(LABELS)), {label: index for index, label in enumerate(LABELS)}
    if hasattr(config, "base_model"):
        return *load_stock_model(AutoModelForSequenceClassification, backbone, config), None
    model, info = AutoModelForSequenceClassification.from_pretrained(
        backbone, config=config, dtype="float32", ignore_mismatched_sizes=True, output_loading_info=True
    )
    new = {*info["missing_keys"], *(name for name, *_ in info["mismatched_keys"])}
    return model, AutoTokenizer.from_pretrained(backbone), sorted({name.rpartition(".")[0] for name in new}) or None


def _writer(backbone: str, config: Any, task: str) -> tuple[Any, Any, None]:
    if not config.is_encoder_decoder or config.model_type == "dyploc":
        raise InputError(f"backbone: expected BART or T5 for a {task}, found a {config.model_type} model. Name one.")
    model, tokenizer = load_seq2seq(backbone, config)
    model.config.augmenter, model.config.augmenter_format = task, AUGMENTER_FORMAT
    reset_generation_config(model, **SAMPLING if task == ClaimGenerator.task else {})
    return model, tokenizer, None
