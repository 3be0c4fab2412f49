"""An item in its own words: the premise of an entailment check, and the fallback when no candidate passes."""

import re

from ..content import ContentItem
from ..text import missing_phrases
from ..text.attributes import readable, value_of
from ..text.statements import format_attribute_statement, format_sentence


def format_fact(item: ContentItem) -> str:
    """Word the claim and the attributes of `item` as sentences."""
    claims = [format_sentence(item.stated_claim)] if item.stated_claim else []
    return " ".join([*claims, *map(format_attribute_statement, sorted(item.attributes))])


def format_literal(item: ContentItem) -> str:
    """Word `item` by rule: its claim, one sentence for its attributes, and a list of any keywords that these lack."""
    sentences = [format_sentence(item.stated_claim)] if item.stated_claim else []
    if item.attributes:
        first, *others = map(format_attribute_statement, sorted(item.attributes))
        clauses = [first, *(re.sub(r"^(?:The|It)\b", lambda word: word[0].lower(), other) for other in others)]
        sentences.append("; ".join([*(clause.removesuffix(".") for clause in clauses[:-1]), clauses[-1]]))
    keywords = missing_phrases(sorted(map(value_of, item.keywords)), " ".join(sentences))
    if not (sentences or keywords):
        keywords = sorted(map(readable, item.expanded_concepts)) or [item.written_claim or ""]
    if keywords:
        sentences.append(format_sentence(", ".join(keywords)))
    return " ".join(sentences)
