"""Removes the comment that a model tends to append to a fact."""

import re

# The last clause only: one with a comma after it may be followed by the main verb.
_TRAILING_CLAUSE = re.compile(
    r"(?:, (?:so|which|[a-z]{3,}ing|[a-z]+ly [a-z]+ed|perfect|ideal|great)|,? who| [-–—]) [^,]+[.!]$"
)


def trim_trailing_clause(sentence: str) -> str | None:
    """Return `sentence` without its final subordinate clause, or None if it has none."""
    match = _TRAILING_CLAUSE.search(sentence)
    return None if match is None else f"{sentence[: match.start()]}."
