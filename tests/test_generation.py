"""The token-level selection modes."""

import pytest
import reference
import torch
from samples import NO_STEERING, OUTLINES, ROWS, token_level_rows
from torch.testing import assert_close
from transformers import GenerationConfig, StoppingCriteriaList, SuppressTokensLogitsProcessor, TextIteratorStreamer

from hf_plangen import InputError


def unpadded(ids, model):
    ids = ids.tolist()
    eos = model.generation_config.eos_token_id
    return ids[: ids.index(eos, 1) + 1] if eos in ids[1:] else ids


@pytest.fixture
def inputs(processor):
    return processor(OUTLINES, return_tensors="pt")


@pytest.mark.parametrize("selection", ["weighted", "greedy"])
def test_greedy_decoding_follows_the_equations(model, processor, inputs, selection):
    texts = model.generate(**inputs, selection=selection, max_new_tokens=12)
    for text, features in zip(texts, map(processor.encode_row, OUTLINES), strict=True):
        assert unpadded(text, model) == reference.greedy(model, features, 12, top_item_only=selection == "greedy")


def test_beams_do_not_depend_on_the_cache_the_batch_or_the_item_order(model, processor, inputs):
    options = {"num_beams": 3, "num_return_sequences": 2, "max_new_tokens": 10}
    texts = model.generate(**inputs, **options)
    assert texts.equal(model.generate(**inputs, **options, use_cache=False))
    for index, outline in enumerate(OUTLINES):
        alone = processor({**outline, "items": outline["items"][::-1]}, return_tensors="pt")
        for rank, text in enumerate(model.generate(**alone, **options)):
            assert unpadded(text, model) == unpadded(texts[2 * index + rank], model)


@pytest.mark.parametrize("options", [{}, {"num_beams": 3}, {"do_sample": True}, {"use_cache": False}])
@pytest.mark.parametrize("prefix", [None, [[40, 41]] * 3])
def test_plan_scores_belong_to_the_returned_text(model, inputs, options, prefix):
    start = {} if prefix is None else {"decoder_input_ids": torch.tensor(prefix)}
    output = model.generate(**inputs, **options, **start, max_new_tokens=8, seed=0, return_plan_scores=True)
    assert output.sequences.shape[1] == (9 if prefix is None else 11)
    expected = model(**inputs, decoder_input_ids=output.sequences[:, :-1]).plan_scores
    written = output.sequences[:, 1:] != model.generation_config.pad_token_id
    assert_close(output.plan_scores[written], expected[written], atol=1e-4, rtol=1e-4)


def test_random_selection_reports_the_item_that_wrote_each_token(model, processor, inputs):
    model.generation_config.eos_token_id = None
    model.generation_config.pad_token_id = -1  # a random model may write either
    output = model.generate(**inputs, selection="random", seed=1, max_new_tokens=20, return_plan_scores=True)
    text = unpadded(output.sequences[1], model)
    chosen = output.plan_scores[1, : len(text) - 1].argmax(-1)
    assert set(chosen.tolist()) == {0, 1}  # its third item is padding
    p, _ = reference.mixture(model, processor.encode_row(OUTLINES[1]), text[:-1])
    assert p[range(len(chosen)), chosen].argmax(-1).tolist() == text[1:]


def test_a_seed_repeats_a_sample_and_spares_the_global_generator(model, inputs):
    options = {"do_sample": True, "num_return_sequences": 2, "max_new_tokens": 8}
    state = torch.get_rng_state()
    first, again, other = (model.generate(**inputs, **options, seed=seed) for seed in (1, 1, 2))
    assert len(first) == 6 and first.equal(again) and not first.equal(other)
    assert state.equal(torch.get_rng_state())


def test_stock_processors_and_stopping_criteria_apply(model, inputs):
    first = model.generate(**inputs, max_new_tokens=1)[:, 1]
    texts = model.generate(
        **inputs,
        logits_processor=[SuppressTokensLogitsProcessor(first.tolist())],
        stopping_criteria=StoppingCriteriaList([lambda ids, *_, **__: torch.tensor([ids.shape[1] == 4] * len(ids))]),
    )
    assert texts.shape[1] == 4 and not torch.isin(texts[:, 1:], first).any()


def test_a_generation_config_is_read(model, inputs):
    texts = model.generate(**inputs, generation_config=GenerationConfig(max_new_tokens=5, num_beams=2))
    assert texts.equal(model.generate(**inputs, max_new_tokens=5, num_beams=2))


def test_the_backbones_own_search_settings_are_not_inherited(model):
    config = model.generation_config
    assert (config.num_beams, config.no_repeat_ngram_size, config.forced_bos_token_id) == (None, None, None)


@pytest.mark.parametrize("selection", ["weighted", "greedy", "sentence"])
def test_a_tiny_model_overfits_its_plan_and_its_text(write, selection):
    no_steering = {"num_beams": 1, **NO_STEERING} if selection == "sentence" else {}
    rows = ROWS if selection == "sentence" else token_level_rows(write.model)
    for row, (result,) in zip(rows, write(rows, selection=selection, **no_steering), strict=True):
        assert result["generated_text"] == row["text"]
        assert [{key: sentence[key] for key in ("start", "end", "item")} for sentence in result["sentences"]] == row[
            "targets"
        ]


@pytest.mark.parametrize(("selection", "num_beams"), [("weighted", 1), ("sentence", 1), ("sentence", 3)])
def test_a_streamer_gets_the_whole_text(write, selection, num_beams):
    streamer = TextIteratorStreamer(write.tokenizer, skip_prompt=True, skip_special_tokens=True, timeout=1)
    (result,) = write(OUTLINES[0], selection=selection, num_beams=num_beams, streamer=streamer)
    chunks = list(streamer)
    assert "".join(chunks).lstrip() == result["generated_text"] and len(chunks) > 3


@pytest.mark.parametrize(
    "option",
    [{"cache_implementation": "static"}, {"guidance_scale": 2.0}, {"num_beam_groups": 2}, {"order": [0, None]}],
)
def test_what_cannot_work_is_refused_by_name(model, inputs, option):
    with pytest.raises(InputError, match=next(iter(option))):
        model.generate(**inputs, **option)


def test_unknown_options_and_selections_are_errors(model, inputs):
    with pytest.raises(InputError, match="weighted, greedy, random, sentence"):
        model.generate(**inputs, selection="best")
    for selection in ("weighted", "sentence"):
        with pytest.raises(ValueError, match="num_beems"):
            model.generate(**inputs, selection=selection, num_beems=2)
