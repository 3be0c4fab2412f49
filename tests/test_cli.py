import gzip
import inspect
import io
import json
import subprocess
import sys
import tracemalloc

import pytest
from nltk.corpus import LazyCorpusLoader, WordNetCorpusReader
from samples import OUTLINES, RECIPES, ROWS

from hf_plangen import DyplocForConditionalGeneration
from hf_plangen.acceleration.precision import PRECISIONS
from hf_plangen.corpora.files import SpooledRows, read_rows
from hf_plangen.extraction.content_items import SPACY_MODEL
from hf_plangen.models.dyploc.generation_dyploc import SELECTIONS
from hf_plangen_cli import main
from hf_plangen_cli.generate import Precision, Selection
from hf_plangen_cli.prepare import prepare

LINES = "\n".join(json.dumps(outline) for outline in OUTLINES)


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "160")

    def run(*arguments, status=0):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["hf-plangen", *arguments])
        with pytest.raises(SystemExit) as exit:
            main()
        output = capsys.readouterr()
        assert exit.value.code == status, output.err
        return output

    return run


def test_generate_prints_the_pipelines_results(run, write, overfitted, tmp_path):
    (tmp_path / "outlines.jsonl").write_text(LINES)
    output = run("generate", "outlines.jsonl", "--json", "--model", overfitted)
    assert [[json.loads(line)] for line in output.out.splitlines()] == write(OUTLINES, verify=True, retry=True)


def test_generate_needs_no_file_and_shows_each_sentence_beside_its_item(run, overfitted):
    options = ["--title", "[bold]Ban", "--item", "shop,trade", "--item", "1,000 fares, [/x]", "--order", "1,_"]
    result = json.loads(run("generate", *options, "--model", overfitted, "--json").out)
    assert result["plan"] == [["1,000 fares", "[/x]"], ["shop", "trade"]]
    table = run("generate", *options, "--model", overfitted).out
    assert "[bold]Ban" in table
    (line,) = [line for line in table.splitlines() if "shop, trade" in line and "missing" not in line]
    assert result["sentences"][1]["text"][:20] in line


def test_generate_shows_a_sentence_before_it_writes_the_next(run, backbones, monkeypatch, capsys):
    shown, search = [], DyplocForConditionalGeneration.run_stock_loop

    def record(*args, **kwargs):
        shown.append(capsys.readouterr().out)
        return search(*args, **kwargs)

    monkeypatch.setattr(DyplocForConditionalGeneration, "run_stock_loop", record)
    options = ["--item", "Zebra", "--item", "Yak", "--order", "0,1", "--no-retry"]
    last = run("generate", *options, "--model", backbones["llama"]).out
    assert shown[0] == "" and "0  Zebra" in shown[1] and "1  Yak" in last and "0  Zebra" not in last


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("windows.jsonl", b"\xef\xbb\xbf" + LINES.replace("\n", "\r\n\r\n").encode()),
        ("array.json", json.dumps(OUTLINES, indent=2).encode()),
        ("packed.jsonl.gz", gzip.compress(LINES.encode())),
        ("-", LINES.encode()),
    ],
    ids=["windows", "array", "gzip", "stdin"],
)
def test_files_are_read_as_people_save_them(tmp_path, monkeypatch, name, data):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    if name != "-":
        (tmp_path / name).write_bytes(data)
    assert [row for _, row in read_rows(name)] == OUTLINES


@pytest.mark.parametrize(
    ("command", "data", "message"),
    [
        (
            "generate in",
            b'{"items": [["a"]]}\n\n{"items": [{"claims": "x"}]}',
            "in, line 3: items[0].claims: unknown key",
        ),
        ("generate in", b'{"items": [["a"]]}\n{"items": [', "in, line 2: expected JSON"),
        ("generate in", b'{"items": [["a"]], "items": [["b"]]}', "'items' twice"),
        ("generate in", '{"items": [["café"]]}'.encode("cp1252"), "Save the file as UTF-8"),
        ("prepare in", rb'{"text": "A cut emoji \ud83d"}', "in, line 1: expected whole characters"),
        ("generate in", b"\n", "expected at least one row"),
        ("generate absent", b"", "absent: cannot be read"),
        ("generate", b"", "expected a file, --item or --phrase"),
        ("generate --item a --order x", b"", "--order: expected indices"),
        ("generate --item a --model nope", b"", "No shipped checkpoint is called 'nope'"),
        ("generate --item a --model .", b"", "expected a DYPLOC checkpoint"),
        ("generate --item a --device abacus", b"", "--device"),
        ("prepare in", b'{"body": "Words."}', "in, line 1: expected a row with a text, found the keys ['body']"),
        ("prepare in -o in", b"{}", "--overwrite"),
        ("prepare", b"", "expected files or --dataset"),
        ("prepare in --expand", b'{"text": "Add leeks.", "phrases": ["leeks"]}', "found one for DYPLOC"),
        ("prepare in --no-claims --draft-claims", b'{"text": "Words."}', "marking turned off"),
        (
            "train in -o model --task claim-detector",
            b'{"text": "So.", "label": 1}',
            "in, line 1: expected a text, and a",
        ),
        ("train in -o model", b'{"text": "Words."}', "in, line 1: expected a prepared row"),
    ],
)
def test_bad_input_exits_2_with_a_message(run, tmp_path, command, data, message):
    (tmp_path / "in").write_bytes(data)
    output = run(*command.split(), status=2)
    assert message in output.err and not output.out


def test_prepare_train_and_generate_fit_together(run, backbones, tmp_path):
    raw = [{"id": number, "title": row["title"], "text": row["text"]} for number, row in enumerate(ROWS)]
    (tmp_path / "raw.jsonl").write_text("\n".join(map(json.dumps, [*raw, {"text": "Too short."}])))
    assert "raw.jsonl, line 4: left out" in run("prepare", "raw.jsonl", "-o", "rows.jsonl.gz").err
    options = ["--backbone", backbones["bart"], "--max-steps", "2", "--validation", "rows.jsonl.gz"]
    assert run("train", "rows.jsonl.gz", "-o", "model", *options).out == "model\n"
    assert run("train", "rows.jsonl.gz", "-o", "further", "--backbone", "model", "--max-steps", "1").out == "further\n"
    output = run("generate", "rows.jsonl.gz", "--model", "further", "--num-beams", "1", "--json")
    results = [json.loads(line) for line in output.out.splitlines()]
    assert [(result["id"], len(result["sentences"])) for result in results] == [(0, 3), (1, 2), (2, 1)]


def test_the_augmenters_train_and_serve_prepare_and_generate(run, backbones, tiny_encoder, tmp_path):
    def rows_of(*arguments):
        return [json.loads(line) for line in run(*arguments).out.splitlines()]

    text = "Small shops should close on hot days. Farmers carried apples across the bridge."
    (tmp_path / "raw.jsonl").write_text(json.dumps({"headline": "Shops", "body": text}))
    pairs = zip(text.replace(". ", ".|").split("|"), ("claim", "fact"), strict=True)
    (tmp_path / "labelled.json").write_text(json.dumps([{"text": text, "label": label} for text, label in pairs]))
    quick = ["--max-steps", "40", "--learning-rate", "1e-2", "--lora-rank", "0", "--backbone"]
    run("train", "labelled.json", "-o", "detector", "--task", "claim-detector", *quick, tiny_encoder)
    columns = ["--text-column", "body", "--title-column", "headline"]
    table = run("prepare", "raw.jsonl", *columns, "--claim-detector", "detector", "--stats", "-o", "rows.jsonl").out
    assert "| Content items (with claims) | 2.0 (50.0%) |" in table
    assert "claim" not in run("prepare", "raw.jsonl", *columns, "--no-claims").out
    for task in ("concept-expander", "claim-generator"):
        run(
            "train",
            "rows.jsonl",
            "-o",
            f"my-{task}",
            "--task",
            task,
            "--validation",
            "rows.jsonl",
            *quick,
            backbones["bart"],
        )
    models = ["--expander", "my-concept-expander", "--claim-generator", "my-claim-generator"]
    (filled,) = rows_of("prepare", "rows.jsonl", *models)
    assert sorted(type(item.get("claim")).__name__ for item in filled["items"]) == ["NoneType", "str"]
    options = ["--model", backbones["llama"], "--max-new-tokens", "3", "--json", "--title", "Shops", "--item", "carry"]
    (result,) = rows_of("generate", *options, *models)
    assert result["items"][0]["expanded_concepts"]


def test_prepare_derives_gold_plans_and_train_makes_a_ggp_checkpoint(run, backbones, tiny_encoder, tmp_path):
    raw = [{"title": row["title"], "ingredients": [*row["phrases"], ""], "text": row["text"]} for row in RECIPES]
    raw.append({"phrases": {"colour": "teal"}, "text": "Nothing of the kind."})
    (tmp_path / "raw.json").write_text(json.dumps(raw))
    report = run("prepare", "raw.json", "-o", "train.jsonl").err
    assert [row for _, row in read_rows("train.jsonl")] == [row | {"format_version": 1} for row in RECIPES]
    assert "row 4: left out" in report and "1 of 10 phrases (10.0%) were not found" in report
    parts = ["--encoder", tiny_encoder, "--realizer", backbones["bart"]]
    assert "found one for DYPLOC" in run("train", "train.jsonl", "-o", "x", "--sentence-steps", "2", status=2).err
    run("train", "train.jsonl", "-o", "run", "--max-steps", "2", "--validation", "train.jsonl", *parts)
    written = run("generate", "train.jsonl", "--model", "run", "--json", "--max-new-tokens", "5").out
    assert [bool(json.loads(line)["generated_text"]) for line in written.splitlines()] == [True] * 3


def test_generate_shows_a_plan_and_checks_it_before_loading(run, overfitted_ggp, tmp_path):
    shown = run("generate", "--model", overfitted_ggp, "--phrase", "salt, to taste", "--plan-only").out
    assert "0  salt, to taste" in shown
    (tmp_path / "soup.json").write_text(json.dumps({"phrases": ["leek"], "plan": [["kale"]]}))
    error = run("generate", "soup.json", "--model", "nowhere/at-all", status=2).err
    assert "soup.json, line 1: plan[0]: expected one of the input's phrases, found 'kale'" in error


def test_help_imports_no_model_library():
    script = "import sys, hf_plangen_cli; hf_plangen_cli.app(['generate', '--help'], standalone_mode=False); "
    script += "print(sorted({'torch', 'transformers', 'hf_plangen'} & sys.modules.keys()))"
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "precision" in output and output.endswith("[]\n")


def test_the_commands_offer_the_librarys_choices():
    assert {*Precision} == {*PRECISIONS} and {*Selection} == {*SELECTIONS}
    assert inspect.signature(prepare).parameters["spacy_model"].default == SPACY_MODEL


def test_a_long_file_is_not_held_in_memory(tmp_path):
    path = tmp_path / "long.jsonl"
    path.write_text((json.dumps({"items": [["word " * 2000]]}) + "\n") * 1000)
    tracemalloc.start()
    rows = SpooledRows(path)
    counts = [sum(1 for _ in rows), sum(1 for _ in rows), len(rows)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert counts == [1000] * 3 and peak < path.stat().st_size / 2
    assert [row for row in SpooledRows(path)] == read_rows(path)  # noqa: C416


def test_evaluate_scores_compares_and_says_what_meteor_needs(run, tmp_path, monkeypatch):
    monkeypatch.setattr("hf_plangen.metrics.overlap.wordnet", LazyCorpusLoader("no_such_wordnet", WordNetCorpusReader))
    texts = [row["text"] for row in ROWS]
    files = {
        "data": ROWS,
        "ours": [{"generated_text": text} for text in texts],
        "theirs": [{"generated_text": "No."}] * 3,
    }
    for name, rows in files.items():
        (tmp_path / name).write_text("\n".join(map(json.dumps, rows)))
    options = ["ours", "--references", "data", "--baseline", "theirs", "--intervals"]
    output = run("evaluate", *options, "--json")
    scores = json.loads(output.out)
    assert [scores["bleu2"], scores["rouge2"], *scores["intervals"]["bleu4"]] == pytest.approx([100] * 4)
    assert (scores["baseline"]["rouge2"], scores["p_values"]["rouge2"]) == (0, 0.25)
    assert scores["meteor"] is None and output.err.count("nltk.downloader wordnet") == 1
    assert "100.00 to 100.00" in run("evaluate", *options).out
    (tmp_path / "data").write_text(json.dumps(ROWS[0]))
    assert "ours, line 2: expected as many results as references" in run("evaluate", *options, status=2).err
