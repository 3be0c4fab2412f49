import pytest

from hf_plangen import InputError
from hf_plangen.content import parse_outline
from hf_plangen.key_phrases import parse_input
from hf_plangen.result import ItemSentence, join_sentences, plan_result
from hf_plangen.result_edits import apply_result_edits, compute_checksum

OUTLINE = parse_outline({"items": [["bee", "hive"], {"claim": "Wax melts."}, ["honey"]]})
SENTENCES = [(2, "Honey is sweet."), (0, "A bee left the hive."), (1, "Wax melts.")]


@pytest.fixture(params=[True, False], ids=["with a checksum", "without"])
def result(request):
    result = join_sentences(OUTLINE, [ItemSentence(*sentence, "unchecked") for sentence in SENTENCES])
    return (
        result | {"checksum": compute_checksum(result["plan"], result["generated_text"])} if request.param else result
    )


def list_items_in_order(row):
    outline = parse_input(apply_result_edits(row, "input"))
    return [outline.items[index].model_dump(exclude_defaults=True) for index in outline.order]


def test_unedited_result_keeps_its_items_and_order(result):
    assert list_items_in_order(result) == [result["items"][index] for index in (2, 0, 1)]


def test_edited_plan_is_followed_and_keeps_claims(result):
    found = list_items_in_order(result | {"plan": [[], ["hive", "honey"], ["bee", "clover"]]})
    assert found == [{"claim": "Wax melts."}, {"concepts": ["hive", "honey"]}, {"concepts": ["bee", "clover"]}]
    with pytest.raises(InputError, match=r"expected a group for items\[1\]"):
        list_items_in_order(result | {"plan": [["honey"], ["bee", "hive"]]})


def test_edited_items_and_order_outrank_an_unedited_plan(result):
    items = [{"concepts": ["wasp"]}, *result["items"][1:]]
    assert list_items_in_order(result | {"items": items, "order": [0, 1, 2]}) == items


def test_plan_and_items_edited_differently_are_an_error():
    result = plan_result(OUTLINE, [0, 1, 2])
    result |= {"checksum": compute_checksum(result["plan"], "")}
    assert list_items_in_order(result | {"order": [2, 1, 0]})[0] == {"concepts": ["honey"]}
    with pytest.raises(InputError, match="one change at a time"):
        list_items_in_order(result | {"order": [2, 1, 0], "plan": [[], ["bee"], ["honey"]]})


def test_edited_sentence_is_kept(result):
    result["sentences"][0]["text"] = "Honey never spoils."
    assert list_items_in_order(result)[0] == {"concepts": ["honey"], "text": "Honey never spoils."}


@pytest.mark.parametrize("edit", [lambda text: text.replace("sweet", "runny"), lambda text: f"{text} The end."])
def test_edited_generated_text_is_an_error(result, edit):
    with pytest.raises(InputError, match="generated_text: expected it unchanged"):
        list_items_in_order(result | {"generated_text": edit(result["generated_text"])})


@pytest.mark.parametrize("indices", [[0, 2], [1, 0, 2]])
def test_removed_or_moved_sentence_is_an_error(result, indices):
    with pytest.raises(InputError, match="sentences added, removed, moved|generated_text"):
        list_items_in_order(result | {"sentences": [result["sentences"][index] for index in indices]})


def test_order_must_follow_the_paragraphs():
    row = {"items": [["a"], ["b"], ["c"]], "paragraphs": [[0, 1], [2]]}
    assert parse_outline(row | {"order": [1, None]}).order == [1, None]
    for order in ([0, 2, 1], [2, None]):
        with pytest.raises(InputError, match="order: expected it to finish each of the paragraphs"):
            parse_outline(row | {"order": order})
