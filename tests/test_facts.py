"""No invented figures, and a cost for new names."""

import re

import pytest
import torch
from samples import NO_STEERING, OUTLINES
from transformers import AutoTokenizer, pipeline

from hf_plangen.models.dyploc.fact_guard import FactGuard, Facts
from hf_plangen.models.dyploc.vocabulary import vocabulary_for
from hf_plangen.text import invented_words
from hf_plangen.text.inventions import is_figure
from hf_plangen.text.phrases import WORD

SOURCE = "Rents in Hamburg; forty-two tenants by 2030; 3.5%; $1,000; 12 CO2 rules; tend, tenuous; a million, twenty"


@pytest.fixture(scope="module", params=["HuggingFaceTB/SmolLM2-360M-Instruct", "facebook/bart-base"])
def vocabulary(request):
    """One that spells a number digit by digit, and one with a token for each common number."""
    tokenizer = AutoTokenizer.from_pretrained(request.param)
    return vocabulary_for(tokenizer, len(tokenizer), torch.device("cpu"))


def cost(vocabulary, text):
    guard = FactGuard([Facts(SOURCE, vocabulary, allow_figures=False, name_penalty=1.0)], start=0)
    ids = torch.tensor([vocabulary.tokenizer.encode(text, add_special_tokens=False)])
    scores = torch.zeros(1, len(vocabulary.pieces))
    return -sum(guard(ids[:, :step], scores)[0, ids[0, step]].item() for step in range(ids.shape[1]))


@pytest.mark.parametrize(
    "text",
    [
        "By 2030, forty-two tenants in Hamburg will pay $1,000.",
        "Rents rose 3.5% or 3.5 percent, under twelve CO2 rules.",
        "I have often written on behalf of one tenant. The rest is weight.",
        "Rents ($1,000) rose 12%, 3.5 per cent or 3.5%. Millions tend to be tenuous.",
        "All 42 of them paid 1000 in 2030. They left.",
    ],
)
def test_what_the_input_holds_is_free(vocabulary, text):
    assert cost(vocabulary, text) == 0


@pytest.mark.parametrize(
    "figure",
    [
        "25%",
        "203 flats",
        "20305",
        "2030.5",
        "3. So",
        "ten flats",
        "forty flats",
        "ninety",
        "twenty-one",
        "the nineties",
        "billions",
        "half",
        "CO3",
        "two flats",
        "£12",
    ],
)
def test_any_other_figure_is_impossible(vocabulary, figure):
    assert cost(vocabulary, f"They saw {figure} go.") == torch.inf


def test_a_word_of_the_input_does_not_free_the_figure_that_it_starts_with(vocabulary):
    scores = torch.zeros(len(vocabulary.pieces))
    Facts("tend", vocabulary, allow_figures=False, name_penalty=0.0).constrain(scores, "It rose by one per")
    assert [scores[vocabulary.pieces.index(piece)] for piece in (" ten", " cent", " tend")] == [-torch.inf] * 2 + [0]


@pytest.mark.parametrize(
    "text", ["They left for Helsinki.", "They saw Ham go.", "The EU-wide rule.", 'Go to "NATO" now.']
)
def test_a_new_name_costs(vocabulary, text):
    assert 1 <= cost(vocabulary, text) < torch.inf


def test_a_model_that_wants_figures_writes_only_those_of_its_input(vocabulary):
    guard = FactGuard([Facts(SOURCE, vocabulary, allow_figures=False, name_penalty=0.0)] * 12, start=0)
    eager = vocabulary.mask(
        lambda piece: re.fullmatch(r"[ \d.,%]+", piece) or (piece.strip() and is_figure(piece.strip()))
    )
    generator, ids = torch.Generator().manual_seed(0), torch.zeros(12, 0, dtype=torch.long)
    for _ in range(25):
        scores = guard(ids, 14.0 * eager.expand(12, -1))
        ids = torch.cat([ids, scores.softmax(-1).multinomial(1, generator=generator)], 1)
    texts = [text.rpartition(" ")[0] for text in vocabulary.tokenizer.batch_decode(ids)]
    assert sum(len(re.findall(r"\d+", text)) for text in texts) > 12
    # The guard reads single words. The verifier rejects a new combination of them, such as "twelve million".
    assert not [word for text in texts for word in WORD.findall(text.lower()) if invented_words(word, SOURCE)]


def test_the_default_leaves_out_a_figure_that_the_model_knows_by_heart(write):
    free = {**NO_STEERING, "num_beams": 1}
    guarded = {**free, "allow_figures": None}
    assert "3.5" in write(OUTLINES[0], **free)[0]["generated_text"]
    assert not re.search(r"\d", write(OUTLINES[0], **guarded)[0]["generated_text"])


def test_a_generation_config_decides_for_every_selection(model, processor, tmp_path):
    seven = processor.tokenizer.convert_tokens_to_ids("7")

    def texts(**options):
        write = pipeline("plan-generation", model=str(tmp_path), device="cpu")
        options |= {"num_beams": 1, "max_new_tokens": 8, "sequence_bias": [[[seven], 100.0]]}
        return [write(OUTLINES[2], selection=name, **options)[0]["generated_text"] for name in ("sentence", "weighted")]

    processor.save_pretrained(tmp_path)
    for allowed, expected in ((None, [False, True]), (True, [True, True]), (False, [False, False])):
        model.generation_config.allow_figures = allowed
        model.save_pretrained(tmp_path)
        assert ["7" in text for text in texts()] == expected
    assert all("7" in text for text in texts(allow_figures=True))
