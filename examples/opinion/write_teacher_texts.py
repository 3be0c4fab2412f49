"""A chat model writes a short argument for each self-contained title of a corpus. A second run resumes.

python examples/opinion/write_teacher_texts.py debate_articles/train.jsonl.gz teacher.jsonl --count 320
"""

import argparse
import random
import re
from pathlib import Path

from transformers import pipeline, set_seed

from hf_plangen.acceleration import fast_linear_layers
from hf_plangen.corpora.files import read_rows
from hf_plangen.corpora.outputs import to_line
from hf_plangen.text import Ending, ending, split_sentences

# Each asks for another shape of argument, so that the student does not learn one frame.
REQUESTS = (
    "Argue in one paragraph of short, concrete sentences: {}",
    "Write a short persuasive paragraph with an everyday example, defending this view: {}",
    "Write one op-ed paragraph in short, plain sentences, arguing: {}",
)
STATES_A_CLAIM = re.compile(r" (?:should|must|is|are|will|would|can|cannot|does|do|has|have|makes?|helps?|harms?) ")
NEEDS_CONTEXT = re.compile(r"\b(?:this|these|such|it|they|motion|proposition|policy|ban|system)\b|[^a-z ,'-]", re.I)


def stands_alone(title: str) -> bool:
    fits = 4 <= len(title.split()) <= 12 and title[1:].islower()
    return fits and bool(STATES_A_CLAIM.search(title)) and not NEEDS_CONTEXT.search(title)


def whole_sentences(reply: str) -> str:
    ends = [end for _, end in split_sentences(reply) if ending(reply[:end]) is Ending.CLOSED]
    return reply[: max(ends, default=0)].strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("articles", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--count", type=int, default=320)
    parser.add_argument("--teacher", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--max-new-tokens", type=int, default=120)
    parser.add_argument("--seed", type=int, default=0, help="for the choice of titles")
    args = parser.parse_args()

    titles = sorted({row["title"].rstrip(". ") for _, row in read_rows(args.articles)})
    titles = list(filter(stands_alone, titles))
    random.Random(args.seed).shuffle(titles)
    titles = titles[: args.count]
    done = len(read_rows(args.output)) if args.output.exists() else 0
    teacher = pipeline("text-generation", model=args.teacher, dtype="float32")
    teacher.tokenizer.padding_side = "left"
    for start in range(done, len(titles), args.batch_size):
        set_seed(start)
        batch = titles[start : start + args.batch_size]
        chats = [
            [
                {"role": "system", "content": "You are a columnist."},
                {"role": "user", "content": REQUESTS[index % len(REQUESTS)].format(title)},
            ]
            for index, title in enumerate(batch, start)
        ]
        search = {"do_sample": True, "temperature": 0.6, "top_k": 20, "max_new_tokens": args.max_new_tokens}
        with fast_linear_layers(teacher.model):
            replies = teacher(chats, batch_size=len(batch), cache_implementation="static", **search)
        with args.output.open("a", encoding="utf-8") as output:
            for title, [reply] in zip(batch, replies, strict=True):
                output.write(to_line({"title": title, "text": whole_sentences(reply["generated_text"][-1]["content"])}))


if __name__ == "__main__":
    main()
