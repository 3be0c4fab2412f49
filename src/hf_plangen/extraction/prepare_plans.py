"""Raw rows to GGP's prepared rows: phrases, a text, and the gold plan that links them."""

import re
from collections.abc import Mapping
from typing import Any

from ..content import InputError
from ..key_phrases import parse_gold_plan, parse_key_phrases
from ..text import HAN
from .content_items import SPACY_MODEL
from .gold_plans import find_groups
from .keywords import extract_phrases
from .prepare import cut_text


def prepare_plan(
    row: Mapping[str, Any], where: str = "input", max_words: int | None = None, spacy_model: str = SPACY_MODEL
) -> dict[str, Any]:
    """`phrases`, `text` and `gold_plan` for a row with a `text`. The plan is empty if the text says no phrase.

    A row with no `phrases` gets them from its text. One with a `plan` or a `gold_plan` keeps that, and is not cut.
    """
    own_plan = row.get("gold_plan") or row.get("plan")
    text = row["text"] if max_words is None or own_plan else cut_text(row["text"], max_words)
    if row.get("phrases") or own_plan:
        given = parse_key_phrases(
            {"phrases": row.get("phrases"), "plan": None if row.get("phrases") else own_plan}, where
        )
        phrases = given.phrases
    elif len(re.findall(f"[{HAN}]", text)) > len(text) / 3:
        raise InputError(
            f"{where}: expected phrases beside a Chinese text, found none. Only English ones are extracted."
        )
    else:
        phrases = extract_phrases(text, spacy_model)
    if own_plan:
        plan = parse_gold_plan({"gold_plan": own_plan}, phrases, where)
    else:
        plan = [list(group.mentions) for group in find_groups(phrases, text)]
    return {"phrases": phrases, "text": text, "gold_plan": plan}
