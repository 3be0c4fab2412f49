import pytest

from hf_plangen import InputError
from hf_plangen.corpora.advertising import from_atg
from hf_plangen.corpora.readers import with_standard_keys
from hf_plangen.extraction.gold_plans import find_groups
from hf_plangen.extraction.prepare_plans import prepare_plan
from hf_plangen.text import missing_phrases, split_sentences
from hf_plangen.text.attributes import attribute, split_attribute
from hf_plangen.text.ingredients import bare_name


def plan_of(phrases, text):
    return [list(group.mentions) for group in find_groups(phrases, text)]


def test_a_plan_is_each_sentences_phrases_in_their_order_with_repeats():
    text = "Heat the oven. Mice ate the cheeses. They slept. A cat found a mouse, and the cat ate."
    groups = find_groups(["cat", "cheese", "mouse", "dog"], text)
    assert [list(group.mentions) for group in groups] == [["mouse", "cheese"], ["cat", "mouse"]]
    assert [text[slice(*group.span)] for group in groups] == [
        "Heat the oven. Mice ate the cheeses. They slept.",
        "A cat found a mouse, and the cat ate.",
    ]


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("2 cups chopped onions", "onions"),
        ("1 (14.5 ounce) can diced tomatoes, drained", "tomatoes"),
        ("4 skinless, boneless chicken thighs", "chicken thighs"),
        ("½ tsp. smoked paprika; optional", "smoked paprika"),
        ("3 cloves garlic", "garlic"),
        ("3 whole cloves", "cloves"),
        ("1 cup hot, cooked rice", "rice"),
        ("4 bone-in, skin-on thighs", "skin-on thighs"),
        ("1 tsp celery seed, ground", "celery seed"),
        ("oil for frying", "oil"),
        ("2 cups", "2 cups"),
    ],
)
def test_an_ingredient_line_has_a_bare_name(line, name):
    assert bare_name(line) == name


def test_a_recipe_may_shorten_its_ingredients():
    oil, white, brown = "2 tbsp olive oil", "1 cup white sugar", "1 cup brown sugar"
    cheese, soda, broth = "3 oz Gouda cheese, grated", "1 tsp baking soda", "2 cups chicken broth"
    text = "Heat the oil until brown. Add brown sugar, then sugar. Bake the chicken with Gouda. Pour on the broth."
    assert plan_of([oil, brown, white, cheese, soda, broth], text) == [[oil], [brown, white], [cheese], [broth]]


def test_other_phrases_must_be_said_whole_and_in_one_sentence():
    assert plan_of(["climate change", "tax"], "Mind the climate. Change the taxes.") == [["tax"]]
    assert plan_of(["cold war", "12 inch screen", "black case"], "In case of war.") == []


def test_chinese_attributes_are_found_by_their_values():
    row = {
        "content": "类型#帽*颜色#蓝色*材质#羊毛*风格#运动",
        "summary": "羊毛很暖和。戴着舒服!蓝色的帽\uff0c谁不喜欢\uff1f",
    }
    assert len(split_sentences(row["summary"])) == 3
    assert prepare_plan(from_atg(row, "row"))["gold_plan"] == [["材质#羊毛"], ["颜色#蓝色", "类型#帽"]]


def test_a_row_keeps_its_own_plan():
    row = {"phrases": ["Lee | birthPlace | Oslo", "Oslo | country | Norway"], "plan": [[1], [0]], "text": "So."}
    assert prepare_plan(row)["gold_plan"] == [["Oslo | country | Norway"], ["Lee | birthPlace | Oslo"]]
    with pytest.raises(InputError, match="expected some text"):  # dropping the blank would shift the indices
        prepare_plan(with_standard_keys({"phrases": ["a", "", "b", "c"], "gold_plan": [[2]], "text": "So."}, "row"))


def test_a_row_with_no_phrases_gets_them_from_its_text():
    row = prepare_plan({"text": "Zebras cross the wide river. Crocodiles wait in Kenya."})
    assert row["phrases"] == sorted(phrase for group in row["gold_plan"] for phrase in group)
    assert "wide river" in row["gold_plan"][0] and "Kenya" in row["gold_plan"][1]
    with pytest.raises(InputError, match="Chinese"):
        prepare_plan({"text": "羊毛很暖和。"})


@pytest.mark.parametrize(
    "phrase", ["C#", "Visual C#9", "a.org/b#top", "issue #5", "#1 seller", "https://example.org/a#b", "size# 4"]
)
def test_not_every_number_sign_makes_an_attribute(phrase):
    assert split_attribute(phrase) == (None, phrase)


@pytest.mark.parametrize(
    ("key", "value"), [("colour", "#ff0000"), ("W", "30 cm"), ("Model #", "C#"), ("", "a"), ("a.b/c", "d")]
)
def test_any_key_and_value_make_an_attribute(key, value):
    assert split_attribute(attribute(key, value))[1] == value


@pytest.mark.parametrize(
    ("value", "text", "kept"),
    [
        ("2 years", "a 2-year warranty", True),
        ("1.5 kg", "It weighs 1.5kg.", True),
        ("-5 °C", "down to 5 °C", False),
        ("512 MB", "512 Mb of memory", False),
        ("1/2 inch", "1-2 inch", False),
        ("12 V", "twelve V", True),
    ],
)
def test_an_attributes_numbers_and_units_are_exact(value, text, kept):
    assert (not missing_phrases([value], text)) is kept
