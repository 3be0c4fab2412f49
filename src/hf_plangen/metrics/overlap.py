"""Texts against their references: BLEU, ROUGE-2, METEOR and length."""

import re
import warnings
from collections.abc import Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from nltk.corpus import wordnet
from nltk.translate.meteor_score import meteor_score
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu import BLEU

from ..text import HAN, tidy
from .tally import Tally

_ORDERS = 4


def tally_texts(texts: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, Tally | None]:
    """`references` has one or more for each text. Without WordNet, METEOR is None."""
    texts, references = [*map(tidy, texts)], [[*map(tidy, own)] for own in references]
    letters = [letter for own in references for letter in own[0] if letter.isalpha()]
    is_chinese = 2 * len(re.findall(f"[{HAN}]", "".join(letters))) > len(letters)
    bleu = BLEU(lowercase=True, tokenize="zh" if is_chinese else "13a")

    def tokens(text: str) -> list[str]:
        return bleu.tokenizer(text.lower()).split()

    def words(text: str) -> list[str]:
        return [token for token in tokens(text) if any(map(str.isalnum, token))]

    # rouge_score's own tokenizer keeps only a to z and digits, so it would give other scripts a 0.
    is_latin = 2 * sum(map(str.isascii, letters)) >= len(letters)
    rouge = RougeScorer(["rouge2"], True, tokenizer=None if is_latin else SimpleNamespace(tokenize=words))
    pairs = list(zip(texts, references, strict=True))
    ngrams, synonyms = count_ngrams(bleu, pairs), _wordnet()
    return {
        "bleu2": Tally(ngrams, partial(bleu_of, 2)),
        "bleu4": Tally(ngrams, partial(bleu_of, 4)),
        "rouge2": Tally.mean(rouge.score_multi(own, text)["rouge2"].recall for text, own in pairs),
        "meteor": None
        if synonyms is None
        else Tally.mean(meteor_score(map(tokens, own), tokens(text), wordnet=synonyms) for text, own in pairs),
        "length": Tally.mean((len(words(text)) for text in texts), scale=1),
        "length_ratio": Tally.ratio(ngrams[:, -2:], scale=1),
    }


def count_ngrams(bleu: BLEU, pairs: Sequence[tuple[str, Sequence[str]]]) -> np.ndarray:
    """For each text: the n-grams of each order that match, all of each order, its length and its reference's."""
    scores = (bleu.corpus_score([text], [[reference] for reference in own]) for text, own in pairs)
    return np.array([[*score.counts, *score.totals, score.sys_len, score.ref_len] for score in scores])


def bleu_of(order: int, sums: np.ndarray) -> float:
    *counts, length, reference_length = sums.tolist()
    matches, totals = counts[:order], counts[_ORDERS : _ORDERS + order]
    return BLEU.compute_bleu(matches, totals, length, reference_length, "exp", max_ngram_order=order).score


def _wordnet() -> Any:
    try:
        wordnet.ensure_loaded()
    except LookupError:  # without synonyms, it would be another metric
        warnings.warn(
            "METEOR is left out, since it needs WordNet. Run: python -m nltk.downloader wordnet", stacklevel=1
        )
        return None
    return wordnet
