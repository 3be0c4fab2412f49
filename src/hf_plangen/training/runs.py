"""What every training run shares: its output folder, its resumable stages on the stock Trainer, and LoRA."""

import contextlib
import dataclasses
import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from peft import LoraConfig, PeftModel, get_peft_model
from torch import Tensor, nn
from transformers import (
    DataCollatorForSeq2Seq,
    EarlyStoppingCallback,
    PreTrainedConfig,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
    TrainerCallback,
    TrainerState,
    set_seed,
)
from transformers.pytorch_utils import Conv1D
from transformers.utils.hub import resolve_revision

from ..content import InputError
from ..corpora.files import read_rows
from ..corpora.outputs import write_rows
from ..hub.adapter_checkpoint import save_adapter_checkpoint
from ..models.padding import IGNORE_INDEX
from ..text.languages import detect_foreign_language
from ..text.scripts import main_scripts
from .lean_lora import LeanLoraLinear

Rows = Sequence[Mapping[str, Any]]

_RECIPE_FILE = "stages/recipe.json"
_SUMMARY_FILE = "summary.json"
_DROPOUT_FIELDS = (
    "dropout",
    "attention_dropout",
    "activation_dropout",
    "dropout_rate",
    "hidden_dropout_prob",
    "attention_probs_dropout_prob",
    "attn_pdrop",
    "embd_pdrop",
    "resid_pdrop",
)


def option(default: Any, description: str) -> Any:
    return dataclasses.field(default=default, metadata={"help": description})


def open_run(recipe: Any, args: Seq2SeqTrainingArguments, train: Rows, validates: bool) -> Callable[[], None]:
    """Check that the output folder is new, or holds the run that `recipe` resumes, and seed the run.

    Returns:
        What claims the folder. Call it after loading, so that a mistyped model leaves nothing behind.
    """
    output, identity = Path(str(args.output_dir)), _identity(recipe, train)
    _check_arguments(args, validates)
    _check_output(output, identity, recipe.resume)
    args.distributed_state.wait_for_everyone()  # every process checks the folder before one writes to it
    set_seed(args.seed)
    return lambda: write_rows([identity], output / _RECIPE_FILE) if args.should_save else None


def run_stage(
    stage: str,
    args: Seq2SeqTrainingArguments,
    patience: int,
    callbacks: Sequence[TrainerCallback] = (),
    **trainer_options: Any,
) -> Seq2SeqTrainer:
    """Train in a subfolder of the output, from its last save if it has one."""
    folder = Path(str(args.output_dir), "stages", stage)
    changes: dict[str, Any] = {"output_dir": str(folder)}
    callbacks = list(callbacks)
    if trainer_options.get("eval_dataset") is not None:
        callbacks.append(EarlyStoppingCallback(patience))
        if args.eval_strategy == "no":
            changes |= {"eval_strategy": args.save_strategy, "eval_steps": args.save_steps}
        changes |= {
            "load_best_model_at_end": True,
            "metric_for_best_model": "loss",
            "greater_is_better": False,
            "restore_callback_states_from_checkpoint": True,
        }
    trainer = Seq2SeqTrainer(args=dataclasses.replace(args, **changes), callbacks=callbacks, **trainer_options)
    last, state = _last_whole_save(folder)
    if state is not None and _is_over(state, args):
        # Trainer would take one more step before it noticed.
        trainer._load_from_checkpoint(str(state.best_model_checkpoint or last))
    else:
        trainer.train(resume_from_checkpoint=last)
        state = trainer.state
    # Only a state that has just trained holds the mean training loss.
    if args.should_save and (state is trainer.state or not (folder / _SUMMARY_FILE).exists()):
        write_rows([_summary(state, args)], folder / _SUMMARY_FILE)
    return trainer


def _last_whole_save(folder: Path) -> tuple[str | None, TrainerState | None]:
    """Trainer writes its state last, so a save that a kill cut short has none."""
    for save in sorted(folder.glob("checkpoint-*"), key=lambda save: int(save.name.rpartition("-")[2]), reverse=True):
        with contextlib.suppress(FileNotFoundError, json.JSONDecodeError):
            return str(save), TrainerState.load_from_json(str(save / "trainer_state.json"))
    return None, None


def _is_over(state: TrainerState, args: Seq2SeqTrainingArguments) -> bool:
    callbacks: Any = state.stateful_callbacks
    control = callbacks.get("TrainerControl", {}).get("args", {})
    stopped_early = control.get("should_training_stop") and state.global_step < state.max_steps
    return bool(stopped_early) or 0 < args.max_steps <= state.global_step


def _summary(state: TrainerState, args: Seq2SeqTrainingArguments) -> dict[str, Any]:
    def logged(name: str) -> list[float]:
        return [round(entry[name], 4) for entry in state.log_history if name in entry]

    return {
        "steps": state.global_step,
        "batch_size": args.train_batch_size * args.gradient_accumulation_steps * args.world_size,
        "learning_rate": args.learning_rate,
        "training_loss": next(reversed(logged("loss") or logged("train_loss")), None),
        "validation_losses": logged("eval_loss"),
    }


def stage_summaries(output: Path) -> dict[str, dict[str, Any]]:
    """How each finished stage of a run went."""
    return {path.parent.name: read_rows(path)[0][1] for path in sorted(output.glob(f"stages/*/{_SUMMARY_FILE}"))}


def seq2seq_options(model: Any, tokenizer: Any) -> dict[str, Any]:
    """For `run_stage`. BART's own loss is each batch's mean, which accumulation or a second process changes."""

    def loss(outputs: Any, labels: Tensor, num_items_in_batch: Tensor | None = None) -> Tensor:
        total = nn.functional.cross_entropy(outputs["logits"].flatten(0, 1).float(), labels.flatten(), reduction="sum")
        return total / ((labels != IGNORE_INDEX).sum() if num_items_in_batch is None else num_items_in_batch)

    return {"data_collator": DataCollatorForSeq2Seq(tokenizer, model), "compute_loss_func": loss}


def with_lora(model: Any, rank: int, within: str = "", trained_whole: list[str] | None = None) -> Any:
    """LoRA on every linear layer of the submodule `within`, but for the output layer."""
    names = {
        name.rpartition(".")[2]
        for name, module in model.get_submodule(within).named_modules()
        if isinstance(module, nn.Linear | Conv1D) and module is not model.get_output_embeddings()
    }
    targets = (within and rf"{within}\.") + rf".*\.({'|'.join(sorted(names))})"
    transposed = any(isinstance(module, Conv1D) for module in model.modules())  # GPT-2's linear layers
    lora = LoraConfig(
        r=rank, lora_alpha=2 * rank, target_modules=targets, modules_to_save=trained_whole, fan_in_fan_out=transposed
    )
    if all(type(module) is nn.Linear for module in model.modules() if isinstance(module, nn.Linear)):  # none quantised
        lora._register_custom_module({nn.Linear: LeanLoraLinear})
    return get_peft_model(model, lora)


def save_stock_model(model: Any, tokenizer: Any, folder: Path, adapter_over: str | None) -> None:
    """A whole checkpoint, or an adapter checkpoint over the backbone of that name."""
    if adapter_over is not None:
        save_adapter_checkpoint(model, None, folder, *pinned(adapter_over))
    else:
        (model.merge_and_unload() if isinstance(model, PeftModel) else model).save_pretrained(folder)
        tokenizer.save_pretrained(folder)


def note_scripts(config: PreTrainedConfig, rows: Rows) -> None:
    """Record which scripts the model has learned to write, and that it may know more than English."""
    if getattr(config, "languages", None) and any(detect_foreign_language(row["text"] or "") for row in rows):
        config.languages = None
    config.scripts = sorted(
        {*(getattr(config, "scripts", None) or ()), *main_scripts(row["text"] or "" for row in rows)}
    )


def set_dropout(config: PreTrainedConfig, rate: float | None) -> None:
    if rate is not None:
        config.update({name: rate for name in _DROPOUT_FIELDS if hasattr(config, name)})


def pinned(backbone: str) -> tuple[str, str | None]:
    """The name and the commit under which an adapter checkpoint finds this backbone again."""
    if os.path.isdir(backbone):
        return os.path.abspath(backbone), None
    revision = resolve_revision(backbone, None)
    return backbone, getattr(revision, "resolved", revision)


def _check_arguments(args: Seq2SeqTrainingArguments, validates: bool) -> None:
    if args.resume_from_checkpoint:
        raise InputError(
            "resume_from_checkpoint: expected it unset, since each stage has its own saves. Pass --resume."
        )
    if args.push_to_hub:
        raise InputError("push_to_hub: expected it unset, since it would push a stage. Upload the output folder.")
    if validates and args.save_strategy not in ("steps", "epoch"):
        raise InputError('save_strategy: expected "steps" or "epoch", to keep the best weights. Choose one.')


def _identity(recipe: Any, train: Rows) -> dict[str, Any]:
    """What a resumed run must share with the run that it continues."""
    checksum = hashlib.sha256()
    for row in train:
        checksum.update(json.dumps(row, default=str).encode())
    fields = dataclasses.asdict(recipe) | {"the training rows' checksum": checksum.hexdigest()[:12]}
    return {name: value for name, value in fields.items() if name not in ("patience", "resume", "save_adapter")}


def _check_output(output: Path, identity: dict[str, Any], resume: bool) -> None:
    if not output.exists() or (output.is_dir() and not any(output.iterdir())):
        return
    if not (output / _RECIPE_FILE).is_file():
        raise InputError(f"{output}: expected a new folder or a run to resume, found other files. Name another folder.")
    if not resume:
        raise InputError(f"{output}: expected a new folder, found an earlier run. Pass --resume, or name another.")
    earlier = json.loads((output / _RECIPE_FILE).read_text(encoding="utf-8"))
    for name, value in identity.items():
        if earlier.get(name, value) != value:
            raise InputError(
                f"{output}: expected {name} to be {earlier[name]!r}, as in the run to resume, found {value!r}. "
                "Repeat that run's rows and options, or name another folder."
            )
