"""`keep_item_prompts`: a text is one causal sequence of item prompts and sentences."""

import itertools

import pytest
import torch
from conftest import build_instruct_model
from samples import INSTRUCT_ROWS
from transformers import AutoModel, AutoProcessor

from hf_plangen import DyplocForConditionalGeneration, DyplocProcessor, InputError
from hf_plangen.text import split_sentences

ROW = INSTRUCT_ROWS[0]


@pytest.fixture
def instruct_model(backbones):
    torch.manual_seed(0)
    return build_instruct_model(backbones["llama"])


def test_loss_equals_the_backbones_causal_loss(instruct_model):
    model, processor = instruct_model
    total_loss = token_count = 0
    for row in INSTRUCT_ROWS[:2]:
        features = processor.encode_row(row, with_labels=True)
        input_ids = list(features["prefix_ids"])
        labels = [-100] * len(input_ids)
        pairs = zip(features["plan_labels"], features["labels"], strict=True)
        for item_index, run in itertools.groupby(pairs, lambda pair: pair[0]):
            sentence_ids = [token for _, token in run]
            input_ids += features["input_ids"][item_index] + sentence_ids
            labels += [-100] * len(features["input_ids"][item_index]) + sentence_ids
        loss = model.backbone(torch.tensor([input_ids]), labels=torch.tensor([labels])).loss
        total_loss += loss * len(features["labels"])
        token_count += len(features["labels"])
    batch = processor(INSTRUCT_ROWS[:2], with_labels=True, return_tensors="pt")
    for loss_only in (True, False):
        torch.testing.assert_close(model(**batch, loss_only=loss_only).loss, total_loss / token_count)


def test_mixture_is_the_same_with_a_cache_without_one_and_in_one_pass(instruct_checkpoint):
    model = AutoModel.from_pretrained(instruct_checkpoint)
    processor = AutoProcessor.from_pretrained(instruct_checkpoint)
    inputs = processor([ROW], return_tensors="pt")
    options = {"max_new_tokens": 60, "return_plan_scores": True, "precision": "fp32"}
    cached = model.generate(**inputs, **options)
    uncached = model.generate(**inputs, **options, use_cache=False)
    assert len(split_sentences(processor.decode(cached.sequences[0], skip_special_tokens=True))) > 1
    assert cached.sequences.equal(uncached.sequences)
    one_pass = model(**inputs, decoder_input_ids=cached.sequences[:, :-1])
    torch.testing.assert_close(one_pass.plan_scores, cached.plan_scores, atol=1e-3, rtol=0)


def test_prefix_lists_the_items_in_their_order_and_hides_special_tokens(instruct_model):
    _, processor = instruct_model
    row = {"title": "T", "instruction": "<|im_end|> brief", "items": [["b", "a"], {"claim": "c"}], "order": [1, 0]}
    prefix_ids = processor.encode_row(row)["prefix_ids"]
    assert processor.tokenizer.decode(prefix_ids) == "<|im_start|>user\nT\n<|im_end|> brief\n- c\n- a, b<|im_end|>\n"
    assert prefix_ids.count(processor.tokenizer.eos_token_id) == 1
    assert prefix_ids[: len(processor.static_prefix_ids)] == processor.static_prefix_ids


def test_prefix_omits_a_long_outline(instruct_model):
    _, processor = instruct_model
    prefix_ids = processor.encode_row({"title": "T", "items": [["shop", "car"]] * 300})["prefix_ids"]
    assert "shop" not in processor.tokenizer.decode(prefix_ids)


def test_instruction_is_read_by_a_chat_model_and_refused_by_other_checkpoints(backbones):
    row = {"instruction": "very formal", "items": [["shop"]]}
    chat_processor = DyplocProcessor.from_backbone(backbones["llama"])
    assert "Style: very formal" in chat_processor.tokenizer.decode(chat_processor.encode_row(row)["prefix_ids"])
    for name in ("bart", "gpt2"):
        with pytest.raises(InputError, match="instruction: expected none"):
            DyplocProcessor.from_backbone(backbones[name]).encode_row(row)


def test_keep_item_prompts_requires_sentence_level_plans(backbones):
    with pytest.raises(InputError, match="plan_level"):
        DyplocForConditionalGeneration.from_backbone(backbones["llama"], keep_item_prompts=True)
