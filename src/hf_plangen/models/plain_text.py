"""Users' text to token ids and back. It never becomes a special token."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from ..text import tidy


class PlainText:
    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        # Chat models also have markers that are not called special, such as <think>.
        added = {index: str(token) for index, token in tokenizer.added_tokens_decoder.items()}
        self._special_tokens = {index: token for index, token in added.items() if re.fullmatch(r"<.+>|\[.+\]", token)}
        self._special_tokens |= dict(zip(tokenizer.all_special_ids, tokenizer.all_special_tokens, strict=True))

    def encode(self, text: str, *, leading_space: bool = True) -> list[int]:
        if not text.strip():
            return []
        text = " " * leading_space + tidy(text)
        # A typed "<s>" is three characters of text, and no segmenter.
        ids = self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True, verbose=False)
        # T5 also has its special tokens as ordinary pieces, which that option does not reach. A space breaks one up.
        for special in self._special_tokens.keys() & ids:
            if (typed := self._special_tokens[special]) in text and len(typed) > 1:
                return self.encode(text.replace(typed, f"{typed[0]} {typed[1:]}"), leading_space=leading_space)
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        return self.tokenizer.decode(list(ids), skip_special_tokens=True, clean_up_tokenization_spaces=False)


plain_text_for = lru_cache(maxsize=8)(PlainText)
