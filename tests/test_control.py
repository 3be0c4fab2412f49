"""Guarantees, edits, variants and paragraphs. Random weights obey nothing, so what holds for them is the search's."""

import itertools
import random

import numpy as np
import pytest
import torch
from samples import NO_CHECKS, NO_STEERING, OUTLINES, PHRASE_SETS
from transformers import pipeline

from hf_plangen import InputError
from hf_plangen.content import parse_outline
from hf_plangen.realization.paragraphs import with_paragraphs
from hf_plangen.text import find_phrase, words

HARD = {
    "title": "Ports",
    "items": [
        {"entities": ["Zbigniew Oyelaran"], "concepts": ["night shift", "crane"]},
        ["width#5 cm", "depth#5 cm", "Amazon.com"],
    ],
}


@pytest.fixture
def untrained(model, processor):
    return pipeline("plan-generation", model=model, processor=processor, device="cpu", **NO_CHECKS)


def missing(results):
    return [phrase for own in results for sentence in own[0]["sentences"] for phrase in sentence["missing"]]


@pytest.mark.parametrize("options", [{}, {"do_sample": True, "num_beams": 1}])
def test_every_phrase_is_said_by_a_model_that_would_say_none(untrained, options):
    inputs, options = [HARD, OUTLINES[2]], options | NO_STEERING | {"base_length": 1}
    assert len(missing(untrained(inputs, **options))) >= 5
    results = untrained(inputs, require_phrases=True, **options)
    assert missing(results) == []
    assert [len(own[0]["sentences"]) for own in results] == [2, 1]
    assert results[0][0]["generated_text"].count("5 cm") == 2


def test_a_sentence_that_says_its_phrases_is_left_as_it_is(write):
    results = write(OUTLINES[1:])
    assert missing(results) == []
    assert write(OUTLINES[1:], require_phrases=True) == results


def test_a_realizer_says_phrases_that_it_never_saw(overfitted_ggp):
    write = pipeline("plan-generation", model=overfitted_ggp, device="cpu", **NO_CHECKS)
    dish = {"title": "Toast", "plan": [["bread", "quince jelly"], ["size#12 oz"]]}
    assert missing([write(dish, **NO_STEERING)])
    assert missing([write(dish, require_phrases=True, **NO_STEERING)]) == []


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ({"items": [["owl", "harbour"]]}, {"max_new_tokens": 2}, r"input 1: items\[0\]: .* says '(owl|harbour)'"),
        ({"items": [{"concepts": ["owl"], "text": "Bats hunt."}]}, {}, r"input 1: items\[0\]: .* say 'owl'"),
        ({"items": [["barn owls"]]}, {"banned_words": ["owl"]}, "input 1: .* found 'owl' in 'barn owls'"),
        (OUTLINES[2], {"selection": "weighted"}, 'require_phrases: expected selection="sentence"'),
        (OUTLINES[2], {"banned_words": "owl"}, "banned_words: expected a list"),
    ],
)
def test_what_cannot_be_guaranteed_is_an_error_that_names_it(write, row, options, message):
    with pytest.raises(InputError, match=message):
        write([{"items": [{"claim": "Shade is cool."}]}, row], require_phrases=True, **options)


@pytest.mark.parametrize(
    "options", [{}, {"num_beams": 1}, {"do_sample": True}, {"selection": "weighted"}, {"require_phrases": True}]
)
def test_a_banned_word_is_not_written_in_any_form(write, options):
    banned, options = ["PIPES", "old", "under a", "cooling"], options | {"max_new_tokens": 120}
    before, after = (
        write(OUTLINES[1], **options, **ban)[0]["generated_text"] for ban in ({}, {"banned_words": banned})
    )
    assert all(find_phrase(word, before) for word in banned)
    assert not any(find_phrase(word, after) for word in banned)


def test_a_ban_holds_for_a_realizer_in_either_search(overfitted_ggp):
    write = pipeline("plan-generation", model=overfitted_ggp, device="cpu", **NO_CHECKS)
    for selection in ("sentence", "weighted"):
        assert "melt" in words(write(PHRASE_SETS[0], selection=selection)[0]["generated_text"])
        assert "melt" not in words(
            write(PHRASE_SETS[0], selection=selection, banned_words=["melted"])[0]["generated_text"]
        )


def test_a_ban_leaves_a_longer_phrase_that_starts_alike(untrained):
    [result] = untrained({"items": [["busker"]]}, banned_words=["bus"], require_phrases=True)
    assert find_phrase("busker", result["generated_text"]) and not find_phrase("bus", result["generated_text"])


def test_a_rewrite_changes_one_sentence_and_searches_once(write, monkeypatch):
    [first] = write(OUTLINES[0])
    searches, loop = [], write.model.run_stock_loop
    monkeypatch.setattr(
        write.model, "run_stock_loop", lambda *args, **kwargs: searches.append(1) or loop(*args, **kwargs)
    )
    [second] = write(first, rewrite=2)
    changed = [
        old["item"]
        for old, new in zip(first["sentences"], second["sentences"], strict=True)
        if old["text"] != new["text"]
    ]
    assert (changed, len(searches)) == ([2], 1)
    assert (second["items"], second["order"]) == (first["items"], first["order"])


def test_an_edited_sentence_is_kept_byte_for_byte(write):
    [result] = write(OUTLINES[0])
    result["sentences"][0]["text"] = edited = "Cafe\u0301s  close <s> early\u00a0☕."
    assert write(result, rewrite=0)[0]["generated_text"].startswith(f"{edited} ")
    with pytest.raises(InputError, match="expected a result to rewrite"):
        write(OUTLINES[0], rewrite=0)
    with pytest.raises(InputError, match="from 0 to 2, found 3"):
        write(result, rewrite=3)


def test_a_realizer_rewrites_one_group(overfitted_ggp):
    write = pipeline("plan-generation", model=overfitted_ggp, device="cpu", **NO_CHECKS)
    [first] = write(PHRASE_SETS[0])
    [second] = write(first, rewrite=[1])
    before, after = first["generated_text"].split("Add a potato.")
    assert second["generated_text"].startswith(before) and second["generated_text"].endswith(after)
    assert second["generated_text"] != first["generated_text"]


def test_sampled_variants_have_different_plans(untrained):
    results = untrained(OUTLINES[0], num_return_sequences=6, do_sample=True, base_length=1)
    assert len({tuple(result["order"]) for result in results}) == 6


def test_given_paragraphs_keep_their_items_and_their_order(write):
    [result] = write(OUTLINES[0] | {"paragraphs": [[0], [1, 2]]})
    assert [(sentence["item"] == 0, sentence["paragraph"]) for sentence in result["sentences"]] == [
        (True, 0),
        (False, 1),
        (False, 1),
    ]
    assert result["generated_text"].count("\n\n") == 1
    assert write(result)[0] == result
    with pytest.raises(InputError, match="paragraphs: .* found no place for 2"):
        write(OUTLINES[0] | {"paragraphs": [[0], [1]]})


def topic_vectors(texts):
    noise = [np.random.default_rng(list(text.encode())).normal(size=26) for text in texts]
    return np.eye(26)[[ord(text[0]) - ord("a") for text in texts]] + 0.05 * np.stack(noise)


def test_paragraphs_follow_topics_whatever_the_order_of_the_items():
    items = [[f"{topic}{number}"] for topic in "abcdef" for number in range(5)]

    def topics(items, **fields):
        outline = with_paragraphs(parse_outline({"title": "d", "items": items, **fields}), topic_vectors)
        return [sorted(items[item][0] for item in own) for own in outline.paragraphs]

    found = topics(items)
    assert [{phrase[0] for phrase in own} for own in sorted(found)] == [{topic} for topic in "abcdef"]
    assert found[0][0] == "d0"
    assert topics(random.Random(0).sample(items, 30)) == found
    assert topics(items, order=list(range(30))) == sorted(found)


@pytest.mark.parametrize("seed", range(20))
def test_paragraphs_hold_each_item_once_and_keep_a_pinned_order(seed):
    rng = random.Random(seed)
    count = rng.randint(17, 60)
    order = rng.sample(range(count), rng.choice([0, 1, 2, 9, count - 1, count]))
    gap = rng.randint(0, len(order))
    row = {
        "items": [[rng.choice("abc") * rng.randint(1, 3)] for _ in range(count)],
        "order": [*order[:gap], None, *order[gap:]],
    }
    paragraphs = with_paragraphs(parse_outline(row), topic_vectors).paragraphs
    flat = [*itertools.chain(*paragraphs)]
    assert sorted(flat) == list(range(count))
    assert flat[:gap] + flat[count - len(order) + gap :] == order
    assert all(3 <= len(own) <= 11 for own in paragraphs)


def test_a_long_outline_becomes_paragraphs_with_every_item(backbones, overfitted_ggp):
    torch.manual_seed(0)
    items = [[f"{word} {number}"] for word in ("bus", "tree", "owl", "jam") for number in range(5)]
    for model in (backbones["llama"], overfitted_ggp):
        write = pipeline("plan-generation", model=model, device="cpu")
        [result] = write({"title": "Town", "items": items}, num_beams=1, base_length=1)
        assert sorted(result["order"]) == list(range(20))
        assert [*itertools.chain(*result["paragraphs"])] == result["order"]
        numbers = {item: number for number, own in enumerate(result["paragraphs"]) for item in own}
        assert all(sentence["paragraph"] == numbers[sentence["item"]] for sentence in result["sentences"])
        assert len(result["paragraphs"]) >= 3


def test_a_decoder_only_model_starts_each_paragraph_afresh(untrained):
    def last_sentence(kept, paragraphs):
        row = {"title": "Owls", "items": [{"text": kept}, ["owl", "hunt"]], "paragraphs": paragraphs, "order": [0, 1]}
        steps = []
        untrained(row, num_beams=1, logits_processor=[lambda _, scores: steps.append(scores.clone()) or scores])
        return steps[0]

    for paragraphs, is_same in (
        ([[0], [1]], not untrained.model.backbone.config.is_encoder_decoder),
        ([[0, 1]], False),
    ):
        assert (
            last_sentence("A bus came.", paragraphs).equal(last_sentence("Shade cools a house.", paragraphs)) == is_same
        )
