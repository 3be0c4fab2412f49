import json

import pytest
import torch
from datasets import Dataset
from samples import NO_CHECKS, NO_STEERING, OUTLINES, ROWS
from transformers import GenerationConfig, pipeline

from hf_plangen import InputError
from hf_plangen.models.dyploc.alignment import align
from hf_plangen.result_edits import compute_checksum


def test_a_result_is_plain_json_that_traces_each_sentence(write):
    (result,) = write({"id": 7, **OUTLINES[1]}, token_reward=0.0)
    assert json.loads(json.dumps(result)) == result
    assert result == {
        "id": 7,
        "generated_text": ROWS[1]["text"],
        "title": ROWS[1]["title"],
        "order": [1, 0],
        "sentences": [
            {"text": ROWS[1]["text"][target["start"] : target["end"]], **target, "paragraph": 0}
            | {"phrases": phrases, "missing": [], "invented": [], "status": "unchecked"}
            for target, phrases in zip(ROWS[1]["targets"], [["root"], ["shade"]], strict=True)
        ],
        "plan": [["root"], ["shade"]],
        "items": ROWS[1]["items"],
        "unused_items": [],
        "checksum": compute_checksum([["root"], ["shade"]], ROWS[1]["text"]),
    }


def test_a_result_names_what_is_missing_and_invented(write):
    (result,) = write({"items": [{"text": "Fares in Oslo rose 3.5 percent.", "concepts": ["rise", "tram"]}, ["owl"]]})
    kept = next(sentence for sentence in result["sentences"] if sentence["item"] == 0)
    assert (kept["missing"], kept["invented"]) == (["tram"], [])
    (result,) = write(OUTLINES[0], num_beams=1, **NO_STEERING)
    assert [sentence["invented"] for sentence in result["sentences"]] == [["U.S"], ["3.5 percent"], []]


def test_on_sentence_gets_the_result_so_far(write):
    seen = []
    results = write(OUTLINES[:2], on_sentence=seen.append)
    assert [len(partial["sentences"]) for partial in seen] == [1, 2, 3, 1, 2]
    assert [[seen[2]], [seen[4]]] == results == write(OUTLINES[:2])
    with pytest.raises(InputError, match="on_sentence"):
        write(OUTLINES[0], on_sentence=seen.append, selection="weighted")


def test_results_and_prepared_rows_are_valid_input(write):
    (result,) = write(OUTLINES[0], order=[0, 2, 1])
    assert write(result) == [result]
    assert write({**ROWS[0], "text": "Another reference."}) == write(OUTLINES[0])
    (cut,) = write(OUTLINES[0], max_new_tokens=4)
    assert write(cut)[0]["unused_items"] == []


def test_only_a_results_order_gives_way_to_the_mixture(write):
    (result,) = write(OUTLINES[0], selection="weighted")
    assert write(result, selection="weighted") == [result]
    with pytest.raises(InputError, match='input 1: expected selection="sentence"'):
        write([result, {**OUTLINES[0], "order": [0, None]}], selection="weighted")


def test_a_calls_options_outrank_the_pipelines(overfitted, write):
    short = pipeline("plan-generation", model=overfitted, max_new_tokens=3, **NO_CHECKS)
    assert short(OUTLINES[0])[0]["unused_items"]
    for options in ({"max_length": 200}, {"generation_config": GenerationConfig(max_new_tokens=200)}):
        assert short(OUTLINES[0], **options) == write(OUTLINES[0])


def test_every_kind_of_collection_gives_the_same_results(write):
    rows = [
        {"title": "Ban cars", "items": [{"concepts": ["shop"]}, {"entities": ["Lee"]}]},
        {"items": [{"claim": "No."}]},
    ]
    expected = [write(row) for row in rows]
    assert write(rows) == write(tuple(rows)) == expected
    assert list(write(iter(rows))) == list(write(Dataset.from_list(rows))) == expected
    assert write([]) == []


def test_an_iterator_is_read_as_results_are_asked_for(write):
    rows = iter(OUTLINES)
    next(write(rows, batch_size=1))
    assert next(rows) == OUTLINES[1]


@pytest.mark.parametrize(
    "options", [{"selection": "weighted", "num_beams": 2}, {}, {"do_sample": True}, {"selection": "random"}]
)
def test_several_sequences_stay_with_their_input(write, options):
    together = write(OUTLINES, num_return_sequences=2, batch_size=3, **options)
    assert [len(results) for results in together] == [2, 2, 2]
    assert together == [write(outline, num_return_sequences=2, **options) for outline in OUTLINES]


def test_sampling_is_repeatable_by_default(write):
    options = {"do_sample": True, "temperature": 5.0}
    assert write(OUTLINES[0], **options) == write(OUTLINES[0], **options) != write(OUTLINES[0], **options, seed=1)


@pytest.mark.parametrize("selection", ["weighted", "random", "sentence"])
def test_plan_scores_give_each_token_a_weight_for_each_item(write, selection):
    for (result,) in write(OUTLINES, selection=selection, return_plan_scores=True, max_new_tokens=60):
        assert "".join(result["tokens"]).strip() == result["generated_text"]
        scores = torch.tensor(result["plan_scores"])
        assert scores.shape == (len(result["tokens"]), len(result["items"]))
        assert torch.allclose(scores.sum(-1), torch.tensor(1.0))


@pytest.mark.parametrize(
    ("scores", "item"),
    [
        ([[0.1, 0.9, 0.0], [0.3, 0.6, 0.1]], 1),
        ([[0.1, 0.9, 0.0], [0.6, 0.3, 0.1]], None),
        ([[0.1, 0.9, 0.0], [0.25, 0.5, 0.25]], None),
    ],
)
def test_a_sentence_aligns_only_if_one_item_leads_every_token(scores, item):
    assert align(torch.tensor(scores)) == item


def test_a_bad_row_is_named_before_anything_is_written(write, monkeypatch):
    monkeypatch.setattr(write.model, "generate", lambda **_: pytest.fail("wrote before checking"))
    with pytest.raises(InputError, match=r"input 1: items\[0\]"):
        write([OUTLINES[0], {"items": [{}]}], batch_size=1)
    for wrong in ("a title", 3, None):
        with pytest.raises(InputError, match="expected a mapping"):
            write(wrong)
