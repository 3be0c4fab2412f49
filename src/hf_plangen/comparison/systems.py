"""One system's results on the test rows, written a piece at a time."""

import itertools
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from ..baselines.prompting import Prompt
from ..corpora.journal import journal
from ..corpora.outputs import lock_path, write_rows
from ..models.generation_options import seeded
from ..pipelines.loading import AnyModel
from ..pipelines.plan_generation import PlanGenerationPipeline
from ..result import Result
from ..shipped import resolve_checkpoint
from .config import PLANNERS
from .models import REALIZER, Model
from .records import claim
from .splits import Splits, without

_ROWS_PER_PIECE = 128
# The example in a chat model's prompt is the first training row with this many items or groups.
_EXAMPLE_SIZE = 4


class SystemRun:
    def __init__(self, name: str, splits: Splits, output: Path) -> None:
        self.name, self.splits, self.config = name, splits, splits.config
        self.system, self.path = self.config.systems[name], output / "results" / f"{name}.jsonl"
        self.plans = self.system.model in PLANNERS
        trained = [self.system] * bool(self.system.model) + [REALIZER] * (self.plans and not self.config.plan_only)
        self.models = [Model(system, splits, output / "models") for system in trained]

    @property
    def options(self) -> dict[str, Any]:
        """Every system has the same search, but for its own `generation`. Retrieval has only an order to search."""
        if self.system.model == "retrieval":
            return self.config.planning | self.system.generation
        planning = {"plan_options": self.config.planning} if self.plans else {}
        if self.config.plan_only:
            return planning | {"plan_only": True} | self.system.generation
        return planning | self.config.generation | self.system.generation

    def claim(self) -> dict[str, Any]:
        system = self.system.model_dump(exclude={"label", "against", "run", "generation"})
        models = {model.kind: model.claim() for model in self.models}
        return claim(
            self.path, {"system": system, "options": self.options, "test": self.splits.settings("test"), **models}
        )

    def run(self) -> None:
        with lock_path(self.path):
            if not self.path.exists():
                self._train_and_write()

    def _train_and_write(self) -> None:
        for model in self.models:
            with lock_path(model.folder):
                model.train()
        rows = without(self.splits.rows("test", self.system.predicted_concepts), self.system.without)
        write = self._pipeline()

        def results(number: int, part: Sequence[Any]) -> list[Result]:
            with seeded(self.config.seed + number):  # one seed for each row would give every row the same draws
                return [own[0] for own in write(part, seed=None, **self.options)]

        with journal(self.path, [self.claim()]) as step:
            parts = enumerate(itertools.batched(rows, _ROWS_PER_PIECE, strict=False))
            written = (result for part in parts for result in step(partial(results, *part)))
            write_rows(list(tqdm(written, self.name, len(rows), unit="text", disable=None)), self.path)

    def _pipeline(self) -> PlanGenerationPipeline:
        main, *realizer = [str(model.folder) for model in self.models] or [resolve_checkpoint(self.system.checkpoint)]
        prompt = self.system.instruction and Prompt(self.system.instruction, [self._example()])
        return PlanGenerationPipeline(
            AnyModel.from_pretrained(main),
            realizer=next(iter(realizer), None),
            prompt=prompt or None,
            device=self.splits.device,
            # The papers' tables are of each model's own text, so nothing is replaced.
            verify=False,
            retry=False,
        )

    def _example(self) -> dict[str, Any]:
        rows = without(self.splits.rows("train"), self.system.without)
        return min(rows, key=lambda row: abs(len(row.get("items") or row["gold_plan"]) - _EXAMPLE_SIZE))
