"""The papers' corpora. Every sample is written here, in the published format."""

import gzip
import io
import json
import tarfile

import pytest

from hf_plangen import InputError
from hf_plangen.content import parse_reference
from hf_plangen.corpora.readers import read_corpus, read_hub_dataset
from hf_plangen.extraction.corpus import ItemOptions, prepare_items, prepare_plans
from hf_plangen.extraction.statistics import corpus_statistics

RELEASED = {
    "id": "t3_1",
    "title": "Tolls are unfair",
    "sentence_types": ["claims", "others", "facts", "claims"],
    "reference_sentences": ["The US needs tolls.", "Yes.", "Bridges carry trucks with freedom.", "They help."],
    "branch_input": [
        {
            "target_entity": "United_States",
            "other_entities": ["Toll_(road)"],
            "concepts": ["toll", "need"],
            "claims": "Tolls work.",
        },
        None,
        {"target_entity": None, "other_entities": [], "concepts": ["bridge", "carry", "freedom"], "claims": None},
        {"target_entity": None, "other_entities": [], "concepts": ["help"], "claims": ""},
    ],
}


def read(tmp_path, files, *names, **options):
    for name, data in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return list(read_corpus([tmp_path / name for name in names or files], **options))


def by_sentence(row):
    text, targets = parse_reference(row)
    return {text[target.start : target.end]: row["items"][target.item] for target in targets}


def test_dyplocs_release_keeps_its_own_items(tmp_path):
    rows = read(tmp_path, {"cmv.test.with_op.jsonl": json.dumps(RELEASED)})
    (row,) = prepare_items(rows, ItemOptions())
    assert (row["id"], row["title"], row["text"]) == (
        "t3_1",
        RELEASED["title"],
        " ".join(RELEASED["reference_sentences"]),
    )
    nothing = {"entities": [], "expanded_concepts": []}
    assert by_sentence(row) == {
        "The US needs tolls.": nothing
        | {"entities": ["Toll", "United States"], "concepts": ["need", "toll"], "claim": "Tolls work."},
        "Bridges carry trucks with freedom.": nothing | {"concepts": ["bridge", "carry", "freedom"]},
        "They help.": nothing | {"concepts": ["help"], "claim": True},
    }
    (cut,) = prepare_items(rows, ItemOptions(split_concepts=True), max_words=11)
    assert len(cut["items"]) == 2 and cut["text"].endswith("freedom.")
    split = by_sentence(cut)["Bridges carry trucks with freedom."]
    assert (split["concepts"], split["expanded_concepts"]) == (["carry", "freedom"], ["bridge"])


def test_the_statistics_match_a_count_by_hand():
    items = [{"entities": ["Oslo"], "concepts": ["ban"], "expanded_concepts": ["car"], "claim": True}, ["help", "walk"]]
    rows = [{"title": "No more cars", "items": items, "text": "Oslo banned its cars. That has helped a great deal."}]
    expected = ["1", "3.0", "2.0 (50.0%)", "1.5", "0.5", "0.5", "10.0", "20.0%", "30.0%", "40.0%"]
    assert list(corpus_statistics(rows).values()) == expected
    assert corpus_statistics([{"gold_plan": [["leek"]], "text": "Add leeks."}])["Coverage by core concepts"] == "50.0%"


def article(number, section, sentences):
    paragraphs = "<p>LEAD: Caf&#233;s matter.</p><p>Caf&#233;s <em>matter</em>.</p>"
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE nitf SYSTEM "nitf-3-3.dtd">
<nitf><head><docdata><doc-id id-string="{number}"/><identified-content>
<classifier class="online_producer" type="taxonomic_classifier">Top/News</classifier>
<classifier class="online_producer" type="taxonomic_classifier">{section}</classifier>
</identified-content></docdata></head>
<body><body.head><hedline><hl1>Tea &amp; Talk</hl1><hl2 class="online_headline">Other</hl2></hedline></body.head>
<body.content><block class="lead_paragraph"><p>Not this.</p></block>
<block class="full_text">{paragraphs}<p>{"So they do. " * (sentences - 1)}</p></block></body.content></body></nitf>"""


def archive(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, data in files.items():
            member, data = tarfile.TarInfo(name), data if isinstance(data, bytes) else data.encode()
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return packed.getvalue()


ARTICLES = {
    "01/1.xml": article(1, "Top/Opinion/Opinion/Letters", 2),
    "01/2.xml": article(2, "Top/Opinion", 20),
    "01/3.xml": article(3, "Top/Opinion", 21),
    "02/4.xml": article(4, "Top/Opinionated", 2),
}


@pytest.mark.parametrize(
    ("files", "name"),
    [
        (ARTICLES, "."),
        ({"1987/01.tgz": archive(ARTICLES)}, "1987"),
        ({"nyt.tgz": archive({"README": "x", "data/1987/01.tgz": archive(ARTICLES)})}, "nyt.tgz"),
    ],
    ids=["unpacked", "months", "whole"],
)
def test_nyt_keeps_short_opinion_articles(tmp_path, capsys, files, name):
    first, second = (row for _, row in read(tmp_path, files, name))
    assert first == {"id": "1", "title": "Tea & Talk", "text": "Cafés matter.\n\nSo they do."} and second["id"] == "2"
    assert "Of 4 articles, 3 are in Top/Opinion, and 2 of those" in capsys.readouterr().err


def test_atg_is_read_in_both_forms(tmp_path):
    segments = [
        ([["颜色", "蓝色"], ["材质", "羊毛"]], "蓝色 的 羊毛 。"),
        ([], "很 好 。"),
        ([["风格", "复古"]], "old school 风 。"),
    ]
    native = {
        "feature": [["类型", "帽"], ["材质", "羊毛"], ["颜色", "蓝色"], ["风格", "复古"]],
        "title": "",
        "desc": " ".join(text for _, text in segments),
        "segment": {f"seg_{n}": {"segId": n, "order": order, "seg": text} for n, (order, text) in enumerate(segments)},
    }
    flat = {"content": "类型#帽*材质#羊毛", "summary": "羊毛很暖。"}
    first, second = prepare_plans(
        read(tmp_path, {"atg.jsonl": f"{json.dumps(native)}\n{json.dumps(flat)}"}, file_format="atg")
    )
    assert first["text"] == "蓝色的羊毛。很好。old school风。" and "类型#帽" in first["phrases"]
    assert first["gold_plan"] == [["颜色#蓝色", "材质#羊毛"], ["风格#复古"]]
    assert second["gold_plan"] == [["材质#羊毛"]]


@pytest.mark.parametrize(
    "files",
    [
        {"test.title": "新款羊毛帽子LED保暖\n雨伞\n", "test.desc": "帽子很保暖。用羊毛和LED。\n好看。\n\n"},
        {
            "test.src": "<3> <a> 新 款 羊 毛 帽 子 L E D 保 暖\r\n<1> <b> 雨 伞",
            "test.tgt": "帽 子 很 保 暖 。 用 羊 毛 和 L E D 。\r\n好 看 。",
        },
    ],
    ids=["raw", "spaced"],
)
def test_taodesc_takes_its_phrases_from_the_title(tmp_path, files):
    (row,) = prepare_plans(read(tmp_path, files))
    assert (row["title"], row["text"]) == ("新款羊毛帽子LED保暖", "帽子很保暖。用羊毛和LED。")
    assert row["gold_plan"] == [["帽子", "保暖"], ["羊毛", "LED"]]


KIDDON = """Title: pea soup
Categories: soups
Servings: 2
ingredients: 2 c peas -lrb- dried -rrb-\t1 tb butter
melt the butter .
0_0_0 0_0_0 1_2_0 0_0_0
add the peas , and boil .
END RECIPE

"""
MEAL_MASTER = """MMMMM----- Now You're Cooking! v5.65 [Meal-Master Export Format]

      Title: Pea Soup
 Categories: Soups
      Yield: 2 servings

      2 c  Peas,                               1 tb Butter
           -dried
MMMMM--------------------------GARNISH-------------------------------
    1/2 ts Mint

  Melt the butter. Add the
  peas and the mint.

MMMMM
Some words between recipes.
"""


def test_now_youre_cooking_is_read_in_both_forms(tmp_path):
    rows = read(
        tmp_path,
        {"test/a.txt": KIDDON * 2, "test/b.mmf": MEAL_MASTER.replace("\n", "\r\n") * 2},
        "test",
        file_format="recipes",
    )
    tokenised = {
        "title": "pea soup",
        "phrases": ["2 c peas (dried)", "1 tb butter"],
        "text": "melt the butter. add the peas, and boil.",
    }
    phrases = ["2 cup Peas, dried", "1 tablespoon Butter", "1/2 teaspoon Mint"]
    original = {"title": "Pea Soup", "phrases": phrases, "text": "Melt the butter. Add the peas and the mint."}
    assert [row for _, row in rows] == [tokenised, tokenised, original, original]
    assert rows[1][0].endswith("a.txt, line 10")
    assert [len(row["gold_plan"]) for row in prepare_plans(rows)] == [2] * 4


def test_an_untidy_recipe_loses_nothing(tmp_path, capsys):
    steps = "  Boil it.\n----------\n           Then stir.\n  Yield: a thick soup."
    recipe = MEAL_MASTER.replace("    1/2 ts Mint", "      ½ tbsp Mint").replace("mint.\n", f"mint.\n{steps}\n")
    files = {"all/a": f"From: me\n\n{recipe}", "all/b.txt": f"{KIDDON}\ufeff{KIDDON}", "all/notes.txt": "Hello"}
    first, *others = (row for _, row in read(tmp_path, files, "all", file_format="recipes"))
    assert first["phrases"][2:] == ["½ tbsp Mint"] and len(others) == 2
    assert first["text"].endswith("mint. Boil it. Then stir. Yield: a thick soup.")
    assert "notes.txt: passed over" in capsys.readouterr().err


def test_columns_may_name_atgs_own(tmp_path):
    flat = json.dumps({"content": "类型#帽*材质#羊毛", "summary": "羊毛很暖。"})
    for columns in ({"text": "summary"}, {"text": "summary", "phrases": "content"}):
        ((_, row),) = read(tmp_path, {"atg.jsonl": flat}, columns=columns, file_format="atg")
        assert (row["text"], row["phrases"]) == ("羊毛很暖。", ["类型#帽", "材质#羊毛"])


def test_a_prepared_item_keeps_its_text():
    row = {"items": [{"text": "Only text."}], "text": "Only text.", "targets": [{"start": 0, "end": 10, "item": 0}]}
    assert prepare_items([("row", row)], ItemOptions())[0]["items"][0]["text"] == "Only text."


def test_a_dataset_is_read_by_its_column_names(tmp_path):
    row = {"headline": "Tea", "body": "Drink it.", "text": "Not this.", "Title": "Nor this."}
    (tmp_path / "test.jsonl").write_text(json.dumps(row))
    ((where, found),) = read_hub_dataset(str(tmp_path), split="test", columns={"text": "body", "title": "headline"})
    assert (found["title"], found["text"]) == ("Tea", "Drink it.") and where.endswith("test row 1")
    with pytest.raises(InputError, match=r"expected the column 'story', found \['headline', 'body'"):
        list(read_hub_dataset(str(tmp_path), split="test", columns={"text": "story"}))
    with pytest.raises(InputError, match="cannot be loaded"):
        read_hub_dataset(str(tmp_path), split="validation")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.jsonl": json.dumps(RELEASED | {"branch_input": [None]})}, "4 reference_sentences, 1 branch_input"),
        ({"a.jsonl": json.dumps(RELEASED | {"branch_input": [{"concepts": "x"}] * 4})}, r"branch_input\[0\]: concepts"),
        ({"a.jsonl": json.dumps({"reference_sentences": []})}, "line 1: sentence_types: expected DYPLOC's"),
        ({"a.jsonl": json.dumps({"feature": ["ab"], "desc": "x", "segment": {}})}, "expected ATG's feature"),
        ({"a.xml": ARTICLES["01/1.xml"][:-30]}, "a.xml: expected NITF XML, or a tar"),
        ({"a.xml": "<html/>"}, "found <html>"),
        ({"a.tgz": archive(ARTICLES)[:300]}, "found a broken one"),
        ({"a.tar": gzip.decompress(archive(ARTICLES))[:1600]}, "found a broken one"),
        ({"a.jsonl": json.dumps(RELEASED | {"branch_input": [{"Concepts": ["x"]}] * 4})}, r"found \['Concepts'\]"),
        ({"a.txt": KIDDON + KIDDON.replace("Title", "Name")}, "line 17: expected a title"),
        ({"a.title": "帽子\n雨伞\n", "a.desc": "帽子好。\n"}, "a.desc: expected as many lines"),
        ({"a.title": "帽子\n"}, "a.desc: cannot be read"),
        ({"a.txt": KIDDON.replace("END RECIPE", "") + KIDDON}, "line 1: expected this recipe to end"),
    ],
)
def test_a_broken_file_is_named(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, files, file_format="recipes" if "a.txt" in files else None)
