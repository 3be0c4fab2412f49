"""What each model's `generate` does with its options."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import torch
from transformers import GenerationConfig


def stated_options(config: GenerationConfig) -> dict[str, Any]:
    stated = config.to_diff_dict().keys() - {"transformers_version", "_from_model_config"}
    return {name: getattr(config, name) for name in stated}


# Seeded sampling borrows the global generator, so threads take turns with it.
_generator_lock = threading.RLock()
# `set_seed` takes only seeds below this, and PyTorch's own initial seed is above it.
_MAX_USER_SEED = 2**32


def get_default_seed() -> int:
    """Return the seed of the last `set_seed` or `torch.manual_seed`, or 0 if there was none."""
    with _generator_lock:
        seed = torch.initial_seed()
    return seed if seed < _MAX_USER_SEED else 0


def resolve_seed(seed: int | None) -> int:
    """Return `seed`, or for None a draw from the global generator."""
    with _generator_lock:
        return int(torch.randint(2**31, ())) if seed is None else seed


@contextlib.contextmanager
def seeded(seed: int | None, samples: bool = True) -> Iterator[None]:
    """Seed the block, and then restore the global generator. Enter it after any lock on a model, never before."""
    if not samples:
        yield
        return
    with _generator_lock, torch.random.fork_rng(enabled=seed is not None):
        if seed is not None:
            torch.manual_seed(seed)
        yield
