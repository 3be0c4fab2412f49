"""Identifies a model's weights, as a cache key that is cheap to ask for again."""

from weakref import WeakKeyDictionary

import torch
import xxhash
from torch import Tensor, nn

_SAMPLE_SIZE = 256

# For each model, the signature of its weights when they were last identified, and their identity.
_identities: WeakKeyDictionary[nn.Module, tuple[str, str]] = WeakKeyDictionary()


def register_weights(model: nn.Module, name: str) -> None:
    """Record that `model` has the weights called `name`, such as a Hub commit, so that they need not be read."""
    _identities[model] = _compute_signature(model), xxhash.xxh3_128_hexdigest(name.encode())


def identify_weights(model: nn.Module) -> str:
    """Return a digest of the weights. They are read in full only the first time, and after a change."""
    signature = _compute_signature(model)
    if _identities.get(model, (None,))[0] != signature:
        digest = xxhash.xxh3_128()
        for weight in model.parameters():
            digest.update(_to_bytes(weight))
        _identities[model] = signature, digest.hexdigest()
    return _identities[model][1]


def _compute_signature(model: nn.Module) -> str:
    """Hash each weight's version counter, and its first values, since a write through `.data` is not counted."""
    digest = xxhash.xxh3_128()
    for name, weight in model.named_parameters():
        digest.update(f"{name} {id(weight)} {weight._version}".encode())
        if not weight.is_meta:
            digest.update(_to_bytes(weight.detach().flatten()[:_SAMPLE_SIZE].float()))
    return digest.hexdigest()


def _to_bytes(weight: Tensor) -> memoryview:
    return memoryview(weight.detach().cpu().contiguous().view(torch.uint8).numpy())
