"""The models that a comparison trains. Systems that differ only at inference share one."""

import dataclasses
import math
import re
from pathlib import Path
from typing import Any

import torch
from transformers import Seq2SeqTrainingArguments

from ..corpora.files import read_rows
from ..corpora.outputs import write_rows
from ..training.baselines import BaselineRecipe, train_baseline
from ..training.dyploc import DyplocRecipe, train_dyploc
from ..training.ggp import GGPRecipe, train_ggp, train_realizer
from ..training.runs import stage_summaries
from .config import PLANNERS, System, check_choice
from .records import claim
from .splits import Splits, without

REALIZER = System(model="realizer")
_SUMMARY_FILE = "training.json"


class Model:
    def __init__(self, system: System, splits: Splits, folder: Path) -> None:
        self.kind, self.splits, self.training = str(system.model), splits, splits.config.training
        self.without = sorted(system.without) if system.retrain else []
        changes = [f"{key}-{value}" for key, value in sorted(system.recipe.items())]
        name = "-".join([self.kind, *changes, *(f"without-{part}" for part in self.without)])
        self.folder = folder / re.sub(r"[^\w.-]+", "-", name.lower())
        self.is_planner = self.kind in (*PLANNERS, "retrieval")
        self.train_function, recipe = self._recipe()
        for key in system.recipe:
            check_choice(f"the recipe of {self.kind}", key, dataclasses.asdict(recipe))
        self.recipe = dataclasses.replace(recipe, **system.recipe)

    def _recipe(self) -> tuple[Any, Any]:
        own = self.training
        # No model stops early, or they would not have seen as many examples.
        shared: dict[str, Any] = {"patience": own.evaluations + 1, "resume": True}
        writing = shared | own.model_dump(include={"lora_rank", "dropout", "max_target_tokens"})
        if self.kind == "dyploc":
            return train_dyploc, DyplocRecipe(own.backbone, item_noise=False, **writing)
        if self.kind == "realizer":
            return train_realizer, GGPRecipe(realizer=own.backbone, **writing)
        if self.kind == "ggp":
            rates: dict[str, Any] = own.model_dump(include={"planner_batch_size", "planner_learning_rate"})
            return train_ggp, GGPRecipe(own.encoder, realizer="none", **rates, **shared)
        if self.is_planner:
            return train_baseline, BaselineRecipe(self.kind, encoder=own.encoder, **shared)
        return train_baseline, BaselineRecipe(self.kind, own.backbone, **writing)

    def _arguments(self) -> dict[str, Any]:
        own, prefix = self.training, "planner_" * self.is_planner
        examples, batch_size, rate = (
            getattr(own, prefix + name) for name in ("examples", "batch_size", "learning_rate")
        )
        interval = math.ceil(examples / batch_size / own.evaluations)
        return {
            "max_steps": interval * own.evaluations,
            "save_steps": interval,
            "per_device_train_batch_size": batch_size,
            "per_device_eval_batch_size": batch_size,
            "learning_rate": rate,
            "warmup_steps": 0.05,
            "weight_decay": 0.05 * self.is_planner,
            "fp16": own.mixed_precision == "fp16" and not self.is_planner,
            "bf16": own.mixed_precision == "bf16" and not self.is_planner,
            "seed": self.splits.config.seed,
        }

    def claim(self) -> dict[str, Any]:
        data = {split: self.splits.settings(split) for split in ("train", "validation")}
        settings = {"recipe": dataclasses.asdict(self.recipe), "arguments": self._arguments(), "data": data}
        return claim(self.folder, settings)

    @property
    def summary(self) -> dict[str, Any] | None:
        """How its training went, once that is over."""
        path = self.folder / _SUMMARY_FILE
        return read_rows(path)[0][1] if path.exists() else None

    def train(self) -> None:
        if self.summary is not None:
            return
        rows = [without(self.splits.rows(split), self.without) for split in ("train", "validation")]
        self.claim()
        args = Seq2SeqTrainingArguments(
            str(self.folder),
            save_total_limit=1,
            logging_steps=0.05,
            use_cpu=self.splits.device == "cpu",
            dataloader_pin_memory=self.splits.device != "cpu" and torch.accelerator.is_available(),
            **self._arguments(),
        )
        self.train_function(self.recipe, args, *rows)
        stages = stage_summaries(self.folder).values()
        summary = {
            "examples": sum(stage["steps"] * stage["batch_size"] for stage in stages),
            "validation_losses": [loss for stage in stages for loss in stage["validation_losses"]],
        }
        write_rows([summary], self.folder / _SUMMARY_FILE)
