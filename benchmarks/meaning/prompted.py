"""The peer: SmolLM3-3B, given the whole input in one prompt, with the weights and the engine of dyploc-instruct.

python benchmarks/meaning/prompted.py benchmarks/meaning/facts_test.jsonl > prompted.jsonl
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
import xllamacpp

import hf_plangen
from hf_plangen.backends.gguf_cache import get_gguf_path
from hf_plangen.corpora.files import read_rows
from hf_plangen.corpora.outputs import to_line
from hf_plangen.pipelines.loading import AnyModel

SYSTEM_PROMPT = (
    "You are a skilled writer. Reply with one flowing paragraph of about one sentence for each point, and nothing "
    "else: no heading, greeting, signature or list. Never invent a number or a name. /system_override"
)
KEYWORD_TASK = (
    "Each point is a set of keywords. Make each point, with all of its keywords, in the order that suits best."
)
FACT_TASK = "State every one of these facts exactly, with its numbers and negations, and add no fact of your own."
MAX_NEW_TOKENS = 320


def format_points(row: dict) -> list[str]:
    if "phrases" in row:
        words = {True: "yes", False: "no"}
        return [f"{key}: {words[value] if isinstance(value, bool) else value}" for key, value in row["phrases"].items()]
    return [item["claim"] if isinstance(item, dict) else ", ".join(item) for item in row["items"]]


def has_keywords(row: dict) -> bool:
    return "items" in row and isinstance(row["items"][0], list)


def build_request(row: dict) -> str:
    task = KEYWORD_TASK if has_keywords(row) else FACT_TASK
    return "\n- ".join([f"Title: {row['title']}\nStyle: {row['instruction']}\n{task}", *format_points(row)])


def start_server(path: Path, slot_count: int) -> xllamacpp.Server:
    params = xllamacpp.CommonParams()
    params.model.path = str(path)
    params.n_parallel = slot_count
    params.n_ctx = 768 * slot_count
    params.cpuparams.n_threads = torch.get_num_threads()
    params.cpuparams_batch.n_threads = torch.get_num_threads()
    params.verbosity = 1
    return xllamacpp.Server(params)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("inputs", type=Path, nargs="+")
    parser.add_argument("--limit", type=int, help="Only this many rows of each file.")
    parser.add_argument("--concurrency", type=int, default=1, help="More is quicker, but `seconds` then overlap.")
    options = parser.parse_args()
    model = AnyModel.from_pretrained(hf_plangen.checkpoint("dyploc-instruct"))
    tokenizer = model.own_processor.tokenizer
    server = start_server(get_gguf_path(model.backbone, tokenizer), options.concurrency)

    def write_text(row: dict) -> dict:
        chat = [{"role": "system", "content": SYSTEM_PROMPT}, {"role": "user", "content": build_request(row)}]
        prompt = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True, enable_thinking=False)
        request = {"prompt": tokenizer.encode(prompt, add_special_tokens=False), "n_predict": MAX_NEW_TOKENS}
        start_time = time.perf_counter()
        text = server.handle_completions(request | {"temperature": 0.0})["choices"][0]["text"]
        return {"id": row["id"], "generated_text": text.strip(), "seconds": round(time.perf_counter() - start_time, 2)}

    rows = [row for path in options.inputs for _, row in read_rows(path)[: options.limit]]
    with ThreadPoolExecutor(options.concurrency) as pool:
        for result in pool.map(write_text, rows):
            print(to_line(result), end="", flush=True)


if __name__ == "__main__":
    main()
