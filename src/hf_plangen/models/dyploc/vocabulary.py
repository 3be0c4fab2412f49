"""What each token adds to a text, so that a rule about text can become a mask over tokens."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor


class Vocabulary:
    """
    Args:
        size: The width of the model's output, which may exceed the tokenizer's.
    """

    def __init__(self, tokenizer: Any, size: int, device: torch.device) -> None:
        self.tokenizer, self.device = tokenizer, device
        # After a word, because a tokenizer may drop the space at the start of a text.
        anchor = tokenizer.encode("a", add_special_tokens=False)
        pairs = [[*anchor, token] for token in range(min(size, len(tokenizer)))]
        decoded = tokenizer.batch_decode(pairs, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        skip = len(tokenizer.decode(anchor, skip_special_tokens=True, clean_up_tokenization_spaces=False))
        self.pieces: list[str] = [text[skip:] for text in decoded] + [""] * (size - len(pairs))

    def mask(self, test: Callable[[str], Any]) -> Tensor:
        return torch.tensor([bool(test(piece)) for piece in self.pieces], device=self.device)


vocabulary_for = lru_cache(maxsize=4)(Vocabulary)
