"""Train DYPLOC on texts from `hf-plangen prepare`. Every Seq2SeqTrainingArguments field is an option.

python examples/train_dyploc.py --train_file train.jsonl --validation_file validation.jsonl --output_dir runs/mine \
    --learning_rate 5e-4 --per_device_train_batch_size 3 --save_steps 100

Add `--lora_rank 0 --learning_rate 5e-5` to train every weight, and `--resume` to go on after a stop.
"""

from dataclasses import dataclass

from transformers import HfArgumentParser, Seq2SeqTrainingArguments

from hf_plangen.training.dyploc import DyplocRecipe, train_dyploc
from hf_plangen.training.examples import read_prepared


@dataclass
class Data:
    train_file: list[str]
    validation_file: str | None = None
    max_validation_rows: int | None = None


def main() -> None:
    parser = HfArgumentParser([Data, DyplocRecipe, Seq2SeqTrainingArguments])
    data, recipe, args = parser.parse_args_into_dataclasses()
    validation = None
    if data.validation_file is not None:
        validation = read_prepared([data.validation_file])[: data.max_validation_rows]
    train_dyploc(recipe, args, read_prepared(data.train_file), validation)


if __name__ == "__main__":
    main()
