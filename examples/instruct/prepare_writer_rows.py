"""Select and prepare the training rows of dyploc-instruct-small.

python examples/instruct/prepare_writer_rows.py $PARAGRAPHS/train.jsonl.gz -o train.jsonl
"""

import argparse
import random
import re
from pathlib import Path

from hf_plangen.corpora.files import read_rows
from hf_plangen.corpora.outputs import write_rows
from hf_plangen.corpora.paragraphs import parse_content
from hf_plangen.text import missing_phrases

CONNECTIVE = re.compile(
    r"\b(?:also|however|but|although|though|while|so|then|instead|still|meanwhile|finally|because|which|this|that)\b",
    re.IGNORECASE,
)
# How many paragraphs of each kind come from the corpus.
ROW_COUNTS = {"note": 330, "attributes": 150, "keywords": 50}
NO_INSTRUCTION_PROBABILITY = 0.25
NO_TITLE_PROBABILITY = 0.2


def score_flow(row: dict) -> float:
    """Score the share of sentences with a connective, plus the share of distinct opening words."""
    sentences = [item["sentence"] for item in row["items"]]
    openings = {sentence.split()[0] for sentence in sentences}
    return (sum(bool(CONNECTIVE.search(sentence)) for sentence in sentences) + len(openings)) / len(sentences)


def contains_all_phrases(row: dict) -> bool:
    return not any(
        missing_phrases(parse_content(item["kind"], item["content"]).phrases, item["sentence"]) for item in row["items"]
    )


def prepare_row(row: dict, rng: random.Random) -> dict:
    text = ""
    targets = []
    for index, item in enumerate(row["items"]):
        text += " " * bool(text) + item["sentence"]
        targets.append({"start": len(text) - len(item["sentence"]), "end": len(text), "item": index})
    items = [parse_content(item["kind"], item["content"]) for item in row["items"]]
    # Without a title, a sentence that names it would teach the model to invent a name.
    uses_title = any(word in text for word in row["title"].split() if len(word) > 3)
    return {
        "title": row["title"] if uses_title or rng.random() > NO_TITLE_PROBABILITY else None,
        "instruction": row["instruction"] if rng.random() > NO_INSTRUCTION_PROBABILITY else None,
        "items": [item.model_dump(exclude_defaults=True) for item in items],
        "text": text,
        "targets": targets,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paragraphs", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    options = parser.parse_args()
    corpus = [row for _, row in read_rows(options.paragraphs) if contains_all_phrases(row)]
    corpus.sort(key=score_flow, reverse=True)
    rows = [row for path in sorted(Path(__file__).parent.glob("data/*.jsonl")) for _, row in read_rows(path)]
    for kind, row_count in ROW_COUNTS.items():
        # The other keyword parts are witty, and a small model copies their wit without their sense.
        suitable = [row for row in corpus if kind != "keywords" or row["part"].endswith("_plain")]
        rows += [row for row in suitable if row["items"][0]["kind"] == kind][:row_count]
    rng = random.Random(0)
    write_rows([prepare_row(row, rng) for row in rows], options.output)


if __name__ == "__main__":
    main()
