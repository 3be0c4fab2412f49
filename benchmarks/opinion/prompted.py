"""The baseline: a chat model that is given the whole outline in one prompt. It prints one result a line.

python benchmarks/opinion/prompted.py benchmarks/opinion/test.jsonl > prompted.jsonl
"""

import argparse

from transformers import pipeline

from hf_plangen.acceleration import fast_linear_layers
from hf_plangen.content import Outline, parse_outline
from hf_plangen.corpora.files import read_rows
from hf_plangen.corpora.outputs import to_line
from hf_plangen.result import build_result
from hf_plangen.text import Ending, ending, split_sentences

REQUEST = (
    'Write one paragraph of {count} sentences that argues: "{title}".\n'
    "Give each of these points one sentence that uses all of its keywords. Add no figures or names.\n{points}"
)
EXAMPLE = {
    "title": "Towns need more trees",
    "items": [["summer", "hot"], ["pavement", "cool", "shade"], ["root", "rain", "drain"]],
}
EXAMPLE_TEXT = (
    "Every summer, our towns grow uncomfortably hot. On the worst days, only shade can keep a pavement cool enough to "
    "walk on. Tree roots also soak up rain that would otherwise overwhelm the drains."
)
BATCH_SIZE = 8


def request(outline: Outline) -> dict[str, str]:
    points = "\n".join(f"- {', '.join(item.phrases)}" for item in outline.items)
    return {"role": "user", "content": REQUEST.format(count=len(outline.items), title=outline.title, points=points)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("outlines")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--num-beams", type=int, default=1)
    parser.add_argument("--no-example", action="store_true")
    args = parser.parse_args()
    outlines = [parse_outline(row, where) for where, row in read_rows(args.outlines)]
    example = [request(parse_outline(EXAMPLE)), {"role": "assistant", "content": EXAMPLE_TEXT}]
    chat = pipeline("text-generation", model=args.model, dtype="float32")
    chat.tokenizer.padding_side = "left"
    for start in range(0, len(outlines), BATCH_SIZE):
        batch = outlines[start : start + BATCH_SIZE]
        with fast_linear_layers(chat.model):
            replies = chat(
                [[*([] if args.no_example else example), request(outline)] for outline in batch],
                batch_size=len(batch),
                do_sample=False,
                num_beams=args.num_beams,
                max_new_tokens=80 + 30 * max(len(outline.items) for outline in batch),
            )
        for outline, [reply] in zip(batch, replies, strict=True):
            text = reply["generated_text"][-1]["content"].strip()
            spans = split_sentences(text)
            if len(spans) > 1 and ending(text) is Ending.OPEN:  # a cut-off sentence would count against it
                spans.pop()
            result = build_result(outline, text[: spans[-1][1]], [(span, None) for span in spans])
            print(to_line(result), end="", flush=True)


if __name__ == "__main__":
    main()
