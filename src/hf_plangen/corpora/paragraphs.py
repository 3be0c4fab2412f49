"""Rows whose items have a `kind` ("keywords", "note" or "attributes"), a `content` and a `sentence`."""

import re

from ..content import ContentItem
from ..text.attributes import attribute


def parse_content(kind: str, content: str) -> ContentItem:
    """Parse `a, b` as keywords, `key: value; key: value` as attributes, and a note as a claim."""
    if kind == "keywords":
        return ContentItem(concepts=[keyword.strip() for keyword in content.split(", ")])
    pairs = [pair.partition(": ") for pair in re.split(r"; (?=[^;]+: )", content)]
    if kind == "attributes" and all(value for _, _, value in pairs):
        return ContentItem(concepts=[attribute(key, value) for key, _, value in pairs])
    return ContentItem(claim=content)
