"""GGP's two corpora of Chinese product texts: ATG, in both of its forms, and TaoDesc."""

import itertools
import re
import reprlib
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..content import InputError
from ..text.attributes import attribute
from .lines import read_lines

# The file of titles, and the file of descriptions beside it, in KOBE's releases.
TAODESC_PAIRS = {".title": ".desc", ".src": ".tgt", ".src.str": ".tgt.str"}

_CATEGORY_TAG = re.compile(r"<\w{1,2}>")
_UNIT = re.compile(r"[A-Za-z\d]+|\S")


def is_native_atg(row: Mapping[str, Any]) -> bool:
    """Whether `row` has the authors' own keys, and no text: as any other format, it would be an error."""
    return "text" not in row and {"feature", "desc", "segment"} <= row.keys()


def from_atg(row: Mapping[str, Any], where: str) -> dict[str, Any]:
    """From AdvertiseGen's `content` and `summary`, or from the authors' form, whose `segment` is the gold plan."""
    if "feature" not in row:
        if not (isinstance(row.get("content"), str) and "summary" in row):
            raise InputError(f"{where}: expected ATG's content and summary, found {list(row)}. Check --format.")
        return {"text": row["summary"], "phrases": row["content"].split("*"), **row}
    try:
        segments = (row.get("segment") or {}).values()
        plan = [group for segment in segments if (group := _attributes(segment["order"]))]
        phrases = _attributes([*row["feature"], *(pair for segment in segments for pair in segment["order"])])
        fields = {"title": _unspaced(row.get("title") or "") or None, "text": _unspaced(row["desc"])}
    except AttributeError, KeyError, TypeError, ValueError:
        raise InputError(
            f"{where}: expected ATG's feature (pairs of key and value), desc (a string) and segment (each with an "
            f"order), found {reprlib.repr(dict(row))}. Mend the row."
        ) from None
    return {key: row[key] for key in ("id",) if key in row} | fields | {"phrases": phrases, "gold_plan": plan or None}


def _attributes(pairs: list[list[str]]) -> list[str]:
    if not all(isinstance(pair, list) for pair in pairs):
        raise TypeError
    return list(dict.fromkeys(attribute(key, value) for key, value, *_ in pairs))


def _unspaced(text: str) -> str:
    """Undo a tokenisation into words or characters."""
    if all(len(token) == 1 for token in text.split()):
        return "".join(text.split())
    return re.sub(r"(?<![A-Za-z\d]) | (?![A-Za-z\d])", "", " ".join(text.split()))


def taodesc_pair(path: Path) -> tuple[Path, Path] | None:
    """The titles and the descriptions, if `path` is either."""
    for pair in TAODESC_PAIRS.items():
        if own := next((suffix for suffix in pair if path.name.endswith(suffix)), None):
            titles, texts = (path.with_name(path.name.removesuffix(own) + suffix) for suffix in pair)
            return titles, texts
    return None


def read_taodesc(titles: Path, texts: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """The paper's phrase tagger was not released. Here the phrases are the parts of the title that the text says."""
    count = kept = 0
    for title_line, text_line in itertools.zip_longest(read_lines(titles), read_lines(texts)):
        if title_line is None or text_line is None:
            if (title_line or text_line)[1].strip():
                longer, shorter = (texts, titles) if title_line is None else (titles, texts)
                raise InputError(f"{shorter}: expected as many lines as {longer}, found {count:,}. Check both files.")
            continue
        count += 1
        title, text = _unspaced(_CATEGORY_TAG.sub(" ", title_line[1])), _unspaced(text_line[1])
        if phrases := _shared_parts(title, text):
            kept += 1
            yield f"{texts}, line {count}", {"title": title, "phrases": phrases, "text": text}
    print(f"{texts}: {kept:,} of {count:,} texts say a part of their title.", file=sys.stderr)


def _shared_parts(title: str, text: str) -> list[str]:
    """The longest stretches, of two characters or more, that both have. A Latin word is never split."""
    parts = set()
    for run in re.findall(r"[^\W_]+", title):
        units, start = _UNIT.findall(run), 0
        while start < len(units):
            stop = start
            while stop < len(units) and "".join(units[start : stop + 1]) in text:
                stop += 1
            part = "".join(units[start:stop])
            parts |= {part} if len(part) > 1 else set()
            start = stop if len(part) > 1 else start + 1
    return sorted(parts)
