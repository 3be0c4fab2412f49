import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_plangen.text import invented_words
from hf_plangen.text.quantities import find_missing_quantities, find_new_quantities, parse_quantities


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("8 guests", "eight guests"),
        ("€48.3m", "48.3 million euros"),
        ("22k visits", "22,000 visits"),
        ("1,00,000 rupees", "₹100,000"),
        ("2,5 kg", "2.5 kilograms"),
        ("1½ cups", "1.5 cups"),
        ("1/2 of it", "half of it"),
        ("-5 °C", "minus 5 degrees Celsius"),
        ("9-12", "between 9 and 12"),
        ("5pm", "5:00 p.m."),
        ("2x a day", "twice a day"),
        ("1 wk", "a week"),
        ("Q2", "the second quarter"),
        ("model ZK4471TB", "the zk4471tb"),
    ],
)
def test_equal_quantities_match_in_both_directions(source, text):
    assert not find_missing_quantities(source, text)
    assert not find_new_quantities(text, source)


@pytest.mark.parametrize(
    ("source", "text"),
    [
        (".5 mg", "5 mg"),
        ("-$200", "$200"),
        ("-5 °C", "5 °C"),
        ("¥500", "₹500"),
        ("5 mW", "5 MW"),
        ("512 MB", "512 Mb"),
        ("3 days", "3 weeks"),
        ("$48.3m", "$48.3 billion"),
        ("$5m", "$5"),
        ("5am", "5pm"),
        ("in 2031", "2,031 of them"),
        ("ZK4471TB", "ZK4417TB"),
        ("ZK4471TB", "4471 TB"),
    ],
)
def test_changed_quantities_do_not_match(source, text):
    assert find_missing_quantities(source, text)
    assert find_new_quantities(text, source)


@given(st.decimals(-9999, 9999, places=2), st.decimals(-9999, 9999, places=2), st.sampled_from(["kg", "%", "days", ""]))
def test_quantities_match_only_if_their_values_are_equal(first, second, unit):
    assert (not find_missing_quantities(f"now {first} {unit}", f"It is {second:,} {unit}.")) == (first == second)


@given(st.text("0123456789.,:/-½⁄$ kmQx<ſİK٣", max_size=24))
def test_parse_quantities_accepts_any_text_and_matches_it_with_itself(text):
    assert all(quantity.readings for quantity in parse_quantities(text))
    assert not find_missing_quantities(text, text)
    assert not find_new_quantities(text, text)


@pytest.mark.parametrize(
    ("sentence", "source", "expected"),
    [
        ("We meet on Tuesday in March at Elm Street.", "meet Tue, Mar, Elm St", []),
        ("It drew 22,000 people.", "22k people", []),
        ("It ends on 2 March 2025.", "ends 2025-03-02", []),
        ("We meet on Thursday.", "meet Tue", ["Thursday"]),
        ("She flew to Carlisle.", "car, flight", ["Carlisle"]),
        ("We build 2,031 homes.", "build, 2031", ["2,031"]),
    ],
)
def test_invented_words_allows_expansions_and_equal_quantities(sentence, source, expected):
    assert invented_words(sentence, source) == expected
