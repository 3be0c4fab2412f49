"""Loads a backbone that a checkpoint pins to a commit. Once it is cached, no request is made."""

import os
from pathlib import Path, PurePosixPath

from huggingface_hub import constants, snapshot_download
from huggingface_hub.utils import tqdm
from transformers import AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase

from .local_copies import LOCAL_BACKBONE, copy_checkpoint

_TOKENIZER_FILES = ["*.json", "*.txt", "*.jinja", "*.model"]
_WEIGHT_FILES = ["model*.safetensors"]
# The system call that waits for a connection takes its timeout as milliseconds in 32 bits.
_MAX_TIMEOUT_SECONDS = 2**31 // 1000 - 1


class _DelayedProgressBar(tqdm):
    """Appears only after a second, so that a cached backbone shows none."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__(*args, **kwargs | {"delay": 1})


def clamp_hub_timeouts() -> None:
    """Cap the Hub client's timeouts at 24 days, above which httpcore2 raises OverflowError."""
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _MAX_TIMEOUT_SECONDS)


def resolve_base_model(base_model: str, checkpoint: str | os.PathLike, hub_options: dict) -> str:
    """Return `base_model`, or the directory of the copy that `checkpoint` holds."""
    if base_model != LOCAL_BACKBONE:
        return base_model
    options = {name: value for name, value in hub_options.items() if name not in ("subfolder", "proxies")}
    subdirectory = PurePosixPath(hub_options.get("subfolder", ""), LOCAL_BACKBONE)
    if not os.path.isdir(checkpoint):
        checkpoint = snapshot_download(str(checkpoint), allow_patterns=f"{subdirectory}/*", **options)
    return os.path.abspath(Path(checkpoint, subdirectory))


def store_base_model(base_model: str, save_directory: str | os.PathLike) -> str:
    """Return what the config is to name. A local backbone is copied into the checkpoint, since its path would leak."""
    if not os.path.isdir(base_model):
        return base_model
    copy_checkpoint(Path(base_model), Path(save_directory, LOCAL_BACKBONE))
    return LOCAL_BACKBONE


def download_backbone(name: str, revision: str | None, access_options: dict, with_weights: bool = True) -> str:
    """Return what to pass to `from_pretrained`, with `revision`: the cached snapshot's directory, or else `name`.

    Given a Hub id, `from_pretrained` asks the Hub about optional files even for a cached commit.

    Args:
        access_options: `cache_dir`, `token` and the like.
        with_weights: False downloads only the config and the tokenizer.
    """
    if revision is None or Path(name).is_dir():
        return name
    directory = snapshot_download(
        name,
        revision=revision,
        allow_patterns=_TOKENIZER_FILES + _WEIGHT_FILES * with_weights,
        ignore_patterns=["*/*"],
        tqdm_class=_DelayedProgressBar,
        **{option: value for option, value in access_options.items() if option != "proxies"},
    )
    return directory if not with_weights or any(Path(directory).glob(_WEIGHT_FILES[0])) else name


def load_pinned_tokenizer(name: str, revision: str | None, access_options: dict) -> PreTrainedTokenizerBase:
    directory = download_backbone(name, revision, access_options, with_weights=False)
    tokenizer = AutoTokenizer.from_pretrained(directory, revision=revision, **access_options)
    tokenizer.name_or_path = name
    return tokenizer


def restore_hub_name(model: PreTrainedModel, name: str) -> None:
    """Replace the snapshot's directory with `name`, so that a saved config holds no local path."""
    for module in model.modules():
        if isinstance(module, PreTrainedModel):
            module.name_or_path = name
            module.config.name_or_path = name
