"""Prepare the training rows of ggp-general: each paragraph's loose phrases to group, and its whole items to order.

python examples/instruct/prepare_planner_rows.py $PARAGRAPHS/train.jsonl.gz -o train.jsonl
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

from hf_plangen.corpora.files import read_rows
from hf_plangen.corpora.outputs import write_rows
from hf_plangen.corpora.paragraphs import parse_content
from hf_plangen.realization.item_order import summarize_item


def build_rows(paragraph: dict) -> Iterator[dict]:
    items = [parse_content(item["kind"], item["content"]) for item in paragraph["items"]]
    plans = [[[summarize_item(item)] for item in items]]
    if all(item.typed_phrases for item in items):
        plans.append([item.typed_phrases for item in items])
    for plan in plans:
        phrases = [phrase for group in plan for phrase in group]
        yield {"title": paragraph["title"], "phrases": list(dict.fromkeys(phrases)), "text": "", "gold_plan": plan}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paragraphs", type=Path, nargs="+")
    parser.add_argument("-o", "--output", type=Path, required=True)
    options = parser.parse_args()
    rows = [row for path in options.paragraphs for _, paragraph in read_rows(path) for row in build_rows(paragraph)]
    write_rows(rows, options.output)


if __name__ == "__main__":
    main()
