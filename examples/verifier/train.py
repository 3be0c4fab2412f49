"""Tune an NLI model to tell whether a sentence states a fact, and save it as an adapter checkpoint.

python examples/verifier/train.py $PARAGRAPHS/train.jsonl.gz --output_dir fact-verifier
"""

import argparse
import random
from collections.abc import Iterator
from pathlib import Path

import torch
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    DataCollatorWithPadding,
    Trainer,
    TrainingArguments,
    set_seed,
)

from hf_plangen.corpora.files import read_rows
from hf_plangen.corpora.paragraphs import parse_content
from hf_plangen.training.runs import save_stock_model, with_lora
from hf_plangen.verification.entailment import build_entailment_pairs
from hf_plangen.verification.literal import format_fact

BACKBONE = "cross-encoder/nli-deberta-v3-small"
BATCH_SIZE = 16
# The targets. A changed role, time or hedge may be neutral or a contradiction, so it is only "not entailment".
ENTAILMENT, NEUTRAL, CONTRADICTION, NOT_ENTAILMENT = range(4)
# For each label, the targets of fact-to-sentence and of sentence-to-fact. None leaves a direction out.
TARGETS = {
    "correct": (ENTAILMENT, ENTAILMENT),
    "addition": (NEUTRAL, None),
    "omission": (None, NEUTRAL),
    "negation": (CONTRADICTION, CONTRADICTION),
}


def read_pairs(paragraph_path: Path, corpus_pair_count: int) -> Iterator[dict]:
    """Yield the labeled pairs beside this script, and a sample of the corpus's own sentences as correct ones."""
    for path in sorted(Path(__file__).parent.glob("data/*.jsonl")):
        yield from (row for _, row in read_rows(path))
    paths = [paragraph_path, *sorted(Path(__file__).parents[1].glob("instruct/data/*.jsonl"))]
    for sources in (paths[:1], paths[1:]):
        pairs = [
            item | {"title": row["title"], "label": "correct"}
            for path in sources
            for _, row in read_rows(path)
            for item in row["items"]
            if item["kind"] != "keywords"
        ]
        yield from random.sample(pairs, corpus_pair_count // 2)


def build_batches(pairs: list[dict], tokenizer) -> list[list[dict]]:
    """Encode each direction that has a target, and batch examples of similar length."""
    examples = []
    for pair in pairs:
        fact = format_fact(parse_content(pair["kind"], pair["content"]))
        directions = build_entailment_pairs(pair["title"], fact, pair["sentence"])
        targets = TARGETS.get(pair["label"], (NOT_ENTAILMENT, NOT_ENTAILMENT))
        for (premise, hypothesis), target in zip(directions, targets, strict=True):
            if target is not None:
                examples.append({**tokenizer(premise, hypothesis), "labels": target})
    examples.sort(key=lambda example: len(example["input_ids"]) + random.uniform(0, 4))
    return [examples[start : start + BATCH_SIZE] for start in range(0, len(examples), BATCH_SIZE)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paragraphs", type=Path)
    parser.add_argument("--output_dir", type=Path, required=True)
    parser.add_argument("--corpus_pair_count", type=int, default=600)
    parser.add_argument("--epochs", type=float, default=2)
    options = parser.parse_args()
    set_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(BACKBONE)
    model = AutoModelForSequenceClassification.from_pretrained(BACKBONE, dtype="float32")
    label_ids = model.config.label2id
    allowed = torch.zeros(4, 3, dtype=torch.bool)  # for each target, the classes that satisfy it
    for target, names in enumerate((["entailment"], ["neutral"], ["contradiction"], ["neutral", "contradiction"])):
        allowed[target, [label_ids[name] for name in names]] = True

    def compute_loss(outputs, labels, num_items_in_batch=None):
        return -outputs["logits"].log_softmax(-1).masked_fill(~allowed[labels], -torch.inf).logsumexp(-1).mean()

    collator = DataCollatorWithPadding(tokenizer)
    model = with_lora(model, 16, "deberta.encoder")
    args = TrainingArguments(
        options.output_dir / "stages",
        per_device_train_batch_size=1,
        num_train_epochs=options.epochs,
        learning_rate=6e-4,
        warmup_steps=0.05,
        logging_steps=25,
        save_steps=100,
        save_total_limit=1,
        remove_unused_columns=False,
        dataloader_pin_memory=False,
    )
    trainer = Trainer(
        model,
        args,
        data_collator=lambda batches: collator(batches[0]),
        train_dataset=build_batches(list(read_pairs(options.paragraphs, options.corpus_pair_count)), tokenizer),
        compute_loss_func=compute_loss,
    )
    trainer.train(resume_from_checkpoint=any(options.output_dir.glob("stages/checkpoint-*")))
    model.config.languages = ["en"]
    save_stock_model(model, tokenizer, options.output_dir, BACKBONE)


if __name__ == "__main__":
    main()
