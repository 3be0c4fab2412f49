import pytest

from hf_plangen.text.languages import detect_foreign_language
from hf_plangen.text.statements import format_attribute_statement, format_sentence


@pytest.mark.parametrize(
    ("phrase", "expected"),
    [
        ("stackable#no", "It is not stackable."),
        ("oven safe#TRUE", "It is oven safe."),
        ("childFriendly#false", "It is not child friendly."),
        ("dogs_allowed#no", "Dogs are not allowed."),
        ("garage#yes", "It has a garage."),
        ("has_lid#no", "It has no lid."),
        ("requires batteries#no", "It does not require batteries."),
        ("good for hiking#no", "It is not good for hiking."),
        ("Serial Number#ZK4471", "The serial number is ZK4471."),
        ("founded#1902", "Founded: 1902."),
    ],
)
def test_format_attribute_statement(phrase, expected):
    assert format_attribute_statement(phrase) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [("no refunds", "No refunds."), ("iPhone lost", "iPhone lost."), ("x.py fails", "x.py fails."), ("Why?", "Why?")],
)
def test_format_sentence_changes_only_the_case_of_a_plain_word(text, expected):
    assert format_sentence(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Mehr Radwege bauen\nFahrrad\nsicher\nVerkehr", "de"),
        ("pas de livraison le dimanche", "fr"),
        ("не работает по выходным", "ru"),
        ("Gnocchi\nricotta\npesto\nparmesan", None),
        ("Kubernetes\nnginx\nRedis", None),
        ("Borussia Dortmund\nBayern München", None),
        ("mtg resched, pls cfm", None),
    ],
)
def test_detect_foreign_language(text, expected):
    assert detect_foreign_language(text) == expected
