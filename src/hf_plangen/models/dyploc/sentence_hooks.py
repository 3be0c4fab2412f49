"""The caller's hooks expect one loop over a whole text. These adapt them to a loop over one sentence."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessorList, MaxTimeCriteria, StoppingCriteriaList
from transformers.generation.streamers import BaseStreamer


class WholeTextHooks:
    """Takes the hooks out of `options`. Each is then called on one text at a time, whole and with no padding."""

    def __init__(self, options: dict[str, Any]) -> None:
        self.processors = LogitsProcessorList(options.pop("logits_processor", None) or [])
        self.criteria = StoppingCriteriaList(options.pop("stopping_criteria", None) or [])
        self.allowed_tokens = options.pop("prefix_allowed_tokens_fn", None)
        if (max_time := options.pop("max_time", None)) is not None:
            self.criteria.append(MaxTimeCriteria(max_time))

    def for_search(self, rows: Sequence[int], written: Sequence[list[int]], start: int) -> dict[str, Any]:
        """Options for a loop whose sentences begin at `start`, and follow `written` in the input `rows`."""

        def whole(index: int, ids: Tensor) -> Tensor:
            return torch.cat([ids.new_tensor(written[index]).expand(len(ids), -1), ids[:, start:]], 1)

        def texts(ids: Tensor) -> Iterator[Tensor]:
            return (whole(index, beams) for index, beams in enumerate(ids.chunk(len(rows))))

        def process(input_ids: Tensor, scores: Tensor) -> Tensor:
            pairs = zip(texts(input_ids), scores.chunk(len(rows)), strict=True)
            return torch.cat([self.processors(*pair) for pair in pairs])  # type: ignore[arg-type]

        def stop(input_ids: Tensor, scores: Any, **kwargs: Any) -> Tensor:
            return torch.cat([self.criteria(ids, scores, **kwargs) for ids in texts(input_ids)])

        def allow(index: int, ids: Tensor) -> list[int]:
            return self.allowed_tokens(rows[index], whole(index, ids[None])[0])

        return {
            "logits_processor": LogitsProcessorList([process] if self.processors else []),
            "stopping_criteria": StoppingCriteriaList([stop] if self.criteria else []),
            "prefix_allowed_tokens_fn": self.allowed_tokens and allow,
        }


class SentenceStreamer(BaseStreamer):
    """Passes up to `room` of one sentence's tokens to the text's streamer, without the loop's prompt and end."""

    def __init__(self, streamer: BaseStreamer, eos: int, room: float) -> None:
        self.streamer, self.eos, self.room = streamer, eos, room

    def put(self, value: Tensor) -> None:
        if value.dim() == 1 and value.item() != self.eos and self.room > 0:
            self.room -= 1
            self.streamer.put(value)

    def end(self) -> None:
        """The text goes on."""
