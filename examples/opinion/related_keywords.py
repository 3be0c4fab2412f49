"""Gold plans for ggp-opinion: from each of a text's first sentences, the few words that are closest in meaning.

python examples/opinion/related_keywords.py texts.jsonl more_texts.jsonl -o plans.jsonl

A sentence's keywords have little in common as they come. People expect related keywords to share a sentence.
"""

import argparse
import random
import re
from pathlib import Path

import torch
from spacy.lang.en.stop_words import STOP_WORDS
from transformers import AutoModel, AutoTokenizer

from hf_plangen.corpora.files import read_rows
from hf_plangen.corpora.outputs import write_rows
from hf_plangen.models.ggp.phrase_encoder import embed
from hf_plangen.models.padding import IGNORE_INDEX, pad
from hf_plangen.text import split_sentences
from hf_plangen.text.phrases import in_dictionary, stem

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def candidates(text: str, sentences: int) -> list[list[str]]:
    """For each sentence, the content words that no earlier one has."""
    seen: set[str] = set()
    groups = []
    for start, end in split_sentences(text)[:sentences]:
        words = [word for word in re.findall(r"[a-z]{3,}", text[start:end].lower()) if word not in STOP_WORDS]
        new = {stem(word): word for word in words if in_dictionary(word) and stem(word) not in seen}
        seen |= new.keys()
        groups.append(list(new.values()))
    return [group for group in groups if len(group) >= 4]


def closest(words: list[str], vectors: dict[str, torch.Tensor], size: int) -> list[str]:
    own = torch.stack([vectors[word] for word in words])
    similarity = (own @ own.T).fill_diagonal_(-torch.inf)
    chosen = list(divmod(int(similarity.argmax()), len(words)))
    while len(chosen) < size:
        chosen.append(int(similarity[chosen].sum(0).argmax()))
    return [words[index] for index in sorted(chosen)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", nargs="+")
    parser.add_argument("-o", "--output", type=Path, required=True)
    args = parser.parse_args()
    rng = random.Random(0)
    rows = [row for path in args.texts for _, row in read_rows(path)]
    texts = [candidates(row["text"], rng.randint(2, 6)) for row in rows]
    vocabulary = sorted({word for groups in texts for group in groups for word in group})
    ids = pad(AutoTokenizer.from_pretrained(ENCODER)(vocabulary)["input_ids"], IGNORE_INDEX)
    with torch.no_grad():
        (states,) = embed(AutoModel.from_pretrained(ENCODER), [ids], None)
    vectors = dict(zip(vocabulary, torch.nn.functional.normalize(states), strict=True))
    plans = [[closest(group, vectors, rng.choices([2, 3, 4], [4, 5, 1])[0]) for group in groups] for groups in texts]
    prepared = (
        {"title": row["title"], "phrases": sorted(word for group in plan for word in group), "gold_plan": plan}
        for row, plan in zip(rows, plans, strict=True)
        if plan
    )
    write_rows(prepared, args.output)
