"""How a checkpoint that follows instructions reads a content item."""

import random
from collections.abc import Sequence
from typing import Literal

from ..content import ContentItem
from ..text import tidy
from ..text.attributes import readable

ItemFormat = Literal["compact", "request"]

# How many tokens of earlier items and sentences a model reads, if each sentence keeps its item's prompt.
CONTEXT_TOKENS_WITH_PROMPTS = 512


def format_item(item: ContentItem, item_format: ItemFormat = "compact", rng: random.Random | None = None) -> str:
    """Format `item` for a prompt. Expanded concepts and a drafted claim are hints, in parentheses.

    | `item_format` | keywords | a fact, with a keyword |
    | --- | --- | --- |
    | "compact", for a trained model | `London, charge (jam)` | `= weight: 2 kg \\| hike` |
    | "request", for a chat model | `Use "London", "charge" (jam)` | `State: weight: 2 kg. Use "hike"` |

    Args:
        rng: Shuffles the phrases. Without it they are sorted, so that the order of typing has no effect.
    """

    def format_phrases(phrases: list[str]) -> list[str]:
        formatted = sorted({tidy(readable(phrase)) for phrase in phrases})
        return formatted if rng is None else rng.sample(formatted, len(formatted))

    fact = "; ".join(filter(None, [item.stated_claim, *format_phrases(item.attributes)]))
    keywords = format_phrases(item.keywords)
    drafted_claim = None if item.stated_claim else item.written_claim
    hints = ", ".join(filter(None, [*format_phrases(item.expanded_concepts), drafted_claim]))
    if not item.has_content:
        fact = item.text or ""
    if item_format == "compact":
        parts = [fact and f"= {fact}", ", ".join(keywords)]
        formatted = " | ".join(filter(None, parts))
    else:
        parts = [fact and f"State: {fact}", "Use " * bool(keywords) + ", ".join(f'"{keyword}"' for keyword in keywords)]
        formatted = ". ".join(filter(None, parts))
    if fact or not hints:  # a hint would invite an addition to a fact
        return formatted
    return f"{formatted} ({hints})" if formatted else hints


def format_revision(item: ContentItem, missing_phrases: Sequence[str]) -> str:
    """Format the request to correct a sentence that failed, for the "request" format."""
    if item.is_fact and not missing_phrases:
        goal = "plainly, with no praise or comment, and nothing added or left out"
        return f"Rewrite that sentence {goal}. {format_item(item, 'request')}"
    phrases = ", ".join(f'"{phrase}"' for phrase in missing_phrases)
    goal = f"with the exact words {phrases}" if phrases else "with no new name or number"
    return f"Rewrite that sentence {goal}. {format_item(item, 'request')}"
