"""Each metric against its library, and against a case worked by hand."""

import itertools
import json
import math
from types import SimpleNamespace

import numpy as np
import pytest
from nltk.translate.meteor_score import meteor_score
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu import BLEU
from samples import OUTLINES, RECIPES, ROWS
from transformers import Seq2SeqTrainer, Seq2SeqTrainingArguments

from hf_plangen import DyplocCollator, InputError
from hf_plangen.content import parse_outline
from hf_plangen.metrics import (
    ContentMetrics,
    PlanMetrics,
    Tally,
    TextMetrics,
    compute_metrics_for,
    overlap,
    tally_results,
)
from hf_plangen.result import build_result, plan_result
from hf_plangen.training.examples import TrainingExamples

TEXTS = ["The cars left our old town.", "Small shops are losing trade , too", ""]
REFERENCES = [
    ["The autos left our town.", "Cars left the old town at last."],
    ["Small shops lose trade."],
    ["Owls hunt."],
]


class Synonyms:
    """As much of WordNet as METEOR asks for. It looks up stems."""

    def synsets(self, word):
        return [SimpleNamespace(lemmas=lambda: [SimpleNamespace(name=lambda: "auto")])] if word == "car" else []


@pytest.fixture(autouse=True)
def wordnet(monkeypatch):
    monkeypatch.setattr(overlap, "_wordnet", Synonyms)


def text_scores(texts, references):
    return TextMetrics(keep_in_memory=True).compute(predictions=texts, references=references)


def plan_scores(plans, references):
    return PlanMetrics(keep_in_memory=True).compute(predictions=plans, references=references)


def test_text_metrics_equal_their_libraries():
    scores, pairs = text_scores(TEXTS, REFERENCES), list(zip(TEXTS, REFERENCES, strict=True))
    streams = [*itertools.zip_longest(*REFERENCES)]
    for order in (2, 4):
        expected = BLEU(lowercase=True, max_ngram_order=order).corpus_score(TEXTS, streams)
        assert scores[f"bleu{order}"] == pytest.approx(expected.score) and expected.score > 0
    assert scores["length_ratio"] == pytest.approx(expected.ratio)
    rouge = RougeScorer(["rouge2"], use_stemmer=True)
    assert scores["rouge2"] == pytest.approx(
        np.mean([100 * rouge.score_multi(b, a)["rouge2"].recall for a, b in pairs])
    )

    def tokens(text):
        return text.lower().replace(".", " .").split()

    meteors = [meteor_score([*map(tokens, own)], tokens(text), wordnet=Synonyms()) for text, own in pairs]
    assert scores["meteor"] == pytest.approx(100 * np.mean(meteors))


def test_text_metrics_by_hand():
    scores = text_scores(["The car left the old town"], ["the auto left the old town at last"])
    # 5 of 6 words, 3 of 5 pairs, 2 of 4 triples and 1 of 3 quadruples match. The reference has 8 words and 7 pairs.
    brevity = 100 * math.exp(1 - 8 / 6)
    assert scores["bleu2"] == pytest.approx(brevity * (5 / 6 * 3 / 5) ** (1 / 2))
    assert scores["bleu4"] == pytest.approx(brevity * (5 / 6 * 3 / 5 * 2 / 4 * 1 / 3) ** (1 / 4))
    assert (scores["rouge2"], scores["length"]) == (pytest.approx(100 * 3 / 7), 6)
    # With the synonym, all 6 words match, in one chunk.
    assert scores["meteor"] == pytest.approx(100 * (6 / 8) / (0.9 + 0.1 * 6 / 8) * (1 - 0.5 * (1 / 6) ** 3))


def test_other_scripts_are_scored_by_their_own_words():
    text, reference = "羊毛很暖。", "羊毛很软。"
    scores = text_scores([text], [reference])
    assert scores["bleu2"] == pytest.approx(
        BLEU(tokenize="zh", max_ngram_order=2).corpus_score([text], [[reference]]).score
    )
    assert (scores["rouge2"], scores["length"]) == (pytest.approx(100 * 2 / 3), 4)
    assert text_scores(["Совы не спят"], ["совы не едят"])["rouge2"] == 50


def test_plan_metrics_by_hand_and_by_their_libraries():
    plan, gold = [["a x", "b"], ["c"], ["d", "e"], ["f"]], [["a x", "b", "c"], ["d"], ["f", "e"]]
    scores = plan_scores([plan], [gold])
    # They share 1 pair, of 2 and 4. Five phrases come in a common order.
    assert scores == {
        "plan_bleu4": pytest.approx(100 * (6 / 6 * 3 / 5 * 2 / 4 * 1 / 3) ** (1 / 4)),
        "plan_rouge_l": pytest.approx(100 * 5 / 6),
        "grouping_f1": pytest.approx(100 * 2 / 6),
        "exact_order": 0,
    }
    ours, theirs = "a b c d e f", "a b c d f e"
    assert scores["plan_bleu4"] == pytest.approx(BLEU().corpus_score([ours], [[theirs]]).score)
    assert scores["plan_rouge_l"] == pytest.approx(100 * RougeScorer(["rougeL"]).score(theirs, ours)["rougeL"].fmeasure)
    assert plan_scores([plan], [[gold, plan]]) == pytest.approx(dict.fromkeys(scores, 100))


def test_content_metrics_by_hand():
    outline = parse_outline({"items": [["waiter", "pay"], ["menu", "tip"], ["owl"]]})
    sentences = ["We paid the waiters.", "We paid the Smiths 40 per menu.", "Tips help.", "So do waiters."]
    text = " ".join(sentences)
    spans = [(text.index(sentence), text.index(sentence) + len(sentence)) for sentence in sentences]
    result = build_result(outline, text, list(zip(spans, [0, 1, None, 0], strict=True)))
    assert ContentMetrics(keep_in_memory=True).compute(predictions=[result]) == pytest.approx(
        {
            "repeated_trigrams": 100 / 14,
            "repeated_openings": 25,
            "item_coverage": 200 / 3,
            "items_used_once": 100 / 3,
            "aligned_sentences": 75,
            "phrase_coverage": 80,
            "phrases_in_place": 60,
            "phrases_in_place_by_stem": 40,  # "paid" has another stem
            "sentences_with_inventions": 25,
            "invented_figures": 1,
            **{f"{status}_sentences": 0 for status in ("verified", "elaborated", "literal", "failed")},
            "unchecked_sentences": 100,
        }
    )


def test_plans_are_scored_against_either_kind_of_prepared_row():
    orders = [[1, 2, 0], [0, 1], [0]]
    tallies = tally_results([plan_result(parse_outline(row), own) for row, own in zip(ROWS, orders, strict=True)], ROWS)
    assert tallies.keys() == {"plan_bleu4", "plan_rouge_l", "exact_order"}
    assert tallies["exact_order"].score == pytest.approx(200 / 3)
    tallies = tally_results([{"generated_text": row["text"], "plan": row["gold_plan"]} for row in RECIPES], RECIPES)
    assert [tallies[name].score for name in ("bleu4", "grouping_f1", "exact_order")] == pytest.approx([100] * 3)


def test_the_interval_is_the_normal_one_for_a_mean():
    values = np.random.default_rng(0).normal(size=400)
    margin, tally = 1.96 * values.std() / 20, Tally.mean(values, scale=1)
    assert tally.interval() == pytest.approx((values.mean() - margin, values.mean() + margin), abs=0.012)
    assert tally.interval() == tally.interval() != tally.interval(seed=1)


def test_the_randomization_test_by_hand():
    # The gaps are 1, 2 and 3. Of the 8 ways to swap rows, only none and all keep a sum of 6.
    assert Tally.mean([2, 4, 6]).p_value(Tally.mean([1, 2, 3])) == 2 / 8
    values = np.random.default_rng(0).normal(size=(2, 200))
    assert Tally.mean(values[0]).p_value(Tally.mean(values[0]), resamples=99) == 1
    assert Tally.mean(values[0] + 1).p_value(Tally.mean(values[1]), resamples=99) == 0.01


@pytest.mark.parametrize(
    ("results", "references", "message"),
    [
        ([{"generated_text": "a"}] * 2, [{"text": "a"}], "result 1: expected as many results as references"),
        ([{"id": 1, "generated_text": "a"}], [{"id": 2, "text": "a"}], "expected the id 2"),
        ([{"text": "a"}], [{"text": "a"}], "result 0: expected a valid generated_text"),
        ([{"generated_text": "a"}], [{"summary": "a"}], "reference 0: expected a reference with a text"),
        ([{"generated_text": "a"}] * 2, [{"text": "a"}, {"text": " "}], "reference 1: expected a text"),
        ([{"generated_text": "a"}], ["a"], "expected a JSON object"),
    ],
)
def test_rows_that_do_not_fit_are_refused(results, references, message):
    with pytest.raises(InputError, match=message):
        tally_results(results, references)


@pytest.mark.parametrize("backbone", ["bart", "llama"], indirect=True)
def test_a_trainer_computes_them(write, tmp_path):
    trainer = Seq2SeqTrainer(
        model=write.model,
        args=Seq2SeqTrainingArguments(str(tmp_path), predict_with_generate=True, use_cpu=True),
        data_collator=DyplocCollator(write.processor),
        compute_metrics=compute_metrics_for(write.processor),
    )
    scores = trainer.evaluate(TrainingExamples(ROWS[1:], write.processor), max_new_tokens=60)
    assert scores["eval_bleu4"] == pytest.approx(100)
    results = json.loads(json.dumps([result for (result,) in write(OUTLINES)]))
    assert tally_results(results, ROWS)["item_coverage"].score == 100


def test_a_text_scores_the_same_however_its_accents_are_saved():
    references = [["José keeps a café in Málaga."]]
    decomposed = "Jose\u0301 keeps a cafe\u0301."
    assert text_scores([decomposed], references) == text_scores(["José keeps a café."], references)
