import itertools

import pytest
import reference
import torch
from samples import NO_CHECKS, NO_STEERING, OUTLINES
from transformers import MaxLengthCriteria, StoppingCriteriaList, pipeline

from hf_plangen import ContentItem, DyplocForConditionalGeneration, InputError
from hf_plangen.models.dyploc.best_beam import StopAtBestBeam
from hf_plangen.models.dyploc.sentence_end import sentence_end_for
from hf_plangen.models.dyploc.sentence_search import (
    SentenceGoal,
    SentenceLogitsProcessor,
    SentenceSearch,
)
from hf_plangen.models.dyploc.vocabulary import Vocabulary
from hf_plangen.text import split_sentences


@pytest.fixture
def babble(model, processor):
    """A pipeline of random weights: whatever holds for it does not rest on a model's good will."""
    return pipeline("plan-generation", model=model, processor=processor, device="cpu", **NO_CHECKS)


@pytest.mark.parametrize("options", [{"num_beams": 1}, {"num_beams": 2}, {"do_sample": True}])
def test_each_item_gets_exactly_one_whole_sentence(babble, options):
    for outline, (result,) in zip(OUTLINES, babble(OUTLINES, **options), strict=True):
        assert sorted(sentence["item"] for sentence in result["sentences"]) == list(range(len(outline["items"])))
        for sentence in result["sentences"]:
            assert len(split_sentences(sentence["text"])) == 1
            assert sentence["text"].rstrip("\"')]")[-1] in ".!?"


def test_the_scorer_picks_each_item_and_that_item_alone_writes(model, processor):
    """The caches, their padding and BART's positions must add up to a plain pass over the text so far."""
    seen, period = [], processor.tokenizer.convert_tokens_to_ids(".")

    def record(ids, scores):
        seen.extend(zip(ids.tolist(), scores.clone(), strict=True))
        for row, text in enumerate(ids.tolist()):  # end soon, and at a different length in each text
            if text[-1] == period:
                scores[row, model.generation_config.eos_token_id] += 100
            elif ids.shape[1] % (5 + len(seen) % 2) == 0:
                scores[row, period] += 100
        return scores

    inputs = processor(OUTLINES[:2], return_tensors="pt")
    options = {"num_beams": 1, "logits_processor": [record], "return_plan_scores": True}
    output = model.generate(**inputs, selection="sentence", **options, **NO_STEERING)
    config, first = model.generation_config, 1 + len(processor.text_start_ids)
    for text, scores, outline in zip(output.sequences, output.plan_scores, OUTLINES, strict=False):
        text = text.tolist()[: text.tolist().index(config.eos_token_id, 1)]
        assert len(text) < 80  # within one context
        owners = scores.argmax(-1).tolist()
        starts = [step for step in range(len(text)) if step == 0 or owners[step] != owners[step - 1]]
        p, d = reference.mixture(model, processor.encode_row(outline), text, starts)
        unused = set(range(len(outline["items"])))
        for position in range(first, len(text)):
            item = int(scores[position - 1].argmax())
            if item in unused:
                assert item == max(unused, key=lambda index: d[position - 1, index])
                unused.remove(item)
            candidates = [row for ids, row in seen if ids[-position:] == text[:position]]
            assert any(torch.allclose(row, p[position - 1, item].log(), atol=1e-3) for row in candidates)
        assert not unused


@pytest.mark.parametrize("num_beams", [1, 3])
def test_results_do_not_depend_on_the_batch_or_the_item_order(babble, num_beams):
    together = babble(OUTLINES, num_beams=num_beams)
    for outline, (expected,) in zip(OUTLINES, together, strict=True):
        (result,) = babble({**outline, "items": outline["items"][::-1]}, num_beams=num_beams)
        assert result["generated_text"] == expected["generated_text"]
        assert result["plan"] == expected["plan"]


@pytest.mark.parametrize(
    "sentence",
    [
        "Dr. Lee rode a bus.",
        "The U.S. Senate met J. Smith at St. Paul, e.g. today.",
        "Fares rose by 3.5 percent in 2015.",
        'She said "stop."',
        "He lives in the U.S.",
    ],
)
def test_a_sentence_ends_where_a_reader_would_end_it(babble, processor, sentence):
    script = processor.text_start_ids + processor.encode_text(
        sentence + " A bus came.", leading_space=processor.text_starts_with_space
    )

    def dictate(ids, scores):
        scores = torch.full_like(scores, -50.0)
        scores[:, script[ids.shape[1] - 1]] = 0.0
        return scores

    (result,) = babble({"items": [["bus"] * 9]}, num_beams=1, logits_processor=[dictate], **NO_STEERING)
    assert result["generated_text"] == sentence


def test_an_order_pins_all_or_some_items(write):
    for order in itertools.permutations(range(3)):
        assert write(OUTLINES[0], order=list(order), num_beams=1)[0]["order"] == list(order)
    assert write(OUTLINES[0], order=[0, None])[0]["order"][0] == 0
    assert write(OUTLINES[0], order=[None, 1])[0]["order"][-1] == 1
    results = write([{**OUTLINES[0], "order": [2, None, 1]}, OUTLINES[1], {**OUTLINES[1], "order": [0, 1]}])
    assert [result["order"] for (result,) in results] == [[2, 0, 1], [1, 0], [0, 1]]


def test_generate_needs_only_the_processors_output(overfitted, processor, write):
    model = DyplocForConditionalGeneration.from_pretrained(overfitted)
    ids = model.generate(**processor(OUTLINES[:1], return_tensors="pt"), selection="sentence", order=[0, None])
    expected = write(OUTLINES[0], order=[0, None])[0]["generated_text"]
    assert processor.batch_decode(ids, skip_special_tokens=True)[0].strip() == expected


def test_a_model_saved_without_its_tokenizer_asks_for_one(model, processor, tmp_path):
    model.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="tokenizer=processor.tokenizer"):
        type(model).from_pretrained(tmp_path).generate(**processor(OUTLINES, return_tensors="pt"), selection="sentence")


def test_an_items_text_is_kept_word_for_word(write):
    kept = "Ünïcode <s> stays,  as typed ☂"
    (result,) = write({"items": [["owl"], {"text": kept}], "order": [1, 0]})
    assert [sentence["item"] for sentence in result["sentences"]] == [1, 0]
    assert result["sentences"][0]["text"] == kept


def test_a_text_may_be_longer_than_the_backbones_positions(babble):
    (result,) = babble({"items": [[f"bus {number}"] for number in range(24)]}, num_beams=1, return_plan_scores=True)
    assert sorted(result["order"]) == list(range(24))
    assert len(result["tokens"]) > 256


def test_many_items_are_ordered_in_parts_from_the_best_opening_down(babble, monkeypatch):
    readings, score = [], babble.model.score_items
    monkeypatch.setattr(babble.model, "score_items", lambda reading: readings.append(score(reading)) or readings[-1])
    items = [{"text": f"Bus {number} came."} for number in range(41)]
    one_paragraph = {"paragraphs": [list(range(41))]}
    (result,) = babble({"items": items, **one_paragraph}, order=[None, 40])
    assert [scores.shape[-1] for scores in readings] == [40, *range(14, 0, -1), *range(13, 0, -1), *range(13, 0, -1)]
    assert sorted(result["order"][:-1]) == list(range(40))
    torch.testing.assert_close(readings[1][0, 0], readings[0][0, 0].topk(14).values, rtol=1e-3, atol=1e-3)
    (turned,) = babble({"items": items[::-1], **one_paragraph}, order=[None, 0])
    assert turned["generated_text"] == result["generated_text"]


def test_a_sentence_may_be_longer_than_the_context(babble):
    (result,) = babble({"items": [{"text": "A bus came. " * 30}, ["owl"], ["shop"]]}, order=[0, None], num_beams=1)
    assert sorted(result["order"]) == [0, 1, 2]


def test_a_length_limit_that_the_caller_sets_reports_what_it_cut(write):
    (result,) = write(OUTLINES[0], max_new_tokens=5, return_plan_scores=True)
    assert 0 < len(result["tokens"]) <= 5
    assert result["order"] == [1] and result["unused_items"] == [0, 2]


def test_a_stopping_criterion_ends_the_whole_text(write):
    def says_fares(ids, *_, **__):
        return torch.tensor(["Fares" in text for text in write.tokenizer.batch_decode(ids)])

    for options in ({"stopping_criteria": StoppingCriteriaList([says_fares])}, {"stop_strings": ["Fares"]}):
        (result,) = write(OUTLINES[0], num_beams=1, **NO_STEERING, **options)
        assert result["generated_text"].endswith("day. Fares") and result["unused_items"] == [0]


def test_hooks_see_each_whole_text_with_no_padding(babble):
    long = {"items": [[f"bus {number}"] for number in range(24)]}
    options = {"stopping_criteria": [MaxLengthCriteria(160)], "num_beams": 1, "return_plan_scores": True}
    together = babble([long, *OUTLINES], **options)
    assert 157 <= len(together[0][0]["tokens"]) <= 160  # the limit counts the start tokens too
    assert together == [babble(outline, **options) for outline in (long, *OUTLINES)]


def test_allowed_tokens_follow_their_input(babble, processor):
    own = [processor.encode_text(text) for text in ("Owls hunt.", "Small shops lose trade.")]
    results = babble(OUTLINES[:2], num_beams=2, prefix_allowed_tokens_fn=lambda row, ids: own[row])
    texts = [result["generated_text"] for (result,) in results]
    assert not set(texts[0]) - set("Owls hunt.") and not set(texts[1]) - set("Small shops lose trade.")


def test_several_sequences_follow_different_plans_before_different_wordings(write):
    results = write(OUTLINES[1], num_return_sequences=3)
    assert [result["order"] for result in results] == [[1, 0], [0, 1], [1, 0]]
    assert len({result["generated_text"] for result in results}) == 3
    with pytest.raises(InputError, match="do_sample=True"):
        write(OUTLINES[1], num_return_sequences=3, num_beams=1)


def test_the_search_avoids_an_earlier_opening(babble, processor):
    (first, *_) = processor.encode_text("shop")
    options = {**NO_STEERING, "num_beams": 1, "sequence_bias": [[[first], 30.0]], "return_plan_scores": True}
    for penalty, repeats in ((0.0, True), (60.0, False)):
        outline = {"items": [{"text": "Owls hunt."}, ["bus"], ["fare"]], "order": [0, 1, 2]}
        (result,) = babble(outline, **options | {"opening_penalty": penalty})
        assert [sentence["text"].split()[0] == "shop" for sentence in result["sentences"]] == [False, True, repeats]


def test_hints_are_not_copied_with_the_brackets_that_a_prompt_gives_them(babble, processor):
    bias = [[processor.encode_text("(", leading_space=False)[-1:], 30.0]]

    def opens_bracket(item):
        (result,) = babble({"items": [item]}, num_beams=1, sequence_bias=bias)
        return "(" in result["generated_text"]

    assert opens_bracket(["bus"]) and opens_bracket({"concepts": ["bus (red)"], "expanded_concepts": ["fare"]})
    assert opens_bracket({"concepts": ["bus"], "expanded_concepts": ["fare"]}) == (processor.prompt_template is None)


def test_the_search_favours_an_items_phrases(babble):
    outline = {"items": [["shop", "trade"], ["old pipe"]]}
    plain, steered = (babble(outline, **options)[0] for options in (NO_STEERING, {"phrase_reward": 40.0}))
    assert any(sentence["missing"] for sentence in plain["sentences"])
    assert not any(sentence["missing"] for sentence in steered["sentences"])


@pytest.mark.parametrize(
    ("sentence", "said"),
    [("Small shops break old pipes.", 2), ("A shop or a shop.", 1), ("The old shoplifter and Dr. Lee.", 0)],
)
def test_rewards_add_up_to_what_the_finished_sentence_says(model, processor, sentence, said):
    search = SentenceSearch(phrase_reward=2.0, missing_penalty=5.0, token_reward=0.0, repeat_penalty=0.0)
    goal = SentenceGoal(ContentItem(concepts=["shop", "old pipe"]), processor, search, earlier=[], room=99)
    size = model.config.get_text_config().vocab_size
    steer = SentenceLogitsProcessor(
        [goal], sentence_end_for(Vocabulary(processor.tokenizer, size, model.device)), start=0
    )
    tokens = [*processor.encode_text(sentence, leading_space=goal.is_spaced), processor.tokenizer.eos_token_id]
    total = 0.0
    for length, token in enumerate(tokens):
        certain = torch.full((1, size), -torch.inf).index_fill(1, torch.tensor(token), 0.0)
        total += steer(torch.tensor([tokens[:length]]), certain)[0, token]
    assert total == pytest.approx(2.0 * said - 5.0 * (2 - said), abs=1e-4)


def test_stopping_at_the_best_beam_keeps_the_result(write, monkeypatch):
    options = {**NO_STEERING, "num_beams": 4, "base_length": 0}
    results = write(OUTLINES, **options)
    monkeypatch.setattr(StopAtBestBeam, "__call__", lambda self, ids, scores: scores)
    assert write(OUTLINES, **options) == results


@pytest.mark.parametrize(("min_length", "end", "goes_on"), [(1, -0.1, False), (2, -0.1, True), (1, -2.0, True)])
def test_running_beams_are_dropped_once_they_are_beaten_and_due(min_length, end, goes_on):
    stop = StopAtBestBeam(torch.tensor([min_length]), beams=2, eos=2, start=0)
    stop(torch.zeros(2, 0, dtype=torch.long), torch.tensor([[-1.0, -2.0, -9.0]] * 2))
    scores = stop(torch.tensor([[0], [1]]), torch.tensor([[-3.0, -3.0, end], [-0.05, -3.0, -9.0]]))
    assert scores[:, :2].isfinite().all() == goes_on and scores[0, 2] == end
