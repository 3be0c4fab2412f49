import pytest

from hf_plangen import ContentItem, InputError
from hf_plangen.content import Outline, parse_outline
from hf_plangen.verification.entailment import EntailmentModel, load_default_entailment_model
from hf_plangen.verification.literal import format_literal
from hf_plangen.verification.verifier import ItemText, Verifier

RULES_ONLY = Verifier()
WITH_MODEL = Verifier(lambda: load_default_entailment_model("cpu"))


def get_status(verifier, item, text, title=None):
    outline = parse_outline({"title": title, "items": [item]})
    (verdict,) = verifier.check_texts([ItemText(outline, 0, text)])
    return verifier.get_status(outline.items[0], verdict)


@pytest.mark.parametrize(
    ("claim", "correct", "wrong"),
    [
        ("rent $900", "The rent is 900 dollars.", "The rent is €900."),
        ("rent $900", "The rent is $900.", "The rent is 900."),
        ("open 9-12", "We open from 9 to 12.", "We open from 9 am to 12 pm."),
        ("gap <5 mm", "The gap is under 5 mm.", "The gap is over 5 mm."),
        ("keys go to Ingrid on Wed", "The keys go to Ingrid on Wednesday.", "The keys go to her on Wednesday."),
        ("J. agrees; K. objects", "J. agrees, but K. objects.", "J. agrees, but others object."),
        ("no parking", "There is no parking.", "There is parking."),
        ("3 of 8 passed", "Three of the eight passed.", "Three passed."),
    ],
)
def test_rules_reject_a_changed_fact_without_a_model(claim, correct, wrong):
    assert get_status(RULES_ONLY, {"claim": claim}, correct) == "unchecked"
    assert get_status(RULES_ONLY, {"claim": claim}, wrong) == "failed"


@pytest.mark.parametrize(
    ("item", "correct", "wrong"),
    [
        ({"claim": "gift cards not refundable"}, "Gift cards cannot be refunded.", "Gift cards can be refunded."),
        ({"claim": "Ola to pay Birgit"}, "Ola will pay Birgit.", "Birgit will pay Ola."),
        ({"claim": "reply before Fri"}, "Please reply before Friday.", "Please reply after Friday."),
        ({"claim": "trains may be late"}, "Trains may be late.", "Trains will be late."),
        ({"claim": "roof fixed"}, "The roof has been fixed.", "The roof has been fixed at no cost to tenants."),
        ({"claim": "roof fixed, gutters cleaned"}, "We fixed the roof and cleaned the gutters.", "We fixed the roof."),
        (["stackable#no"], "The chair is not stackable.", "The chair is stackable, but no cushion is included."),
        (["color#teal"], "It comes in teal.", "It comes in many colors, including teal and red."),
        (["volume#2 L"], "It holds 2 litres.", "It holds 2 gallons."),
    ],
)
def test_bundled_verifier_separates_correct_and_wrong_sentences(item, correct, wrong):
    assert get_status(WITH_MODEL, item, correct) == "verified"
    assert get_status(WITH_MODEL, item, wrong) == "failed"


def test_keywords_are_checked_by_rule_alone():
    verifier = Verifier(lambda: pytest.fail("keywords need no entailment model"))
    assert get_status(verifier, ["bee", "garden"], "Bees love gardens.") == "elaborated"
    for text in ("Bees love flowers.", "Bees love 12 gardens.", "Bees love gardens in Kent."):
        assert get_status(verifier, ["bee", "garden"], text) == "failed"
    lenient = Verifier(verifier.load_entailment_model, allow_figures=True, allow_names=True)
    assert get_status(lenient, ["bee", "garden"], "Bees love 12 gardens in Kent.") == "elaborated"


def test_allow_figures_does_not_apply_to_a_fact():
    assert get_status(Verifier(allow_figures=True), {"claim": "roof fixed"}, "We fixed 2 roofs.") == "failed"


def test_drafted_claim_is_no_fact():
    draft = "No bee flies in winter."
    saved = ContentItem(concepts=["bee"], claim=draft, drafted_claim=draft).model_dump()
    assert ContentItem(**saved | {"claim": "Few bees fly in winter."}).is_fact
    outline = Outline(items=[saved])
    (verdict,) = WITH_MODEL.check_texts([ItemText(outline, 0, "A bee visits flowers.")])
    assert WITH_MODEL.get_status(outline.items[0], verdict) == "elaborated"


def test_keywords_beside_a_fact_may_extend_it_but_not_replace_it():
    item = {"claim": "The ferry is late.", "concepts": ["fog"]}
    assert get_status(WITH_MODEL, item, "The ferry is late because of fog.") == "verified"
    assert get_status(WITH_MODEL, item, "The ferry is on time despite the fog.") == "failed"


def test_pair_over_the_models_length_passes_only_verbatim():
    claim = "The road is long and " * 150 + "it is closed."
    assert get_status(WITH_MODEL, {"claim": claim}, claim.replace("closed", "open")) == "failed"
    assert get_status(WITH_MODEL, {"claim": claim}, claim) == "verified"


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        ({"claim": "no refund after 30 days"}, "No refund after 30 days."),
        ({"concepts": ["width#4 m", "heated#no"]}, "It is not heated; the width is 4 m."),
        ({"claim": "Fares rose.", "concepts": ["fare", "tram"]}, "Fares rose. Tram."),
        ({"concepts": ["tram", "New_York"]}, "New York, tram."),
    ],
)
def test_format_literal(item, expected):
    assert format_literal(ContentItem(**item)) == expected


def test_entailment_model_requires_an_entailment_label():
    with pytest.raises(InputError, match="verifier: expected a classifier with the label 'entailment'"):
        EntailmentModel.from_pretrained("claim-detector")


def test_opening_word_of_a_later_sentence_is_no_name():
    assert get_status(WITH_MODEL, ["rice"], "Rinse the rice. Cover the pot. Serve hot.") == "elaborated"
    assert get_status(WITH_MODEL, ["rice"], "Rinse the rice. Serve it to Dr. Baker.") == "failed"
