import pytest
from datasets import Dataset

from hf_plangen import InputError
from hf_plangen.content import parse_outline
from hf_plangen.extraction.content_items import extract_items, load_tagger
from hf_plangen.extraction.prepare import cut_text, prepare_dataset, prepare_text

TEXT = (
    "Dr. Okafor said the bicycles in London would improve freedom. Not so.\n"
    "Farmers carried apples across the bridge. That is what it is. Nobody doubts the wisdom of it."
)


def test_each_sentence_of_five_tokens_gives_an_item():
    items, targets = extract_items(TEXT)
    assert [TEXT[target["start"] : target["end"]].split()[0] for target in targets] == [
        "Dr.",
        "Farmers",
        "That",
        "Nobody",
    ]
    assert {"London", "Okafor"} <= set(items[0]["entities"])
    # Verbs and abstract words are core concepts; "carry" is concrete, but a verb.
    assert (items[0]["concepts"], items[0]["expanded_concepts"]) == (["freedom", "improve", "say"], ["bicycle"])
    assert items[1] == {"entities": [], "concepts": ["carry"], "expanded_concepts": ["apple", "bridge", "farmer"]}


def test_a_prepared_row_is_a_valid_input_that_hides_the_answer():
    row = prepare_text(TEXT)
    assert row.keys() == {"items", "text", "targets"}
    assert all(item.text is None for item in parse_outline(row).items)
    order = [target["item"] for target in row["targets"]]
    assert order != sorted(order)
    assert [row["items"][item] for item in order] == extract_items(TEXT)[0]


@pytest.mark.parametrize(
    ("max_words", "last"), [(1, "freedom."), (12, "so."), (17, "so."), (18, "bridge."), (99, "it.")]
)
def test_a_text_is_cut_at_a_sentences_end(max_words, last):
    cut = cut_text(TEXT, max_words)
    assert TEXT.startswith(cut) and cut.endswith(last)


def test_two_processes_give_what_one_does():
    dataset = Dataset.from_list([{"id": n, "text": text, "source": "x"} for n, text in enumerate(["No.", TEXT] * 2)])
    prepared = prepare_dataset(dataset)
    assert prepared.column_names == ["id", "text", "items", "targets", "format_version"]
    assert list(prepare_dataset(dataset, num_proc=2)) == list(prepared)


def test_a_missing_spacy_model_gives_the_command_to_run():
    with pytest.raises(InputError, match="python -m spacy download en_core_web_none"):
        load_tagger("en_core_web_none")
