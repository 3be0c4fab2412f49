"""A blind comparison of two systems' results, for a language model or a person to judge.

python benchmarks/opinion/compare.py sheet ours.jsonl theirs.jsonl > sheet.md
python benchmarks/opinion/compare.py tally ours.jsonl theirs.jsonl verdicts.jsonl

Give the judge the sheet and nothing else. `--seed` shuffles the sides and the pairs, so both commands need the same.
"""

import argparse
import json
import random
from collections import Counter

from scipy.stats import binomtest

from hf_plangen.corpora.files import read_rows

CRITERIA = ("sense", "flow", "faithfulness", "overall")
INSTRUCTIONS = """\
Each pair below has an outline and two texts, A and B. The outline is a title to argue for, and a set of points in no
particular order, each given as a few keywords. For each pair, say which text is better on:

- sense: its sentences are meaningful, grammatical and plausible.
- flow: it reads as one connected piece, without repetition.
- faithfulness: it makes the outline's points, supports the title, and adds no made-up facts.
- overall: the text that the outline's author would rather keep, weighing all three.

The sides are shuffled for each pair. Length is no merit in itself. Answer with one line of JSON for each pair, with
"A", "B" or "tie" for each criterion:

{"pair": 1, "sense": "A", "flow": "tie", "faithfulness": "B", "overall": "B"}
"""


def shuffled_pairs(first: str, second: str, seed: int) -> list[tuple[dict, dict, str]]:
    """The results for each outline, and the side that the first system is on. Each side gets half."""
    ours, theirs = ([row for _, row in read_rows(path)] for path in (first, second))
    if [row["title"] for row in ours] != [row["title"] for row in theirs]:
        raise SystemExit("Expected results for the same outlines in the same order, found other titles.")
    rng = random.Random(seed)
    sides = rng.sample(["AB"[index % 2] for index in range(len(ours))], len(ours))
    return rng.sample(list(zip(ours, theirs, sides, strict=True)), len(ours))


def sheet(pairs: list[tuple[dict, dict, str]]) -> str:
    parts = [INSTRUCTIONS]
    for number, (ours, theirs, side) in enumerate(pairs, 1):
        # Sorted, so that the list shows neither system's order.
        points = sorted(", ".join(item.get("entities", []) + item.get("concepts", [])) for item in ours["items"])
        a, b = (result["generated_text"] for result in ((ours, theirs) if side == "A" else (theirs, ours)))
        parts.append(f"## Pair {number}\n\nTitle: {ours['title']}\nPoints: {' | '.join(points)}\n\nA: {a}\n\nB: {b}\n")
    return "\n".join(parts)


def tally(pairs: list[tuple[dict, dict, str]], verdicts: list[dict]) -> dict:
    """The first system's wins. A tie counts as not preferred."""
    by_pair = {verdict["pair"]: verdict for verdict in verdicts}
    if sorted(verdict["pair"] for verdict in verdicts) != list(range(1, len(pairs) + 1)):
        raise SystemExit(f"Expected one verdict for each of {len(pairs)} pairs, found {sorted(by_pair)}.")
    scores = {}
    for criterion in CRITERIA:
        counts = Counter(
            {side: "won", "AB".replace(side, ""): "lost", "tie": "tied"}[by_pair[number][criterion]]
            for number, (_, _, side) in enumerate(pairs, 1)
        )
        interval = binomtest(counts["won"], len(pairs)).proportion_ci(method="wilson")
        scores[criterion] = {**counts, "interval": [round(100 * bound) for bound in interval]}
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=["sheet", "tally"])
    parser.add_argument("first")
    parser.add_argument("second")
    parser.add_argument("verdicts", nargs="?", default="-")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    pairs = shuffled_pairs(args.first, args.second, args.seed)
    if args.command == "sheet":
        print(sheet(pairs))
    else:
        print(json.dumps(tally(pairs, [row for _, row in read_rows(args.verdicts)])))


if __name__ == "__main__":
    main()
