"""One copy of a backbone for all the adapter checkpoints over it. They take turns."""

import contextlib
import itertools
import threading
from collections.abc import Iterator
from typing import Any
from weakref import WeakValueDictionary

import torch

from ..hub.adapter_checkpoint import ACCESS_OPTIONS, Source, attach_adapter, pick
from ..hub.auto_loading import load_seq2seq, reset_generation_config
from ..hub.pinned_backbones import download_backbone, restore_hub_name


class Backbone:
    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.model, self.tokenizer = model, tokenizer
        self._lock, self._numbers = threading.RLock(), itertools.count()
        self._peft: Any = None

    def add_adapter(self, source: Source) -> str:
        """Its name. It stays unmerged, so the backbone's weights and their packed copies serve every adapter."""
        with self._lock:
            name = f"adapter_{next(self._numbers)}"
            self._peft, _ = attach_adapter(self._peft or self.model, source.name, name, **source.hub_options)
            self._peft.eval()
        return name

    @contextlib.contextmanager
    def using(self, adapter: str | None) -> Iterator[Any]:
        with self._lock:
            if adapter is not None:
                self._peft.set_adapter(adapter, inference_mode=True)
            yield self.model


_in_use: WeakValueDictionary[tuple[str, str | None, str], Backbone] = WeakValueDictionary()


def shared_backbone(config: Any, device: torch.device, hub_options: dict[str, Any]) -> Backbone:
    """The backbone that an adapter checkpoint's config names."""
    key = config.base_model, config.base_revision, str(device)
    if (backbone := _in_use.get(key)) is None:
        access_options = pick(hub_options, ACCESS_OPTIONS)
        directory = download_backbone(config.base_model, config.base_revision, access_options)
        model, tokenizer = load_seq2seq(directory, revision=config.base_revision, **access_options)
        restore_hub_name(model, config.base_model)
        reset_generation_config(model)
        backbone = _in_use[key] = Backbone(model.to(device), tokenizer)
    return backbone
