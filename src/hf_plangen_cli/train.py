"""`hf-plangen train`."""

import contextlib
import enum
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
lazy import torch
lazy from transformers import Seq2SeqTrainingArguments

lazy from hf_plangen.content import InputError
lazy from hf_plangen.corpora.outputs import lock_path
lazy from hf_plangen.shipped import resolve_backbone
lazy from hf_plangen.training.augmenter_examples import read_for
lazy from hf_plangen.training.augmenters import AugmenterRecipe, train_augmenter
lazy from hf_plangen.training.dyploc import DyplocRecipe, train_dyploc
lazy from hf_plangen.training.examples import is_for_ggp, read_prepared
lazy from hf_plangen.training.ggp import GGPRecipe, train_ggp

from .options import in_panel

_dyploc, _ggp = partial(in_panel, "For DYPLOC"), partial(in_panel, "For GGP")


class Task(enum.StrEnum):
    DYPLOC = "dyploc"
    GGP = "ggp"
    CONCEPT_EXPANDER = "concept-expander"
    CLAIM_GENERATOR = "claim-generator"
    CLAIM_DETECTOR = "claim-detector"


def train(
    files: Annotated[list[Path], typer.Argument(help="Prepared rows. For the detector, rows of text and label.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the checkpoint.")],
    validation: Annotated[Path | None, typer.Option(help="Prepared rows for early stopping.")] = None,
    task: Annotated[Task | None, typer.Option(help="By default dyploc or ggp, as the rows are.")] = None,
    backbone: Annotated[
        str | None,
        typer.Option(
            "--backbone",
            "--realizer",
            help="By default bart-base, or BERT for the detector. DYPLOC also takes a decoder-only LM or a checkpoint. "
            "GGP trains only BART and T5, and takes none.",
        ),
    ] = None,
    encoder: Annotated[str | None, _ggp("The phrase encoder, or scratch. By default all-MiniLM-L6-v2.")] = None,
    train_encoder: Annotated[bool, _ggp("Tune a pretrained phrase encoder too.", "--train-encoder")] = False,
    planner_epochs: Annotated[float | None, _ggp("By default 8, or --max-steps.", min=0.001)] = None,
    use_input_order: Annotated[bool, _ggp("Let the planner see the input's order.", "--use-input-order")] = False,
    keywords: Annotated[bool, _ggp("The phrases are no facts, so none counts as invented.", "--keywords")] = False,
    lora_rank: Annotated[int, typer.Option(min=0, help="0 trains every weight.")] = 16,
    plan_by_sentence: Annotated[bool, _dyploc("Faster, on a decoder-only LM.", "--plan-by-sentence")] = False,
    sentence_steps: Annotated[int, _dyploc("Cheap steps on single sentences first.", min=0)] = 0,
    epochs: Annotated[float, typer.Option(min=0.001)] = 3,
    max_steps: Annotated[int | None, typer.Option(min=1, help="Replaces --epochs.")] = None,
    batch_size: Annotated[int | None, typer.Option(min=1, help="By default 3 texts a step, or 32 items.")] = None,
    learning_rate: Annotated[float | None, typer.Option(help="By default 5e-4 with LoRA, else 5e-5.")] = None,
    save_steps: Annotated[int, typer.Option(min=1, help="Steps between saves, and between evaluations.")] = 100,
    seed: int = 42,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the last save in the output folder.")] = False,
) -> None:
    """Train DYPLOC, GGP, or one of DYPLOC's augmenters. The scripts in examples/ take more options."""
    augments = task not in (None, Task.DYPLOC, Task.GGP)
    for_ggp = None if task is None else task is Task.GGP
    read = partial(read_for, str(task)) if augments else partial(read_prepared, for_ggp=for_ggp)
    rows = read(files)
    held_out = None if validation is None else read([validation])
    task = task or (Task.GGP if is_for_ggp(rows[0]) else Task.DYPLOC)
    if held_out is not None and not augments and is_for_ggp(held_out[0]) != is_for_ggp(rows[0]):
        raise InputError(f"{validation}: expected rows for {task}, found the other method's. Prepare both files alike.")
    planning = (encoder, train_encoder, planner_epochs, use_input_order, keywords)
    for other, given in ((Task.GGP, planning), (Task.DYPLOC, (plan_by_sentence, sentence_steps))):
        if any(given) and task is not other:
            raise InputError(f"expected options for {task}, found one for {other.name}. See --help.")
    batch_size = batch_size or (32 if augments else 3)
    if augments:
        run = partial(train_augmenter, AugmenterRecipe(task.value, backbone, lora_rank, resume=resume))
    elif task is Task.GGP:
        plans = GGPRecipe(
            encoder=encoder or GGPRecipe.encoder,
            freeze_encoder=not train_encoder,
            use_input_order=use_input_order,
            phrases_are_facts=not keywords,
            planner_epochs=planner_epochs,
            realizer=backbone or GGPRecipe.realizer,
            lora_rank=lora_rank,
            resume=resume,
        )
        run = partial(train_ggp, plans)
    else:
        recipe = DyplocRecipe(
            backbone=resolve_backbone(backbone or DyplocRecipe.backbone),
            lora_rank=lora_rank,
            plan_level="sentence" if plan_by_sentence else None,
            sentence_steps=sentence_steps,
            resume=resume,
        )
        run = partial(train_dyploc, recipe)
    args = Seq2SeqTrainingArguments(
        output_dir=str(output),
        num_train_epochs=epochs,
        max_steps=max_steps or -1,
        per_device_train_batch_size=batch_size,
        per_device_eval_batch_size=batch_size,
        learning_rate=learning_rate or (5e-4 if lora_rank else 5e-5),
        warmup_steps=0.05,
        save_steps=save_steps,
        save_total_limit=2,
        logging_steps=10,
        dataloader_pin_memory=torch.accelerator.is_available(),
        seed=seed,
    )
    # The processes of one distributed run share its directory, and the first holds the lock.
    lock = lock_path(output) if args.should_save else contextlib.nullcontext()
    with lock, contextlib.redirect_stdout(sys.stderr):  # Trainer prints its progress to stdout
        run(args, rows, held_out)
    print(output)
