import json
import shutil
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import ANY

import pytest
from datasets import Dataset
from huggingface_hub import HfApi, ModelCard
from huggingface_hub.utils import filter_repo_objects
from samples import NO_CHECKS, NO_STEERING, PHRASE_SETS, RECIPES
from transformers import AutoModel, Seq2SeqTrainingArguments, pipeline

from hf_plangen import ContentItem, DyplocProcessor, InputError, Outline
from hf_plangen.realization import group_writer
from hf_plangen.result import build_result
from hf_plangen.training.ggp import GGPRecipe, train_ggp

AS_LEARNED = {**NO_STEERING, "num_beams": 1, "plan_options": {"reuse_penalty": 0.0}}
SOUP = PHRASE_SETS[0]


@pytest.fixture(scope="module")
def cook(overfitted_ggp):
    return pipeline("plan-generation", model=overfitted_ggp, device="cpu", **AS_LEARNED, **NO_CHECKS)


def test_it_plans_writes_and_traces_what_it_has_learned(cook):
    results = [result for (result,) in cook(PHRASE_SETS)]
    assert [(result["plan"], result["generated_text"]) for result in results] == [
        (row["gold_plan"], row["text"]) for row in RECIPES
    ]
    soup, _, mug = results
    assert json.loads(json.dumps(soup)) == soup and soup["order"] == [0, 1, 2] and soup["unused_items"] == []
    assert [(sentence["item"], sentence["phrases"]) for sentence in soup["sentences"]] == [
        (0, []),
        (0, ["butter", "leek"]),
        (0, []),
        (1, ["potato"]),
        (2, ["cream", "butter"]),
    ]
    assert all(soup["generated_text"][s["start"] : s["end"]] == s["text"] for s in soup["sentences"])
    assert (mug["sentences"][0]["phrases"], mug["sentences"][0]["missing"]) == (["300 ml", "red"], [])


def test_every_form_of_one_input_gives_one_result(cook):
    expected = cook(SOUP)
    assert cook(expected[0]) == cook(RECIPES[0]) == cook({**SOUP, "plan": RECIPES[0]["gold_plan"]}) == expected
    assert cook({**SOUP, "phrases": SOUP["phrases"][::-1] * 2}) == expected
    assert list(cook(Dataset.from_list(PHRASE_SETS))) == [cook(row) for row in PHRASE_SETS]
    assert cook({"title": "Mug", "phrases": {"colour": "red", "size": "300 ml"}}) == cook(PHRASE_SETS[2])


@pytest.fixture
def terse(monkeypatch):
    """A tiny model rambles on any plan that it has not learned."""
    for limit in ("_MAX_TRIES", "_MAX_GROUP_SENTENCES"):
        monkeypatch.setattr(group_writer, limit, 0)


def test_a_users_plan_is_followed_and_nothing_leaves_it_silently(cook, terse):
    row = {**SOUP, "plan": [["potato"], ["leek", "butter"]]}
    with pytest.raises(InputError, match=r"no place for \['cream'\]"):
        cook(row)
    (result,) = cook(row, cover_all=False)
    assert result["plan"] == row["plan"] and result["items"][2] == {"concepts": ["cream"]}
    assert result["unused_items"] == [2]


def test_a_plan_alone_needs_no_realizer(overfitted_ggp, cook):
    planner = pipeline("plan-generation", model=overfitted_ggp, **AS_LEARNED)
    (result,) = planner(SOUP, plan_only=True)
    assert result == {**cook(SOUP)[0], "generated_text": "", "sentences": [], "checksum": ANY}
    assert "writer" not in vars(planner)
    assert cook(result) == cook(SOUP)


def test_several_results_have_distinct_plans_with_scores_and_attention(cook):
    results = cook(SOUP, num_return_sequences=3, plan_only=True, return_plan_scores=True, return_graph_attention=True)
    assert len({repr(result["plan"]) for result in results}) == 3
    assert results[0]["planner_score"] > results[1]["planner_score"] > results[2]["planner_score"]
    attention = results[0]["graph_attention"]
    assert attention["phrases"] == SOUP["phrases"] and [*map(sum, attention["weights"])] == pytest.approx([1] * 4)
    wordings = cook({"phrases": ["jam"]}, num_return_sequences=2, max_new_tokens=30)
    assert [result["plan"] for result in wordings] == [[["jam"]]] * 2 and wordings[0] != wordings[1]


def test_the_planner_orders_items_for_its_realizer(cook):
    items = [["cream"], ["potato"], {"text": "Fry <s> leeks. Twice.", "concepts": ["leek", "butter"]}]
    (result,) = cook({"title": "Leek soup", "items": items}, max_new_tokens=200)
    assert result["order"] == [2, 1, 0] and result["sentences"][0]["text"] == items[2]["text"]
    assert cook({"title": "Leek soup", "items": items}, order=[0, None], plan_only=True)[0]["order"] == [0, 2, 1]
    assert (
        len({repr(result["order"]) for result in cook({"items": items}, plan_only=True, num_return_sequences=4)}) == 4
    )


def test_a_plan_longer_than_the_realizers_context_is_written_whole(cook, terse):
    plan = [[f"{word} {number}"] for number in range(14) for word in ("jam", "leek", "butter")]
    (result,) = cook({"plan": plan}, missing_penalty=0.0)
    assert result["plan"] == plan and len(cook.writer.processor.encode_text(result["generated_text"])) > 256


def test_groups_stream_as_they_are_finished(cook):
    seen = []
    (result,) = cook(SOUP, on_sentence=seen.append)
    assert [len(partial["sentences"]) for partial in seen] == [3, 4, 5] and seen[-1] == result
    (cut,) = cook(SOUP, max_new_tokens=3)
    assert cut["unused_items"] == [1, 2]


def test_known_values_that_the_input_lacks_are_invented(cook):
    (result,) = cook({"items": [{"text": "The red mug holds jams and tea.", "concepts": ["colour#blue"]}]})
    assert result["sentences"][0]["invented"] == []  # a kept sentence is input
    (result,) = cook({"title": "Toast", "plan": [["bread"], ["jam"]]})
    assert result["sentences"][-1]["text"] == "Spread jam on butter."
    assert result["sentences"][-1]["invented"] == ["butter"]


def test_a_phrase_that_texts_say_unasked_is_no_fact(cook):
    processor = type(cook.processor)(cook.processor.tokenizer).fit_graph([[["water", "jam", "colour#red"]]])
    processor.fit_everyday([{"phrases": ["jam"], "text": "Thin red jam with water."}])
    assert processor.known_values == {"jam", "red"}


def test_a_wrong_unit_is_a_missing_value():
    outline = Outline(items=[ContentItem(concepts=["memory#512 MB", "colour#red"])])
    text = "It is small. It is red. It has 512 Mb."
    result = build_result(outline, text, [((0, len(text)), 0)], by_group=True)
    assert [sentence["missing"] for sentence in result["sentences"]] == [[], ["512 MB"], []]
    cube = Outline(items=[ContentItem(concepts=["width#5 cm", "depth#5 cm"])])
    for text, missing in (("It is 5 cm wide.", ["5 cm"]), ("It is 5 cm by 5 cm.", [])):
        assert build_result(cube, text, [((0, len(text)), 0)])["sentences"][0]["missing"] == missing


def test_an_input_number_under_a_new_unit_is_invented():
    outline = Outline(items=[ContentItem(concepts=["volume#28 litres", "seats#6"])])
    text = "A 28-litre bag seats 6 easily for 28 days, or 9 weeks."
    assert build_result(outline, text, [((0, len(text)), 0)])["sentences"][0]["invented"] == ["28 days", "9 weeks"]


def test_a_prompt_keeps_a_key_with_its_value(backbones):
    processor = DyplocProcessor.from_backbone(backbones["gpt2"])
    features = processor.encode_row({"items": [["width#9 cm", "depth#4 cm", "part#SKU#12"]]})
    assert "depth: 4 cm, part: SKU#12, width: 9 cm" in processor.decode_text(features["input_ids"][0])
    _, item = processor.decode_item(features["content_ids"][0])
    assert (item.phrases, item.expanded_concepts) == (["4 cm", "SKU#12", "9 cm"], ["depth", "part", "width"])


@pytest.mark.parametrize("main", ["planner", "writer"])
def test_a_language_model_realizes_groups_and_every_part_is_saved(main, overfitted_ggp, backbones, tmp_path):
    planner, writer = (str(shutil.copytree(old, tmp_path / old[-4:])) for old in (overfitted_ggp, backbones["llama"]))
    parts = {"model": planner, "realizer": writer} if main == "planner" else {"model": writer, "planner": planner}
    options = {**AS_LEARNED, "base_length": 1}
    write = pipeline("plan-generation", **parts, **options)
    (result,) = write(PHRASE_SETS[1])
    assert result["plan"] == RECIPES[1]["gold_plan"] and [s["item"] for s in result["sentences"]] == [0, 1]
    write.save_pretrained(tmp_path / "whole")
    shutil.rmtree(planner), shutil.rmtree(writer)
    assert pipeline("plan-generation", model=str(tmp_path / "whole"), **options)(PHRASE_SETS[1]) == [result]


def test_saving_the_pipeline_or_the_planner_keeps_the_realizer(cook, tmp_path):
    cook.save_pretrained(tmp_path / "pipeline")
    for part in (cook.model, cook.processor):
        part.save_pretrained(tmp_path / "planner")
    for name in ("pipeline", "planner"):
        assert pipeline("plan-generation", model=str(tmp_path / name), **AS_LEARNED, **NO_CHECKS)(SOUP) == cook(SOUP)


@pytest.mark.parametrize("pushes", ["pipeline", "planner", "save"])
def test_a_push_takes_every_part_and_the_graph(cook, pushes, monkeypatch, tmp_path):
    uploaded = set()

    def upload_folder(api, folder_path, allow_patterns, **options):
        files = [str(file.relative_to(folder_path)) for file in Path(folder_path).rglob("*")]
        uploaded.update(filter_repo_objects(files, allow_patterns=allow_patterns))

    def create_commit(api, operations, **options):
        uploaded.update(operation.path_in_repo for operation in operations)

    monkeypatch.setattr(HfApi, "upload_folder", upload_folder)
    monkeypatch.setattr(HfApi, "create_commit", create_commit)
    monkeypatch.setattr(HfApi, "create_repo", lambda api, repo_id, **options: SimpleNamespace(repo_id=repo_id))
    monkeypatch.setattr(ModelCard, "load", lambda *args, **options: ModelCard(""))
    if pushes == "save":
        cook.save_pretrained(tmp_path, push_to_hub=True, repo_id="me/cook")
    for part in {"pipeline": [cook], "planner": [cook.model, cook.processor], "save": []}[pushes]:
        part.push_to_hub("me/cook")
    assert {"model.safetensors", "corpus_graph.safetensors", "realizer/model.safetensors"} <= uploaded


def test_an_adapter_checkpoint_equals_the_whole_one_and_resumes(backbones, tiny_encoder, tmp_path):
    def train(name, **fields):
        recipe = GGPRecipe(encoder=tiny_encoder, realizer=backbones["bart"], hidden_size=32, lora_rank=2, **fields)
        args = Seq2SeqTrainingArguments(tmp_path / name, max_steps=2, save_steps=1, learning_rate=1e-2, use_cpu=True)
        train_ggp(recipe, args, RECIPES, RECIPES)
        write = pipeline("plan-generation", model=str(tmp_path / name))
        return write.model.state_dict() | write.writer.model.backbone.state_dict()

    whole = train("run")
    assert all(weight.equal(whole[name]) for name, weight in train("run", resume=True).items())
    small = train("small", save_adapter=True)
    assert small.keys() == whole.keys() and not list((tmp_path / "small").glob("model.safetensors"))
    assert all(weight.allclose(whole[name], atol=2e-3) for name, weight in small.items())


def test_a_missing_or_unfit_part_is_explained(cook, overfitted_ggp, backbones):
    with pytest.raises(InputError, match="no planner"):
        pipeline("plan-generation", model=backbones["gpt2"])(SOUP)
    with pytest.raises(InputError, match="trained on plans"):
        pipeline("plan-generation", model=overfitted_ggp, realizer=backbones["bart"])
    with pytest.raises(InputError, match="realizer: expected a folder, a Hub id or one of .*dyploc-cmv"):
        pipeline("plan-generation", model=overfitted_ggp, realizer="dyploc")
    with pytest.raises(InputError, match="planner alone"):
        pipeline(
            "plan-generation", model=AutoModel.from_pretrained(overfitted_ggp, realizer=None), processor=cook.processor
        )(SOUP)
    for options in ({"selection": "greedy"}, {"order": [0, None]}, {"max_uses": 1}):
        with pytest.raises(InputError, match=next(iter(options))):
            cook(SOUP, **options)


def test_a_realizer_leaves_a_later_groups_attribute_to_that_group(overfitted_ggp):
    write = pipeline("plan-generation", model=overfitted_ggp, **NO_CHECKS)

    def says_it_early(**options):
        (result,) = write({"title": "Mug", "plan": [["size#300 ml"], ["colour#red"]]}, **options)
        return any("red" in sentence["text"] for sentence in result["sentences"] if sentence["item"] == 0)

    assert says_it_early(repeat_penalty=0.0)  # it has learned the two in one sentence
    assert not says_it_early(repeat_penalty=50.0)
