import csv
import gzip
import io
import json
import zipfile
from datetime import datetime

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_plangen import InputError
from hf_plangen.corpora import lines
from hf_plangen.corpora.files import SpooledRows, read_rows
from hf_plangen.corpora.readers import read_corpus
from hf_plangen.key_phrases import parse_input

TABLE = [["SKU", "Product Name", "finish", "depth"], ["007", "Café stool", "crème", "2,5 dm"]]
EXPECTED = [{"id": "007", "title": "Café stool", "phrases": {"finish": "crème", "depth": "2,5 dm"}}]


def format_table(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


def build_workbook(rows, number_formats=()):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    for cell, number_format in zip(workbook.active[len(rows)], number_formats, strict=False):
        cell.number_format = number_format
    data = io.BytesIO()
    workbook.save(data)
    return data.getvalue()


def read_inputs(directory, name, data, **options):
    (directory / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return [row for _, row in SpooledRows(directory / name, **options)]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.csv", format_table(TABLE)),
        ("a.csv", format_table(TABLE, ";").encode("cp1252")),
        ("a.csv", format_table(TABLE).encode("utf-16")),
        ("a.txt", format_table(TABLE, "\t").encode("utf-16")),
        ("a.csv", format_table([["Spring range", "", "", ""], [], *TABLE])),
        ("a.csv", "Spring range, 2031\n" + format_table(TABLE, ";")),
        ("a.xlsx", build_workbook([["Spring range"], [], *TABLE])),
    ],
    ids=range(7),
)
def test_product_table_needs_no_option(tmp_path, capsys, name, data):
    assert read_inputs(tmp_path, name, data) == EXPECTED
    assert "the title is 'Product Name', the id is 'SKU', the attributes are ['finish'" in capsys.readouterr().err


def test_workbook_cells_are_read_as_excel_shows_them(tmp_path):
    row = ["Stool", 24.5, 0.15, 42, 1234.567, True, datetime(2031, 5, 4), "#REF!", 0.1 + 0.2]
    formats = ["General", '"$"#,##0.00', "0%", "00000", '#,##0.0" kg"']
    (found,) = read_inputs(tmp_path, "a.xlsx", build_workbook([["name", *"abcdefgh"], row], formats))
    assert list(found["phrases"].values()) == ["$24.50", "15%", "00042", "1,234.567 kg", "yes", "2031-05-04", "0.3"]


def test_scaled_number_format_keeps_the_magnitude(tmp_path):
    workbook = build_workbook([["name", "a", "b"], ["Van", 12000, 2500000]], ["General", '#,##0,"K"', '0.0,,"M"'])
    (found,) = read_inputs(tmp_path, "a.xlsx", workbook)
    assert found["phrases"] == {"a": "12K", "b": "2.5M"}


def test_row_with_no_title_is_reported(tmp_path, capsys):
    read_inputs(tmp_path, "a.csv", "sku,name,price\n1,Stool,20\nTotal,,20\n")
    assert "line 3: 'name' is empty" in capsys.readouterr().err


def test_uncalculated_formula_is_an_error(tmp_path):
    with pytest.raises(InputError, match="cell B2: expected a value, found a formula"):
        read_inputs(tmp_path, "a.xlsx", build_workbook([["name", "price"], ["Stool", "=2*3"]]))


def test_error_cells_are_left_out_and_counted(tmp_path, capsys):
    (row,) = read_inputs(tmp_path, "a.csv", "name,a,b,c,d,plan\nStool,#VALUE!,N/A,,NA,Basic\n")
    assert row["phrases"] == {"d": "NA", "plan": "Basic"}
    assert "2 cells with an error or a missing value" in capsys.readouterr().err


def test_exact_column_name_comes_first(tmp_path):
    table = "name,Fit,fit\nShirt,slim,38 cm\n"
    for name, value in (("Fit", "slim"), ("fit", "38 cm")):
        assert read_inputs(tmp_path, "a.csv", table, attributes=name)[0]["phrases"] == {name: value}
    with pytest.raises(InputError, match=r"expected a column 'FIT', found \['Fit', 'fit'\]"):
        read_inputs(tmp_path, "a.csv", table, attributes="FIT")


@pytest.mark.parametrize(
    "cell", ["['0,5 l milk', \"cook's salt\"]", "['0,5 l milk' \"cook's salt\"]", "0,5 l milk, cook's salt"]
)
def test_list_column_from_pandas(tmp_path, cell):
    assert read_inputs(tmp_path, "a.csv", format_table([["phrases"], [cell]])) == [
        {"phrases": ["0,5 l milk", "cook's salt"]}
    ]


def test_json_numbers_stay_as_typed_and_nan_is_left_out(tmp_path):
    (row,) = read_inputs(tmp_path, "a.json", '{"id": NaN, "phrases": {"mass": NaN, "release": 2.20, "cost": [5.50]}}')
    assert (parse_input(row).phrases, row["id"]) == (["release#2.20", "cost#5.50"], None)
    parsed = parse_input({"id": float("nan"), "phrases": {"mass": float("nan"), "cost": 5}})
    assert (parsed.id, parsed.phrases) == (None, ["cost#5"])


def test_last_extension_or_option_decides_the_format(tmp_path):
    assert read_inputs(tmp_path, "a.csv.jsonl", '{"items": [["bee"]]}') == [{"items": [["bee"]]}]
    assert read_inputs(tmp_path, "a.md", "[WIP] Bees\n\n- wax")[0]["title"] == "[WIP] Bees"
    assert read_inputs(tmp_path, "a.dat", format_table(TABLE), file_format="csv") == EXPECTED


def test_one_row_or_file_does_not_choose_a_corpus_format(tmp_path):
    (tmp_path / "posts.jsonl").write_text(json.dumps({"content": "We are tag#1.", "summary": "First."}))
    ((_, row),) = read_corpus([tmp_path / "posts.jsonl"], {"text": "content"})
    assert "phrases" not in row
    (tmp_path / "essays").mkdir()
    (tmp_path / "essays/a.txt").write_text("Title: On bees\n\nThey hum.")
    (tmp_path / "essays/b.txt").write_text("Wasps sting.")
    (tmp_path / "essays/backup.tar.gz").write_bytes(gzip.compress(b"x"))
    assert [row["text"] for _, row in read_corpus([tmp_path / "essays"])] == ["They hum.", "Wasps sting."]


def test_escape_code_in_a_column_name_is_shown_escaped(tmp_path, capsys):
    (row,) = read_inputs(tmp_path, "a.csv", "items,\x1b[2Jx\nbee,1\n")
    with pytest.raises(InputError) as error:
        parse_input(row)
    read_inputs(tmp_path, "b.csv", "name,\x1b[2Jx\nbee,1\n")
    assert "\x1b" not in str(error.value) + capsys.readouterr().err


@pytest.mark.parametrize("name", ["a.jsonl.gz", "a.csv.gz", "a.md.gz"])
@pytest.mark.parametrize(("unit", "message"), [(b"x", "lines of at most"), (b"\n", "expands at most")])
def test_endless_line_and_decompression_bomb_are_refused(tmp_path, monkeypatch, name, unit, message):
    monkeypatch.setattr(lines, "MAX_CHARACTERS", 100_000)
    monkeypatch.setattr(lines, "_MIN_BOMB_CHARACTERS", 100_000)
    monkeypatch.setattr(lines, "_MAX_EXPANSION_RATIO", 2)
    with pytest.raises(InputError, match=message):
        read_inputs(tmp_path, name, gzip.compress(unit * 2**20) * 3000)


def test_workbook_bomb_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b"x" * 100_000_001, compresslevel=1)
    with pytest.raises(InputError, match="bytes uncompressed"):
        read_rows(tmp_path / "a.xlsx")


CELLS = st.text("ab1 ,;\t\"'=*é€\n", min_size=1, max_size=12).map(str.strip).filter(bool)


@given(
    st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-16", "cp1252"]),
)
def test_any_cell_is_read_as_typed(tmp_path_factory, rows, delimiter, encoding):
    data = format_table([["name", "note"], *rows], delimiter).encode(encoding)
    found = read_inputs(tmp_path_factory.getbasetemp(), "any.csv", data)
    assert [(row["title"], row["phrases"]["note"]) for row in found] == rows


@given(st.lists(st.sampled_from([*",;\t\"[]{}'a1\n\n\r\0", "items", "order", "title", "item 1", "sep="])).map("".join))
def test_any_table_gives_inputs_or_an_input_error(tmp_path_factory, text):
    try:
        for row in read_inputs(tmp_path_factory.getbasetemp(), "fuzz.csv", text):
            parse_input(row)
    except InputError as error:
        assert "expected" in str(error)
