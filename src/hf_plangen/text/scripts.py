"""Which writing systems a text is in."""

import unicodedata
from collections import Counter
from collections.abc import Iterable

# A script with a smaller share of a corpus's letters is a quotation, and teaches a model nothing.
_MIN_SHARE = 0.02


def count_scripts(text: str) -> Counter[str]:
    """Letters by the first word of their Unicode name: "latin", "cyrillic", "cjk", "hiragana"."""
    counts = Counter[str]()
    for letter, count in Counter(unicodedata.normalize("NFKC", text)).items():
        if letter.isalpha():
            counts[unicodedata.name(letter, "unnamed").split()[0].lower()] += count
    return counts


def main_scripts(texts: Iterable[str]) -> list[str]:
    counts = Counter[str]()
    for text in texts:
        counts.update(count_scripts(text))
    return sorted(script for script, count in counts.items() if count >= _MIN_SHARE * counts.total())
