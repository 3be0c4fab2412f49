import csv
import gzip
import io
import json

import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from hf_plangen import InputError
from hf_plangen.corpora.files import SpooledRows, read_rows
from hf_plangen.corpora.readers import read_corpus
from hf_plangen.extraction.corpus import prepare_plans
from hf_plangen.key_phrases import parse_input

ROWS = [
    {"title": "Café ☕", "items": [{"concepts": ["crème", "sugar"]}, {"claim": 'Say "no" to tea.'}]},
    {"title": "Owls", "items": [{"concepts": ["owl"]}]},
]
CSV = 'title,items\nCafé ☕,"crème, sugar | Say ""no"" to tea."\nOwls,owl\n'


def inputs(folder, name, data, **options):
    (folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return [row for _, row in SpooledRows(folder / name, **options)]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.csv", CSV),
        ("a.txt", CSV),
        ("a.csv", CSV.replace("\n", "\r")),
        ("A.CSV.GZ", gzip.compress(CSV.encode())),
        (
            "a.csv",
            '\ufeff\r\n Title ;ITEMS;\r\n;;\r\nCafé ☕;"- crème, sugar\r\n- Say ""no"" to tea.";\r\n\r\nOwls;owl;',
        ),
        ("a.csv", 'sep=;\ntitle;items\nCafé ☕;crème, sugar|Say "no" to tea.\nOwls;owl'),
        ("a.tsv", '\tTitle\tItem 1\tItem 2\n0\tCafé ☕\tcrème, sugar\tSay "no" to tea.\n1\tOwls\towl\t\n'),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, name, data):
    assert inputs(tmp_path, name, data) == ROWS


def test_parquet_reads_as_json_does(tmp_path):
    parquet.write_table(pyarrow.Table.from_pylist(ROWS).rename_columns(["Title", "items"]), tmp_path / "a.parquet")
    assert [parse_input(row) for _, row in read_rows(tmp_path / "a.parquet")] == [*map(parse_input, ROWS)]
    with pytest.raises(InputError, match="b.parquet: cannot be read"):
        inputs(tmp_path, "b.parquet", (tmp_path / "a.parquet").read_bytes()[:-20])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("title,items\nOwls,owl, night\n", "line 2: expected 2 cells.* found 3"),
        ("title,items\nOwls\n", "line 2: expected 2 cells.* found 1"),
        ("items\nowl, night\n", "line 2: expected 1 cells"),
        ('title,items\n"A\nB",b\nOwls,"owl\nBats,bat\n', "line 4: .* stray quotation mark"),
        ("title,Title\n", "'title' twice"),
        ("title,,items\nOwls,night,owl\n", "a header above 'night'"),
        ("title,items\nOwls,\"[['owl']\"\n", "line 2: items: expected JSON"),
        ("title,items\n", "at least one row"),
    ],
)
def test_a_doubtful_table_is_explained(tmp_path, data, message):
    with pytest.raises(InputError, match=message):
        inputs(tmp_path, "a.csv", data)


def test_columns_become_attributes(tmp_path):
    table = "Name;Colour;Weight;Notes\nLamp;red;1,5 kg;x\nMug;;007;y\n"
    assert inputs(tmp_path, "a.csv", table, attributes="colour, weight", title_column="name") == [
        {"id": None, "title": "Lamp", "phrases": {"Colour": "red", "Weight": "1,5 kg"}},
        {"id": None, "title": "Mug", "phrases": {"Weight": "007"}},
    ]
    with pytest.raises(InputError, match="a column 'color'"):
        inputs(tmp_path, "a.csv", table, attributes="color, weight")


def test_a_folder_of_texts_is_a_corpus(tmp_path, capsys):
    (tmp_path / "more").mkdir()
    (tmp_path / "a.md").write_bytes("\ufeff# Cafés\r\nThey close early.\r\n\r\nPity.\r\n".encode())
    (tmp_path / "more/b.txt").write_text("Why owls?\n\nThey hunt.")
    (tmp_path / "more/c.TXT").write_text("[Draft] It rains.\n\nWe stay in.")
    (tmp_path / "photo.png").write_bytes(b"\x89PNG")
    assert [row for _, row in read_corpus([tmp_path])] == [
        {"id": "a.md", "title": "Cafés", "text": "They close early.\n\nPity."},
        {"id": "more/b.txt", "title": "Why owls?", "text": "They hunt."},
        {"id": "more/c.TXT", "text": "[Draft] It rains.\n\nWe stay in."},
    ]
    assert "photo.png: passed over" in capsys.readouterr().err


def test_a_blog_post_loses_its_marks_and_keeps_its_words(tmp_path):
    post = "We *like* [owls](https://example.org/owls) and <s>.\n\n## Why\n\n- They hunt.\n\n```\nhoot\n```\n"
    (tmp_path / "a.md").write_text(f'--- \ntitle: "Owls." \n\ntags:\n  - birds\n--- \n{post}')
    ((_, row),) = read_corpus([tmp_path])
    assert row == {"id": "a.md", "title": "Owls.", "text": "We like owls and <s>.\n\nWhy\n\nThey hunt.\n\nhoot"}


def test_a_named_column_may_have_an_empty_cell_but_must_exist(tmp_path):
    (tmp_path / "a.csv").write_text("name,body\n,It rains.\nOwls,They hunt.\n")
    rows = read_corpus([tmp_path / "a.csv"], {"title": "name", "text": "body"})
    assert [row for _, row in rows] == [{"text": "It rains."}, {"title": "Owls", "text": "They hunt."}]
    with pytest.raises(InputError, match="expected the column 'headline'"):
        list(read_corpus([tmp_path / "a.csv"], {"title": "headline", "text": "body"}))


@given(
    st.lists(
        st.text(st.characters(codec="utf-8", exclude_characters="\r\0"), min_size=1).filter(str.strip), min_size=1
    ),
    st.sampled_from(",;\t"),
)
def test_any_text_survives_a_table(tmp_path_factory, texts, delimiter):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows(
        [["text", "plan"], *([text, json.dumps([[text]])] for text in texts)]
    )
    (path := tmp_path_factory.getbasetemp() / "any.csv").write_bytes(file.getvalue().encode())
    assert [row for _, row in read_rows(path)] == [{"text": text, "plan": [[text]]} for text in texts]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"items": [["a"]] * 5001}, "at most 5,000 items, found 5,001"),
        ({"items": [["a"] * 501]}, "at most 500 phrases"),
        ({"items": [{"claim": "a" * 10_001}]}, "at most 10,000 characters"),
        ({"title": "a" * 10_001, "phrases": ["a"]}, "title: expected at most 10,000 characters"),
    ],
)
def test_input_past_a_limit_is_refused_with_no_model(row, message):
    with pytest.raises(InputError, match=message):
        parse_input(row)


def test_a_text_past_the_limit_is_refused_before_any_work():
    with pytest.raises(InputError, match="line 9: text: expected at most 200,000 characters"):
        prepare_plans([("line 9", {"text": "a " * 100_001, "phrases": ["a"]})])
