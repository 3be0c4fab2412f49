"""What require_phrases gives and costs, and what a long text and a rewrite cost. Texts go to results/.

python benchmarks/control/run.py phrases long
"""

import argparse
import json
import time
from pathlib import Path

from transformers import pipeline

import hf_plangen
from hf_plangen.corpora.files import read_rows
from hf_plangen.corpora.outputs import write_rows
from hf_plangen.metrics import tally_results

HERE = Path(__file__).parent
SETS = {"outlines": "dyploc-opinion", "dishes": "ggp-recipes"}
UNCHECKED = {"verify": False, "retry": False}
SHOWN = ("phrases_in_place", "phrases_in_place_by_stem")


def timed(write, inputs, **options):
    started = time.perf_counter()
    results = [own[0] for own in write(inputs, **options)]
    return results, round(time.perf_counter() - started, 1)


def rows_of(name):
    return [row for _, row in read_rows(HERE / f"{name}.jsonl")]


def phrases():
    for name, model in SETS.items():
        write = pipeline("plan-generation", model=hf_plangen.checkpoint(model), **UNCHECKED)
        for required in (False, True):
            results, seconds = timed(write, rows_of(name), require_phrases=required, allow_figures=name == "dishes")
            write_rows(results, HERE / f"results/{name}{'-required' * required}.jsonl")
            tallies = tally_results(results)
            scores = {metric: round(tallies[metric].score, 1) for metric in SHOWN}
            yield {"inputs": name, "required": required, "seconds": seconds, **scores}


def long():
    write = pipeline("plan-generation", model=hf_plangen.checkpoint("dyploc-opinion"), num_beams=1, **UNCHECKED)
    items = [item for row in rows_of("outlines") for item in row["items"]]
    timed(write, [{"items": items[-17:]}], max_new_tokens=1)  # loads the planner
    for count in (25, 50, 100):
        [result], seconds = timed(write, [{"title": "Small changes make life better", "items": items[:count]}])
        assert sorted(sentence["item"] for sentence in result["sentences"]) == list(range(count))
        yield {"items": count, "seconds": seconds, "paragraphs": len(result["paragraphs"])}
    write_rows([result], HERE / "results/long.jsonl")
    yield {"rewrite one of": count, "seconds": timed(write, [result], rewrite=result["order"][count // 2])[1]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=["phrases", "long"])
    for part in parser.parse_args().parts:
        for figures in {"phrases": phrases, "long": long}[part]():
            print(json.dumps(figures), flush=True)
