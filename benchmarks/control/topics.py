"""How well paragraphs follow topics: the items of several outlines are pooled, without their titles, and regrouped.

python benchmarks/control/topics.py benchmarks/control/outlines.jsonl
"""

import argparse
import itertools
import json
import random

from transformers import pipeline

import hf_plangen
from hf_plangen.content import parse_outline
from hf_plangen.corpora.files import read_rows
from hf_plangen.metrics.plans import tally_plans
from hf_plangen.realization.paragraphs import with_paragraphs

ITEMS = 100

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("outlines")
    rows = [row for _, row in read_rows(parser.parse_args().outlines)]
    pooled = [(topic, item) for topic, row in enumerate(rows) for item in row["items"]][:ITEMS]
    outline = parse_outline({"items": [item for _, item in pooled]})
    gold = [[index for index, _ in run] for _, run in itertools.groupby(enumerate(pooled), lambda pair: pair[1][0])]
    write = pipeline("plan-generation", model=hf_plangen.checkpoint("dyploc-opinion"))
    plans = {
        "the planner's encoder": with_paragraphs(outline, write.planner.vectors).paragraphs,
        "the writer's word embeddings": with_paragraphs(outline, write.writer.vectors).paragraphs,
    }
    phrases = [", ".join(item) for _, item in pooled]
    [planned] = pipeline("plan-generation", model=hf_plangen.checkpoint("ggp-opinion"))(
        {"phrases": phrases}, plan_only=True
    )
    plans["the planner's decoder"] = [[*map(phrases.index, group)] for group in planned["plan"]]
    shuffled = random.Random(0).sample(range(len(pooled)), len(pooled))
    plans["chance"] = list(itertools.batched(shuffled, 5, strict=False))
    print(
        json.dumps({name: round(tally_plans([plan], [[gold]])["grouping_f1"].score, 1) for name, plan in plans.items()})
    )
