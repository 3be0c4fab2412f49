"""Facts keep their meaning, on the bundled checkpoints that are small enough for the test suite."""

import json
import re

import pytest
from transformers import pipeline
from typer.testing import CliRunner

import hf_plangen
from hf_plangen import InputError
from hf_plangen.extraction.prepare_plans import prepare_plan
from hf_plangen_cli import app

NEGATION = re.compile(r"\b(?:no|not|cannot|non\w*|\w+n't)\b", re.IGNORECASE)


def load_pipeline(name):
    return pipeline("plan-generation", model=hf_plangen.checkpoint(name), device="cpu")


@pytest.fixture(scope="module")
def small_pipeline():
    return load_pipeline("dyploc-instruct-small")


@pytest.fixture(scope="module", params=["dyploc-instruct-small", "dyploc-opinion", "dyploc-cmv"])
def write_facts(request, small_pipeline):
    is_small = request.param == "dyploc-instruct-small"
    write = small_pipeline if is_small else load_pipeline(request.param)

    def write_checked(row):
        if "phrases" in row:
            row |= {"plan": [list(row["phrases"])]}
        (result,) = write(row, num_beams=1)
        assert {sentence["status"] for sentence in result["sentences"]} <= {"verified", "literal"}
        return result["generated_text"]

    return write_checked


def test_negated_bullet_stays_negated(write_facts):
    assert NEGATION.search(write_facts("# Tickets\n- group passes not transferable"))


def test_claim_is_not_contradicted_after_another_sentence(write_facts):
    claims = ["I halved our build times.", "I have no Haskell experience yet."]
    text = write_facts({"title": "Cover letter", "items": [{"claim": claim} for claim in claims]})
    assert text.count("Haskell") == 1 and NEGATION.search(text)


def test_every_party_of_a_note_is_kept(write_facts):
    text = write_facts("# Vote\n- R. in favor; T. against")
    assert "R." in text and "T." in text


def test_boolean_attribute_is_stated_by_polarity(write_facts):
    text = write_facts({"title": "Garden chair", "phrases": {"stackable": False}})
    assert re.search(r"(?:not|non-|n't) ?(?:be )?stack", text)


def test_identifier_is_not_read_as_measurements(write_facts):
    text = write_facts({"title": "Lyra pendant", "phrases": {"Model Number": "ZK360918PD18WG"}})
    assert not re.search(r"\d", text.replace("ZK360918PD18WG", "")) and "ZK360918PD18WG" in text


def test_attribute_gains_no_other_values(write_facts):
    text = write_facts({"title": "Ink cartridge", "phrases": {"color": "cyan"}})
    assert "cyan" in text.lower() and not re.search(r"\b(?:red|blue|green|black|variety|colors)\b", text)


def test_second_sentence_of_a_claim_is_kept(write_facts):
    text = write_facts({"items": [{"claim": "The pier is unsafe. It must be rebuilt by 2034."}]})
    assert "unsafe" in text and "2034" in text


def test_year_among_keywords_does_not_become_a_count(small_pipeline):
    row = {"title": "We need more turbines", "items": [["install", "7,000", "2035"]]}
    assert "2035" in small_pipeline(row)[0]["generated_text"]
    (edited,) = small_pipeline(
        row | {"items": [{"concepts": row["items"][0], "text": "Install 7,000, or 2,035 a year."}]}
    )
    assert (edited["sentences"][0]["status"], edited["sentences"][0]["missing"]) == ("failed", ["2035"])


def test_gold_plan_places_a_boolean_where_its_key_is_stated():
    phrases = {"food": "Thai", "familyFriendly": "no", "outdoor_seating": True}
    row = prepare_plan(
        {"phrases": phrases, "text": "It serves Thai food. It is not kid friendly. It has outdoor seating."}
    )
    assert row["gold_plan"] == [["food#Thai"], ["familyFriendly#no"], ["outdoor_seating#yes"]]


def test_seq2seq_realizer_never_contradicts_a_boolean():
    row = {"title": "Punch", "phrases": {"family friendly": False}}
    (result,) = load_pipeline("ggp-recipes")(row, num_beams=1)
    assert result["sentences"][0]["status"] in ("verified", "literal") and NEGATION.search(result["generated_text"])


def test_ggp_recipes_invents_no_time_or_temperature():
    row = {"title": "Roast duck", "phrases": ["duck", "honey", "thyme"]}
    (result,) = load_pipeline("ggp-recipes")(row)
    assert not re.search(r"\d", result["generated_text"])
    assert {sentence["status"] for sentence in result["sentences"]} == {"elaborated"}


def test_foreign_language_is_refused(small_pipeline):
    with pytest.raises(InputError, match="expected content in English.*found 'de'"):
        small_pipeline({"title": "Mehr Radwege bauen", "items": [["Fahrrad", "sicher"], ["Verkehr", "weniger"]]})


def test_foreign_facts_are_refused_by_the_verifier_unless_it_is_off(backbones):
    write = pipeline("plan-generation", model=backbones["llama"], device="cpu")
    row = {"items": [{"claim": "pas de livraison le dimanche"}]}
    with pytest.raises(InputError, match="the verifier checks, found 'fr'"):
        write(row)
    assert write(row, verify=False, num_beams=1)[0]["sentences"][0]["status"] in ("unchecked", "literal")


def test_users_own_text_is_checked(small_pipeline):
    row = {"items": [{"claim": "no refunds", "text": "We refund everything."}]}
    assert small_pipeline(row)[0]["sentences"][0]["status"] == "failed"
    row = {"items": [{"claim": "no refunds", "text": "We do not give refunds."}]}
    assert small_pipeline(row)[0]["sentences"][0]["status"] == "verified"
    assert small_pipeline(row, verify=False)[0]["sentences"][0]["status"] == "unchecked"


def test_token_level_selection_marks_a_changed_fact_as_failed(backbones):
    write = pipeline("plan-generation", model=backbones["llama"], device="cpu")
    (result,) = write({"items": [{"claim": "rent 900"}]}, selection="weighted", max_new_tokens=12)
    assert {sentence["status"] for sentence in result["sentences"]} == {"failed"}


def test_claims_and_numbered_lists_keep_their_order(small_pipeline):
    claims = ["Finally, serve the tea.", "Then add the leaves.", "First, boil the water."]
    row = {"title": "Making tea", "items": [{"claim": claim} for claim in claims]}
    assert small_pipeline(row, plan_only=True)[0]["order"] == [0, 1, 2]
    reordered = small_pipeline(row, plan_only=True, reorder=True, num_return_sequences=2)
    assert reordered[0]["order"] != reordered[1]["order"]
    for keywords in (["serve, cup", "boil, water"], ["boil, water", "serve, cup"]):
        markdown = f"# Making tea\n1. {keywords[0]}\n2. {keywords[1]}"
        assert small_pipeline(markdown, plan_only=True)[0]["order"] == [0, 1]


def test_cli_generates_with_an_instruction_and_evaluate_reports_the_verdicts(tmp_path):
    (tmp_path / "notes.md").write_text("# Lift repair\n- lift out of order until Fri\n- please use the stairs\n")
    results_path = tmp_path / "results.jsonl"
    arguments = ["--model", "dyploc-instruct-small", "--instruction", "Polite notice", "-o", str(results_path)]
    assert CliRunner().invoke(app, ["generate", str(tmp_path / "notes.md"), *arguments]).exit_code == 0
    result = json.loads(results_path.read_text())
    assert result["instruction"] == "Polite notice"

    def evaluate(*options):
        return json.loads(CliRunner().invoke(app, ["evaluate", str(results_path), "--json", *options]).stdout)

    assert evaluate()["verified_sentences"] == 100
    result["sentences"][1]["text"] = "Please do not use the stairs."
    results_path.write_text(json.dumps(result))
    assert evaluate("--verify")["failed_sentences"] == 50
