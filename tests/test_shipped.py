"""The shipped checkpoints. These download their backbones."""

import json
import re
from pathlib import Path

import pytest
from huggingface_hub import ModelCard
from transformers import AutoModel, AutoProcessor, pipeline
from transformers.pipelines import PIPELINE_REGISTRY

import hf_plangen
from hf_plangen.shipped import CHECKPOINTS, checkpoint_names
from hf_plangen.text import split_sentences

ROOT = Path(__file__).parents[1]
OUTLINE = json.loads((ROOT / "examples" / "outline.json").read_text())


@pytest.fixture(scope="module")
def opinion_pipeline():
    return pipeline("plan-generation", model=hf_plangen.checkpoint("dyploc-opinion"))


def test_dyploc_opinion_writes_a_sentence_for_each_item(opinion_pipeline):
    (result,) = opinion_pipeline(OUTLINE)
    assert opinion_pipeline.model.config.scorer == "learned"
    assert not any(sentence["invented"] for sentence in result["sentences"])
    sentences = result["sentences"]
    assert sorted(result["order"]) == list(range(len(OUTLINE["items"])))
    assert split_sentences(result["generated_text"]) == [(sentence["start"], sentence["end"]) for sentence in sentences]
    assert sum(len(sentence["missing"]) for sentence in sentences) <= 1
    assert all(5 <= len(sentence["text"].split()) <= 40 for sentence in sentences)


def test_dyploc_opinion_writes_only_the_figures_of_its_input(opinion_pipeline):
    def figures(title, item, **options):
        (result,) = opinion_pipeline({"title": title, "items": [item]}, **options)
        return re.findall(r"\d+%?", result["generated_text"])

    turnout = ("Too few young people vote", ["turnout", "percentage", "last election"])
    assert figures(*turnout, allow_figures=True) and not figures(*turnout)
    assert set(figures("Cities need more homes", ["rent", "rise", "12%"])) - {"12"} == {"12%"}


def test_dyploc_opinion_writes_with_the_papers_mixture_too(opinion_pipeline):
    items = [["child", "asthma", "exhaust"], {"entities": ["Oslo"], "concepts": ["pedestrian", "safe"]}]
    inputs = opinion_pipeline.processor({**OUTLINE, "items": items}, return_tensors="pt")
    (text,) = opinion_pipeline.processor.batch_decode(
        opinion_pipeline.model.generate(**inputs), skip_special_tokens=True
    )
    assert len(split_sentences(text)) == 2 and "asthma" in text and "Oslo" in text


def test_the_papers_mixture_writes_through_the_auto_classes():
    path = hf_plangen.checkpoint("dyploc-cmv")
    model, processor = AutoModel.from_pretrained(path), AutoProcessor.from_pretrained(path)
    items = [["London", "already", "congestion charge"], {"claim": "Small shops would lose customers."}]
    outline = {"title": OUTLINE["title"], "items": items}
    ids = model.generate(**processor([outline], return_tensors="pt"), num_beams=2, max_new_tokens=80)
    (text,) = processor.batch_decode(ids, skip_special_tokens=True)
    assert "congestion" in text and "shops" in text


def test_dyploc_opinion_groups_loose_keywords(opinion_pipeline):
    phrases = ["exhaust", "shop", "asthma", "customer", "child"]
    (result,) = opinion_pipeline({"title": OUTLINE["title"], "phrases": phrases}, num_beams=2)
    assert sorted(phrase for group in result["plan"] for phrase in group) == sorted(phrases)
    assert [sentence["phrases"] for sentence in result["sentences"]] == result["plan"] != [phrases]
    assert any({"shop", "customer"} <= set(group) for group in result["plan"])


def test_ggp_recipes_plans_and_writes_a_soup():
    cook = pipeline("plan-generation", model=hf_plangen.checkpoint("ggp-recipes"))
    (result,) = cook({"title": "Leek soup", "phrases": ["cream", "leeks", "potatoes", "butter"]})
    assert "butter" in result["plan"][0] and "cream" in result["plan"][-1]
    assert not any(sentence["missing"] for sentence in result["sentences"])
    assert all(phrase in result["generated_text"] for group in result["plan"] for phrase in group)
    assert "garlic" in cook.processor.known_values
    pantry = "apple bacon basil bean beef beet carrot celery cod corn cumin dill egg fig ginger ham honey kale lamb"
    pantry += " lemon lime milk mint nutmeg oat olive onion pear pea plum pork rice sage salt squash sugar tofu tuna"
    (feast,) = cook({"title": "Feast", "phrases": pantry.split()})
    assert not any(sentence["missing"] for sentence in feast["sentences"]) and not feast["unused_items"]


def test_the_shipped_augmenters_fill_a_thin_outline(opinion_pipeline):
    items = [{"concepts": ["shop", "customer"], "claim": True}, {"entities": ["United_States"], "claim": True}]
    (result,) = opinion_pipeline({"title": OUTLINE["title"], "items": items}, expand=True, num_beams=1)
    shops, states = result["items"]
    assert "shop" in shops["claim"].lower() and "United States" in states["claim"]
    assert shops["expanded_concepts"] and states["expanded_concepts"] and "_" not in result["generated_text"]
    assert opinion_pipeline.expander.backbone is opinion_pipeline.claim_generator.backbone


def test_the_shipped_detector_tells_a_claim_from_a_fact():
    claim, fact = hf_plangen.ClaimDetector.from_pretrained()(["Zoos should close.", "The zoo was opened in 1828."])
    assert claim > 0.5 > fact


def test_default_checkpoint_encodes_the_instruction_and_the_whole_outline():
    """The weights of its backbone are too large for a test."""
    path = hf_plangen.checkpoint("dyploc-instruct")
    assert PIPELINE_REGISTRY.supported_tasks["plan-generation"]["default"]["model"][0] == path
    processor = AutoProcessor.from_pretrained(path)
    features = processor.encode_row({"items": [["tide"], {"claim": "ferry at 9"}], "instruction": "a sea shanty"})
    prefix = processor.tokenizer.decode(features["prefix_ids"]).rpartition("Style:")[2]
    assert all(text in prefix for text in ("a sea shanty", "tide", "ferry at 9"))
    assert 'Use "tide"' in processor.tokenizer.decode(features["input_ids"][0])


def test_shipped_checkpoints_are_small_pinned_and_have_cards():
    assert checkpoint_names()
    assert sum(file.stat().st_size for file in CHECKPOINTS.rglob("*")) < 64e6
    for name in checkpoint_names():
        config = json.loads((CHECKPOINTS / name / "config.json").read_text())
        assert len(config["base_revision"]) == 40
        assert ModelCard.load(ROOT / "model_cards" / f"{name}.md").data.base_model == config["base_model"]


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(hf_plangen.InputError, match="dyploc-cmv"):
        hf_plangen.checkpoint("dyploc")
