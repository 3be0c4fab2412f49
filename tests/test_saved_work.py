"""The shortcuts of decoding save work, and change no result."""

import dataclasses

import pytest
import torch
from samples import NO_CHECKS, OUTLINES, RECIPES, ROWS
from torch.testing import assert_close
from transformers import AutoModel, AutoProcessor, pipeline

from hf_plangen import InputError
from hf_plangen.acceleration import kernels, linear_layers
from hf_plangen.models.dyploc import length_groups, modeling_dyploc
from hf_plangen.models.dyploc.mixture import mix, mix_for_top_token
from hf_plangen.models.dyploc.running_texts import RunningTexts
from hf_plangen.realization import planner
from hf_plangen.training.dyploc import add_lora
from hf_plangen.training.lean_lora import LeanLoraLinear


@pytest.fixture
def packed(monkeypatch):
    """Even a tiny model's layers are packed. This lists the precision of each copy."""
    precisions = []
    monkeypatch.setattr(linear_layers, "_MIN_WEIGHTS", 0)
    monkeypatch.setattr(linear_layers, "pack", lambda *args: precisions.append(args[2]) or kernels.pack(*args))
    return precisions


@pytest.mark.parametrize("spread", [0.3, 3, 30])
def test_skipping_light_items_keeps_the_top_token(spread):
    torch.manual_seed(0)
    logits, log_weights, rows = torch.randn(2000, 8, 6) * 2, (spread * torch.randn(2000, 8)).log_softmax(-1), []
    scores = mix_for_top_token(logits, log_weights, lambda states: rows.append(len(states)) or states)
    assert scores.argmax(-1).equal(mix(logits, log_weights, lambda states: states).argmax(-1))
    assert spread < 3 or sum(rows) < 2000 * 8 / 2


@pytest.mark.parametrize(
    "options",
    [{"repetition_penalty": 1.5}, {"output_scores": True}, {"num_beams": 2}, {"logits_processor": [lambda _, s: s]}],
)
def test_no_item_is_skipped_if_anything_reads_the_scores(model, processor, monkeypatch, options):
    calls, inputs = [], processor(OUTLINES[:1], return_tensors="pt")
    monkeypatch.setattr(modeling_dyploc, "mix_for_top_token", lambda *args: calls.append(1) or mix(*args))
    model.generate(**inputs, max_new_tokens=2, **options)
    assert not calls
    model.generate(**inputs, max_new_tokens=2)
    assert calls


@pytest.mark.parametrize("options", [{"selection": "weighted"}, {"num_beams": 1}, {"num_beams": 3, "base_length": 0}])
def test_finished_texts_leave_the_batch(write, monkeypatch, options):
    def run():
        rows = []
        hook = write.model.register_forward_hook(lambda _, args, output: rows.append(len(output.logits)))
        results = write(OUTLINES, max_new_tokens=80, **options)
        hook.remove()
        return results, sum(rows)

    results, rows = run()
    monkeypatch.setattr(RunningTexts, "_drop", lambda *args: None)
    all_results, all_rows = run()
    assert results == all_results and rows < all_rows


def test_a_long_list_comes_back_in_its_own_order(write):
    rows = [{**outline, "id": index} for index, outline in enumerate([{"items": [["bus"]]}, *OUTLINES])]
    assert write(rows, batch_size=2, num_beams=1) == [write(row, num_beams=1) for row in rows]


def test_packed_layers_write_the_same(overfitted, write, request):
    expected = write(OUTLINES, num_beams=2)
    packed = request.getfixturevalue("packed")
    for options, precision in (({"precision": "fp16"}, "fp16"), ({"dtype": "float32"}, "fp32")):
        packed.clear()
        packed_pipeline = pipeline("plan-generation", model=overfitted, device="cpu", **NO_CHECKS, **options)
        assert packed_pipeline(OUTLINES, num_beams=2) == expected
        assert set(packed) == {precision}


@pytest.mark.parametrize("precision", ["fp32", "bf16", "int8"])
def test_a_sped_up_model_trains_and_saves(model, processor, packed, precision, tmp_path):
    if precision == "int8" and not kernels.has_fbgemm(model.device):
        pytest.skip("int8 needs an x86 CPU")
    inputs = processor(OUTLINES[:1], return_tensors="pt")
    options = {"precision": precision, "max_new_tokens": 3, "output_logits": True, "return_dict_in_generate": True}
    before = model.generate(**inputs, **options)
    assert set(packed) == {precision}
    model(**inputs, decoder_input_ids=before.sequences).logits.sum().backward()
    model(**processor(ROWS[:1], with_labels=True, return_tensors="pt")).loss.backward()
    torch.optim.Adam(model.parameters(), lr=0.05).step()
    model.save_pretrained(tmp_path)
    after, loaded = model.generate(**inputs, **options), AutoModel.from_pretrained(tmp_path)
    assert_close(after.logits, loaded.generate(**inputs, **options).logits)
    assert loaded.dtype == torch.float32 and not after.logits[0].allclose(before.logits[0], atol=0.1)


def test_an_adapter_that_is_merged_and_then_disabled_leaves_no_trace(model, processor, packed):
    def logits(model):
        inputs = processor(OUTLINES[:1], return_tensors="pt")
        return model.generate(**inputs, max_new_tokens=2, output_logits=True, return_dict_in_generate=True).logits

    expected, tuned = logits(model), add_lora(model, 4)
    for name, weight in tuned.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=0.3)
    tuned.merge_adapter()
    assert not logits(tuned)[0].allclose(expected[0], atol=0.1)
    with tuned.disable_adapter():
        assert_close(logits(tuned), expected, atol=1e-3, rtol=1e-3)


def test_random_selection_gives_several_texts_for_a_batch(model, processor):
    inputs = processor(OUTLINES, return_tensors="pt")
    assert len(model.generate(**inputs, selection="random", num_return_sequences=2, max_new_tokens=3)) == 2 * len(
        OUTLINES
    )


def test_an_unknown_precision_is_refused_at_once(backbones):
    with pytest.raises(InputError, match="precision: expected one of .* found 'half'"):
        pipeline("plan-generation", model=backbones["llama"], precision="half")


def test_the_planner_reads_a_phrase_again_only_if_its_encoder_has_changed(overfitted_ggp):
    model, processor = AutoModel.from_pretrained(overfitted_ggp), AutoProcessor.from_pretrained(overfitted_ggp)
    inputs, passes = processor(RECIPES, return_tensors="pt"), []
    model.encoder.register_forward_hook(lambda *args: passes.append(1))

    def scores():
        passes.clear()
        return model.generate(**inputs, return_dict_in_generate=True).sequences_scores

    first = scores()
    assert passes and scores().equal(first) and not passes
    model.get_input_embeddings().weight.data.neg_()
    assert not scores().allclose(first) and passes


def test_plans_come_back_in_order_however_they_are_batched(overfitted_ggp, monkeypatch):
    plan = pipeline("plan-generation", model=overfitted_ggp, plan_only=True)
    rows = [{"phrases": row["phrases"][:size]} for row in RECIPES for size in (1, 4, 2)]
    monkeypatch.setattr(planner, "_PAIRS_PER_BATCH", 20)
    assert plan(rows) == [plan(row) for row in rows]


def gradients(model, batch):
    model.zero_grad()
    torch.manual_seed(0)
    loss = model.train()(**batch).loss
    model.eval()
    loss.backward()
    return {name: weight.grad for name, weight in model.named_parameters() if weight.grad is not None}


@pytest.mark.parametrize("backbone", ["bart", "t5"], indirect=True)
def test_recomputing_groups_keeps_less_and_gives_the_same_gradients(model, processor, monkeypatch):
    def run():
        kept = []
        with torch.autograd.graph.saved_tensors_hooks(lambda saved: kept.append(saved.numel()) or saved, lambda x: x):
            return gradients(model, processor(ROWS, with_labels=True, return_tensors="pt")), sum(kept)

    model.backbone.get_decoder().apply(lambda part: isinstance(part, torch.nn.Dropout) and setattr(part, "p", 0.2))
    monkeypatch.setattr(length_groups, "_GROUP_TOKENS", 60)
    expected, all_kept = run()
    monkeypatch.setattr(length_groups, "_TOKENS_KEPT", 60)
    found, kept = run()
    assert_close(found, expected, atol=1e-5, rtol=1e-4)
    assert kept < 0.7 * all_kept  # the output layer keeps the rest


@pytest.mark.parametrize("variant", [None, "use_dora"])
def test_lean_lora_computes_what_pefts_own_does(model, processor, monkeypatch, variant):
    tuned, batch = add_lora(model, 4), processor(ROWS, with_labels=True, return_tensors="pt")
    if variant:
        tuned.add_adapter(variant, dataclasses.replace(tuned.active_peft_config, **{variant: True}))
        tuned.set_adapter(variant)
    for name, weight in tuned.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=0.05)
    lean = gradients(tuned, batch)
    assert model.backbone.config.model_type == "gpt2" or any(type(part) is LeanLoraLinear for part in tuned.modules())
    monkeypatch.delattr(LeanLoraLinear, "forward")
    assert_close(lean, gradients(tuned, batch), atol=1e-4, rtol=1e-3)
