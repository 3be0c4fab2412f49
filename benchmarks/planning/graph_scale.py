"""Time and memory for a corpus graph of TaoDesc's size, from synthetic plans that are streamed.

python benchmarks/planning/graph_scale.py --plans 2000000
"""

import argparse
import itertools
import json
import random
import resource
import tempfile
import time
from pathlib import Path

from hf_plangen.models.ggp.corpus_graph import CorpusGraph


def synthetic_plans(count: int, phrases: list[str], spent: list[float]):
    """Four groups of one to three phrases, drawn independently by Zipf's law: far more edges than real plans have."""
    rng = random.Random(0)
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(phrases) + 1)))
    for _ in range(count):
        started = time.perf_counter()
        plan = [rng.choices(phrases, cum_weights=weights, k=rng.randint(1, 3)) for _ in range(4)]
        spent[0] += time.perf_counter() - started
        yield plan


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plans", type=int, default=2_000_000)
    parser.add_argument("--phrases", type=int, default=100_000)
    args = parser.parse_args()
    phrases = [f"key {index % 200}#value {index}" for index in range(args.phrases)]
    before, spent, started = peak_megabytes(), [0.0], time.perf_counter()
    graph = CorpusGraph.from_plans(synthetic_plans(args.plans, phrases, spent))
    figures = {"build_seconds": time.perf_counter() - started - spent[0], "added_peak_mb": peak_megabytes() - before}
    with tempfile.TemporaryDirectory() as folder:
        graph.save(path := Path(folder, "graph"))
        started = time.perf_counter()
        graph = CorpusGraph.load(path)
        figures |= {"load_seconds": time.perf_counter() - started, "file_mb": path.stat().st_size / 1e6}
    inputs = [list({*itertools.chain(*plan)}) for plan in synthetic_plans(2000, phrases, spent)]
    started = time.perf_counter()
    for own in inputs:
        graph.subgraph(own)
    figures["lookup_ms"] = 1000 * (time.perf_counter() - started) / len(inputs)
    print(graph, json.dumps({name: round(value, 2) for name, value in figures.items()}))
