"""Keep the opening sentences of each text that a writer could produce from keywords alone.

python examples/opinion/clean_texts.py debate_articles/train.jsonl.gz teacher.jsonl --max-texts 200 > clean.jsonl
"""

import argparse
import itertools
import random
import re
import sys
from pathlib import Path

from hf_plangen.corpora.files import read_rows
from hf_plangen.corpora.outputs import to_line
from hf_plangen.text import invented_words, split_sentences, words
from hf_plangen.text.inventions import is_figure

MIN_SENTENCES, MAX_SENTENCES = 3, 6
MAX_TITLE_WORDS, MAX_SENTENCE_WORDS = 16, 32
# Quotations, citations, labels and lists; and talk about the debate, which a reader of one text cannot follow.
UNWANTED = re.compile(
    r"""[\[\]()"“”‘:;?*/–—\n]|\b(?:proposition|opposition|motion|this house|argument|above|according to)\b""", re.I
)


def is_clean(sentence: str, title: str) -> bool:
    is_whole = sentence[0].isupper() and sentence.endswith(".") and 6 <= len(sentence.split()) <= MAX_SENTENCE_WORDS
    has_figures = any(map(is_figure, words(sentence)))
    # A name or two stay, to teach the model to use those of its item.
    return is_whole and not has_figures and not UNWANTED.search(sentence) and len(invented_words(sentence, title)) <= 2


def clean_opening(text: str, title: str) -> list[str]:
    sentences = (text[start:end] for start, end in split_sentences(text)[:MAX_SENTENCES])
    return list(itertools.takewhile(lambda sentence: is_clean(sentence, title), sentences))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--max-texts", type=int, help="a random sample of this many from each file")
    args = parser.parse_args()
    for path in args.files:
        rows, kept = [row for _, row in read_rows(path)], []
        for row in rows:
            title = row["title"].rstrip(". ")
            sentences = clean_opening(row["text"].strip('"'), title)
            if len(sentences) >= MIN_SENTENCES and len(title.split()) <= MAX_TITLE_WORDS:
                kept.append({"title": title, "text": " ".join(sentences)})
        print(f"{path}: {len(kept):,} of {len(rows):,} texts have a clean opening.", file=sys.stderr)
        random.Random(0).shuffle(kept)
        sys.stdout.writelines(map(to_line, kept[: args.max_texts]))


if __name__ == "__main__":
    main()
