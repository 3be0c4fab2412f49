"""`pipeline("plan-generation")`."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import torch
from torch import nn
from torch.utils.data import Dataset
from transformers import Pipeline

from ..acceleration import check_precision
from ..augmentation import ClaimGenerator, ConceptExpander
from ..backends.selection import check_backend_name
from ..baselines.prompting import Prompt
from ..baselines.retrieval import RetrievalWriter
from ..baselines.whole_text import WholeTextWriter
from ..content import InputError, Outline
from ..hub.adapter_checkpoint import ACCESS_OPTIONS, pick
from ..hub.training_text import TrainingTextGuardMixin
from ..key_phrases import KeyPhrases
from ..models.generation_options import stated_options
from ..realization.parts import load_planner, load_writer, locate, writer_for
from ..realization.planner import Planner
from ..realization.writers import Writer
from ..result import Result
from ..shipped import checkpoint
from ..verification.entailment import EntailmentModel, load_default_entailment_model
from .jobs import Job, prepare_job
from .loading import main_part
from .running import is_watched, run_jobs

TASK = "plan-generation"

_TEXTS_AT_ONCE = 16
_PLANS_AT_ONCE = 512
_AUGMENTERS: dict[str, Any] = {"expander": ConceptExpander, "claim_generator": ClaimGenerator}
_INPUT_OPTIONS = ("order", "rewrite", "instruction", "reorder")
_READ_EARLY = (
    *_INPUT_OPTIONS,
    *("selection", "plan_only", "cover_all", "return_graph_attention", "require_phrases", "verify", "backend"),
)
# The pipeline's own. Every other option is for the writer.
_STAGE_OPTIONS = ("plan_only", "cover_all", "plan_options", "return_graph_attention", "expand", "verify", "retry")


def _pair_with_places(inputs: Any, places: Iterable[str] | None) -> Iterator[tuple[object, str]]:
    if places is None:
        yield from ((row, f"input {index}") for index, row in enumerate(inputs))
        return
    absent = object()
    for index, (row, place) in enumerate(itertools.zip_longest(inputs, places, fillvalue=absent)):
        if row is absent or place is absent:
            found = "more" if row is absent else f"only {index}"
            raise InputError(f"places: expected one for each input, found {found}. Pass as many as there are inputs.")
        yield row, str(place)


class PlanGenerationPipeline(TrainingTextGuardMixin, Pipeline):
    """Writes a text from an outline of `items` or a set of `phrases`, and traces each sentence to its content.

    One input gives a list of `num_return_sequences` results, and a list gives a list of those. A `Dataset` or an
    iterator gives an iterator of them. Options go to `model.generate`, with `selection="sentence"` and `seed=0` as
    defaults. `on_sentence` is called with the result so far, each time that a sentence is finished. `plan_only`
    leaves the text out, `plan_options` go to the planner alone, and `expand` predicts more concepts for each item.
    Given a result, `rewrite` names the items to write again, and keeps the other sentences. `places` name
    the inputs in errors.

    Every sentence is checked, and has a `status`. `verify=False` skips the entailment model, and `retry=False` keeps
    a sentence that fails. `instruction` gives the genre and the tone, `reorder` lets a list of claims be reordered,
    and `backend` is "auto", "llama.cpp" or "transformers".

    Args:
        realizer: Replaces the one that a GGP checkpoint names: a shipped checkpoint, a folder, a Hub id or a model.
        planner: Likewise, for a DYPLOC checkpoint or a language model.
        expander, claim_generator: Replace the shipped ones: a folder, a Hub id or a loaded one.
        verifier: Replaces the bundled entailment model: an NLI model's directory or Hub id, or an `EntailmentModel`.
        prompt: Makes a chat model the baseline that gets the whole input in one prompt.
        precision: "fp32", "bf16", "fp16" or "int8". By default the fastest float type that the device runs natively.
    """

    # None makes the processor optional, so that a checkpoint of another kind gets as far as our own error.
    _load_processor = None
    _load_tokenizer: Any = False
    _load_image_processor: Any = False
    _load_video_processor: Any = False
    _load_feature_extractor: Any = False

    model: Any
    processor: Any

    def __init__(
        self,
        model: Any,
        processor: Any = None,
        realizer: Any = None,
        planner: Any = None,
        expander: Any = None,
        claim_generator: Any = None,
        prompt: Prompt | bool | None = None,
        verifier: str | os.PathLike | EntailmentModel | None = None,
        **kwargs: Any,
    ) -> None:
        main: Any = main_part(model, processor, kwargs.get("tokenizer"), prompt)
        self.plans_first = isinstance(main, Planner)
        self._is_whole_text = isinstance(main, WholeTextWriter)
        self.reads_loose_phrases = not self.plans_first and main.reads_loose_phrases
        own_role, surplus = ("planner", planner) if self.plans_first else ("realizer", realizer)
        if surplus is not None:
            raise InputError(
                f"{own_role}: expected none, since this model is one, found another. Pass it as the model."
            )
        kwargs.pop("local_files_only", None)  # `pipeline()` has used it, and passes it on
        if kwargs.get("precision") is None and kwargs.get("dtype") in (torch.float32, "float32"):
            kwargs["precision"] = "fp32"
        super().__init__(model=main.model, processor=main.processor, **kwargs)
        self._other = realizer if self.plans_first else planner
        vars(self)["planner" if self.plans_first else "writer"] = main
        if not self.plans_first:
            self._prepare_writer(main)
        if self._other is not None:  # a part that was asked for by name fails now, if it is going to
            getattr(self, "writer" if self.plans_first else "planner")
        for role, given in {"expander": expander, "claim_generator": claim_generator}.items():
            if given is not None:
                vars(self)[role] = self._augmenter(role, given)
        self.verifier_languages: list[str] | None = ["en"]
        if verifier is not None:
            if not isinstance(verifier, EntailmentModel):
                verifier = self._load_entailment_model(verifier)
            vars(self)["entailment_model"] = verifier
            self.verifier_languages = self.entailment_model.languages

    def _prepare_writer(self, writer: Writer) -> None:
        options = {name: value for name, value in self._forward_params.items() if name not in _STAGE_OPTIONS}
        backend = options.pop("backend", None)
        if not (self._forward_params.get("plan_only") and writer.needs_planned_order(backend)):
            writer.prepare(self.device, backend, options)

    @cached_property
    def entailment_model(self) -> EntailmentModel:
        """Loaded when the first fact needs it."""
        return self._load_entailment_model(None)

    def _load_entailment_model(self, name: str | os.PathLike | None) -> EntailmentModel:
        source = getattr(self.model, "source", None)
        access_options = {} if source is None else pick(source.hub_options, ACCESS_OPTIONS)
        if name is None and not access_options:
            return load_default_entailment_model(self.device)
        return EntailmentModel.from_pretrained(name, self.device, **access_options)

    @property
    def has_other_part(self) -> bool:
        return (self._other or getattr(self.model.config, self._other_role, None)) is not None

    @property
    def _other_role(self) -> str:
        return "realizer" if self.plans_first else "planner"

    def _other_source(self) -> Any:
        name = self._other or getattr(self.model.config, self._other_role)
        return locate(self._other_role, name, self.model.source, is_own=self._other is None)

    @cached_property
    def planner(self) -> Planner:
        """Loaded on first use, as is the writer: many calls need only one of them."""
        if not self.has_other_part:
            raise InputError(
                "expected items, or phrases with a plan, found phrases that this checkpoint has no planner for. "
                'Group them into items, or pass planner="ggp-general".'
            )
        is_loaded = isinstance(self._other, nn.Module)
        planner = Planner(self._other) if is_loaded else load_planner(self._other_source(), "float32")
        planner.model.to(self.device)
        return planner

    @cached_property
    def writer(self) -> Writer:
        if not self.has_other_part:
            raise InputError(
                'expected a realizer, found a planner alone. Pass plan_only=True, or realizer="dyploc-instruct".'
            )
        is_loaded = isinstance(self._other, nn.Module)
        writer = writer_for(self._other) if is_loaded else load_writer(self._other_source(), self.model.dtype)
        self._prepare_writer(writer)
        return writer

    @property
    def topic_reader(self) -> Any:
        """The part whose vectors group a long outline into paragraphs. A baseline has none."""
        part = self.planner if self.plans_first or self.has_other_part else self.writer
        return None if isinstance(part, WholeTextWriter) or hasattr(part.model.config, "baseline") else part

    @cached_property
    def expander(self) -> ConceptExpander:
        return self._augmenter("expander")

    @cached_property
    def claim_generator(self) -> ClaimGenerator:
        return self._augmenter("claim_generator")

    def _augmenter(self, role: str, given: Any = None) -> Any:
        kind = _AUGMENTERS[role]
        if isinstance(given, kind):
            return given
        if not isinstance(given, str | os.PathLike | None):
            raise InputError(f"{role}: expected a name or a {kind.__name__}, found {type(given).__name__}. Pass one.")
        name = given or getattr(self.model.config, role, None) or kind.task
        return kind(locate(role, name, getattr(self.model, "source", None), is_own=given is None), self.device)

    def _sanitize_parameters(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        options |= options.pop("generate_kwargs", {})
        check_precision(options.get("precision"))
        preprocess = {name: options[name] for name in _READ_EARLY if name in options}
        check_backend_name(options.get("backend"))
        for name in ("verify", "retry", "reorder"):
            if not isinstance(options.get(name, True), bool):
                raise InputError(f"{name}: expected True or False, found {options[name]!r}. Choose one.")
        for name in _INPUT_OPTIONS:
            options.pop(name, None)
        return preprocess, options, {}

    def __call__(self, inputs: Any, **options: Any) -> Any:  # type: ignore[override]
        batch_size, places = options.pop("batch_size", None), options.pop("places", None)
        options.pop("num_workers", None)  # encoding an input is too quick to be worth a worker
        defaults = dict(self._forward_params)
        if (config := options.pop("generation_config", None)) is not None:
            options = stated_options(config) | options
        if "max_length" in options:
            defaults.pop("max_new_tokens", None)  # it would outrank the call's limit
        preprocess, forward, _ = self._sanitize_parameters(**options)
        preprocess, forward = self._preprocess_params | preprocess, defaults | forward
        batch_size = batch_size or self.batch_size_for(forward)
        if isinstance(inputs, Mapping | str | Outline | KeyPhrases) or not isinstance(inputs, Iterable | Dataset):
            return next(self._run([self.preprocess(inputs, **preprocess)], 1, forward))
        jobs = (self.preprocess(row, where, **preprocess) for row, where in _pair_with_places(inputs, places))
        if isinstance(inputs, list | tuple):
            # Every input is checked before any time goes into writing.
            return self._run_by_size(list(jobs), batch_size, forward)
        return self._run(jobs, batch_size, forward)

    def batch_size_for(self, options: Mapping[str, Any]) -> int:
        return self._batch_size or (_PLANS_AT_ONCE if self.plans_first and options.get("plan_only") else _TEXTS_AT_ONCE)

    def _run_by_size(self, jobs: list[Job], batch_size: int, options: dict[str, Any]) -> list[list[Result]]:
        """Texts of like size end together, which keeps a batch full."""
        order = list(range(len(jobs)))
        if 1 < batch_size < len(jobs) and not is_watched(options):
            order.sort(key=lambda index: jobs[index].size, reverse=True)
        results = dict(zip(order, self._run((jobs[index] for index in order), batch_size, options), strict=True))
        return [results[index] for index in range(len(jobs))]

    def _run(self, jobs: Iterable[Job], batch_size: int, options: dict[str, Any]) -> Iterator[list[Result]]:
        # Stock batching pads one dimension only, and mixes up outputs when there are several for an input.
        rows = iter(jobs)
        while batch := list(itertools.islice(rows, batch_size)):
            yield from self.forward(batch, **options)

    def _ensure_tensor_on_device(self, inputs: Any, device: Any) -> Any:
        """Jobs and results hold no tensors, and the stock method would walk through every one."""
        return inputs

    def preprocess(self, row: Any, where: str = "input", **options: Any) -> Job:  # type: ignore[override]
        return prepare_job(self, row, where, **options)

    def _forward(self, jobs: list[Job], **options: Any) -> list[list[Result]]:  # type: ignore[override]
        return run_jobs(self, jobs, **options)

    def postprocess(self, results: list[Result]) -> list[Result]:  # type: ignore[override]
        """Tracing needs the tokenizer of whichever part wrote the text, so that part has done it."""
        return results

    def describe_training_text(self) -> str | None:
        if isinstance(vars(self).get("writer"), RetrievalWriter):
            return "the training sentences, from which Retrieval chooses"
        return self.planner.processor.describe_training_text() if self.plans_first or self.has_other_part else None

    def save_pretrained(
        self, save_directory: str | os.PathLike, include_training_text: bool = False, **kwargs: Any
    ) -> None:
        """Write every part. The stock method leaves the processor out, and asks for trust_remote_code."""
        if kwargs.get("push_to_hub"):
            self.check_push(include_training_text)
            if isinstance(self.processor, TrainingTextGuardMixin):
                kwargs["include_training_text"] = True
        folder, config = os.fspath(save_directory), self.model.config
        if self._is_whole_text:
            return self.writer.save_pretrained(folder, **kwargs)
        if hasattr(self.model, "peft_config"):
            raise InputError("expected a plain model to save, found a PEFT adapter. Pass model.merge_and_unload().")
        parts: dict[str, Any] = {}
        if self.has_other_part:
            parts[self._other_role] = self.writer if self.plans_first else self.planner
        for role, kind in _AUGMENTERS.items():
            if role in vars(self) or getattr(config, role, None):
                parts[role] = getattr(self, role)
                if parts[role].source.name == checkpoint(kind.task):  # every installation has it
                    del parts[role]
        local = {name: value for name, value in kwargs.items() if name not in ("push_to_hub", "repo_id")}
        for role, part in parts.items():
            part.save_pretrained(os.path.join(folder, role), **local)
        named = {role: getattr(config, role, None) for role in parts}
        try:
            config.update({role: role for role in parts})
            self.processor.save_pretrained(folder, **kwargs)
            self.model.save_pretrained(folder, copy_part=False, **kwargs)
        finally:
            config.update(named)

    def _upload_modified_files(self, *args: Any, **kwargs: Any) -> Any:
        owner: Any = self.writer if self._is_whole_text else self.model
        return owner._upload_modified_files(*args, **kwargs)
