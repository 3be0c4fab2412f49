"""Through the pipeline and the command: nothing that a user gives is dropped, mixed up or leaked."""

import csv
import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from datasets import Dataset
from samples import OUTLINES, PHRASE_SETS, RECIPES, ROWS, prepared
from transformers import AutoModel, AutoProcessor, Seq2SeqTrainingArguments, pipeline, set_seed
from typer.testing import CliRunner

import hf_plangen_cli
from hf_plangen import ClaimDetector, ConceptExpander, DyplocForConditionalGeneration, DyplocProcessor, InputError
from hf_plangen.hub.versions import get_version
from hf_plangen.models.plan_format import PlanFormat
from hf_plangen.training.dyploc import DyplocRecipe, train_dyploc
from hf_plangen.training.examples import TrainingExamples
from hf_plangen.training.realizer import realizer_examples

SAVED = Path(__file__).parent / "saved/format-1"
SAMPLING = {"do_sample": True, "max_new_tokens": 12, "retry": False}


@pytest.fixture(scope="module")
def untrained_pipeline(backbones):
    return pipeline("plan-generation", model=backbones["llama"], device="cpu", verify=False)


@pytest.fixture(scope="module")
def ggp_pipeline(overfitted_ggp):
    return pipeline("plan-generation", model=overfitted_ggp, device="cpu", verify=False)


def test_edited_plan_is_followed(ggp_pipeline):
    (result,) = ggp_pipeline(PHRASE_SETS[1], plan_only=True)
    result["plan"] = [["jam"], ["butter", "bread"]]
    assert ggp_pipeline(result)[0]["plan"] == result["plan"]


def test_string_and_dataset_inputs_are_read_as_files_are(ggp_pipeline):
    assert ggp_pipeline("# Toast\n\nbread, butter, jam", plan_only=True) == ggp_pipeline(PHRASE_SETS[1], plan_only=True)
    empty = dict.fromkeys(("items", "paragraphs", "phrases"))
    rows = [empty | {"items": [["jam"], ["bread"]], "paragraphs": [[0], [1]]}, empty | {"phrases": ["jam"]}]
    assert [results[0]["plan"][0] for results in ggp_pipeline(Dataset.from_list(rows), plan_only=True)] == [["jam"]] * 2


def test_heading_reaches_the_model_and_the_result(untrained_pipeline, backbones):
    row = {"title": "Bees", "items": [["wax"], ["sting"]], "paragraphs": [[0], [1]], "headings": ["Gains", None]}
    for name in ("llama", "bart"):
        processor = DyplocProcessor.from_backbone(backbones[name])
        prompts = processor.tokenizer.batch_decode(processor.encode_row(row)["input_ids"])
        assert ["Gains" in prompt for prompt in prompts] == [True, False]
    assert untrained_pipeline(row, max_new_tokens=3)[0]["headings"] == ["Gains", None]


@pytest.mark.parametrize("places", [["x"], ["w", "x", "y", "z"]])
def test_places_must_match_the_inputs(untrained_pipeline, places):
    with pytest.raises(InputError, match="places: expected one for each input"):
        untrained_pipeline(OUTLINES, places=places)


def test_misspelled_keyword_to_an_augmenter_is_an_error():
    for augmenter_class in (ConceptExpander, ClaimDetector):
        with pytest.raises(TypeError, match="'revison'"):
            augmenter_class.from_pretrained(revison="v2")


def test_seeded_sampling_is_repeatable_across_threads(untrained_pipeline, ggp_pipeline):
    def sample(seed):
        return (untrained_pipeline if seed % 2 else ggp_pipeline)(OUTLINES[1], seed=seed, temperature=5.0, **SAMPLING)

    expected = [*map(sample, range(6))]
    state = torch.get_rng_state()
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(sample, range(6))) == expected
    assert torch.get_rng_state().equal(state)


def test_set_seed_changes_the_default_seed(untrained_pipeline):
    def sample(seed):
        set_seed(seed)
        return untrained_pipeline(OUTLINES[2], **SAMPLING)

    assert sample(1) == sample(1) != sample(2)


def test_many_items_build_no_tensor_of_tokens_by_items(untrained_pipeline, monkeypatch):
    monkeypatch.setattr(torch.nn.functional, "one_hot", lambda *_: pytest.fail("memory would be quadratic"))
    row = {"items": [{"text": f"Point {index}."} for index in range(400)], "order": list(range(400))}
    assert len(untrained_pipeline(row)[0]["sentences"]) == 400


def test_version_changes_with_a_file_in_a_subdirectory_or_in_a_named_part(overfitted_ggp, tmp_path):
    checkpoint = shutil.copytree(overfitted_ggp, tmp_path / "a", ignore=shutil.ignore_patterns("stages"))
    versions = [get_version(checkpoint), get_version(checkpoint)]
    (checkpoint / "realizer/generation_config.json").write_text("{}")
    versions.append(get_version(checkpoint))
    (checkpoint / "realizer").rename(tmp_path / "outside")
    (checkpoint / "config.json").write_text(json.dumps({"realizer": "../outside"}))
    versions.append(get_version(checkpoint))
    (tmp_path / "outside/generation_config.json").write_text("{ }")
    versions.append(get_version(checkpoint))
    assert versions[0] == versions[1] != versions[2] and versions[3] != versions[4]


def test_save_stays_inside_its_target(tmp_path):
    for name in ("dyploc", "ggp"):
        shutil.copytree(SAVED / name, tmp_path / "source" / name)
    (tmp_path / "target/ggp").mkdir(parents=True)
    (tmp_path / "target/ggp/config.json").write_text("someone else's")
    model = AutoModel.from_pretrained(tmp_path / "source/dyploc")
    for name in ("../ggp", str(tmp_path / "source/ggp")):
        model.config.planner = name
        model.save_pretrained(tmp_path / "target/saved")
        assert json.loads((tmp_path / "target/saved/config.json").read_text())["planner"] == "planner"
        assert model.config.planner == name
    assert (tmp_path / "target/ggp/config.json").read_text() == "someone else's"
    assert AutoModel.from_pretrained(tmp_path / "target/saved/planner").config.model_type == "ggp"


def test_adapter_over_a_local_backbone_holds_no_local_path_and_can_move(backbones, tmp_path):
    backbone = shutil.copytree(backbones["bart"], tmp_path / "secret-project")
    args = Seq2SeqTrainingArguments(tmp_path / "run", max_steps=1, save_strategy="no", use_cpu=True)
    train_dyploc(DyplocRecipe(str(backbone), save_adapter=True), args, ROWS)
    shutil.rmtree(backbone)
    moved = shutil.copytree(tmp_path / "run", tmp_path / "moved", ignore=shutil.ignore_patterns("stages"))
    pipeline("plan-generation", model=str(moved), device="cpu").save_pretrained(tmp_path / "merged")
    files = [file for name in ("moved", "merged") for file in (tmp_path / name).rglob("*") if file.is_file()]
    assert not any(str(tmp_path).encode() in file.read_bytes() for file in files)


def test_format_1_graph_migrates_to_hashes_with_the_same_features(tmp_path):
    processor = AutoProcessor.from_pretrained(SAVED / "ggp")
    assert "butter" in processor.graph.names
    processor.save_pretrained(tmp_path)
    migrated = type(processor).from_pretrained(tmp_path)
    assert b"butter" not in (tmp_path / "corpus_graph.safetensors").read_bytes()
    assert migrated(RECIPES, with_labels=True) == processor(RECIPES, with_labels=True)
    assert len(migrated.known_values) == len(processor.known_values)
    assert all(value in migrated.known_values for value in processor.known_values)


def test_long_training_text_is_split_into_windows(backbones):
    processor = DyplocProcessor.from_backbone(backbones["bart"])
    sentences = [f"Bus {index} came." for index in range(11)]
    row = prepared("Buses", sentences, [[f"bus {index}"] for index in range(11)], range(11))
    examples = TrainingExamples([row], processor, max_items=4)
    assert [len(examples[index]["input_ids"]) for index in range(len(examples))] == [4, 4, 3]
    assert " ".join(processor.decode_text(examples[index]["labels"]) for index in range(3)) == row["text"]
    plan_format = PlanFormat(processor.tokenizer)
    windows = realizer_examples(RECIPES[:1], plan_format, 45)
    assert len(windows) > 1
    assert " ".join(text for window in windows for text in plan_format.texts(window["labels"])) == RECIPES[0]["text"]


def test_generate_writes_a_table_beside_the_inputs_columns(overfitted_ggp, tmp_path):
    (tmp_path / "mugs.csv").write_text("sku;name;size;colour;note\n07;Mug;300 ml;red;n/a\n")
    arguments = ["generate", str(tmp_path / "mugs.csv"), "--model", overfitted_ggp, "--no-verify"]
    assert CliRunner().invoke(hf_plangen_cli.app, [*arguments, "-o", str(tmp_path / "out.csv")]).exit_code == 0
    with open(tmp_path / "out.csv", encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["sku"], row["note"], row["generated_text"]) == ("07", "n/a", "It holds 300 ml and is red.")


def test_internal_value_error_is_not_reported_as_bad_input(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "argv", ["hf-plangen", "show", str(tmp_path / "absent.jsonl")])
    with pytest.raises(SystemExit, match="2"):
        hf_plangen_cli.main()
    monkeypatch.setattr(sys.modules["hf_plangen_cli.show"], "read_rows", lambda path: int("a bug"))
    with pytest.raises(ValueError, match="a bug"):
        hf_plangen_cli.main()


def test_copied_part_holds_no_training_text(backbones, tmp_path):
    planner_directory = shutil.copytree(SAVED / "ggp", tmp_path / "source")
    (planner_directory / "train.jsonl").write_text(json.dumps(RECIPES[0]))
    model = DyplocForConditionalGeneration.from_backbone(backbones["llama"], planner=str(planner_directory))
    model.save_pretrained(tmp_path / "saved")
    assert not (tmp_path / "saved/planner/train.jsonl").exists()
    assert b"butter" not in (tmp_path / "saved/planner/corpus_graph.safetensors").read_bytes()
    with pytest.raises(InputError, match="expected no readable training text"):
        model.check_push(include_training_text=False)  # the planner's tokenizer was learned from its phrases
