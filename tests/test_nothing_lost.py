"""Jobs that are stopped midway, and files that earlier releases saved."""

import json
import shutil
from pathlib import Path

import pytest
from safetensors import SafetensorError
from safetensors.torch import load_file
from samples import OUTLINES, RECIPES, ROWS
from torch.testing import assert_close
from transformers import AutoModel, AutoProcessor, Seq2SeqTrainingArguments, pipeline
from typer.testing import CliRunner

from hf_plangen import DyplocForConditionalGeneration, InputError, PlanGenerationPipeline
from hf_plangen.corpora.outputs import write_rows
from hf_plangen.extraction import corpus
from hf_plangen.training.dyploc import DyplocRecipe, train_dyploc
from hf_plangen.training.examples import read_prepared
from hf_plangen_cli import app

SAVED = Path(__file__).parent / "saved"


def stop_and_resume(monkeypatch, folder, owner, name, arguments):
    """Runs a command whole; then stopped at the third call of `name`, with half a line on disk; then again."""
    calls, work = [], getattr(owner, name)

    def run(output, stops=False):
        def counted(*args, **kwargs):
            calls.append(1)
            if stops and len(calls) == 3:
                raise KeyboardInterrupt
            return work(*args, **kwargs)

        calls.clear()
        monkeypatch.setattr(owner, name, counted)
        return CliRunner().invoke(app, [*map(str, arguments), "-o", str(folder / output)]).exit_code

    assert run("whole.jsonl") == 0
    total = len(calls)
    assert run("resumed.jsonl", stops=True) != 0
    assert not (folder / "resumed.jsonl").exists()
    [progress] = folder.glob("*.progress")
    progress.write_bytes(progress.read_bytes() + b'[{"half')
    assert run("resumed.jsonl") == 0
    assert len(calls) == total - 2
    assert (folder / "resumed.jsonl").read_bytes() == (folder / "whole.jsonl").read_bytes()
    assert sorted(path.name for path in folder.iterdir()) == ["resumed.jsonl", "rows.jsonl", "whole.jsonl"]
    assert run("whole.jsonl") != 0 and not calls


def test_prepare_resumes(monkeypatch, tmp_path):
    write_rows([row | {"gold_plan": None} for row in RECIPES * 2], tmp_path / "rows.jsonl")
    monkeypatch.setattr(corpus, "_ROWS_PER_STEP", 2)
    stop_and_resume(monkeypatch, tmp_path, corpus, "prepare_plan", ["prepare", tmp_path / "rows.jsonl"])


def test_generate_resumes(monkeypatch, tmp_path, backbones):
    write_rows(OUTLINES + OUTLINES[:1], tmp_path / "rows.jsonl")
    options = ["--model", backbones["llama"], "--batch-size", 1, "--sample", "--max-new-tokens", 8]
    stop_and_resume(
        monkeypatch, tmp_path, PlanGenerationPipeline, "_forward", ["generate", tmp_path / "rows.jsonl", *options]
    )


def test_training_resumes_past_a_save_that_was_cut_short(backbones, tmp_path):
    def train(name, rows=ROWS):
        args = Seq2SeqTrainingArguments(tmp_path / name, max_steps=4, save_steps=1, use_cpu=True)
        train_dyploc(DyplocRecipe(backbones["bart"], resume=True), args, rows)
        return load_file(tmp_path / name / "model.safetensors")

    whole = train("whole")
    saves = shutil.copytree(tmp_path / "whole/stages", tmp_path / "killed/stages") / "texts"
    shutil.rmtree(saves / "checkpoint-4")
    (saves / "checkpoint-3/trainer_state.json").write_text('{"best')
    (saves / "checkpoint-3/adapter_model.safetensors").write_bytes(b"cut")
    assert_close(train("killed"), whole)
    with pytest.raises(InputError, match="expected the training rows' checksum to be"):
        train("killed", ROWS[1:])


@pytest.mark.parametrize("folder", sorted(SAVED.glob("*/*/")), ids=lambda path: f"{path.parent.name}-{path.name}")
def test_what_a_release_saved_opens_and_gives_the_same_loss(folder):
    model, processor = AutoModel.from_pretrained(folder), AutoProcessor.from_pretrained(folder)
    rows = read_prepared([folder.with_suffix(".jsonl")])
    loss = model(**processor(rows, with_labels=True, return_tensors="pt")).loss
    assert loss.item() == pytest.approx(json.loads((folder.parent / "losses.json").read_text())[folder.name], abs=1e-4)


@pytest.mark.parametrize("name", ["dyploc", "ggp"])
def test_a_damaged_or_newer_checkpoint_is_an_error(name, tmp_path):
    folder = shutil.copytree(SAVED / "format-1" / name, tmp_path / name)
    config = json.loads((folder / "config.json").read_text())
    thinner = {"set_layers": 1} if name == "ggp" else {"text_config": config["text_config"] | {"decoder_layers": 0}}
    for changes, message in (
        ({"format_version": 2}, "Upgrade hf_plangen"),
        (thinner, "only the weights that its config"),
    ):
        (folder / "config.json").write_text(json.dumps(config | changes))
        with pytest.raises(InputError, match=message):
            AutoModel.from_pretrained(folder)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "model.safetensors").write_bytes((folder / "model.safetensors").read_bytes()[:-9])
    with pytest.raises(SafetensorError):
        AutoModel.from_pretrained(folder)


def test_a_newer_prepared_row_is_named(tmp_path):
    write_rows([ROWS[0], ROWS[1] | {"format_version": 2}], tmp_path / "rows.jsonl")
    with pytest.raises(InputError, match="line 2: expected a prepared row of format 1, found 2"):
        read_prepared([tmp_path / "rows.jsonl"])


def test_content_in_a_script_that_the_model_cannot_write_is_refused(backbones):
    trained = pipeline("plan-generation", model=str(SAVED / "format-1/dyploc"))
    with pytest.raises(InputError, match=r"learned \(latin\), found cyrillic"):
        trained({"items": [["город", "автобус"]]})
    assert trained.preprocess({"items": [["Москва", "a large city"], {"text": "Это остаётся как есть."}]}).for_writer
    untrained = pipeline("plan-generation", model=DyplocForConditionalGeneration.from_backbone(backbones["t5"]))
    with pytest.raises(InputError, match="tokenizer can spell, found '城市'"):
        untrained({"items": [["城市"]]})
