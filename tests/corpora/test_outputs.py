import csv
import subprocess
import sys

import openpyxl
import pytest

from hf_plangen import InputError
from hf_plangen.content import parse_outline
from hf_plangen.corpora.outputs import reserve_outputs, write_text
from hf_plangen.corpora.result_tables import write_result_table
from hf_plangen.result import ItemSentence, join_sentences


def test_second_writer_is_refused_until_the_first_is_killed(tmp_path):
    path = tmp_path / "out.jsonl"
    script = "import sys, filelock; lock = filelock.FileLock(sys.argv[1]); lock.acquire(); print(flush=True); input()"
    arguments = [sys.executable, "-c", script, tmp_path / ".out.jsonl.lock"]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        (tmp_path / "alias.jsonl").symlink_to(path)
        for name in ("out.jsonl", "alias.jsonl"):
            with pytest.raises(InputError, match="no other writer"), reserve_outputs(tmp_path / name, overwrite=True):
                pass
        process.kill()
    with reserve_outputs(path, overwrite=False):
        write_text(["done"], path)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["alias.jsonl", "out.jsonl"]


def test_two_outputs_may_not_be_one_file(tmp_path):
    with (
        pytest.raises(InputError, match="one for both"),
        reserve_outputs(tmp_path / "a", tmp_path / "b/../a", overwrite=True),
    ):
        pass


def test_overwriting_keeps_the_mode_and_the_link_and_a_failure_keeps_the_content(tmp_path):
    target = tmp_path / "private.jsonl"
    target.write_text("old")
    target.chmod(0o600)
    (tmp_path / "link.jsonl").symlink_to(target)
    with pytest.raises(ZeroDivisionError):
        write_text((str(1 / value) for value in (1, 0)), tmp_path / "link.jsonl")
    assert target.read_text() == "old" and len(list(tmp_path.iterdir())) == 2
    write_text(["new"], tmp_path / "link.jsonl")
    assert (tmp_path / "link.jsonl").is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o600)


def test_text_that_looks_like_a_formula_stays_text(tmp_path):
    outline = parse_outline({"items": [["sum"], ["bee"]]})
    result = join_sentences(outline, [ItemSentence(0, "=SUM(A1:A9).", "literal"), ItemSentence(1, "Bee.", "verified")])
    rows = [({"name": "@home", "low": "-5"}, result)]
    for name in ("a.csv", "a.xlsx"):
        write_result_table(rows, ["name", "low"], tmp_path / name)
    with open(tmp_path / "a.csv", encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [
            ["name", "low", "generated_status", "generated_text"],
            ["'@home", "-5", "literal", "'=SUM(A1:A9). Bee."],
        ]
    cells = openpyxl.load_workbook(tmp_path / "a.xlsx").active[2]
    assert [(cell.value, cell.data_type) for cell in cells[::3]] == [("@home", "s"), ("=SUM(A1:A9). Bee.", "s")]
