"""The processor's tensors as `generate` gets them, and the content that they stand for."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from torch import Tensor

from ...content import InputError, Outline
from ..padding import IGNORE_INDEX
from .processing_dyploc import DyplocProcessor
from .vocabulary import Vocabulary


@dataclass
class GenerationInputs:
    model: Any
    tokenizer: Any
    input_ids: Tensor
    item_mask: Tensor
    prefix_ids: Tensor | None
    sentence_end_ids: Tensor | None
    content_ids: Tensor | None
    kept_ids: Tensor | None
    paragraph_ids: Tensor | None

    @cached_property
    def processor(self) -> DyplocProcessor:
        """Looked for only when a search has to read what it writes."""
        if self.tokenizer is None:
            return self.model.own_processor
        return DyplocProcessor.from_tokenizer(self.tokenizer, self.model.config)

    @property
    def vocabulary(self) -> Vocabulary:
        return self.model.vocabulary(self.processor.tokenizer)

    def content(self, row: int) -> dict[int, list[int]]:
        """The ids that spell each item of a row, by the item's index."""
        real = self.item_mask[row].bool()
        if self.content_ids is None and self.prefix_ids is not None:
            raise InputError("content_ids: expected them, found none. Pass everything that the processor returns.")
        ids, mask = (
            (self.input_ids[row], real)
            if self.content_ids is None
            else (self.content_ids[row], self.content_ids[row] != IGNORE_INDEX)
        )
        return {item: ids[item][mask[item]].tolist() for item in real.any(-1).nonzero()[:, 0].tolist()}

    def outline(self, row: int) -> Outline:
        titles, items = zip(*map(self.processor.decode_item, self.content(row).values()), strict=True)
        return Outline.model_construct(title="\n".join(dict.fromkeys(titles)), items=list(items))

    def paragraphs(self, row: int) -> list[set[int]]:
        """The items of each paragraph, in order."""
        numbers = [0] * self.input_ids.shape[1] if self.paragraph_ids is None else self.paragraph_ids[row].tolist()
        return [{item for item, own in enumerate(numbers) if own == number} for number in sorted(set(numbers))]

    def kept(self, row: int) -> list[list[int]] | None:
        return None if self.kept_ids is None else [ids[ids != IGNORE_INDEX].tolist() for ids in self.kept_ids[row]]
