"""From a name to a model of any kind, and from that model to the part that it plays."""

import os
from typing import Any

from transformers import AutoTokenizer, PreTrainedConfig, PreTrainedTokenizerBase
from transformers.utils import find_adapter_config_file
lazy from peft import PeftConfig, PeftModel

from ..baselines.concatenation import CONCATENATIONS, ConcatenationWriter
from ..baselines.planners import PLANNERS, BaselinePlanner
from ..baselines.prompting import Prompt, PromptedWriter
from ..baselines.retrieval import RETRIEVAL, RetrievalWriter
from ..content import InputError
from ..hub.adapter_checkpoint import ACCESS_OPTIONS, HUB_OPTIONS, Source, pick
from ..hub.auto_loading import load_seq2seq
from ..realization.parts import ModelOfEitherMethod
from ..realization.planner import Planner, is_planner
from ..realization.writers import DyplocWriter, Writer


class AnyModel:
    """What `pipeline()` loads with. Given several classes, it would hide one's error behind another's."""

    @staticmethod
    def from_pretrained(name: str | os.PathLike, **kwargs: Any) -> Any:
        hub_options = pick(kwargs, HUB_OPTIONS)
        fields, _ = PreTrainedConfig.get_config_dict(name, **hub_options)
        if not fields and find_adapter_config_file(str(name), **hub_options):
            return _with_merged_adapter(str(name), kwargs)
        kind = fields.get("baseline")
        if kind in PLANNERS:
            return BaselinePlanner.from_pretrained(name, **kwargs)
        if kind not in CONCATENATIONS:
            return ModelOfEitherMethod.from_pretrained(name, **kwargs)
        dtype = kwargs.get("dtype")
        model, tokenizer = load_seq2seq(str(name), None, "float32" if dtype in (None, "auto") else dtype, **hub_options)
        model.source, model.own_tokenizer = Source(str(name), hub_options), tokenizer
        return model


def _with_merged_adapter(name: str, kwargs: dict[str, Any]) -> Any:
    """What PEFT's own `save_pretrained` wrote."""
    hub_options = pick(kwargs, HUB_OPTIONS)
    base, access = PeftConfig.from_pretrained(name, **hub_options).base_model_name_or_path, pick(kwargs, ACCESS_OPTIONS)
    if not base or PreTrainedConfig.get_config_dict(base, **access)[0].get("model_type") not in ("dyploc", "ggp"):
        raise InputError(
            f"{name}: expected an adapter over a DYPLOC or GGP checkpoint, found one over {base}. Load it with PEFT, "
            "and save the result of merge_and_unload() with its processor."
        )
    model = AnyModel.from_pretrained(base, **pick(kwargs, ("dtype", "device_map")), **access)
    return PeftModel.from_pretrained(model, name, **hub_options).merge_and_unload()


def main_part(model: Any, processor: Any, tokenizer: Any, prompt: Prompt | bool | None) -> Planner | Writer:
    kind = getattr(model.config, "baseline", None)
    if tokenizer is not None and not hasattr(processor, "tokenizer"):
        processor = tokenizer
    if prompt:
        if not isinstance(prompt, Prompt | bool):
            raise InputError(f"prompt: expected True or a Prompt, found {type(prompt).__name__}. Pass one.")
        return PromptedWriter(DyplocWriter(model, processor), Prompt() if prompt is True else prompt)
    if kind == RETRIEVAL:
        return RetrievalWriter(model, processor)
    if kind in CONCATENATIONS:
        if not isinstance(processor, PreTrainedTokenizerBase):
            processor = getattr(model, "own_tokenizer", None) or AutoTokenizer.from_pretrained(model.name_or_path)
        return ConcatenationWriter(model, processor)
    return Planner(model, processor) if is_planner(model) else DyplocWriter(model, processor)
