"""The three augmenters, trained on tiny backbones."""

import copy
import itertools
import json
import runpy
import sys
from pathlib import Path

import pytest
import torch
from samples import OUTLINES, prepared
from transformers import AutoModel, AutoModelForSeq2SeqLM, Seq2SeqTrainingArguments, T5Tokenizer, pipeline

from hf_plangen import ClaimDetector, ClaimGenerator, ConceptExpander, ContentItem, DyplocProcessor, InputError
from hf_plangen.augmentation import claim_generator
from hf_plangen.augmentation.item_model import ItemModel
from hf_plangen.extraction.augmented_items import fill_items, mark_claims
from hf_plangen.training.augmenter_examples import EXAMPLES
from hf_plangen.training.augmenters import AugmenterRecipe, train_augmenter

SHOPS, SHADE = "Small shops lose trade.", "Shade cools a house."
ROWS = [
    prepared("Ban cars", [SHOPS], [{"concepts": ["lose"], "expanded_concepts": ["shop", "trade"], "claim": True}], [0]),
    prepared("Plant", [SHADE], [{"concepts": ["cool"], "expanded_concepts": ["shade", "house"], "claim": True}], [0]),
] * 8
LABELLED = [{"text": SHOPS, "label": "claim"}, {"text": "Owls hunt at night.", "label": "Fact"}] * 4
THIN = [{"title": "Ban cars", "items": [["lose"]]}, {"title": "Plant", "items": [["cool"]]}]
ASKING = [{**outline, "items": [{"concepts": outline["items"][0], "claim": True}]} for outline in THIN]


def train(folder, task, backbone, rows=ROWS, steps=120, **fields):
    options = {"learning_rate": 1e-2, "per_device_train_batch_size": 16, "save_strategy": "no", "use_cpu": True}
    args = Seq2SeqTrainingArguments(str(folder), max_steps=steps, **options)
    train_augmenter(AugmenterRecipe(task, backbone, **{"lora_rank": 0, "dropout": 0.0, **fields}), args, rows)
    return str(folder)


@pytest.fixture(scope="module")
def folders(backbones, tmp_path_factory):
    tasks = {"expander": ConceptExpander.task, "claim_generator": ClaimGenerator.task}
    return {role: train(tmp_path_factory.mktemp(role), task, backbones["bart"]) for role, task in tasks.items()}


@pytest.fixture(scope="module")
def expander(folders):
    return ConceptExpander.from_pretrained(folders["expander"])


@pytest.fixture(scope="module")
def generator(folders):
    return ClaimGenerator.from_pretrained(folders["claim_generator"])


@pytest.fixture(scope="module")
def babbler(backbones, tmp_path_factory):
    """A claim generator that has learned next to nothing, so each draw differs."""
    folder = train(tmp_path_factory.mktemp("babbler"), ClaimGenerator.task, backbones["bart"], steps=1)
    return ClaimGenerator.from_pretrained(folder)


@pytest.fixture(scope="module")
def writer(backbones, folders):
    return pipeline("plan-generation", model=backbones["llama"], device="cpu", num_beams=1, retry=False, **folders)


def claims(outlines):
    return [[item.claim for item in outline.items] for outline in outlines]


def test_the_expander_and_the_generator_learn_their_rows(expander, generator):
    predicted = [set(outline.items[0].expanded_concepts) for outline in expander(THIN)]
    assert predicted == [{"shop", "trade"}, {"shade", "house"}]
    assert claims(generator(ASKING)) == [[SHOPS], [SHADE]]


def test_t5_is_a_backbone_too(backbones, tmp_path):
    T5Tokenizer.from_pretrained(backbones["t5"], extra_special_tokens=["<sentinel>"]).save_pretrained(tmp_path / "t5")
    AutoModelForSeq2SeqLM.from_pretrained(backbones["t5"]).save_pretrained(tmp_path / "t5")
    expander = ConceptExpander.from_pretrained(train(tmp_path / "run", ConceptExpander.task, str(tmp_path / "t5")))
    assert set(expander(THIN)[0].items[0].expanded_concepts) == {"shop", "trade"}


def test_the_example_script_trains_a_checkpoint_further(folders, tmp_path, monkeypatch):
    (tmp_path / "rows.json").write_text(json.dumps(ROWS))
    options = f"--task claim-generator --train_file {tmp_path / 'rows.json'} --backbone {folders['claim_generator']}"
    options += f" --output_dir {tmp_path / 'run'} --max_steps 1 --use_cpu"
    monkeypatch.setattr(sys, "argv", ["train_augmenter.py", *options.split()])
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / "train_augmenter.py"), run_name="__main__")
    assert claims(ClaimGenerator.from_pretrained(tmp_path / "run")(ASKING)) == [[SHOPS], [SHADE]]


def test_the_expander_adds_nothing_that_an_item_has(expander, monkeypatch):
    said = ["shops", "London", "charge", "suffered", "bus", "buses", "two", "40", "", "things"]
    said += ["toll", "jam", "cut sho"]
    monkeypatch.setattr(ItemModel, "_generate", lambda self, sources, *_: [self.format.target(said)] * len(sources))
    item = {"entities": ["London"], "concepts": ["congestion charge"], "expanded_concepts": ["shop"]}
    (outline,) = expander([{"items": [{**item, "claim": "We suffer."}, {"text": "Kept as it is."}]}], count=5)
    assert outline.items[0].expanded_concepts == ["shop", "bus", "toll", "jam"]
    assert outline.items[0].phrases == ["London", "congestion charge"]
    assert outline.items[1] == ContentItem(text="Kept as it is.")


def test_a_draft_depends_on_the_seed_and_its_own_item_alone(babbler, monkeypatch):
    monkeypatch.setattr(claim_generator, "_is_sound", lambda *_: True)
    items = [{"claim": True}, {"claim": True}, {"concepts": ["owl", "hunt"], "claim": True}, {"claim": "Mine."}]
    outline, state = {"title": "Ban cars", "items": items}, torch.get_rng_state()
    (first,) = claims(babbler([outline]))
    assert torch.get_rng_state().equal(state)
    assert len(set(first)) == 4 and first[3] == "Mine."
    assert claims(babbler([*ASKING, outline, outline]))[2:] == [first, first]
    reordered = {**outline, "items": [{"concepts": ["hunt", "owl"], "claim": True}]}
    assert claims(babbler([reordered])) == [first[2:3]]
    hinted = [{"expanded_concepts": [word], "claim": True} for word in ("owl", "shop")]
    forward, backward = claims(babbler([{"items": hinted}, {"items": hinted[::-1]}]))
    assert forward == backward[::-1]
    assert claims(babbler([outline], seed=1))[0][:3] != first[:3]
    assert claims(babbler([outline], seed=None)) != claims(babbler([outline], seed=None))


def test_draws_follow_the_nucleus(generator):
    config = copy.deepcopy(generator.generation_config)
    config.update(top_p=0.7, temperature=1.0)
    scores = torch.tensor([0.06, 0.6, 0.2, 0.14]).log().expand(2000, -1)
    shares = claim_generator._OwnDraws(list(range(2000)), config)(None, scores).exp().mean(0)
    assert shares.tolist() == pytest.approx([0, 0.75, 0.25, 0], abs=0.03) and not shares[[0, 3]].any()


def test_a_draft_brings_no_figure_and_no_name(generator, monkeypatch):
    def drafted(*draws, entities=("Lee",)):
        texts = itertools.cycle(draws)
        monkeypatch.setattr(ItemModel, "_generate", lambda self, *_: [self.format.target([next(texts)])])
        items = [{"entities": list(entities), "claim": True}, ["Obama"]]
        return generator([{"title": "Ban cars", "items": items}])[0].items[0]

    good = drafted("Cars kill 40 people.", "Cut short by", "So Lee rides a bus. More.")
    assert good.claim == "So Lee rides a bus."
    with pytest.warns(UserWarning, match=r"items\[0\]: claim: expected a sound draft"):
        assert drafted("Both Lee and Obama own cars.") == ContentItem(entities=["Lee"])
    with pytest.raises(InputError, match=r"items\[0\]: claim: expected a sound draft"):
        drafted("40", entities=())


def test_adapters_share_one_backbone_and_equal_their_merged_models(backbones, tmp_path, monkeypatch):
    monkeypatch.setattr(claim_generator, "_is_sound", lambda *_: True)
    kinds = (ConceptExpander, ClaimGenerator)
    options = {"lora_rank": 4, "save_adapter": True}
    for kind in kinds:
        train(tmp_path / kind.task, kind.task, backbones["bart"], **options)
        path = tmp_path / kind.task / "config.json"  # each has a copy of the local backbone, so name the original
        path.write_text(json.dumps(json.loads(path.read_text()) | {"base_model": backbones["bart"]}))
    shared = [kind.from_pretrained(tmp_path / kind.task) for kind in kinds]
    assert shared[0].backbone is shared[1].backbone
    for _ in range(2):  # in turns
        for kind, model in zip(kinds, shared, strict=True):
            model.save_pretrained(tmp_path / "whole")
            whole = kind.from_pretrained(tmp_path / "whole")
            assert whole.backbone is not model.backbone
            assert model(ASKING, precision="fp32") == whole(ASKING, precision="fp32")
    assert AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "whole").generation_config.top_p == 0.9


def test_a_model_for_another_task_is_refused(folders, backbones, tiny_encoder):
    with pytest.raises(InputError, match="expected a claim-generator of format 1, found a concept-expander"):
        ClaimGenerator.from_pretrained(folders["expander"])
    with pytest.raises(InputError, match="found a bart model"):
        ConceptExpander.from_pretrained(backbones["bart"])
    with pytest.raises(InputError, match="missing"):
        ClaimDetector.from_pretrained(tiny_encoder)


@pytest.mark.parametrize("save_adapter", [False, True])
def test_the_detector_learns_and_marks_claims(tiny_encoder, tmp_path, save_adapter):
    folder = train(tmp_path / "run", ClaimDetector.task, tiny_encoder, LABELLED, lora_rank=4, save_adapter=save_adapter)
    detector = ClaimDetector.from_pretrained(folder)
    claim, fact, _ = detector([SHOPS, "Owls hunt at night.", "So long. " * 900])
    assert claim > 0.9 > 0.1 > fact and detector([]) == []
    row = prepared(None, ["Owls hunt at night.", SHOPS], [{"concepts": ["shop"]}, {"concepts": ["owl"]}], [1, 0])
    mark_claims([row], detector)
    assert row["items"] == [{"concepts": ["shop"], "claim": True}, {"concepts": ["owl"]}]
    detector.save_pretrained(tmp_path / "whole")
    (verdict,) = pipeline("text-classification", str(tmp_path / "whole"))(SHOPS)
    assert verdict == {"label": "claim", "score": pytest.approx(claim, abs=1e-4)}


def test_filled_rows_hold_predictions_and_not_the_answer(expander, generator):
    row = prepared("Plant", ["An owl is cool."], [{"expanded_concepts": ["cool", "owl"], "claim": True}], [0])
    fill_items([row], ["row"], generator, expander)
    (item,) = row["items"]
    assert (item["concepts"], set(item["expanded_concepts"]) & {"owl"}, item["claim"]) == (["cool"], set(), SHADE)


def test_only_clean_marked_claims_train_the_generator(generator):
    sentences = [SHOPS, "Owls hunt at night.", "Fares rose by 3.5 percent.", "Do small shops lose trade?"]
    items = [{"concepts": ["shop"], "claim": index != 1} for index in range(4)]
    tokenizer, rows = generator.backbone.tokenizer, [prepared("Ban cars", sentences, items, range(4))]
    examples = EXAMPLES[ClaimGenerator.task](rows, tokenizer, generator.config, 0)
    assert [generator.format.texts(example["labels"]) for example in examples] == [[SHOPS]]
    with pytest.raises(InputError, match="expected an item with expanded_concepts"):
        EXAMPLES[ConceptExpander.task](rows, tokenizer, generator.config, 0)


def test_the_pipeline_writes_from_augmented_items(writer):
    (result,) = writer(THIN[0], expand=True)
    assert set(result["items"][0]["expanded_concepts"]) == {"shop", "trade"}
    assert result["sentences"][0]["phrases"] == ["lose"] and set(result["sentences"][0]["missing"]) <= {"lose"}
    assert writer(result) == [result] != writer(THIN[0])
    (drafted,) = writer(ASKING[0])
    assert drafted["items"] == [{"concepts": ["lose"], "claim": SHOPS, "drafted_claim": SHOPS}]
    assert writer(drafted) == [drafted]
    assert writer([THIN[0], ASKING[0]])[1] == [drafted]


def test_a_planners_groups_are_expanded_and_its_items_get_claims(overfitted_ggp, folders):
    cook = pipeline("plan-generation", model=overfitted_ggp, device="cpu", plan_only=True, **folders)
    (result,) = cook({"title": "Plant", "phrases": ["cool"]}, expand=True)
    assert result["plan"] == [["cool"]] and set(result["items"][0]["expanded_concepts"]) == {"shade", "house"}
    (result,) = cook({"title": "Plant", "items": [{"claim": True}, ["leek"]]})
    assert isinstance(result["items"][0]["claim"], str) and sorted(result["order"]) == [0, 1]


def test_augmenters_load_on_first_use(backbones):
    write = pipeline("plan-generation", model=backbones["llama"], device="cpu", num_beams=1)
    write(OUTLINES[2])
    assert not {"expander", "claim_generator"} & vars(write).keys()


def test_a_saved_pipeline_keeps_its_own_augmenters(writer, tmp_path):
    writer.save_pretrained(tmp_path / "first")
    assert json.loads((tmp_path / "first" / "config.json").read_text())["expander"] == "expander"
    AutoModel.from_pretrained(tmp_path / "first").save_pretrained(tmp_path / "second")
    writer.processor.save_pretrained(str(tmp_path / "second"))
    again = pipeline("plan-generation", model=str(tmp_path / "second"), device="cpu", num_beams=1)
    assert again(ASKING[1], expand=True)[0]["items"] == writer(ASKING[1], expand=True)[0]["items"]


def test_a_request_for_a_claim_needs_a_subject_and_a_generator(writer, backbones):
    with pytest.raises(InputError, match=r"items\[0\].claim: expected something to draft it from"):
        writer({"items": [{"claim": True}]})
    with pytest.raises(InputError, match="expected a sentence or true, found 1"):
        writer({"items": [{"claim": 1}]})
    processor = DyplocProcessor.from_backbone(backbones["bart"])
    assert processor(ASKING) == processor(THIN)
    with pytest.raises(InputError, match="found only a request for a claim"):
        processor({"title": "Ban cars", "items": [{"claim": True}]})
