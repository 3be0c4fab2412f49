"""Give a trained adapter checkpoint the settings that dyploc-opinion ships with.

python examples/opinion/finish_checkpoint.py dyploc-opinion
"""

import argparse
from pathlib import Path

from peft import LoraConfig
from transformers import GenerationConfig

from hf_plangen import DyplocConfig
from hf_plangen.hub.adapter_checkpoint import ADAPTER_FOLDER

# Down from the 16 of training. The backbone then keeps more of its own fluency, and the search supplies the phrases.
LORA_ALPHA = 11
SEARCH = {
    "sentence_beams": 8,
    "base_length": 19,
    "token_reward": 1.5,
    "missing_penalty": 10.0,
    "allow_figures": False,
    "name_penalty": 6.0,
    "precision": "auto",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkpoint", type=Path)
    folder = parser.parse_args().checkpoint
    lora = LoraConfig.from_pretrained(str(folder / ADAPTER_FOLDER))
    lora.lora_alpha = LORA_ALPHA
    lora.save_pretrained(str(folder / ADAPTER_FOLDER))
    DyplocConfig.from_pretrained(folder, planner="ggp-opinion").save_pretrained(folder)
    GenerationConfig(**GenerationConfig.from_pretrained(folder).to_diff_dict() | SEARCH).save_pretrained(folder)


if __name__ == "__main__":
    main()
