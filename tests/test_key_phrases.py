import pytest

from hf_plangen import InputError, Outline
from hf_plangen.key_phrases import parse_input


def test_a_mapping_becomes_attributes():
    given = parse_input({"phrases": {"colour": ["red", "blue"], "seats": 6, "size": None}})
    assert given.phrases == ["colour#red", "colour#blue", "seats#6"]


def test_a_plan_may_name_an_attribute_by_key_value_or_index():
    row = {"phrases": {"colour": "red", "size": "XL", "fit": "slim"}, "plan": [["Colour", "xl"], [2, "fit: slim"]]}
    assert parse_input(row).plan == [["colour#red", "size#XL"], ["fit#slim"]]


def test_a_plan_alone_brings_its_phrases():
    assert parse_input({"plan": [["a", "b"], ["a"]]}).distinct == ["a", "b"]


def test_items_decide_over_a_plan():
    assert isinstance(parse_input({"items": [["a"]], "phrases": ["a"], "plan": [["anything"]]}), Outline)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"phrases": []}, "at least one phrase"),
        ({"phrases": "a, b"}, "phrases: expected a list"),
        ({"phrases": ["a", " "]}, r"phrases\[1\]: expected some text"),
        ({"phrases": {"waterproof": {"a": 1}}}, r"phrases\['waterproof'\]: expected a named text, number or boolean"),
        ({"phrases": list(map(str, range(513)))}, "at most 512"),
        ({"phrases": ["leeks"], "plan": [["leks"]]}, r"plan\[0\]: .* found 'leks'. Write 'leeks'"),
        ({"phrases": ["a"], "plan": [["a"], []]}, r"plan\[1\]: .* empty group"),
        ({"phrases": ["a"], "plan": ["a"]}, "list of groups"),
        ({"phrases": {"width": "9 cm", "depth": "9 cm"}, "plan": [["9 cm"]]}, "'depth#9 cm' or 'width#9 cm'"),
        ({"phrases": ["a"], "plans": [["a"]]}, "Rename it to 'plan'"),
        ({"Phrases": ["a"]}, "Rename it to 'phrases'"),
        ({"phrases": ["a", "b"], "items": [["a"]]}, r"found both, and \['b'\] in no item"),
    ],
)
def test_bad_input_is_explained(row, message):
    with pytest.raises(InputError, match=f"^line 3: .*{message}"):
        parse_input(row, "line 3")
