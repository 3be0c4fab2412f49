"""Trains both models and predicts, with the same rows in a step however many processes share them."""

import json
import os
import sys
from pathlib import Path

import torch
from samples import RECIPES, ROWS
from transformers import AutoModel, AutoProcessor, Seq2SeqTrainer, Seq2SeqTrainingArguments

from hf_plangen import DyplocCollator, GGPCollator
from hf_plangen.training.dyploc import DyplocRecipe, train_dyploc
from hf_plangen.training.ggp import GGPRecipe, train_ggp


def run(output, backbone, encoder):
    size = 4 // int(os.environ.get("WORLD_SIZE", 1))
    shared = {"per_device_train_batch_size": size, "per_device_eval_batch_size": size, "use_cpu": True}
    shared |= {"max_steps": 3, "optim": "sgd", "learning_rate": 0.1, "save_strategy": "no"}
    planner = {"hidden_size": 16, "planner_batch_size": size, "planner_dropout": 0.0, "planner_learning_rate": 0.1}
    runs = {
        "dyploc": (train_dyploc, DyplocRecipe(backbone), ROWS + ROWS[:1], DyplocCollator),
        "ggp": (
            train_ggp,
            GGPRecipe(encoder, use_graph=False, realizer=backbone, **planner),
            RECIPES + RECIPES[:1],
            GGPCollator,
        ),
    }
    for name, (train, recipe, rows, collator) in runs.items():
        args = Seq2SeqTrainingArguments(
            f"{output}/{name}", predict_with_generate=True, generation_max_length=12, **shared
        )
        train(recipe, args, rows)
        args.distributed_state.wait_for_everyone()
        model, processor = AutoModel.from_pretrained(args.output_dir), AutoProcessor.from_pretrained(args.output_dir)
        features = [processor.encode_row(row, with_labels=True) for row in rows + rows[:1]]
        ids = Seq2SeqTrainer(model, args, data_collator=collator(processor)).predict(features).predictions
        texts = processor.batch_decode(torch.tensor(ids).clamp(min=0), skip_special_tokens=True)
        if args.should_save:
            Path(output, f"{name}.json").write_text(json.dumps(texts[: len(features)]))  # Trainer pads the last batch


if __name__ == "__main__":
    run(*sys.argv[1:])
