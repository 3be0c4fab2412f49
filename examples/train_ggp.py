"""Train GGP's planner and realiser on prepared rows. Every Seq2SeqTrainingArguments field is an option.

python examples/train_ggp.py --train_file train.jsonl --validation_file validation.jsonl --output_dir runs/mine \
    --learning_rate 5e-4 --per_device_train_batch_size 6 --warmup_steps 0.05 --save_steps 100

Add `--realizer none` to train the planner alone, `--use_graph false` or `--use_grouping_copynet false` for the paper's
ablations, and `--resume` to go on after a stop.
"""

from dataclasses import dataclass

from transformers import HfArgumentParser, Seq2SeqTrainingArguments

from hf_plangen.training.examples import read_prepared
from hf_plangen.training.ggp import GGPRecipe, train_ggp


@dataclass
class Data:
    train_file: list[str]
    validation_file: str | None = None
    max_validation_rows: int | None = None


def main() -> None:
    parser = HfArgumentParser([Data, GGPRecipe, Seq2SeqTrainingArguments])
    data, recipe, args = parser.parse_args_into_dataclasses()
    validation = None
    if data.validation_file is not None:
        validation = read_prepared([data.validation_file])[: data.max_validation_rows]
    train_ggp(recipe, args, read_prepared(data.train_file), validation)


if __name__ == "__main__":
    main()
