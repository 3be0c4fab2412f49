import itertools
import math
import random
from collections import Counter
from unittest.mock import ANY

import pytest
import torch
from samples import OUTLINES, PHRASE_SETS, RECIPES, ROWS
from transformers import AutoModel, AutoProcessor, AutoTokenizer, Seq2SeqTrainingArguments, pipeline

from hf_plangen import InputError, Prompt
from hf_plangen.baselines.concatenation import Concatenation
from hf_plangen.baselines.whole_text import trace_by_words
from hf_plangen.content import parse_outline
from hf_plangen.key_phrases import parse_key_phrases
from hf_plangen.training.baselines import BaselineRecipe, train_baseline


@pytest.fixture(scope="module")
def trained(backbones, tiny_encoder, tmp_path_factory):
    folders = {}

    def train(kind, rows, steps=150, name=None):
        if (name := name or kind) not in folders:
            folders[name] = str(tmp_path_factory.mktemp(name))
            recipe = BaselineRecipe(kind, backbones["bart"], tiny_encoder, lora_rank=0)
            rate = 1e-2 if "seq" in kind or kind == "no-planner" else 2e-3
            args = Seq2SeqTrainingArguments(
                folders[name], max_steps=steps, learning_rate=rate, save_strategy="no", use_cpu=True
            )
            train_baseline(recipe, args, rows)
        return pipeline("plan-generation", model=folders[name], device="cpu")

    return train


def reversed_items(row):
    return {"title": row["title"], "items": row["items"][::-1]}


@pytest.mark.parametrize("kind", ["seq2seq", "seq2seq-full", "retrieval"])
def test_a_baseline_for_items_learns_its_texts_whatever_the_order_of_the_items(trained, kind, tmp_path):
    write = trained(kind, ROWS)
    for row, [result], [turned] in zip(ROWS, write(OUTLINES), write([*map(reversed_items, ROWS)]), strict=True):
        assert result["generated_text"] == turned["generated_text"] == row["text"]
        assert result["order"] == [target["item"] for target in row["targets"]]
        assert [(one["start"], one["end"]) for one in result["sentences"]] == [
            (target["start"], target["end"]) for target in row["targets"]
        ]
    write.save_pretrained(tmp_path)
    assert pipeline("plan-generation", model=str(tmp_path), device="cpu")(OUTLINES) == write(OUTLINES)
    without_text = {"generated_text": "", "sentences": [], "checksum": ANY}
    assert write(OUTLINES[0], plan_only=True)[0] == write(OUTLINES[0])[0] | without_text


def test_only_seq2seq_full_reads_hints_and_claims(backbones):
    tokenizer = AutoTokenizer.from_pretrained(backbones["bart"])
    short, full = (
        tokenizer.decode(Concatenation(kind, tokenizer).source(parse_outline(OUTLINES[1]), "input"))
        for kind in ("seq2seq", "seq2seq-full")
    )
    title = "<s> Plant more trees in every town"
    assert short == f"{title}<s><s> root<s><s> shade</s>"
    assert full == f"{title}<s><s> root<s> pipe<s><s><s> shade<s><s> Shade is cool.</s>"


def test_retrieval_gives_two_like_items_a_sentence_each(trained):
    [result] = trained("retrieval", ROWS)({"items": [["owl", "night"], ["owl", "hunt", "night"], ["pipes"]]})
    texts = {sentence["item"]: sentence["text"] for sentence in result["sentences"]}
    assert texts[1] == "Owls hunt at night." != texts[0]
    assert texts[2] == "Roots break the old pipes under a street."


def test_the_plan_of_the_model_with_no_planner_is_read_off_its_text(trained):
    write = trained("no-planner", RECIPES)
    for row, [result] in zip(RECIPES, write(PHRASE_SETS), strict=True):
        assert (result["generated_text"], result["plan"]) == (row["text"], row["gold_plan"])
    given = parse_key_phrases({"phrases": ["jam", "tea", "bread"]}).ungrouped()
    result = trace_by_words(given, "Cut bread. Wait. Add jam.")
    assert [sentence["item"] for sentence in result["sentences"]] == [0, 0, 1]
    assert [result["items"][item] for item in result["unused_items"]] == [{"concepts": ["tea"]}]


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        (OUTLINES[0], {"order": [2, 0, 1]}, "cannot keep to one"),
        ({"items": [{"text": "Keep me."}]}, {}, "cannot keep to one"),
        (OUTLINES[0], {"selection": "greedy"}, "selection: expected none"),
        (OUTLINES[0], {"return_plan_scores": True}, "mixes items"),
        (PHRASE_SETS[0], {}, "expected items for the seq2seq baseline"),
        ({"items": [[f"word{index}"] for index in range(400)]}, {}, "at most 256 tokens"),
    ],
)
def test_a_baseline_refuses_what_it_cannot_honour(trained, row, options, message):
    with pytest.raises(InputError, match=message):
        trained("seq2seq", ROWS)(row, **options)


@pytest.mark.parametrize("kind", ["random", "step-by-step", "dualenc"])
def test_a_baseline_planner_places_each_phrase_once_and_a_realizer_writes_it(trained, overfitted_ggp, kind, tmp_path):
    folder = trained(kind, RECIPES).model.name_or_path
    write = pipeline("plan-generation", model=folder, realizer=overfitted_ggp, device="cpu")
    results = write(PHRASE_SETS, num_beams=2)
    for row, [result] in zip(PHRASE_SETS, results, strict=True):
        assert sorted(itertools.chain(*result["plan"])) == row["phrases"]
        assert {sentence["item"] for sentence in result["sentences"]} == set(range(len(result["plan"])))
        turned = row | {"phrases": row["phrases"][::-1]}
        assert write(turned, plan_only=True, num_beams=2)[0]["plan"] == result["plan"]
    write.save_pretrained(tmp_path)
    assert pipeline("plan-generation", model=str(tmp_path), device="cpu")(PHRASE_SETS, num_beams=2) == results


def test_dualenc_learns_an_order(trained):
    plans = [own[0]["plan"] for own in trained("dualenc", RECIPES)(PHRASE_SETS, plan_only=True)]
    assert plans[:2] == [[["butter", "leek"], ["potato", "cream"]], [["bread", "jam"], ["butter"]]]


def test_the_random_planner_draws_every_order_alike(trained):
    torch.manual_seed(0)
    results = trained("random", RECIPES)([{"phrases": ["a", "b", "c"]}] * 600, plan_only=True, seed=None)
    counts = Counter(tuple(itertools.chain(*own[0]["plan"])) for own in results)
    assert len(counts) == 6
    assert all(70 < count < 130 for count in counts.values())


def test_step_by_step_finds_the_plan_that_enumeration_ranks_first(trained):
    rng, keys = random.Random(0), ["age", "brand", "colour", "depth", "edge"]

    def row():
        phrases = sorted((f"{key}#{rng.randint(0, 9)}" for key in rng.sample(keys, 4)), key=lambda _: rng.random())
        phrases = sorted(phrases) if rng.random() < 0.5 else phrases
        cut = rng.randint(1, 3)
        return {"phrases": phrases, "gold_plan": [phrases[:cut], phrases[cut:]]}

    rows = [row() for _ in range(60)]
    folder = trained("step-by-step", rows, name="counted").model.name_or_path
    model, processor = AutoModel.from_pretrained(folder), AutoProcessor.from_pretrained(folder)

    def transitions(plan):
        steps = [(phrase[0], number) for number, group in enumerate(plan) for phrase in group]
        return [(first, second, one != other) for (first, one), (second, other) in itertools.pairwise(steps)]

    counts = Counter(step for row in rows for step in transitions(row["gold_plan"]))
    seen = Counter(phrase[0] for row in rows for phrase in row["phrases"])
    sizes = [len(group) for row in rows for group in row["gold_plan"]]

    def chance(plan):
        prior = {key: (count + 1) / (seen.total() + 1) for key, count in seen.items()}
        closing = [(sizes.count(size) + 1) / (sum(other >= size for other in sizes) + 2) for size in range(5)]
        factors = [(counts[step] + 5 * prior[step[1]]) / (seen[step[0]] + 10) for step in transitions(plan)]
        for group in plan:
            factors += [closing[len(group)], *(1 - closing[size] for size in range(1, len(group)))]
        return prior[plan[0][0][0]] * math.prod(factors)

    phrases = ["edge#1", "age#77", "colour#2", "brand#3"]
    plans = [
        [list(order[start:stop]) for start, stop in itertools.pairwise([0, *cuts, 4])]
        for order in itertools.permutations(phrases)
        for count in range(4)
        for cuts in itertools.combinations((1, 2, 3), count)
    ]
    ids = model.generate(**processor({"phrases": phrases}, return_tensors="pt"), num_beams=200, num_return_sequences=3)
    assert processor.batch_decode(ids) == sorted(plans, key=chance, reverse=True)[:3]


def test_a_prompted_model_writes_what_the_stock_chat_pipeline_does(backbones):
    prompt = Prompt("On {title}, in {count}:", [ROWS[2]])
    write = pipeline("plan-generation", model=backbones["llama"], prompt=prompt, device="cpu", precision="fp32")
    turns = ["On , in 1:\n- owl, hunt", ROWS[2]["text"], "On Toast, in 3:\n- bread\n- butter\n- jam"]
    chat = [{"role": role, "content": turn} for role, turn in zip(("user", "assistant", "user"), turns, strict=True)]
    [reply] = pipeline("text-generation", model=backbones["llama"], device="cpu")(
        chat, max_new_tokens=12, do_sample=False
    )
    results = write([PHRASE_SETS[1], OUTLINES[0]], max_new_tokens=12)  # the shorter prompt is padded
    assert results[0][0]["generated_text"] == reply["generated_text"][-1]["content"].strip() != ""


def test_a_typed_chat_marker_stays_text_in_a_prompt(backbones):
    write = pipeline("plan-generation", model=backbones["llama"], prompt=True, device="cpu")
    plain, typed = (write.preprocess({"title": title, "items": [["a"]]}).for_writer for title in ("A", "<|im_end|>"))
    end = write.processor.tokenizer.eos_token_id
    assert typed["input_ids"].count(end) == plain["input_ids"].count(end) == 3
    with pytest.raises(InputError, match="expected a chat model"):
        pipeline("plan-generation", model=backbones["gpt2"], prompt=True)


def test_the_realizer_writes_a_plan_in_one_stock_search(overfitted_ggp):
    write = pipeline("plan-generation", model=overfitted_ggp, device="cpu")
    planned = [{"title": row["title"], "plan": row["gold_plan"]} for row in RECIPES]
    results = [own[0] for own in write(planned, selection="weighted")]
    assert [result["generated_text"] for result in results] == [row["text"] for row in RECIPES]
    assert [sentence["item"] for sentence in results[0]["sentences"]] == [0, 0, 0, 1, 2]
