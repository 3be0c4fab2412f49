import pytest

from hf_plangen.generation.trimming import trim_trailing_clause


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("Parking is free, so you can relax.", "Parking is free."),
        ("Meet Rex, a collie who loves everyone.", "Meet Rex, a collie."),
        ("It weighs 2 kg, making it easy to carry!", "It weighs 2 kg."),
        ("Rex, who is a collie, weighs 20 kg.", None),
        ("It comes in red, green and blue.", None),
    ],
)
def test_trim_trailing_clause(sentence, expected):
    assert trim_trailing_clause(sentence) == expected
