"""Prepared rows without their expanded concepts.

python benchmarks/augmentation/core_only.py prepared.jsonl > core.jsonl
"""

import sys

from hf_plangen.content import parse_outline
from hf_plangen.corpora.files import read_rows
from hf_plangen.corpora.outputs import to_line
from hf_plangen.extraction.augmented_items import core_of

if __name__ == "__main__":
    for where, row in read_rows(sys.argv[1]):
        items = [core_of(item).model_dump(exclude_defaults=True) for item in parse_outline(row, where).items]
        sys.stdout.write(to_line(row | {"items": items}))
