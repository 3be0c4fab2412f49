"""Write a text for each input with a checkpoint's defaults, and record the seconds that each takes.

python benchmarks/meaning/write.py dyploc-instruct benchmarks/meaning/facts_test.jsonl > results.jsonl
"""

import argparse
import resource
import sys
import time
from pathlib import Path

from transformers import pipeline

from hf_plangen.corpora.files import read_rows
from hf_plangen.corpora.outputs import to_line
from hf_plangen.shipped import resolve_checkpoint


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkpoint")
    parser.add_argument("inputs", type=Path, nargs="+")
    parser.add_argument("--limit", type=int, help="Only this many rows of each file.")
    options = parser.parse_args()
    write = pipeline("plan-generation", model=resolve_checkpoint(options.checkpoint), device="cpu")
    for path in options.inputs:
        for _, row in read_rows(path)[: options.limit]:
            start_time = time.perf_counter()
            (result,) = write(row)
            print(to_line(result | {"seconds": round(time.perf_counter() - start_time, 2)}), end="", flush=True)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB", file=sys.stderr)


if __name__ == "__main__":
    main()
