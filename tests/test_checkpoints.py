import json
import os
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file
from samples import NO_CHECKS, OUTLINES, ROWS
from torch.testing import assert_close
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoProcessor,
    BertConfig,
    pipeline,
)

from hf_plangen import DyplocConfig, DyplocForConditionalGeneration, DyplocProcessor, InputError
from hf_plangen.hub.adapter_checkpoint import save_adapter_checkpoint
from hf_plangen.training.dyploc import add_lora


@pytest.fixture
def batch(processor):
    return processor(ROWS, with_labels=True, return_tensors="pt")


@pytest.fixture
def adapter(backbone, processor, tmp_path):
    """A LoRA model whose weights fp16 holds exactly, saved in `tmp_path`."""
    model = add_lora(DyplocForConditionalGeneration.from_backbone(backbone), rank=2).eval()
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data = (0.1 * torch.randn_like(parameter)).half().float()
    save_adapter_checkpoint(model, processor, tmp_path, backbone, None)
    return model


def test_from_backbone_keeps_the_pretrained_weights(backbone):
    auto = AutoModelForSeq2SeqLM if AutoConfig.from_pretrained(backbone).is_encoder_decoder else AutoModelForCausalLM
    expected = auto.from_pretrained(backbone).state_dict()
    assert_close(DyplocForConditionalGeneration.from_backbone(backbone).backbone.state_dict(), expected)


@pytest.mark.parametrize("auto", [AutoModel, AutoModelForSeq2SeqLM, DyplocForConditionalGeneration])
def test_a_saved_model_loads_whole(model, batch, tmp_path, auto):
    model.save_pretrained(tmp_path)
    torch.use_deterministic_algorithms(True)  # turns memory that no weight filled into NaN
    try:
        loaded = auto.from_pretrained(tmp_path)
    finally:
        torch.use_deterministic_algorithms(False)
    assert type(loaded) is DyplocForConditionalGeneration
    assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)
    is_tied = loaded.get_output_embeddings().weight is loaded.get_input_embeddings().weight
    assert is_tied == model.backbone.config.tie_word_embeddings
    assert_close(loaded(**batch).logits, model(**batch).logits)
    assert loaded.generation_config.max_length == model.config.max_positions


def test_a_resized_model_saves_and_loads(model, batch, tmp_path):
    model.resize_token_embeddings(700)
    model.save_pretrained(tmp_path)
    assert AutoModel.from_pretrained(tmp_path)(**batch).logits.shape[-1] == 700


def test_an_adapter_checkpoint_loads_as_an_ordinary_model(adapter, processor, batch, tmp_path):
    loaded = AutoModel.from_pretrained(tmp_path)
    assert type(loaded) is DyplocForConditionalGeneration and loaded.dtype == torch.float32
    assert all(parameter.requires_grad for parameter in loaded.parameters())
    assert_close(loaded(**batch).logits, adapter(**batch).logits, atol=1e-4, rtol=1e-4)
    assert AutoProcessor.from_pretrained(tmp_path)(OUTLINES) == processor(OUTLINES)
    assert AutoModel.from_pretrained(tmp_path.parent, subfolder=tmp_path.name, dtype="bfloat16").dtype == torch.bfloat16

    loaded.save_pretrained(tmp_path / "whole")
    assert json.loads((tmp_path / "whole" / "config.json").read_text()).get("base_model") is None
    assert_close(AutoModel.from_pretrained(tmp_path / "whole").state_dict(), loaded.state_dict())


def test_missing_weights_are_an_error(adapter, model, tmp_path):
    model.save_pretrained(tmp_path / "whole")
    for folder, file in ((tmp_path, "adapter/adapter_model.safetensors"), (tmp_path / "whole", "model.safetensors")):
        weights = {name: weight.clone() for name, weight in load_file(folder / file).items() if "scorer" not in name}
        save_file(weights, folder / file, metadata={"format": "pt"})
        with pytest.raises(InputError, match="2 missing.*plan_scorer"):
            AutoModel.from_pretrained(folder)


@pytest.mark.parametrize(
    "load",
    [
        DyplocForConditionalGeneration.from_pretrained,
        DyplocConfig.from_pretrained,
        DyplocProcessor.from_pretrained,
        lambda folder: pipeline("plan-generation", model=folder),
    ],
)
def test_a_checkpoint_of_another_kind_is_an_error(backbones, load):
    with pytest.raises(InputError, match=f"{backbones['bart']}: expected a DYPLOC checkpoint.*'bart'.*from_backbone"):
        load(backbones["bart"])


def test_a_backbone_of_another_family_is_an_error(tmp_path):
    BertConfig().save_pretrained(tmp_path)
    with pytest.raises(InputError, match="found 'bert'. Start from"):
        DyplocForConditionalGeneration.from_backbone(str(tmp_path))


def test_a_saved_pipeline_loads_without_remote_code(write, tmp_path):
    write.save_pretrained(tmp_path)
    assert pipeline("plan-generation", model=str(tmp_path), **NO_CHECKS)(OUTLINES) == write(OUTLINES)


def test_remote_code_opens_a_checkpoint_with_no_import_and_copies_no_source(backbones, tmp_path):
    DyplocForConditionalGeneration.from_backbone(backbones["bart"]).save_pretrained(tmp_path / "first")
    DyplocProcessor.from_backbone(backbones["bart"]).save_pretrained(tmp_path / "first")
    program = """
import sys
from transformers import pipeline
sys.modules["spacy"] = None  # generating must not need it
write = pipeline("plan-generation", model="first", trust_remote_code=True)
assert write({"items": [["bus"]]}, num_beams=1)[0]["order"] == [0]
write.save_pretrained("second")
"""
    environment = {**os.environ, "HF_MODULES_CACHE": str(tmp_path / "modules")}
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=environment, check=True)
    assert [file.name for file in (tmp_path / "second").glob("*.py")] == ["hf_plangen_shim.py"]
