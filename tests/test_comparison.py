import json
import shutil

import pytest
from samples import RECIPES, ROWS
from typer.testing import CliRunner

from hf_plangen import InputError
from hf_plangen.comparison import compare, read_config, systems
from hf_plangen.comparison.config import CONFIGS
from hf_plangen.comparison.splits import Splits, without
from hf_plangen.corpora.files import read_rows
from hf_plangen.corpora.outputs import write_rows
from hf_plangen.extraction.gold_plans import find_groups
from hf_plangen.metrics import tally_results
from hf_plangen.metrics.results import METRICS
from hf_plangen.models.generation_options import seeded
from hf_plangen_cli import app

SHARED = """
[data]
train = ["rows.jsonl"]
validation = ["rows.jsonl"]
test = ["rows.jsonl"]
claims = false
train_rows = 100
[training]
backbone = "{bart}"
encoder = "{encoder}"
examples = 12
planner_examples = 8
planner_batch_size = 2
batch_size = 3
evaluations = 2
[generation]
max_new_tokens = 12
[systems]
prompted.checkpoint = "{llama}"
"""


@pytest.fixture(scope="module")
def configure(backbones, tiny_encoder, tmp_path_factory):
    """A shipped config, cut down to tiny models and rows."""

    def write(base, rows, more=""):
        folder = tmp_path_factory.mktemp("corpus")
        write_rows(rows, folder / "rows.jsonl")
        shared = SHARED.format(bart=backbones["bart"], llama=backbones["llama"], encoder=tiny_encoder)
        (folder / "config.toml").write_text(f'extends = "{base}"\n{shared}{more}')
        return folder

    return write


def results_of(output, name):
    return [row for _, row in read_rows(output / "results" / f"{name}.jsonl")]


def test_dyplocs_table_has_each_system_with_equal_training_and_the_metrics_own_figures(configure, tmp_path):
    skipped = "".join(f"{name}-predicted.run = false\n" for name in ("retrieval", "seq2seq-full", "dyploc"))
    folder = configure("dyploc-cmv-two-cores", ROWS, skipped + "no-claims.retrain = true\nprompted.run = true\n")
    run = CliRunner().invoke(app, ["compare", str(folder / "config.toml"), "--data", str(folder), "-o", str(tmp_path)])
    assert run.exit_code == 0, run.exception
    assert run.stdout == (tmp_path / "table.md").read_text()
    assert "| SentPlanner (published only) |" in run.stdout
    assert "| without entities (at inference) |" in run.stdout
    assert "| without claims |" in run.stdout
    models = sorted(path.name for path in (tmp_path / "models").iterdir() if path.is_dir())
    assert models == ["dyploc", "dyploc-without-claim", "retrieval", "seq2seq", "seq2seq-full"]

    table = {row["system"]: row for row in json.loads((tmp_path / "table.json").read_text())["systems"]}
    assert [table[name]["training"][name]["examples"] for name in ("seq2seq", "seq2seq-full", "dyploc")] == [12] * 3
    assert len(table["dyploc"]["training"]["dyploc"]["validation_losses"]) == 2
    references = [row for _, row in read_rows(tmp_path / "data/test.jsonl")]
    ours, theirs = (tally_results(results_of(tmp_path, name), references) for name in ("retrieval", "seq2seq"))
    assert table["retrieval"]["scores"]["bleu2"] == ours["bleu2"].score
    assert table["retrieval"]["intervals"]["rouge2"] == list(ours["rouge2"].interval())
    assert table["retrieval"]["p_values"]["bleu2"] == ours["bleu2"].p_value(theirs["bleu2"]) < 1
    assert ours.keys() | {"grouping_f1"} == set(METRICS)
    assert "entities" in json.dumps(results_of(tmp_path, "dyploc"))
    assert "entities" not in json.dumps(results_of(tmp_path, "no-entities"))


@pytest.fixture(scope="module")
def finished(configure, tmp_path_factory):
    folder, output = (
        configure("ggp-cooking-two-cores", RECIPES, "by-group.run = false\nprompted.run = true\n"),
        tmp_path_factory.mktemp("out"),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(systems, "_ROWS_PER_PIECE", 2)
        return folder, output, compare(read_config(folder / "config.toml"), folder, output)


def test_bare_names_leave_a_plan_that_the_realizer_finds_in_its_text(configure, tmp_path):
    recipe = {"phrases": ["2 tbsp olive oil", "1 cup rice", "1 tsp sea salt"], "text": "Heat the oil. Add the rice."}
    folder = configure("ggp-cooking-two-cores", [recipe])
    (row,) = Splits(read_config(folder / "config.toml"), folder, tmp_path, "cpu").rows("train")
    assert row["phrases"] == ["oil", "rice", "sea salt"]
    assert (
        row["gold_plan"]
        == [[*group.mentions] for group in find_groups(row["phrases"], row["text"])]
        == [["oil"], ["rice"]]
    )


def test_ggps_planners_share_one_realizer_which_trains_as_long_as_bart(finished):
    rows = {row["system"]: row for row in finished[2]["systems"]}
    assert rows["bart"]["training"]["no-planner"]["examples"] == rows["ggp"]["training"]["realizer"]["examples"] == 12
    assert rows["dualenc"]["training"]["dualenc"]["examples"] == rows["ggp"]["training"]["ggp"]["examples"] == 8
    assert rows["random"]["training"]["realizer"] == rows["ggp"]["training"]["realizer"]
    assert rows["no-grouping"]["scores"]["grouping_f1"] == 0
    assert "phvm" not in rows  # it has no figure for this corpus


def test_an_interrupted_comparison_resumes_to_the_same_table(finished, tmp_path, monkeypatch):
    folder, output, table = finished
    config, calls = read_config(folder / "config.toml"), []
    shutil.copytree(output, tmp_path, dirs_exist_ok=True)
    for path in ("results/random.jsonl", "results/bart.jsonl", "models/no-planner/training.json"):
        (tmp_path / path).unlink()

    def seed_and_fail(seed):
        calls.append(seed)
        if calls == [0, 1]:
            raise KeyboardInterrupt
        return seeded(seed)

    monkeypatch.setattr(systems, "_ROWS_PER_PIECE", 2)
    monkeypatch.setattr(systems, "seeded", seed_and_fail)
    with pytest.raises(KeyboardInterrupt):
        compare(config, folder, tmp_path, only=["random"])
    assert compare(config, folder, tmp_path, only=["random"])["unfinished"] == ["bart"]
    assert calls == [0, 1, 1]
    assert compare(config, folder, tmp_path) == table


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("examples = 12", "examples = 24", "no-planner: expected arguments.max_steps to be 4, .* found 8"),
        ("max_new_tokens = 12", "max_new_tokens = 9", "bart.jsonl: expected options.max_new_tokens to be 12"),
        ("train_rows = 100", "train_rows = 2", "expected data.train.rows to be 3"),
    ],
)
def test_a_changed_setting_is_never_mixed_with_old_work(finished, tmp_path, old, new, message):
    folder, output, _ = finished
    (tmp_path / "changed.toml").write_text((folder / "config.toml").read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        compare(read_config(tmp_path / "changed.toml"), folder, output)


def test_a_folder_of_other_files_is_left_alone(finished):
    folder, _, _ = finished
    with pytest.raises(InputError, match="found other files"):
        compare(read_config(folder / "config.toml"), folder, folder)


@pytest.mark.parametrize("name", sorted(path.stem for path in CONFIGS.glob("*.toml")))
def test_shipped_configs_name_real_metrics(name):
    config = read_config(name)
    assert {*config.metrics, *(metric for own in config.published.values() for metric in own)} <= set(METRICS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[training]\nexample = 3", "training.example: expected a setting"),
        ('[training]\nexamples = "many"', "training.examples: expected a valid integer, found 'many'"),
        ('[systems.mine]\nmodel = "seq2seqfull"', "systems.mine.model: .* Write 'seq2seq-full'"),
        ('[systems.mine]\nmodel = "dyploc"\nagainst = "nobody"', "systems.mine.against"),
        ('[systems.dyploc]\ncheckpoint = "dyploc-cmv"', "found both"),
        ('[systems."../up"]\nmodel = "dyploc"', "pattern"),
        ("[training", "expected TOML.*line 2"),
    ],
)
def test_a_bad_config_is_explained(tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(f'extends = "dyploc-cmv"\n{text}\n')
    with pytest.raises(InputError, match=message):
        read_config(tmp_path / "bad.toml")


def test_an_ablation_keeps_every_item_and_drafts_no_claim():
    items = [{"entities": ["Lee"], "concepts": ["bus"], "claim": True}, {"concepts": ["fare"]}]
    assert without([{"items": items}], ["concepts"]) == [
        {"items": [{"entities": ["Lee"]}, {"expanded_concepts": ["-"]}]}
    ]


def test_an_attribute_can_serve_as_the_title(tmp_path):
    write_rows(
        [{"content": "类型#裙*颜色#红色*材质#棉", "summary": "棉质面料。红色的裙。"}], tmp_path / "test.jsonl.gz"
    )
    [row] = Splits(read_config("ggp-atg"), tmp_path, tmp_path / "data", "cpu").rows("test")
    assert (row["title"], row["gold_plan"]) == ("裙", [["材质#棉"], ["颜色#红色"]])
