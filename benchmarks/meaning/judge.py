"""Make a sheet for a blind judge, and tally the verdicts. The first system is compared with each of the others.

python benchmarks/meaning/judge.py sheet INPUTS FIRST OTHER... --seed 0 > sheet.md
python benchmarks/meaning/judge.py tally INPUTS FIRST OTHER... --seed 0 --verdicts verdicts.jsonl
"""

import argparse
import json
import random
import string
from collections import Counter
from pathlib import Path

INSTRUCTIONS = """# Judging texts written from outlines

Each input is followed by texts from different systems, in shuffled order. Read every text closely, and judge it as the
person who typed the input would.

Count each text's faults.
- If the input is facts (notes or attributes), a fault is a fact that is changed, a fact that is left out, an added fact
  (a detail, reason, benefit or promise that the input does not give), or a sentence that is nonsense. Courtesy,
  connectives and rewording are no faults.
- If the input is keywords, the text may elaborate. A fault is a sentence that is nonsense, ungrammatical, false, or
  against the title, or that has an invented number. A sentence counts once.

Then rank the texts, best first, by which one that person would rather use. Weigh whether it says what the input says,
all of it, whether it makes sense, how well it flows, and whether it suits the style. No ties.

Write one JSON line for each input:
{"id": "n01", "faults": {"A": ["each fault, briefly"], "B": []}, "sentences": {"A": 5, "B": 4}, "ranking": ["B", "A"]}
"""


def read_lines(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines() if line.strip()]


def list_points(row: dict) -> list[str]:
    if "phrases" in row:
        return [f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in row["phrases"].items()]
    return [item["claim"] if isinstance(item, dict) else ", ".join(item) for item in row["items"]]


def assign_letters(row_id: str, names: list[str], seed: int) -> dict[str, str]:
    """Map each letter to a system."""
    return dict(zip(string.ascii_uppercase, random.Random(f"{seed} {row_id}").sample(names, len(names)), strict=False))


def print_sheet(rows: list[dict], texts: dict[str, dict[str, str]], seed: int) -> None:
    print(INSTRUCTIONS)
    for row in rows:
        kind = "keywords" if "items" in row and isinstance(row["items"][0], list) else "facts"
        print(f"## {row['id']} ({kind})\n\nTitle: {row['title']}\nStyle: {row['instruction']}")
        print("".join(f"- {point}\n" for point in list_points(row)))
        for letter, name in assign_letters(row["id"], list(texts), seed).items():
            print(f"{letter}: {' '.join(texts[name][row['id']].split())}\n")


def tally_verdicts(rows: list[dict], names: list[str], verdicts: list[dict], seed: int) -> dict:
    verdicts_by_id = {verdict["id"]: verdict for verdict in verdicts}
    totals = {name: Counter[str]() for name in names}
    for row in rows:
        verdict = verdicts_by_id[row["id"]]
        letters = {name: letter for letter, name in assign_letters(row["id"], names, seed).items()}
        for name, letter in letters.items():
            totals[name]["faults"] += len(verdict["faults"][letter])
            totals[name]["texts_with_no_fault"] += not verdict["faults"][letter]
            totals[name]["sentences"] += verdict["sentences"][letter]
            is_preferred = verdict["ranking"].index(letter) < verdict["ranking"].index(letters[names[0]])
            totals[name]["preferred_to_first"] += is_preferred
    return {"texts": len(rows), "points": sum(len(list_points(row)) for row in rows), **totals}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=["sheet", "tally"])
    parser.add_argument("inputs", type=Path)
    parser.add_argument("systems", type=Path, nargs="+", help="Results with an id and a generated_text.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--verdicts", type=Path)
    options = parser.parse_args()
    texts = {path.stem: {row["id"]: row["generated_text"] for row in read_lines(path)} for path in options.systems}
    rows = [row for row in read_lines(options.inputs) if all(row["id"] in by_id for by_id in texts.values())]
    if options.command == "sheet":
        print_sheet(rows, texts, options.seed)
    else:
        print(json.dumps(tally_verdicts(rows, list(texts), read_lines(options.verdicts), options.seed), indent=2))


if __name__ == "__main__":
    main()
