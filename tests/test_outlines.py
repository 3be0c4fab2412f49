import pytest

from hf_plangen import InputError
from hf_plangen.corpora.files import SpooledRows
from hf_plangen.corpora.outlines import parse_item, parse_outlines

ROW = {"title": "Ban cars", "items": [{"concepts": ["shop", "1,000 fares"]}, {"claim": "Small shops lose trade."}]}


def rows(text):
    return [row for _, row in parse_outlines(text)]


@pytest.mark.parametrize(
    "text",
    [
        "# Ban cars\n\n- shop, 1,000 fares\n- Small shops lose trade.\n",
        "\ufeffBan cars\r\n\r\n* shop; 1,000 fares\r\n\r\n* Small shops\r\n  lose trade.\r\n",
        "Ban cars\n========\n+ **shop**, [1,000 fares](http://example.com)\n+ Small shops lose trade.",
        "\n\nBan cars\n•\tshop, 1,000 fares,\n•\tSmall  shops lose trade.\n-\n",
        "Ban cars\r-shop, 1,000 fares\r-Small shops lose trade.",
        "##\u00a0Ban cars\n    - [ ] shop, 1,000 fares\n        - [x] Small shops lose trade.",
        "---\ntitle: 'Ban cars'\ntags:\n  - a\n---\n- shop, 1,000 fares\n- Small shops lose trade.",
        "Ban cars\n\nshop, 1,000 fares\nSmall shops lose trade.",
    ],
)
def test_an_outline_reads_the_same_however_it_was_typed(tmp_path, text):
    (tmp_path / "plan.TXT").write_bytes(text.encode())
    assert [row for _, row in SpooledRows(tmp_path / "plan.TXT")] == [ROW]


@pytest.mark.parametrize(
    ("text", "is_claim"),
    [
        ("Cars kill.", True),
        ("Cars are noisy", True),
        ("Why wait?", True),
        ("In Oslo, the ban cut deaths to zero", True),
        ("cost, safety, noise.", False),
        ("2 cups finely chopped red onions", False),
        ("Washington, the U.S.", False),
        ("trash can, free will", False),
    ],
)
def test_a_sentence_is_a_claim(text, is_claim):
    assert ("claim" in parse_item(text)) == is_claim


def test_headings_give_outlines_and_paragraphs():
    first, second = rows("# One\n- a\n## Costs\n- b\n- <s>, user_id\n# Two\n\nleek, butter")
    assert first["paragraphs"] == [[0], [1, 2]]
    assert first["items"][2] == {"concepts": ["<s>", "user_id"]}
    assert second == {"title": "Two", "phrases": ["leek", "butter"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# T\n\nA note to myself.\n\n- a", "line 3: expected a heading or a bullet, found 'A note"),
        ("# T\n# U\n- a", "line 1: expected items under this heading"),
        ("# T\n- a\n```\nb\n```", "line 3: .* a code block"),
    ],
)
def test_nothing_in_an_outline_is_dropped_in_silence(text, message):
    with pytest.raises(InputError, match=message):
        rows(text)


def test_the_pipeline_takes_an_outline_as_text(write):
    assert write("# Ban cars\n- shop, trade\n- fare") == write(
        {"title": "Ban cars", "items": [["shop", "trade"], ["fare"]]}
    )
