"""What the sentence decoder asks of a backend, the engine that writes candidate sentences."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from ..content import ContentItem, Outline
from ..verification.verifier import Verdict


class Strategy(enum.Enum):
    DEFAULT = enum.auto()  # as the caller's options say: greedy decoding, beam search or sampling
    TRIM = enum.auto()  # removes a trailing clause from the last candidate for a fact, and decodes nothing
    OPEN_WITH_KEYWORD = enum.auto()  # starts the sentence with a keyword that the last candidate lacked
    REVISE = enum.auto()  # shows a chat model its candidate, and asks for a correction
    SAMPLE = enum.auto()
    CONSTRAINED = enum.auto()  # forces the item's phrases


@dataclass(frozen=True)
class AttemptConfig:
    """
    Args:
        index: The attempt's position in the backend's schedule.
        seed: For this attempt's sampling.
    """

    strategy: Strategy
    index: int
    seed: int


class Candidate(NamedTuple):
    """
    Args:
        is_complete: False if the backend's own length limit ended it. It then fails.
        is_final: One of the caller's limits ended it, and so the whole text. It is checked, but not replaced.
    """

    text: str
    token_ids: list[int]
    is_complete: bool = True
    is_final: bool = False


@dataclass
class SentenceRequest[Context]:
    """One sentence to write.

    Args:
        context: Whatever the backend needs to continue the text, such as the prompt's token ids.
        rejected_texts: Wordings to avoid.
        failures: The candidates so far with their verdicts, which a backend may steer away from.
    """

    outline: Outline
    item_index: int
    context: Context
    rejected_texts: Sequence[str] = ()
    failures: list[tuple[Candidate, Verdict]] = field(default_factory=list)

    @property
    def item(self) -> ContentItem:
        return self.outline.items[self.item_index]


class Backend[Context](Protocol):
    @property
    def schedule(self) -> Sequence[Strategy]:
        """The strategy of each attempt. It declares what the backend can do: one with no CONSTRAINED forces nothing."""

    def generate_sentences(
        self, requests: Sequence[SentenceRequest[Context]], config: AttemptConfig
    ) -> list[Candidate]:
        """Write one candidate for each request."""
