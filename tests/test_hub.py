import json
import os
import subprocess
import sys
from pathlib import Path

import loopback_hub
import pytest
from huggingface_hub import ModelCard
from samples import OUTLINES, PHRASE_SETS, RECIPES, ROWS
from transformers import AutoModel, Seq2SeqTrainingArguments, pipeline

from hf_plangen import ClaimDetector, checkpoint
from hf_plangen.training.augmenters import AugmenterRecipe, train_augmenter
from hf_plangen.training.baselines import BaselineRecipe, train_baseline
from hf_plangen.training.dyploc import DyplocRecipe, train_dyploc

SHORT = {"title": "Owls", "items": [["owl"]]}
INPUTS = {"dyploc": SHORT, "ggp": PHRASE_SETS[0], "retrieval": OUTLINES[0], "seq2seq": SHORT}
INPUTS["planner"] = PHRASE_SETS[0]


@pytest.fixture(scope="module")
def folders(backbones, tiny_encoder, overfitted_ggp, tmp_path_factory):
    labelled = [{"text": "Ban cars.", "label": "claim"}, {"text": "Owls hunt.", "label": "fact"}]
    runs = {
        "dyploc": (train_dyploc, DyplocRecipe(backbones["bart"], save_adapter=True), ROWS),
        "retrieval": (train_baseline, BaselineRecipe("retrieval", encoder=tiny_encoder), ROWS),
        "seq2seq": (train_baseline, BaselineRecipe("seq2seq", backbones["bart"]), ROWS),
        "planner": (train_baseline, BaselineRecipe("step-by-step"), RECIPES),
        "expander": (train_augmenter, AugmenterRecipe("concept-expander", backbones["bart"]), ROWS),
        "detector": (train_augmenter, AugmenterRecipe("claim-detector", tiny_encoder), labelled),
    }
    found = {"ggp": overfitted_ggp}
    for kind, (train, recipe, rows) in runs.items():
        found[kind] = str(tmp_path_factory.mktemp(kind))
        train(recipe, Seq2SeqTrainingArguments(found[kind], max_steps=2, save_steps=1, use_cpu=True), rows, rows)
    return found


def test_every_kind_of_checkpoint_travels_whole(folders, tmp_path):
    hub = loopback_hub.serve()
    own = {"HF_ENDPOINT": hub.address, "HF_HOME": str(tmp_path / "home"), "HF_HUB_DISABLE_XET": "1"}
    own |= {"TEST_TOKEN": loopback_hub.TOKEN, "TEST_CACHE": str(tmp_path / "cache"), "TEST_OUTPUT": "found.json"}
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | own

    def run(step, **more):
        command = [
            sys.executable,
            Path(__file__).with_name("hub_user.py"),
            step,
            json.dumps(folders),
            json.dumps(INPUTS),
        ]
        done = subprocess.run(command, env=environment | more, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        return step == "pull" and json.loads((tmp_path / "found.json").read_text())

    run("push")
    for kind in (*INPUTS, "expander", "detector"):
        assert hub.repos[f"org/{kind}"]["main"]["README.md"].decode() == Path(folders[kind], "README.md").read_text()
    assert not any("refused" in repo for repo in hub.repos) and not hub.repos["public/ggp-opinion"]["main"]
    planner_files = {name: data for name, data in hub.repos["org/ggp"]["main"].items() if "tokenizer" not in name}
    assert not any(word in data for data in planner_files.values() for word in (b"butter", b"potato"))
    local_root = str(Path(folders["ggp"]).parent).encode()
    assert not any(local_root in data for repo in hub.repos.values() for data in repo["main"].values())
    assert "config.json" not in hub.repos["org/branch"]["main"]
    published = hub.repos["mine/ggp-opinion"]["main"]
    assert published["planner.safetensors"] == Path(checkpoint("ggp-opinion"), "planner.safetensors").read_bytes()
    assert b"# ggp-opinion" in published["README.md"] and b"](../" not in published["README.md"]

    expected = {
        kind: pipeline("plan-generation", model=folders[kind])(row, plan_only=kind == "planner")
        for kind, row in INPUTS.items()
    }
    expected |= dict.fromkeys(("remote code", "branch", "nested"), expected["ggp"])
    expected |= {"expander": "concept-expander"}
    expected["detector"] = pytest.approx(ClaimDetector.from_pretrained(folders["detector"])(["Ban cars."]))
    assert run("pull") == expected
    assert not [*(tmp_path / "home").glob("hub/*/**/*.safetensors")]
    hub.shutdown()
    hub.server_close()
    assert run("pull", HF_HUB_OFFLINE="1") == expected


def test_training_writes_a_card_with_its_own_figures_and_no_path(folders, backbones):
    card = ModelCard.load(Path(folders["dyploc"], "README.md"))
    state = json.loads(Path(folders["dyploc"], "stages/texts/checkpoint-2/trainer_state.json").read_text())
    assert card.data.eval_results[0].metric_value == round(state["best_metric"], 4)
    assert "| texts | 2 | 8 |" in card.text and "trained on 3 rows" in card.text
    assert str(Path(backbones["bart"]).parent) not in card.content
    assert all(Path(folder, "README.md").exists() for folder in folders.values())


def test_a_card_stays_behind_once_the_model_trains_again(folders, tmp_path):
    model = AutoModel.from_pretrained(folders["dyploc"])
    model.save_pretrained(tmp_path / "same")
    model.train().save_pretrained(tmp_path / "trained")
    assert [path.parent.name for path in tmp_path.glob("*/README.md")] == ["same"]
