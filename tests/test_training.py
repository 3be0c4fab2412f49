import json
import random
import runpy
import shutil
import sys
from pathlib import Path

import pytest
import torch
from peft import LoraConfig, get_peft_model
from samples import OUTLINES, ROWS, content, prepared, token_level_rows
from torch.testing import assert_close
from transformers import AutoModel, Seq2SeqTrainer, Seq2SeqTrainingArguments, pipeline

from hf_plangen import ContentItem, DyplocCollator, DyplocForConditionalGeneration, InputError
from hf_plangen.text import missing_phrases
from hf_plangen.training.dyploc import DyplocRecipe, train_dyploc
from hf_plangen.training.examples import TrainingExamples
from hf_plangen.training.noise import SHORT_ITEMS, ItemNoise
from hf_plangen.training.runs import stage_summaries


def arguments(folder, **options):
    return Seq2SeqTrainingArguments(output_dir=str(folder), use_cpu=True, disable_tqdm=True, **options)


def test_gradient_accumulation_changes_nothing(model, processor, tmp_path):
    start = {name: weight.clone() for name, weight in model.state_dict().items()}
    examples = [processor.encode_row(row, with_labels=True) for row in ROWS]
    results = []
    for size, steps in ((3, 1), (1, 3)):
        model.load_state_dict(start)
        options = {"per_device_train_batch_size": size, "gradient_accumulation_steps": steps, "max_grad_norm": 0}
        args = arguments(tmp_path, max_steps=1, optim="sgd", learning_rate=0.1, save_strategy="no", **options)
        Seq2SeqTrainer(model, args, train_dataset=examples, data_collator=DyplocCollator(processor)).train()
        results.append({name: weight - start[name] for name, weight in model.state_dict().items()})
    assert results[0]["plan_scorer.dense.weight"].abs().max() > 1e-3
    assert_close(*results, atol=1e-5, rtol=1e-3)


def test_the_stock_trainer_evaluates_and_predicts(overfitted, processor, tmp_path):
    model, collator = AutoModel.from_pretrained(overfitted), DyplocCollator(processor)
    rows = token_level_rows(model)
    examples = [processor.encode_row(row, with_labels=True) for row in rows]
    args = arguments(tmp_path, predict_with_generate=True, per_device_eval_batch_size=1)
    trainer = Seq2SeqTrainer(model, args, data_collator=collator, processing_class=processor)
    output = trainer.predict(examples[::-1])  # the longest last, after Trainer has edited the generation config
    assert output.metrics["test_loss"] < 0.2
    assert processor.batch_decode(output.predictions, skip_special_tokens=True) == [row["text"] for row in rows[::-1]]

    args.predict_with_generate = False
    assert not trainer.predict(examples).predictions  # no logits are piled up


def test_pefts_seq2seq_wrapper_trains_and_generates(model, processor):
    inputs = processor(OUTLINES, return_tensors="pt")
    expected = model.generate(**inputs, max_new_tokens=5)
    wrapped = get_peft_model(model, LoraConfig(task_type="SEQ_2_SEQ_LM", target_modules=["q", "q_proj", "c_attn"]))
    assert wrapped(**processor(ROWS, with_labels=True, return_tensors="pt")).loss.requires_grad
    assert wrapped.generate(**inputs, max_new_tokens=5).equal(expected)


@pytest.mark.parametrize("lora_rank", [0, 2])
def test_a_resumed_run_ends_with_the_same_weights(backbones, tmp_path, lora_rank):
    def run(**recipe):
        recipe = DyplocRecipe(backbones["bart"], lora_rank, sentence_steps=2, sentence_batch_size=2, **recipe)
        args = arguments(tmp_path, max_steps=6, save_steps=1, learning_rate=3e-3, per_device_train_batch_size=2)
        train_dyploc(recipe, args, ROWS)
        return {name: weight.clone() for name, weight in AutoModel.from_pretrained(tmp_path).state_dict().items()}

    expected = run()
    with pytest.raises(InputError, match="--resume"):
        run()
    (tmp_path / "model.safetensors").unlink()
    for step in (4, 5, 6):
        shutil.rmtree(tmp_path / "stages" / "texts" / f"checkpoint-{step}")
    assert_close(run(resume=True), expected)
    assert_close(run(resume=True), expected)  # a finished run takes no further step
    shutil.rmtree(tmp_path / "stages" / "texts")
    assert_close(run(resume=True), expected)  # nor does a finished stage


def test_resuming_never_overwrites_another_model(backbones, tmp_path):
    args = arguments(tmp_path, max_steps=1)
    train_dyploc(DyplocRecipe(backbones["bart"]), args, ROWS)
    with pytest.raises(InputError, match="expected backbone to be"):
        train_dyploc(DyplocRecipe(backbones["t5"], resume=True), args, ROWS)
    shutil.rmtree(tmp_path / "stages")
    with pytest.raises(InputError, match="found other files"):
        train_dyploc(DyplocRecipe(backbones["bart"], resume=True), args, ROWS)


def test_training_stops_early_and_keeps_the_best_weights(backbones, tmp_path):
    unlike = [prepared("Zzz", ["Qqq xx qqq xx qqq xx qqq."], [["zzz"]], [0])]
    recipe = DyplocRecipe(backbones["bart"], lora_rank=0, patience=2)
    train_dyploc(recipe, arguments(tmp_path, max_steps=200, save_steps=5, learning_rate=1e-2), ROWS, unlike)
    last = max((tmp_path / "stages" / "texts").glob("checkpoint-*"), key=lambda path: int(path.name.split("-")[1]))
    state = json.loads((last / "trainer_state.json").read_text())
    assert state["best_global_step"] < state["global_step"] < 200
    best = AutoModel.from_pretrained(state["best_model_checkpoint"])
    assert_close(AutoModel.from_pretrained(tmp_path).state_dict(), best.state_dict())
    summary = stage_summaries(tmp_path)["texts"]
    assert summary["steps"] == 5 * len(summary["validation_losses"]) == state["global_step"]
    recipe.resume = True  # a run that has stopped early stays stopped
    train_dyploc(recipe, arguments(tmp_path, max_steps=200, save_steps=5, learning_rate=1e-2), ROWS, unlike)
    assert stage_summaries(tmp_path)["texts"] == summary


def test_the_example_script_trains_the_scorer_and_saves_an_adapter(backbone, tmp_path, monkeypatch):
    data = tmp_path / "train.jsonl"
    data.write_text("\n".join(map(json.dumps, ROWS)))
    options = f"--train_file {data} --validation_file {data} --backbone {backbone} --output_dir {tmp_path / 'model'}"
    options += " --max_steps 4 --save_steps 2 --learning_rate 1e-2 --save_adapter --dropout 0 --use_cpu --seed 3"
    monkeypatch.setattr(sys, "argv", ["train_dyploc.py", *options.split()])
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / "train_dyploc.py"), run_name="__main__")
    write = pipeline("plan-generation", model=str(tmp_path / "model"))
    assert sorted(write(OUTLINES[1], num_beams=1)[0]["order"]) == [0, 1]
    torch.manual_seed(3)
    untrained = DyplocForConditionalGeneration.from_backbone(backbone).plan_scorer.dense.weight
    assert 1e-3 < (write.model.plan_scorer.dense.weight - untrained).abs().max() < 0.05
    further = Seq2SeqTrainingArguments(str(tmp_path / "further"), max_steps=2, learning_rate=1e-4, use_cpu=True)
    train_dyploc(DyplocRecipe(backbone=str(tmp_path / "model"), save_adapter=True), further, ROWS)
    assert json.loads((tmp_path / "further" / "config.json").read_text())["base_model"] == "./backbone"
    pairs = zip(AutoModel.from_pretrained(tmp_path / "further").parameters(), write.model.parameters(), strict=True)
    assert 0 < max((new - old).abs().max() for new, old in pairs) < 2e-3


def test_window_ends_at_a_sentence_and_keeps_its_items(processor):
    examples = TrainingExamples(ROWS, processor, max_items=2)
    assert "4 examples from 3 texts; 0 of 6 sentences" in examples.describe()
    assert processor.decode_text(examples[0]["labels"]).strip() == ROWS[0]["text"].removesuffix(
        " Small shops lose trade."
    )
    assert [processor.decode_item(ids)[1].concepts for ids in content(examples[0])] == [
        ["bus", "ride"],
        ["fare", "rise"],
    ]
    assert len(TrainingExamples(ROWS, processor, single_sentences=True)) == 6
    first = len(processor.encode_text("Roots break the old pipes under a street."))
    assert len(TrainingExamples(ROWS[1:2], processor, max_target_tokens=first + 1)[0]["input_ids"]) == 1


def test_noise_is_repeatable_and_new_in_each_epoch(processor):
    examples = TrainingExamples(ROWS, processor, noise=ItemNoise())
    seen = []
    for examples.epoch in (0, 0, 1, 2, 3):
        seen.append(examples[0])
    assert seen[0] == seen[1] and any(example != seen[0] for example in seen[2:])
    assert all(example["labels"] == seen[0]["labels"] for example in seen)


def test_noise_gives_the_kinds_of_item_that_people_type():
    sentence = "Small corner shops in Leeds lose steady trade whenever bus fares rise."
    gold = ContentItem(
        entities=["Leeds"], concepts=["lose", "rise", "steady"], expanded_concepts=["shop", "corner", "bus", "fare"]
    )
    items = [ItemNoise()("Title", [gold], [sentence], random.Random(seed))[1][0] for seed in range(200)]
    assert all(item.phrases and not missing_phrases(item.phrases, sentence) for item in items)
    assert any(item.expanded_concepts for item in items) and any(len(item.phrases) == 2 for item in items)
    assert any("bus fares" in item.concepts for item in items)
    assert 5 < sum(item.claim is not None for item in items) < 40


def test_a_predicted_concept_that_the_sentence_lacks_stays_a_hint():
    item = ContentItem(concepts=["lose"], expanded_concepts=["shop", "owl"])
    items = [ItemNoise()(None, [item], ["Shops lose trade."], random.Random(seed))[1][0] for seed in range(50)]
    assert all("owl" in item.expanded_concepts for item in items) and any("shop" in item.concepts for item in items)


def test_short_items_keep_names_and_leave_connectives_to_the_model():
    sentence = "Furthermore, small shops in Leeds lose trade whenever fares rise."
    gold = ContentItem(entities=["Leeds"], concepts=["furthermore", "lose", "rise"], expanded_concepts=["shop", "fare"])
    items = [SHORT_ITEMS("Title", [gold], [sentence], random.Random(seed))[1][0] for seed in range(200)]
    assert all("Leeds" in item.phrases for item in items)
    assert sum("furthermore" in item.phrases for item in items) < 30 < sum(len(item.phrases) == 2 for item in items)
