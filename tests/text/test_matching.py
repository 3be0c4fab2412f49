import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_plangen.text import find_phrase, invented_words, missing_phrases, split_sentences


@pytest.mark.parametrize(
    ("phrase", "text"),
    [
        (".25 ml", "Give 25 ml."),
        ("-€40", "It is €40."),
        ("-12 °C", "It works at 12 °C."),
        ("<3 mm", "The gap is >3 mm."),
        ("<3 mm", "The gap is 3 mm."),
        ("¥900", "It costs ₹900."),
        ("8 mW", "It draws 8 MW."),
        ("2 mT", "The field is 2 MT."),
        ("2-4 weeks", "It takes 2/4 weeks."),
        ("3/4 cup", "Add 3-4 cups."),
        ("2029", "We sold 2,029."),
        ("IT", "Ask it."),
        ("SAD", "She was sad."),
        ("PINS", "Use a pin."),
        ("F", "We use F#."),
        ("member", "Any non-member pays."),
        ("sale@shop.org", "Write to sales@shops.org."),
        ("saw", "We are seeing it."),
        ("the ground", "Hear the grinding."),
        ("lead", "It is leaden."),
        ("found", "We find it."),
    ],
)
def test_different_phrase_is_missing(phrase, text):
    assert missing_phrases([phrase], text) == [phrase]


@pytest.mark.parametrize(
    ("phrase", "text", "expected"),
    [
        ("$35", "It is 35 dollars now.", "35 dollars"),
        ("35 euros", "It is €35.", "€35"),
        ("12 inch", "A pan of 12 inches.", "12 inches"),
        ("2 years", "A 2-year term.", "2-year"),
        ("won't", "We will not go.", "will not"),
        ("can't swim", "They cannot swim.", "cannot swim"),
        ("¾ cup", "Add 3/4 cup of it.", "3/4 cup"),
        ("3/4 cup", "Then… add ¾ cup of it.", "¾ cup"),
        ("2-4 weeks", "Allow 2 to 4 weeks.", "2 to 4 weeks"),
        ("<3 mm", "It is under 3 mm.", "3 mm"),
        ("-12 °C", "Down to −12°C.", "−12°C"),
        ("40", "It rose by 40%.", "40%"),
        ("million", "Some 3 million came.", "million"),
        ("1 week", "Wait one week.", "one week"),
        ("non-member", "For nonmembers.", "nonmembers"),
        ("NGO", "Two NGOs.", "NGOs"),
        ("nasa", "At NASA.", "NASA"),
    ],
)
def test_equivalent_phrase_is_found(phrase, text, expected):
    assert text[slice(*find_phrase(phrase, text))] == expected


QUANTITIES = st.tuples(
    st.sampled_from(["", "<", ">"]),
    st.sampled_from(["", "-"]),
    st.sampled_from(["5", ".5", "50", "5.5", "5,500", "1/5", "1-5"]),
    st.sampled_from([" mg", " g", " mW", " MW", "%", " days"]),
)


@given(QUANTITIES, QUANTITIES)
def test_changed_quantity_never_matches(phrase_parts, text_parts):
    phrase = "".join(phrase_parts)
    is_found = not missing_phrases([phrase], f"It was {''.join(text_parts)} then.")
    assert is_found == (phrase_parts == text_parts)


@given(st.text("0123456789.,:/-½⁄$ kmQx<@ſİé\u0301城", min_size=1, max_size=16).filter(str.strip))
def test_any_phrase_is_found_in_itself(phrase):
    assert missing_phrases([phrase], phrase) == []
    assert invented_words(phrase, phrase) == []


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [("Add ¾ of it.", ["¾"]), ("Ljubljana has trams.", ["Ljubljana"]), ("Beekeeping is calm.", []), ("Each is.", [])],
)
def test_invented_words_finds_fractions_and_opening_names(sentence, expected):
    assert invented_words(sentence, "tram") == expected


@pytest.mark.parametrize(
    "sentences",
    [["Mix 3 tsp. salt with 8 oz. flour.", "Bake it."], ["She lives at No. 42.", "No.", "It weighs 2 lb.", "Add it."]],
)
def test_units_and_number_signs_do_not_end_a_sentence(sentences):
    text = " ".join(sentences)
    assert [text[start:end] for start, end in split_sentences(text)] == sentences
