"""Print results/plans.jsonl as Markdown: the mean over seeds, and the standard deviation."""

import json
import sys
from collections import defaultdict
from pathlib import Path
from statistics import mean, stdev

COLUMNS = {"bleu4": 1, "rouge_l": 1, "grouping_f1": 1, "exact_order": 3}

if __name__ == "__main__":
    path = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "results/plans.jsonl"
    runs = defaultdict(list)
    for row in sorted(map(json.loads, path.read_text().splitlines()), key=lambda row: (row["corpus"], row["system"])):
        for name, scores in row["scores"].items():
            if name.startswith(("cover all", "select")):
                runs[row["corpus"], f"{row['system']}, {name}"].append(scores)
            elif row["system"] == "ggp":
                runs[row["corpus"], name].append(scores)
    print("| corpus | plans | seeds | BLEU-4 | ROUGE-L | grouping F1 | exact order |\n" + "| --- " * 7 + "|")
    for (corpus, name), seeds in runs.items():
        cells = []
        for column, digits in COLUMNS.items():
            values = [scores[column] for scores in seeds]
            cells.append(
                f"{mean(values):.{digits}f}" + (f" ± {stdev(values):.{digits}f}" if len(set(values)) > 1 else "")
            )
        print(f"| {corpus} | {name} | {len(seeds)} | {' | '.join(cells)} |")
