"""What holds for any input."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_plangen import DyplocProcessor, GGPProcessor
from hf_plangen.content import parse_outline
from hf_plangen.key_phrases import parse_key_phrases
from hf_plangen.result import build_result
from hf_plangen.text import split_sentences, tidy
from hf_plangen.views.marks import marked

PIECES = [
    "owl",
    "Dr.",
    "U.S.",
    "3.5",
    "<s>",
    "</s>",
    "é",
    "e\u0301",
    "☕",
    "城市",
    "。",
    ".",
    "!",
    ",",
    '"',
    " ",
    " ",
    "\n\n",
]
texts = st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join).filter(str.strip)
phrase_lists = st.lists(texts, min_size=1, max_size=5, unique=True)


@pytest.fixture(scope="module")
def processors(backbones, tiny_encoder):
    return DyplocProcessor.from_backbone(backbones["bart"]), GGPProcessor.from_backbone(tiny_encoder)


@given(phrase_lists, texts, st.randoms())
def test_an_item_is_encoded_whatever_its_order_and_keeps_its_five_fields(processors, phrases, title, rng):
    processor = processors[0]
    first, second = ({"title": title, "items": [own]} for own in (phrases, rng.sample(phrases, len(phrases))))
    [ids] = processor.encode_row(first)["input_ids"]
    assert processor.encode_row(second)["input_ids"] == [ids]
    assert (ids.count(processor.tokenizer.bos_token_id), ids.count(processor.tokenizer.eos_token_id)) == (5, 1)
    assert processor.decode_item(ids)[0] == tidy(title)


@given(st.data(), phrase_lists)
def test_a_plan_survives_its_labels_and_its_indices(processors, data, phrases):
    groups = st.lists(st.integers(0, len(phrases) - 1), min_size=1, unique=True)
    indices = data.draw(st.lists(groups, min_size=1, max_size=4))
    plan = [[phrases[index] for index in group] for group in indices]
    assert parse_key_phrases({"phrases": phrases, "plan": indices}).plan == plan
    batch = processors[1]([{"phrases": phrases, "gold_plan": plan}], with_labels=True, return_tensors="pt")
    assert processors[1].batch_decode(batch["labels"], batch) == [plan]


@given(st.lists(texts, min_size=1, max_size=4), phrase_lists, st.booleans())
def test_offsets_point_at_their_sentences_and_lose_no_letter(parts, phrases, by_group):
    text = " ".join(parts)
    result = build_result(
        parse_outline({"items": [phrases]}), text, [(span, 0) for span in split_sentences(text)], by_group
    )
    sentences = result["sentences"]
    assert all(
        text[one["start"] : one["end"]] == one["text"] == "".join(piece for piece, _ in marked(one))
        for one in sentences
    )
    assert all(first["end"] <= second["start"] for first, second in itertools.pairwise(sentences))
    assert "".join("".join(one["text"] for one in sentences).split()) == "".join(text.split())
