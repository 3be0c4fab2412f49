"""Choose the prepared recipes that ggp-recipes learns from.

python examples/recipes/select_recipes.py prepared.jsonl selected.jsonl --max-words 130
"""

import argparse
import re
from pathlib import Path

from hf_plangen.corpora.files import read_rows
from hf_plangen.corpora.outputs import write_rows
from hf_plangen.extraction.gold_plans import find_groups
from hf_plangen.text import split_sentences

# Steps that lean on the printed list or on a web page, and that no plan could call for.
UNPLANNED = re.compile(
    r"ingredients|\b(?:page|recipe|photo\w*|video|notes?|calories|copyright|reprinted|do ahead)\b"
    r"|[*®™•]|^\d\.|\. \d\. ",
    re.IGNORECASE,
)


def select(row: dict, max_words: int) -> dict | None:
    """The row with only the ingredients that its text uses, if it is a clean example."""
    text = row["text"]
    if UNPLANNED.search(text) or len(text.split()) > max_words or len(split_sentences(text)) < 3:
        return None
    groups = find_groups(row["phrases"], text)
    said = {phrase for group in groups for phrase in group.mentions}
    if len(said) < max(3, len(set(row["phrases"])) - 1):
        return None
    phrases = [phrase for phrase in row["phrases"] if phrase in said]
    return {**row, "phrases": phrases, "gold_plan": [list(group.mentions) for group in find_groups(phrases, text)]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prepared", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--max-words", type=int, default=130)
    args = parser.parse_args()
    rows = [select(row, args.max_words) for _, row in read_rows(args.prepared)]
    write_rows(filter(None, rows), args.output)
    print(f"Kept {sum(row is not None for row in rows):,} of {len(rows):,} recipes.")
