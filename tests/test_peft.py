import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from samples import OUTLINES, PHRASE_SETS, RECIPES, ROWS
from torch.testing import assert_close
from transformers import AutoModel, AutoProcessor, pipeline

from hf_plangen import (
    DyplocForConditionalGeneration,
    DyplocProcessor,
    GGPPlannerModel,
    GGPProcessor,
    InputError,
)


@pytest.fixture(params=["dyploc", "ggp"])
def base(request, backbones, tiny_encoder, tmp_path):
    """A checkpoint whose planning layers are new, a batch for it, its inputs, and layers of its pretrained part."""
    torch.manual_seed(0)
    if request.param == "dyploc":
        model = DyplocForConditionalGeneration.from_backbone(backbones["bart"])
        processor, rows, inputs, targets = DyplocProcessor.from_backbone(backbones["bart"]), ROWS, OUTLINES, ["q_proj"]
    else:
        model = GGPPlannerModel.from_backbone(tiny_encoder, freeze_encoder=True, hidden_size=16)
        processor = GGPProcessor.from_backbone(tiny_encoder).fit_graph(row["gold_plan"] for row in RECIPES)
        rows, inputs, targets = RECIPES, PHRASE_SETS, ["query"]
    for part in (model, processor):
        part.save_pretrained(tmp_path / "base")
    return str(tmp_path / "base"), processor(rows, with_labels=True, return_tensors="pt"), inputs, targets


def train(model, batch):
    optimizer = torch.optim.Adam([weight for weight in model.train().parameters() if weight.requires_grad], 1e-2)
    for _ in range(3):
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return loss(model, batch)


@torch.no_grad()
def loss(model, batch):
    return model.eval()(**batch).loss


@pytest.mark.parametrize("everywhere", [False, True])
def test_an_adapter_that_names_no_head_trains_saves_loads_and_merges_them(base, tmp_path, everywhere):
    folder, batch, inputs, targets = base
    plain = AutoModel.from_pretrained(folder)
    model = get_peft_model(
        AutoModel.from_pretrained(folder), LoraConfig(target_modules="all-linear" if everywhere else targets)
    )
    trained = train(model, batch)
    model.save_pretrained(tmp_path / "adapter")
    loaded = PeftModel.from_pretrained(AutoModel.from_pretrained(folder), tmp_path / "adapter")
    assert_close(loss(loaded, batch), trained)
    merged = loaded.merge_and_unload()
    assert_close(loss(merged, batch), trained)
    for head in plain.head_names:
        pairs = zip(plain.get_submodule(head).parameters(), merged.get_submodule(head).parameters(), strict=True)
        assert not all(old.equal(new) for old, new in pairs), head

    options = {"plan_only": True} if "phrases" in inputs[0] else {"max_new_tokens": 10, "precision": "fp32"}
    processor = AutoProcessor.from_pretrained(folder)
    expected = pipeline("plan-generation", model=merged, processor=processor)(inputs, **options)
    assert pipeline("plan-generation", model=str(tmp_path / "adapter"))(inputs, **options) == expected
    assert pipeline("plan-generation", model=model, processor=processor)(inputs, **options) == expected


def test_adapters_switch_with_their_own_heads(base):
    folder, batch, _, targets = base
    model = get_peft_model(AutoModel.from_pretrained(folder), LoraConfig(target_modules=targets), "first")
    untrained, first = loss(AutoModel.from_pretrained(folder), batch), train(model, batch)
    model.add_adapter("careless", LoraConfig(target_modules=targets))
    model.set_adapter("careless")
    with pytest.raises(InputError, match="modules_to_save="):
        train(model, batch)
    model.add_adapter("second", LoraConfig(r=2, target_modules=targets, modules_to_save=model.head_names))
    model.set_adapter("second")
    assert train(model, batch) not in (first, untrained)
    model.set_adapter("first")
    assert_close(loss(model, batch), first)
    with model.disable_adapter():
        assert_close(loss(model, batch), untrained)
