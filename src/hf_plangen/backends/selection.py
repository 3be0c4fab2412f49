"""Chooses the backend for a call."""

from collections.abc import Mapping

from ..content import InputError
from ..models.dyploc.modeling_dyploc import DyplocForConditionalGeneration
from ..models.dyploc.processing_dyploc import DyplocProcessor
from ..models.generation_options import stated_options
from .gguf_conversion import find_conversion_obstacle

LLAMA_CPP = "llama.cpp"
TRANSFORMERS = "transformers"
BACKEND_NAMES = ("auto", LLAMA_CPP, TRANSFORMERS)

# Every option that does not need Transformers, with the values that do not, or None for any value.
_LLAMA_CPP_OPTIONS: dict[str, tuple | None] = {
    **dict.fromkeys(("do_sample", "temperature", "top_k", "top_p", "seed", "max_new_tokens", "num_return_sequences")),
    **dict.fromkeys(("require_phrases", "banned_words", "allow_figures", "name_penalty", "rejected")),
    **dict.fromkeys(("on_sentence", "streamer", "return_plan_scores")),
    "selection": ("sentence",),
    "num_beams": (1,),
    "sentence_beams": (1,),
    "precision": ("auto", "int8"),
}


def check_backend_name(name: object) -> None:
    if name is not None and name not in BACKEND_NAMES:
        raise InputError(f"backend: expected one of {', '.join(BACKEND_NAMES)}, found {name!r}. Choose one.")


def find_llama_cpp_obstacle(
    model: DyplocForConditionalGeneration, processor: DyplocProcessor, options: Mapping[str, object]
) -> str | None:
    """Return the reason why llama.cpp cannot run `model` with these generation options, or None if it can."""
    given_options = {name: value for name, value in options.items() if value is not None}
    for name, value in (_get_saved_options(model) | given_options).items():
        supported_values = _LLAMA_CPP_OPTIONS.get(name, ())
        if supported_values is not None and value not in supported_values:
            return f"the option {name}" + (f"={value!r}" if supported_values else "")
    if model.device.type != "cpu":
        return f"a model on {model.device}"
    if model.backbone.config.is_encoder_decoder:
        return "an encoder-decoder backbone"
    return find_conversion_obstacle(model.backbone, processor.tokenizer)


def _get_saved_options(model: DyplocForConditionalGeneration) -> dict[str, object]:
    """Return the saved options of a checkpoint that runs on llama.cpp by default, except zero rewards."""
    saved = stated_options(model.generation_config) if model.config.scorer == "planner" else {}
    return {
        name: value
        for name, value in saved.items()
        if value and not name.endswith("_token_id") and name not in ("max_length", "use_cache")
    }


def choose_backend(
    name: str | None, model: DyplocForConditionalGeneration, processor: DyplocProcessor, options: Mapping[str, object]
) -> str:
    """Resolve "auto": llama.cpp where it can run, unless the model orders items itself, which needs its layers."""
    if name == TRANSFORMERS or (name != LLAMA_CPP and model.config.scorer != "planner"):
        return TRANSFORMERS
    obstacle = find_llama_cpp_obstacle(model, processor, options)
    if obstacle is not None and name == LLAMA_CPP:
        raise InputError(
            f'backend: expected a model and options that llama.cpp supports, found {obstacle}. Pass backend="auto".'
        )
    return LLAMA_CPP if obstacle is None else TRANSFORMERS
