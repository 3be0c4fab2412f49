import json
import subprocess
import sys
from pathlib import Path

import pytest
import several_processes
import torch
from datasets import load_dataset
from safetensors.torch import load_file
from samples import RECIPES, ROWS
from torch.testing import assert_close
from transformers import Seq2SeqTrainer, Seq2SeqTrainingArguments

from hf_plangen import (
    DyplocCollator,
    DyplocForConditionalGeneration,
    DyplocProcessor,
    GGPCollator,
    GGPPlannerModel,
    GGPProcessor,
)
from hf_plangen.content import parse_outline
from hf_plangen.corpora.outputs import write_rows


def test_two_processes_give_one_processs_weights_and_predictions(backbones, tiny_encoder, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launch += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", several_processes.__file__]
    done = subprocess.run([*launch, tmp_path / "two", backbones["bart"], tiny_encoder], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
    several_processes.run(tmp_path / "one", backbones["bart"], tiny_encoder)
    for name in ("dyploc", "ggp", "ggp/realizer"):
        one, two = (load_file(tmp_path / run / name / "model.safetensors") for run in ("one", "two"))
        assert_close(two, one, atol=2e-5, rtol=1e-3)
    for name in ("dyploc", "ggp"):
        one, two = (json.loads(Path(tmp_path, run, f"{name}.json").read_text()) for run in ("one", "two"))
        assert two == one and len(one) == 5


@pytest.fixture(params=["bart", "llama", "ggp"])
def train(request, backbones, tiny_encoder, tmp_path):
    if request.param == "ggp":
        rows, collator = RECIPES, GGPCollator
        processor = GGPProcessor.from_backbone(tiny_encoder).fit_graph(row["gold_plan"] for row in rows)
    else:
        rows = [row | {"items": parse_outline(row).model_dump()["items"]} for row in ROWS]  # Arrow needs one type
        collator, processor = DyplocCollator, DyplocProcessor.from_backbone(backbones[request.param])
    write_rows(rows, tmp_path / "rows.jsonl")

    def train(streaming=False, **options):
        torch.manual_seed(0)
        if request.param == "ggp":
            model = GGPPlannerModel.from_backbone(tiny_encoder, hidden_size=16, dropout=0.0, graph_dropout=0.0)
            for module in model.modules():
                module.p = 0.0 if isinstance(module, torch.nn.Dropout) else None
        else:
            model = DyplocForConditionalGeneration.from_backbone(backbones[request.param])
        data = load_dataset(
            "json", data_files=str(tmp_path / "rows.jsonl"), split="train", streaming=streaming, cache_dir=tmp_path
        )
        data = data.map(lambda batch: processor(batch, with_labels=True), batched=True)
        shared = {"max_steps": 2, "optim": "sgd", "learning_rate": 0.1, "save_strategy": "no", "use_cpu": True}
        args = Seq2SeqTrainingArguments(tmp_path, per_device_train_batch_size=3, **shared, **options)
        loss = Seq2SeqTrainer(model, args, train_dataset=data, data_collator=collator(processor)).train().training_loss
        return model, loss

    return train


def test_streaming_checkpointing_and_mixed_precision_train_the_same_model(train):
    model, loss = train()
    assert_close(train(streaming=True)[0].state_dict(), model.state_dict(), atol=1e-5, rtol=1e-3)
    checkpointed, _ = train(activation_checkpointing=True)
    assert checkpointed.is_activation_checkpointing
    assert_close(checkpointed.state_dict(), model.state_dict(), atol=1e-5, rtol=1e-3)
    assert loss != train(bf16=True)[1] == pytest.approx(loss, rel=0.03)
