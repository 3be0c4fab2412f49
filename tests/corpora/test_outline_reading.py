import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_plangen import InputError
from hf_plangen.content import parse_outline
from hf_plangen.corpora.markdown import normalize_markdown
from hf_plangen.corpora.outlines import parse_item, parse_outlines
from hf_plangen.corpora.readers import read_corpus


def read_outline(text):
    ((_, row),) = parse_outlines(text)
    return row


def list_content(row):
    return [item.get("claim") or item["concepts"] for item in row["items"]]


@pytest.mark.parametrize(
    ("bullet", "expected"),
    [
        ("crate, 10*15*25 cm", ["crate", "10*15*25 cm"]),
        ("__main__, *args, **kwargs", ["__main__", "*args", "**kwargs"]),
        ("flour, 0,75 kg, 2,50,000 rupees", ["flour", "0,75 kg", "2,50,000 rupees"]),
        (">40 seats, hall", [">40 seats", "hall"]),
        ("1969. Moon landing", "1969. Moon landing"),
        ("- 8 °C, frost", ["- 8 °C", "frost"]),
        ("# of seats, grow", ["# of seats", "grow"]),
        ("[Credit]: AFP", ["[Credit]: AFP"]),
        ("C:\\temp\\*, R&amp;D", ["C:\\temp\\*", "R&amp", "D"]),
        ("**bold**, `a*b*`, *very* old <!-- check -->", ["bold", "a*b*", "very old"]),
    ],
)
def test_bullet_is_read_as_typed(bullet, expected):
    assert list_content(read_outline(f"# T\n- {bullet}\n")) == [expected]


@pytest.mark.parametrize(
    ("text", "is_claim"),
    [
        ("Bergen, tin can crusher, price", False),
        ("Royal Institute for the Care of Trees, oak, grant", False),
        ("engineer Tue 9-12", True),
        ("no refunds", True),
        ("tickets not transferable, sorry", True),
        ("R. likes it; T. against", True),
        ("Fares rose, wages fell.", True),
        ("Buses leave early, often", False),
        ("clean drinking water", True),
        ("clean drinking water,", False),
        ("Lunch included.", True),
    ],
)
def test_rule_for_facts_and_its_overrides(text, is_claim):
    assert ("claim" in parse_item(text)) == is_claim


def test_every_line_becomes_an_item():
    row = read_outline("# Bees\nhive, wax\nhoney\n---\nsting\n")
    assert (list_content(row), row["paragraphs"]) == ([["hive", "wax"], ["honey"], ["sting"]], [[0, 1], [2]])
    nested = "".join(f"{'  ' * depth}- point{depth}\n" for depth in range(120))
    assert len(read_outline(nested)["items"]) == 120
    assert list_content(read_outline("Bees\n\n\uf0b7\thive, wax\no\thoney\n\uf0a7\tsting")) == [
        ["hive", "wax"],
        ["honey"],
        ["sting"],
    ]


def test_line_under_a_bullet_never_joins_its_last_phrase():
    assert list_content(read_outline("- hive, wax\n  honey, sting")) == [["hive", "wax", "honey", "sting"]]
    with pytest.raises(InputError, match="line 2: expected a heading or a bullet"):
        read_outline("- hive, wax\nhoney, sting")


def test_sub_headings_belong_to_their_paragraphs():
    row = read_outline("Keep bees\n\n## Gains\n### Food\n- honey\n### Crafts\n- wax\n## Risks\n- sting")
    assert (row["title"], row["paragraphs"]) == ("Keep bees", [[0], [1], [2]])
    assert row["headings"] == ["Gains: Food", "Gains: Crafts", "Risks"]
    with pytest.raises(InputError, match="line 3: expected items under this heading"):
        read_outline("# Keep bees\n- wax\n## Risks")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1. a\n2. b\n3. c", [0, 1, 2]),
        ("2) a\n3) b\n1) c", [2, 0, 1]),
        ("1. a\n1. b\n1. c", [0, 1, 2]),
        ("- a\n- b", None),
    ],
)
def test_list_numbers_pin_the_order(text, expected):
    assert read_outline(text).get("order") == expected


def test_markdown_text_to_prepare_keeps_its_characters_and_loses_comments_and_tables(tmp_path):
    text = "# Crates\n\nIt is 10*15*25 cm. See __main__. <!-- todo -->\n\n| a | b |\n| - | - |\n| 1 | 2 |\n\nDone."
    (tmp_path / "a.md").write_text(text)
    ((_, row),) = read_corpus([tmp_path / "a.md"])
    assert row["text"] == "It is 10*15*25 cm. See __main__.\n\nDone."


WORDS = st.text("ab1.>#_*-+[]()<:&\\/%é", min_size=1, max_size=6).filter(lambda word: word.strip("*-_")[:1].isalnum())


@given(st.lists(st.lists(WORDS, min_size=1, max_size=4).map(" ".join), min_size=1, max_size=4))
def test_any_bullet_without_markup_is_read_as_typed(bullets):
    # A word's own asterisks are no emphasis once a letter stands on each side of them.
    bullets = [
        " ".join(f"x{word}x" if "*" in word or "[" in word else word for word in line.split()) for line in bullets
    ]
    bullets = [bullet.replace("*", "1*1").replace("[", "x[") for bullet in bullets]
    row = read_outline("".join(f"- {bullet}\n" for bullet in bullets))
    read = [content if isinstance(content, str) else ", ".join(content) for content in list_content(row)]
    assert [text.removesuffix(".") for text in read] == [bullet.removesuffix(".") for bullet in bullets]


@given(
    st.lists(st.sampled_from([*"#-*=|`>[]()1.a, \t", "\n", "\n", "---", "<!--", "-->", "\n- ", "\n## "])).map("".join)
)
def test_any_text_gives_outlines_or_an_input_error(text):
    try:
        for location, row in parse_outlines(text):
            if "items" in row:
                parse_outline(row, location)
    except InputError as error:
        assert "expected" in str(error)


def test_bullets_between_rules_are_not_front_matter():
    assert "fee 5" in normalize_markdown("---\nNote: no refunds\n- fee 5\n---\n- a, b")
    assert "draft" not in normalize_markdown("---\ntags:\n- draft\n---\n- a, b")
