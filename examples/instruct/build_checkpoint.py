"""Build dyploc-instruct: a chat model, unchanged, with a prompt that asks for one sentence for each item.

python examples/instruct/build_checkpoint.py HuggingFaceTB/SmolLM3-3B dyploc-instruct

With --settings-only, it gives a trained checkpoint the same languages and generation config.
"""

import argparse
from pathlib import Path

from transformers import AutoConfig, AutoTokenizer, GenerationConfig

from hf_plangen import ContentItem, DyplocConfig, DyplocProcessor
from hf_plangen.generation.prompts import format_item
from hf_plangen.training.runs import pinned

SYSTEM_PROMPT = """You are a skilled writer. We write one flowing paragraph in the given style, one sentence at a time.
After "Use", write a short, sensible, true sentence that supports the title and contains all the quoted phrases, word \
for word, in any order.
After "State", put all of that fact into natural prose, and add nothing to it.
Let each sentence follow smoothly from the last, and do not repeat yourself. Never invent a number or a name."""
REQUEST = "Title: {title}\nStyle: {instruction}\nOutline:{outline}"
REPLY = "Sentence:"
# Each is a title, an instruction, and each item with its sentence.
EXAMPLES = [
    (
        "Pool closure",
        "polite notice to members",
        [
            (
                {"claim": "pool shut Mon-Wed, pump repair"},
                "Please note that the pool will be shut from Monday to Wednesday while the pump is repaired.",
            ),
            ({"claim": "gym not affected, sauna might be"}, "The gym is not affected, although the sauna might be."),
            (
                {"claim": "refunds -> ask Tomas by 6 Jun"},
                "If you would like a refund, please ask Tomas by 6 June.",
            ),
        ],
    ),
    (
        "Halo desk fan",
        "product description",
        [
            (["model#HF-20", "blades#bamboo"], "The Halo desk fan, model HF-20, is fitted with bamboo blades."),
            (["speeds#3", "noise#28 dB"], "It offers a choice of 3 speeds and runs at 28 dB."),
            (["foldable#yes", "remote#no"], "Although it has no remote, the fan is foldable."),
            (["price#$35", "warranty#2 years"], "Priced at $35, it is backed by a warranty of 2 years."),
        ],
    ),
    (
        "Libraries should open on Sundays",
        "opinion piece",
        [
            (
                ["shift workers", "day off", "visit"],
                "For many shift workers, Sunday is the only day off on which they could visit a library.",
            ),
            (
                ["students", "crowded homes", "no desk"],
                "Students need that day too, since crowded homes often leave them with no desk of their own.",
            ),
            (
                ["staffing", "cost", "smaller"],
                "Extra staffing does have a cost, but it is far smaller than the good that an open library does.",
            ),
        ],
    ),
]
# These models say their phrases unaided, so Transformers decodes them as llama.cpp does: greedily, with no rewards.
GENERATION_SETTINGS = {
    "sentence_beams": 1,
    "phrase_reward": 0.0,
    "hint_reward": 0.0,
    "missing_penalty": 0.0,
    "token_reward": 0.0,
    "repeat_penalty": 0.0,
    "opening_penalty": 0.0,
    "allow_figures": False,
    "precision": "auto",
}


def build_template(tokenizer) -> str:
    """Build a chat in which each item is a user's turn, and each sentence the reply."""
    # SmolLM3's chat template reads this flag, and then leaves out today's date.
    system_prompt = SYSTEM_PROMPT + " /system_override" * ("/system_override" in tokenizer.chat_template)
    turns = [("system", system_prompt)]
    for title, instruction, examples in EXAMPLES:
        items = [ContentItem.model_validate(item) for item, _ in examples]
        outline = "".join(f"\n- {format_item(item).removeprefix('= ')}" for item in items)
        turns.append(("user", REQUEST.format(title=title, instruction=instruction, outline=outline)))
        for item, (_, sentence) in zip(items, examples, strict=True):
            turns += [("user", format_item(item, "request")), ("assistant", f"{REPLY} {sentence}")]
    turns += [("user", REQUEST + "{text}"), ("user", "{item}")]
    chat = [{"role": role, "content": content} for role, content in turns]
    prompt = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True, enable_thinking=False)
    # The reply's label keeps a reasoning model from thinking aloud, in fewer tokens than an empty thought.
    return prompt.replace("<think>\n\n</think>\n", "") + REPLY


def save_prompt_checkpoint(backbone: str, output_directory: Path) -> None:
    tokenizer = AutoTokenizer.from_pretrained(backbone)
    base_model, base_revision = pinned(backbone)
    config = DyplocConfig(
        text_config=AutoConfig.from_pretrained(backbone),
        architectures=["DyplocForConditionalGeneration"],
        plan_level="sentence",
        plan_hidden_size=128,
        scorer="planner",
        planner="ggp-general",
        keep_item_prompts=True,
        base_model=base_model,
        base_revision=base_revision,
        has_adapter=False,
    )
    config.save_pretrained(output_directory)
    processor = DyplocProcessor(tokenizer, build_template(tokenizer), item_format="request")
    processor.to_json_file(output_directory / "processor_config.json")
    GenerationConfig(
        max_length=config.max_positions,
        eos_token_id=tokenizer.eos_token_id,
        decoder_start_token_id=tokenizer.eos_token_id,
        pad_token_id=processor.pad_token_id,
    ).save_pretrained(output_directory)


def apply_settings(directory: Path) -> None:
    config = DyplocConfig.from_pretrained(directory)
    config.get_text_config().update({"scripts": ["latin"], "languages": ["en"]})
    config.save_pretrained(directory)
    settings = GenerationConfig.from_pretrained(directory).to_diff_dict() | GENERATION_SETTINGS
    GenerationConfig(**settings).save_pretrained(directory)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("backbone", nargs="?")
    source.add_argument("--settings-only", action="store_true")
    parser.add_argument("output_directory", type=Path)
    options = parser.parse_args()
    if not options.settings_only:
        save_prompt_checkpoint(options.backbone, options.output_directory)
    apply_settings(options.output_directory)


if __name__ == "__main__":
    main()
