"""A comparison's config file."""

import difflib
import reprlib
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError, model_validator

from ..baselines import planners
from ..content import InputError
from ..corpora.lines import read_lines

CONFIGS = Path(__file__).parent / "configs"

MODELS = {
    "dyploc": ("dyploc", "seq2seq", "seq2seq-full", "retrieval"),
    "ggp": ("ggp", "no-planner", "random", "step-by-step", "dualenc"),
}
PLANNERS = ("ggp", *planners.PLANNERS)

Files = Annotated[list[str], Field(min_length=1)]
Part = Literal["entities", "concepts", "expanded_concepts", "claim"]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class Data(_Section):
    train: Files = ["train.jsonl.gz"]
    validation: Files = ["validation.jsonl.gz"]
    test: Files = ["test.jsonl.gz"]
    format: str | None = None
    train_rows: PositiveInt | None = None
    validation_rows: PositiveInt | None = None
    test_rows: Annotated[int, Field(ge=2)] | None = None
    max_words: PositiveInt | None = None
    claims: bool = False
    bare_names: bool = False
    title_key: str | None = None


class Training(_Section):
    examples: PositiveInt = 3000
    batch_size: PositiveInt = 3
    learning_rate: PositiveFloat = 5e-4
    backbone: str = "facebook/bart-base"
    lora_rank: Annotated[int, Field(ge=0)] = 16
    dropout: Annotated[float, Field(ge=0, lt=1)] | None = None
    max_target_tokens: PositiveInt = 200
    planner_examples: PositiveInt = 40_000
    planner_batch_size: PositiveInt = 32
    planner_learning_rate: PositiveFloat = 1.5e-3
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    evaluations: PositiveInt = 4
    mixed_precision: Literal["no", "fp16", "bf16"] = "no"


class System(_Section):
    label: str | None = None
    model: str | None = None
    checkpoint: str | None = None
    recipe: dict[str, Any] = {}
    instruction: str | None = None
    without: list[Part] = []
    retrain: bool = False
    predicted_concepts: bool = False
    generation: dict[str, Any] = {}
    against: str | None = None
    run: bool = True

    @property
    def is_run(self) -> bool:
        return self.run and (self.model or self.checkpoint) is not None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.model and self.checkpoint:
            raise ValueError("expected a model to train or a checkpoint, found both. Remove one")
        if self.instruction and not self.checkpoint:
            raise ValueError("expected a chat model as the checkpoint for this instruction, found none. Name one")
        if (self.recipe or self.retrain) and not self.model:
            raise ValueError("expected a model to train with a recipe or retrain, found none. Name one")
        return self


class Comparison(_Section):
    """docs/comparisons.md describes each field."""

    method: Literal["dyploc", "ggp"]
    metrics: Annotated[list[str], Field(min_length=1)]
    seed: Annotated[int, Field(ge=0)] = 0
    plan_only: bool = False
    data: Data = Data()
    training: Training = Training()
    generation: dict[str, Any] = {}
    planning: dict[str, Any] = {}
    systems: dict[Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]*$")], System]
    published: dict[str, dict[str, float]] = {}

    @model_validator(mode="after")
    def _names_are_known(self) -> Self:
        for name, system in self.systems.items():
            check_choice(f"systems.{name}.model", system.model, MODELS[self.method])
            check_choice(f"systems.{name}.against", system.against, [other for other in self.systems if other != name])
            if self.method == "ggp" and (system.without or system.predicted_concepts):
                raise ValueError(f"systems.{name}: expected no change to items, since GGP has none. Remove it")
        for name in self.published:
            check_choice("published", name, self.systems)
        if not any(system.is_run for system in self.systems.values()):
            raise ValueError('systems: expected one to run, found none. Give one a model, such as "dyploc" or "ggp"')
        return self


def check_choice(place: str, name: str | None, known: Any) -> None:
    if name is not None and name not in known:
        guess = difflib.get_close_matches(name, list(known), n=1)
        cure = f"Write {guess[0]!r}" if guess else "Choose one"
        raise InputError(f"{place}: expected one of {', '.join(known)}, found {name!r}. {cure}")


def read_config(source: str | Path) -> Comparison:
    """From a TOML file, or the name of a shipped one."""
    try:
        return Comparison.model_validate(_fields(source, Path(), ()))
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        if problem["type"] == "value_error":
            message = str(problem["ctx"]["error"])
        elif problem["type"] in ("extra_forbidden", "missing"):
            found = "none. Add it" if problem["type"] == "missing" else "an unknown one. Check its spelling"
            message = f"expected a setting of docs/comparisons.md, found {found}"
        else:
            message = f"{problem['msg'].replace('Input should be', 'expected')}, found {reprlib.repr(problem['input'])}"
        raise InputError(f"{source}: {place}{': ' * bool(place)}{message}.") from None


def _fields(source: str | Path, folder: Path, extending: tuple[Path, ...]) -> dict[str, Any]:
    if not (path := folder / source).is_file() and path.suffix != ".toml":
        check_choice("config", str(source), sorted(config.stem for config in CONFIGS.glob("*.toml")))
        path = CONFIGS / f"{source}.toml"
    if path.resolve() in extending:
        raise InputError(f"{path}: expected it to extend another config, found that it extends itself. Break the loop.")
    try:
        fields = tomllib.loads("".join(line for _, line in read_lines(path)))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: expected TOML, found a mistake: {error}. Fix it.") from None
    if (base := fields.pop("extends", None)) is None:
        return fields
    return _merged(_fields(str(base), path.parent, (*extending, path.resolve())), fields)


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}
