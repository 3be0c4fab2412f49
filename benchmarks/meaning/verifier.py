"""Measure how many correct sentences the verifier accepts, and how many wrong ones it rejects.

python benchmarks/meaning/verifier.py benchmarks/meaning/verifier_test.jsonl
"""

import argparse
from collections import defaultdict
from pathlib import Path

from hf_plangen import Outline
from hf_plangen.corpora.files import read_rows
from hf_plangen.corpora.paragraphs import parse_content
from hf_plangen.verification.entailment import EntailmentModel
from hf_plangen.verification.verifier import ItemText, Verifier


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pairs", type=Path, help="Rows of title, kind, content, sentence and label.")
    parser.add_argument("--verifier", help="By default the bundled one.")
    options = parser.parse_args()
    rows = [row for _, row in read_rows(options.pairs)]
    model = EntailmentModel.from_pretrained(options.verifier)
    item_texts = [
        ItemText(Outline(title=row["title"], items=[parse_content(row["kind"], row["content"])]), 0, row["sentence"])
        for row in rows
    ]
    outcomes = defaultdict(list)
    for row, verdict in zip(rows, Verifier(lambda: model).check_texts(item_texts), strict=True):
        if row["label"] == "correct":
            outcomes["correct, accepted"].append(not verdict.problems)
        else:
            outcomes["wrong, rejected"].append(bool(verdict.problems))
            outcomes[f"wrong, rejected: {row['label']}"].append(bool(verdict.problems))
    for name, values in sorted(outcomes.items()):
        print(f"{name}: {sum(values)} of {len(values)} ({sum(values) / len(values):.1%})")


if __name__ == "__main__":
    main()
