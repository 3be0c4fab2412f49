"""Runs the code of the docs and of the examples' docstrings, with tiny models in place of the real ones."""

import itertools
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import torch
import typer
from conftest import build_instruct_model
from samples import RECIPES, ROWS
from transformers import Seq2SeqTrainingArguments, Trainer
from transformers.pipelines import PIPELINE_REGISTRY
from typer.testing import CliRunner

from hf_plangen import DyplocForConditionalGeneration, DyplocProcessor, GGPConfig, shipped
from hf_plangen.content import parse_outline
from hf_plangen.corpora.files import read_rows
from hf_plangen.corpora.outputs import write_rows
from hf_plangen.training.augmenters import AugmenterRecipe, train_augmenter
from hf_plangen_cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("model_cards/*.md"))]
# What a block needs that a test does not have: a corpus, a benchmark's time, the network, or someone to stop it.
ONLY_PARSED = re.compile(r"\$[A-Z]|benchmarks/|--dataset|--entity-links|hf-plangen (?:demo|publish)")
LABELLED = [{"text": "Ban cars.", "label": "claim"}, {"text": "Owls hunt.", "label": "fact"}]
PREPARED = [row | {"items": parse_outline(row).model_dump()["items"]} for row in ROWS]
PRODUCTS = (
    "name,colour,material,weight,description\nMug,red,clay,300 g,It is red. It is made of clay and weighs 300 g.\n"
)


@pytest.fixture(scope="module")
def tiny_checkpoints(backbones, tiny_encoder, overfitted_ggp, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shipped")
    torch.manual_seed(0)
    for name, backbone, planner in (("dyploc-cmv", "bart", None), ("dyploc-opinion", "llama", "ggp-opinion")):
        model = DyplocForConditionalGeneration.from_backbone(backbones[backbone], planner=planner)
        vars(model.generation_config).update(sentence_beams=2, base_length=1)
        model.save_pretrained(folder / name)
        DyplocProcessor.from_backbone(backbones[backbone]).save_pretrained(folder / name)
    for name in ("dyploc-instruct", "dyploc-instruct-small"):
        for part in build_instruct_model(backbones["llama"], planner="ggp-general"):
            part.save_pretrained(folder / name)
    (folder / "fact-verifier").symlink_to(shipped.checkpoint("fact-verifier"))  # a process loads it only once
    for name in ("ggp-recipes", "ggp-opinion", "ggp-general"):
        shutil.copytree(overfitted_ggp, folder / name)
    for name, realizer in {"ggp-opinion": "dyploc-opinion", "ggp-general": "dyploc-instruct"}.items():
        GGPConfig.from_pretrained(overfitted_ggp, realizer=realizer).save_pretrained(folder / name)
    for task in ("concept-expander", "claim-generator", "claim-detector"):
        backbone, rows = (tiny_encoder, LABELLED) if task == "claim-detector" else (backbones["bart"], claims(PREPARED))
        args = Seq2SeqTrainingArguments(folder / task, max_steps=1, save_strategy="no", use_cpu=True)
        train_augmenter(AugmenterRecipe(task, backbone), args, rows)
    return folder


def claims(rows):
    return [row | {"items": [item | {"claim": True} for item in row["items"]]} for row in rows]


@pytest.fixture
def workplace(backbones, tiny_encoder, tiny_checkpoints, tmp_path, monkeypatch):
    """A folder with the files that the docs speak of. A folder named like a Hub id comes before the Hub."""
    models = {"facebook/bart-base": backbones["bart"], "google-bert/bert-base-uncased": tiny_encoder}
    models |= {f"HuggingFaceTB/SmolLM2-{size}-Instruct": backbones["llama"] for size in ("360M", "1.7B")}
    for name, source in (models | {"sentence-transformers/all-MiniLM-L6-v2": tiny_encoder}).items():
        shutil.copytree(source, tmp_path / name)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    texts = [{"title": row["title"], "text": row["text"]} for row in ROWS[:2]]
    files = dict.fromkeys(("texts", "held_out"), texts) | {"labelled": LABELLED, "outlines": PREPARED}
    files |= {"recipes": [row | {"gold_plan": None} for row in RECIPES], "validation": PREPARED}
    for name, rows in files.items():
        write_rows(rows, tmp_path / f"{name}.jsonl")
    for name in ("products.csv", "new_products.csv"):
        (tmp_path / name).write_text(PRODUCTS)
    train = Trainer.train

    def train_briefly(self, *args, **kwargs):
        self.args.max_steps = 1
        return train(self, *args, **kwargs)

    monkeypatch.setattr(Trainer, "train", train_briefly)
    monkeypatch.setattr(shipped, "CHECKPOINTS", tiny_checkpoints)
    default = PIPELINE_REGISTRY.supported_tasks["plan-generation"]["default"]
    monkeypatch.setitem(default, "model", (str(tiny_checkpoints / shipped.DEFAULT_CHECKPOINT), None))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run_commands(block, tiny_checkpoints, monkeypatch):
    for line in block.replace("\\\n", " ").splitlines():
        line, _, redirected = line.partition(" > ")
        program, *arguments = shlex.split(line, comments=True) or [""]
        if program == "hf-plangen" and ONLY_PARSED.search(line if "compare" in line else block):
            typer.main.get_command(app).commands[arguments[0]].make_context("", arguments[1:])
        elif program == "hf-plangen" or (program == "python" and not ONLY_PARSED.search(block)):
            provide_files(arguments, tiny_checkpoints)
            if program == "python":
                monkeypatch.setattr(sys, "argv", arguments)
                runpy.run_path(arguments[0], run_name="__main__")
                continue
            done = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert done.exit_code == 0, line
            if redirected:
                Path(redirected).write_text(done.stdout)


def provide_files(arguments, tiny_checkpoints):
    """A page's blocks stand alone: each may assume the earlier steps of another page, and may reuse a name."""
    for flag, value in itertools.pairwise(arguments):
        if flag in ("-o", "--output_dir"):
            shutil.rmtree(value, ignore_errors=True)
            Path(value).unlink(missing_ok=True)
        elif value == "runs/mine" and not Path(value).exists():
            shutil.copytree(tiny_checkpoints / "dyploc-cmv", value)
        elif value in ("train.jsonl", "test.jsonl") and not Path(value).exists():
            write_rows(claims(PREPARED), Path(value))
        elif value in ("results.jsonl", "other_results.jsonl") and not Path(value).exists():
            provide_files(["", "test.jsonl"], tiny_checkpoints)
            write_rows([{"generated_text": row["text"]} for _, row in read_rows("test.jsonl")], Path(value))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_of_a_page_runs(page, workplace, tiny_checkpoints, monkeypatch):
    names = {}
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE):
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
        elif language == "toml":
            Path("comparison.toml").write_text(block)
        elif language == "bash":  # a card's commands record how its checkpoint was made from a corpus
            run_commands(block + "# $DATA" * (page.parent.name == "model_cards"), tiny_checkpoints, monkeypatch)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/train_*.py")), ids=lambda path: path.name)
def test_an_example_runs_as_its_docstring_says(script, workplace, tiny_checkpoints, monkeypatch):
    for name in ("train", "validation") if "ggp" in script.name else ():
        write_rows(RECIPES, workplace / f"{name}.jsonl")
    lines = runpy.run_path(str(script))["__doc__"].splitlines()
    run_commands("\n".join(line for line in lines if line.startswith("python")), tiny_checkpoints, monkeypatch)
    assert [*workplace.glob("runs/*/config.json")]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
        anchors = [re.sub(r"[^\w -]", "", own.lower()).replace(" ", "-") for own in headings]
        assert anchor in ["", *anchors]
