import pytest
import reference
import torch
from samples import ROWS
from torch.testing import assert_close

from hf_plangen import DyplocConfig, DyplocForConditionalGeneration, InputError
from hf_plangen.models.dyploc import mixture

# Its middle sentence has no item.
GAPPED = {**ROWS[0], "targets": [ROWS[0]["targets"][0], ROWS[0]["targets"][2]]}


def gradients(model, loss):
    return torch.autograd.grad(loss, list(model.parameters()))


@pytest.mark.parametrize("distributions_at_once", [1024, 7])
def test_forward_follows_the_equations(model, processor, monkeypatch, distributions_at_once):
    monkeypatch.setattr(mixture, "_MAX_DISTRIBUTIONS", distributions_at_once)
    output = model(**processor(ROWS, with_labels=True, return_tensors="pt"))
    for index, row in enumerate(ROWS):
        features = processor.encode_row(row, with_labels=True)
        prefix = [model.generation_config.decoder_start_token_id, *features["labels"][:-1]]
        p, d = reference.mixture(model, features, prefix, reference.gold_starts(features))
        steps, items = d.shape
        assert_close(output.plan_scores[index, :steps, :items], d, atol=1e-5, rtol=1e-4)
        assert_close(output.logits[index, :steps], reference.marginal(p, d).log(), atol=1e-4, rtol=1e-4)
        assert not output.plan_scores[index, :, items:].any()


@pytest.mark.parametrize("generation_loss", ["gold", "marginal"])
def test_loss_and_gradients_follow_the_equations(model, processor, generation_loss):
    model.train().config.generation_loss = generation_loss
    rows = [*ROWS, GAPPED]
    features = [processor.encode_row(row, with_labels=True) for row in rows]
    total = sum(reference.loss(model, row) for row in features)
    expected = total / sum(len(row["labels"]) for row in features)
    output = model(**processor(rows, with_labels=True, return_tensors="pt"))
    assert output.logits is None
    assert_close(output.loss, expected)
    assert_close(gradients(model, output.loss), gradients(model, expected), atol=1e-5, rtol=1e-3)


def test_training_runs_one_output_layer_for_each_token(model, processor):
    rows = []
    model.get_output_embeddings().register_forward_hook(lambda _, inputs, __: rows.append(len(inputs[0])))
    batch = processor(ROWS, with_labels=True, return_tensors="pt")
    model.train()(**batch)
    assert sum(rows) == (batch["labels"] != -100).sum()


def test_item_order_only_permutes_the_plan_scores(model, processor):
    batch = processor(ROWS[:1], with_labels=True, return_tensors="pt")
    order = torch.tensor([2, 0, 1])
    permuted = {name: batch[name][:, order] for name in ("input_ids", "attention_mask")}
    moved = model(**{**batch, **permuted, "plan_labels": order.argsort()[batch["plan_labels"]]})
    output = model(**batch)
    assert_close(moved.loss, output.loss)
    assert_close(moved.logits, output.logits, atol=1e-4, rtol=1e-4)
    assert_close(moved.plan_scores, output.plan_scores[..., order])


def test_padding_changes_nothing(model, processor):
    batch = processor(ROWS, with_labels=True, return_tensors="pt")
    pad = torch.nn.functional.pad
    padded = dict(
        batch,
        input_ids=pad(batch["input_ids"], (0, 5, 0, 2), value=7),
        attention_mask=pad(batch["attention_mask"], (0, 5, 0, 2)),
        labels=pad(batch["labels"], (0, 4), value=-100),
        plan_labels=pad(batch["plan_labels"], (0, 4), value=-100),
    )
    assert_close(model(**padded).loss, model(**batch).loss)


def test_a_left_padded_text_reads_as_an_unpadded_one(model, processor):
    inputs = processor(ROWS[:1], return_tensors="pt")
    text = torch.tensor([[2, 40, 41, 42]])
    padded = torch.nn.functional.pad(text, (3, 0), value=1)
    output = model(**inputs, decoder_input_ids=padded, decoder_attention_mask=(padded != 1).long())
    assert_close(output.logits[:, 3:], model(**inputs, decoder_input_ids=text).logits, atol=1e-4, rtol=1e-4)


def test_activation_checkpointing_keeps_the_gradients(model, processor):
    batch = processor(ROWS, with_labels=True, return_tensors="pt")
    expected = gradients(model, model.train()(**batch).loss)
    model.activation_checkpointing_enable()
    assert_close(gradients(model, model(**batch).loss), expected)


def test_bf16_stays_close_to_fp32(model, processor):
    batch = processor(ROWS, with_labels=True, return_tensors="pt")
    expected = model(**batch).loss
    with torch.autocast("cpu", torch.bfloat16):
        assert_close(model(**batch).loss, expected, rtol=0.03, atol=0)
    assert_close(model.bfloat16()(**batch).loss, expected, rtol=0.03, atol=0)


def test_arguments_that_would_be_lost_are_refused(model, processor):
    batch = processor(ROWS, with_labels=True, return_tensors="pt")
    with pytest.raises(TypeError, match="past_key_values"):
        model(**batch, past_key_values=object())
    with pytest.raises(InputError, match="label_smoothing_factor"):
        model(input_ids=batch["input_ids"], plan_labels=batch["plan_labels"])
    with pytest.raises(InputError, match="batch x items x length"):
        model(input_ids=batch["input_ids"][0], labels=batch["labels"])


def test_input_past_the_backbones_positions_is_an_error(backbones):
    model = DyplocForConditionalGeneration.from_backbone(backbones["bart"])
    with pytest.raises(InputError, match="at most the backbone's 256 tokens, found 300"):
        model.generate(torch.full((1, 1, 300), 7))


def test_a_model_can_start_from_a_config(backbone, processor):
    model = DyplocForConditionalGeneration(DyplocConfig.from_backbone(backbone, plan_hidden_size=5))
    assert model.plan_scorer.dense.weight.shape == (5, 64)
    assert model(**processor(ROWS, with_labels=True, return_tensors="pt")).loss.isfinite()
