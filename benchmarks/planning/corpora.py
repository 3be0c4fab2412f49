"""The four planning corpora as prepared rows. An entry is one input, with each of its gold plans."""

from pathlib import Path

from hf_plangen.corpora.files import read_rows
from hf_plangen.extraction.gold_plans import find_groups


def read_split(folder: Path, split: str) -> list[dict]:
    rows = [_prepare(row) for _, row in read_rows(folder / f"{split}.jsonl.gz")]
    return [row for row in rows if row["gold_plan"]]


def _prepare(row: dict) -> dict:
    if "entry_id" in row:  # WebNLG, which has gold plans. A single triple has no order.
        plan = [[row["phrases"][index] for index in group] for group in row["plan"] if group]
        return {"id": row["entry_id"], "phrases": row["phrases"], "gold_plan": plan * (len(row["phrases"]) > 1)}
    if "content" in row:  # ATG. The kind of garment is in no group of its authors' plans, so it serves as the title.
        kind, *phrases = row["content"].split("*")
        title, text = kind.partition("#")[2], row["summary"]
    else:
        title, phrases, text = row["title"], [line for line in row["ingredients"] if line.strip()], row["text"]
    plan = [list(group.mentions) for group in find_groups(phrases, text)]
    return {"title": title, "phrases": phrases, "gold_plan": plan}


def entries(rows: list[dict]) -> list[tuple[dict, list[list[list[str]]]]]:
    grouped: dict = {}
    for index, row in enumerate(rows):
        given = {key: row[key] for key in ("title", "phrases") if key in row}
        grouped.setdefault(row.get("id", index), (given, []))[1].append(row["gold_plan"])
    return list(grouped.values())
