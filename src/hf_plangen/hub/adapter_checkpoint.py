"""A checkpoint of a few megabytes: our config at the root, naming a Hub backbone, and LoRA weights in a subfolder.

With the adapter at the root, AutoModel would return the bare backbone.
"""

import copy
import os
import posixpath
from collections.abc import Set
from pathlib import Path
from typing import Any, NamedTuple

from safetensors.torch import load_file, save_file
from transformers import PreTrainedModel
from transformers.utils import ADAPTER_CONFIG_NAME, ADAPTER_SAFE_WEIGHTS_NAME, cached_file
lazy from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict

from ..content import InputError
from .pinned_backbones import store_base_model

ADAPTER_FOLDER = "adapter"

# What says how to reach the Hub, and so holds for a backbone too. `revision` and `subfolder` belong to one repository.
ACCESS_OPTIONS = ("cache_dir", "force_download", "local_files_only", "proxies", "token")
HUB_OPTIONS = (*ACCESS_OPTIONS, "revision", "subfolder")


class Source(NamedTuple):
    """Where a checkpoint was loaded from, which is also where its subfolders are."""

    name: str
    hub_options: dict[str, Any]


def pick(options: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: options[name] for name in names if options.get(name) is not None}


def check_hub_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return those that are set. Any other keyword is an error, as it would be for a named parameter."""
    if unknown := sorted(options.keys() - set(HUB_OPTIONS)):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}; expected one of {', '.join(HUB_OPTIONS)}.")
    return pick(options, HUB_OPTIONS)


def save_adapter_checkpoint(
    peft_model: Any, processor: Any, folder: str | os.PathLike, base_model: str, base_revision: str | None
) -> None:
    model = peft_model.get_base_model()
    config = copy.deepcopy(model.config)
    config.base_model = store_base_model(base_model, folder)
    config.base_revision = base_revision
    config.architectures = [type(model).__name__]
    adapter = Path(folder, ADAPTER_FOLDER)
    lora = copy.copy(peft_model.active_peft_config)
    lora.base_model_name_or_path = None  # the config names it
    lora.save_pretrained(str(adapter))
    weights = get_peft_model_state_dict(peft_model, save_embedding_layers=False)
    save_file({name: weight.half() for name, weight in weights.items()}, adapter / ADAPTER_SAFE_WEIGHTS_NAME)
    if model.can_generate():
        model.generation_config.save_pretrained(folder)
    if processor is not None:
        processor.to_json_file(Path(folder, "processor_config.json"))
    config.save_pretrained(folder)


def attach_adapter(model: Any, checkpoint: str | os.PathLike, name: str, **hub_options: Any) -> tuple[Any, set[str]]:
    """PEFT's wrapper of `model`, which may be one already, and the names of the weights that the adapter holds."""
    hub_options["subfolder"] = posixpath.join(hub_options.get("subfolder", ""), ADAPTER_FOLDER)
    config_file, weights_file = (
        str(cached_file(checkpoint, file, **hub_options)) for file in (ADAPTER_CONFIG_NAME, ADAPTER_SAFE_WEIGHTS_NAME)
    )
    lora = LoraConfig.from_pretrained(os.path.dirname(config_file))
    lora.base_model_name_or_path = None
    weights = load_file(weights_file)
    if isinstance(model, PeftModel):
        model.add_adapter(name, lora)
    else:
        model = get_peft_model(model, lora, name)
    expected = get_peft_model_state_dict(model, adapter_name=name, save_embedding_layers=False)
    check_complete(checkpoint, expected.keys() - weights.keys(), weights.keys() - expected.keys())
    set_peft_model_state_dict(model, weights, name)
    return model, {key.removeprefix("base_model.model.") for key in weights}


def merge_adapter(model: PreTrainedModel, checkpoint: str | os.PathLike, **hub_options: Any) -> set[str]:
    """Fold a checkpoint's adapter into `model`, which stays ordinary and trainable. Returns its weights' names."""
    frozen = {name for name, parameter in model.named_parameters() if not parameter.requires_grad}
    peft_model, supplied = attach_adapter(model, checkpoint, "default", **hub_options)
    peft_model.merge_and_unload()
    for name, parameter in model.named_parameters():
        parameter.requires_grad_(name not in frozen)
    return supplied


def check_complete(checkpoint: str | os.PathLike, missing: Set[str], surplus: Set[str] = frozenset()) -> None:
    if surplus:
        raise InputError(
            f"{checkpoint}: expected only the weights that its config describes, found {len(surplus)} more, such as "
            f"{min(surplus)}. Its files may come from two checkpoints: download or save it again."
        )
    if missing:
        raise InputError(
            f"{checkpoint}: expected every weight of the model, found {len(missing)} missing, such as {min(missing)}. "
            "Download or save the checkpoint again."
        )
