"""Score a planner's order of items, and its grouping of loose phrases, beside random plans.

python benchmarks/meaning/planner.py ggp-general $PARAGRAPHS/test.jsonl.gz
"""

import argparse
import itertools
import random
from collections import defaultdict
from pathlib import Path
from statistics import mean

from scipy.stats import kendalltau

from hf_plangen import GGPPlannerModel, Outline
from hf_plangen.corpora.files import read_rows
from hf_plangen.corpora.paragraphs import parse_content
from hf_plangen.key_phrases import KeyPhrases
from hf_plangen.metrics.plans import tally_plans
from hf_plangen.realization.item_order import plan_item_orders
from hf_plangen.realization.planner import Planner
from hf_plangen.shipped import resolve_checkpoint

RANDOM_DRAW_COUNT = 50


def shuffle_plan(plan: list[list[str]], rng: random.Random) -> list[list[str]]:
    """Deal the plan's phrases at random into groups of the same sizes."""
    phrases = list(itertools.chain(*plan))
    remaining = iter(rng.sample(phrases, len(phrases)))
    return [list(itertools.islice(remaining, len(group))) for group in plan]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("planner")
    parser.add_argument("paragraphs", type=Path)
    options = parser.parse_args()
    planner = Planner(GGPPlannerModel.from_pretrained(resolve_checkpoint(options.planner)))
    rng = random.Random(0)
    taus = defaultdict(list)
    groupings = defaultdict(list)
    for _, row in read_rows(options.paragraphs):
        kind = row["items"][0]["kind"]
        items = [parse_content(item["kind"], item["content"]) for item in row["items"]]
        gold_order = list(range(len(items)))
        shuffled = rng.sample(gold_order, len(items))
        outline = Outline(title=row["title"], items=[items[index] for index in shuffled])
        order = [shuffled[index] for index in plan_item_orders(planner, outline, 1, {})[0].order]
        random_orders = (rng.sample(gold_order, len(items)) for _ in range(RANDOM_DRAW_COUNT))
        random_tau = mean(kendalltau(random_order, gold_order).statistic for random_order in random_orders)
        for name in ("all", kind):
            taus[name].append((kendalltau(order, gold_order).statistic, random_tau))
        if all(item.typed_phrases for item in items):
            gold_plan = [item.typed_phrases for item in items]
            phrases = KeyPhrases(title=row["title"], phrases=sorted(itertools.chain(*gold_plan)))
            ((planned,),) = planner.plan([planner.encode(phrases, "input")])
            groupings[kind].append((planned.plan, [gold_plan]))
    for name, pairs in taus.items():
        planned_tau, random_tau = map(mean, zip(*pairs, strict=True))
        print(f"Kendall's tau, {name} ({len(pairs)} rows): {planned_tau:.2f}, random {random_tau:.2f}")
    for kind, pairs in groupings.items():
        plans, references = map(list, zip(*pairs, strict=True))
        score = tally_plans(plans, references)["grouping_f1"].score
        random_score = mean(
            tally_plans([shuffle_plan(plan, rng) for plan in plans], references)["grouping_f1"].score
            for _ in range(RANDOM_DRAW_COUNT // 5)
        )
        print(f"Grouping F1, {kind} ({len(pairs)} rows): {score:.1f}, random {random_score:.1f}")


if __name__ == "__main__":
    main()
