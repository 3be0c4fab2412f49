import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_plangen.text import find_phrase, invented_words, missing_phrases, split_sentences


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Lee paid 3.5 dollars.", "It was enough!", "Was it?"],
        ["The U.S. Senate met J. K. Smith, e.g. The Elder.", "They left the U.S.", "Then it rained."],
        ['"Why?" she asked.', 'He said "no."', "(It was late.)", "So... we left."],
        ["It ended in 2015.", "nobody minded."],
        ["1. Boil the water.", "2. Add salt."],
        ["A line that is\nwrapped stays whole."],
    ],
)
def test_sentences_end_where_a_reader_ends_them(sentences):
    text = " ".join(sentences)
    assert [text[start:end] for start, end in split_sentences(text)] == sentences


def test_headings_and_bullets_end_at_their_line():
    text = "A heading\r\n\r\nBring these:\r\n- some rope\r\n- a lamp"
    assert [text[a:b] for a, b in split_sentences(text)] == ["A heading", "Bring these:", "- some rope", "- a lamp"]


@given(st.text('aA3.?" \n\té葱', max_size=40))
def test_sentences_hold_the_whole_text_once(text):
    pieces = [text[start:end] for start, end in split_sentences(text)]
    assert " ".join(pieces).split() == text.split()
    assert all(piece == piece.strip() for piece in pieces)


@pytest.mark.parametrize(
    ("phrase", "text", "found"),
    [
        ("rise", "Prices rose.", "rose"),
        ("children", "A child's toy.", "child"),
        ("leaf", "The leaves fell.", "leaves"),
        ("be", "It was.", "was"),
        ("small shop", "Two Small Shops closed.", "Small Shops"),
        ("self driving", "A self-driving car.", "self-driving"),
        ("vlogger", "Vloggers talk.", "Vloggers"),
        ("3 eggs", "Beat three eggs.", "three eggs"),
        ("1,000", "Some 1000 came.", "1000"),
        ("café", "A cafe\u0301 opened.", "cafe\u0301"),
        ("纯棉", "这是纯棉的裙子", "纯棉"),
        ("25%", "Twenty-five percent came.", "Twenty-five percent"),
        ("US", "In the U.S. today.", "U.S"),
        ("cryptocurrency", "Cryptocurrencies fell.", "Cryptocurrencies"),
        ("5", "Twenty-five came.", None),
        ("1,5", "Some 15 came.", None),
        ("win", "I won't go.", None),
        ("car", "A scar on a carpet.", None),
        ("small shop", "A small, old shop.", None),
        ("3.5", "From 3 to 35.", None),
        ("C++", "I write C.", None),
    ],
)
def test_a_phrase_is_found_in_any_inflection(phrase, text, found):
    span = find_phrase(phrase, text)
    assert (span and text[slice(*span)]) == found
    assert missing_phrases([phrase], text) == ([] if found else [phrase])


def test_a_phrase_with_no_words_must_stand_as_typed():
    assert missing_phrases(["☂", "☀"], "Bring a ☂.") == ["☀"]


@pytest.mark.parametrize(
    ("sentence", "invented"),
    [
        ("Only 25 of the voters in New York agree.", ["25", "New York"]),
        ("Sweden has two million.", ["Sweden", "two million"]),
        ("Many say London's twelve buses are one reason I walk.", []),
        ('People shout "Stop" at NASA.', ["NASA"]),
    ],
)
def test_numbers_and_names_outside_the_input_are_listed(sentence, invented):
    assert invented_words(sentence, "london, 12, bus") == invented
