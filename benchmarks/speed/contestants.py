"""Each function loads and warms up one way to do some work, and returns that work."""

import itertools
import sys
import tempfile
from pathlib import Path

import dense
import torch
from race import Done
from transformers import (
    AutoModel,
    AutoProcessor,
    PrinterCallback,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
    logging,
    pipeline,
)

import hf_plangen
from hf_plangen.content import parse_outline
from hf_plangen.text.ingredients import bare_name
from hf_plangen.training.dyploc import add_lora
from hf_plangen.training.examples import TrainingExamples

sys.path.append(str(Path(__file__).parents[1] / "opinion"))
from prompted import request

logging.set_verbosity_error()
logging.disable_progress_bar()

WARM_UP = {"title": "Towns need trees", "items": [["summer", "hot"], ["shade", "cool"]]}


def _written(tokenizer, texts: list[str], compares: bool = False) -> Done:
    """Only tokens that reach the reader count: no beam, no padding, no prompt and no end token."""
    return Done(sum(map(len, tokenizer(texts, add_special_tokens=False).input_ids)), texts if compares else None)


def _from_checkpoint(device: str):
    path = hf_plangen.checkpoint("dyploc-cmv")
    return AutoModel.from_pretrained(path).to(device), AutoProcessor.from_pretrained(path)


def with_model(rows: list[dict], batch_size: int, device: str, is_dense: bool, **options):
    model, processor = _from_checkpoint(device)

    def write(rows: list[dict]) -> list[str]:
        inputs = processor(rows, return_tensors="pt").to(device)
        ids = dense.generate(model, **inputs, **options) if is_dense else model.generate(**inputs, **options)
        texts = processor.batch_decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        return [text.strip() for text in texts]

    write([WARM_UP])
    batches = [rows[start : start + batch_size] for start in range(0, len(rows), batch_size)]
    return lambda: _written(processor.tokenizer, [text for batch in batches for text in write(batch)], True)


def with_pipeline(name: str, rows: list[dict], device: str, **options):
    options |= {"verify": False, "retry": False}
    write = pipeline("plan-generation", model=hf_plangen.checkpoint(name), device=device, **options)
    write(WARM_UP)
    compares, tokenizer = options.get("selection") == "weighted", write.writer.processor.tokenizer
    return lambda: _written(tokenizer, [result["generated_text"] for (result,) in write(rows)], compares)


def with_one_prompt(rows: list[dict], device: str, dtype: str):
    """The stock pipeline on dyploc-opinion's backbone. Its prompt has no example, which makes it faster."""
    config = hf_plangen.DyplocConfig.from_pretrained(hf_plangen.checkpoint("dyploc-opinion"))
    chat = pipeline("text-generation", config.base_model, revision=config.base_revision, dtype=dtype, device=device)

    def write(row: dict, tokens_an_item: int) -> str:
        limit = tokens_an_item * len(row["items"])
        (reply,) = chat([request(parse_outline(row))], do_sample=False, max_new_tokens=limit)
        return reply["generated_text"][-1]["content"]

    write(WARM_UP, 2)
    return lambda: _written(chat.tokenizer, [write(row, 30) for row in rows])


def _recipes(rows: list[dict]) -> list[dict]:
    return [{"title": row["title"], "phrases": [*map(bare_name, row["ingredients"])]} for row in rows]


def planning(rows: list[dict], device: str, rounds: int, are_new: bool, **options):
    """With `are_new`, each round has rows that the planner has not seen. Otherwise it has seen all their phrases."""
    plan = pipeline("plan-generation", model=hf_plangen.checkpoint("ggp-recipes"), device=device, plan_only=True)
    rows, size = _recipes(rows), len(rows) // rounds
    parts = iter([rows[start * size :][:size] for start in range(rounds)]) if are_new else itertools.repeat(rows[:size])
    plan({"phrases": ["salt", "pepper"]} if are_new else rows[:size])
    return lambda: Done(len(plan(next(parts), **options)))


def realizing(rows: list[dict], device: str, **options):
    """Texts from plans that were made beforehand."""
    options |= {"verify": False, "retry": False, "allow_figures": True}
    write = pipeline("plan-generation", model=hf_plangen.checkpoint("ggp-recipes"), device=device, **options)
    planned = [result for (result,) in write(_recipes(rows), plan_only=True)]
    write(WARM_UP)
    return lambda: Done(len(write(planned)))


class _DenseTrainer(Seq2SeqTrainer):
    def compute_loss(self, model, inputs, **_):
        return dense.loss(model, **inputs)


def training(rows: list[dict], device: str, is_dense: bool, lora_rank: int, bf16: bool = False):
    """One pass over the rows with the stock Trainer, three texts a step, as `hf-plangen train` takes them."""
    model, processor = _from_checkpoint(device)
    options = {"per_device_train_batch_size": 3, "num_train_epochs": 1, "save_strategy": "no", "disable_tqdm": True}
    folder = tempfile.TemporaryDirectory()
    trainer = (_DenseTrainer if is_dense else Seq2SeqTrainer)(
        model=add_lora(model, lora_rank) if lora_rank else model,
        args=Seq2SeqTrainingArguments(folder.name, use_cpu=device == "cpu", bf16=bf16, **options),
        train_dataset=TrainingExamples(rows, processor),
        data_collator=hf_plangen.DyplocCollator(processor, loss_only=True),
    )
    trainer.remove_callback(PrinterCallback)

    def work(folder=folder) -> Done:
        steps = trainer.train().global_step
        if device != "cpu":
            torch.accelerator.synchronize()
        return Done(steps)

    return work
