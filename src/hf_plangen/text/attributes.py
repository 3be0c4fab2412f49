"""Phrases that a text does not say as typed: of `key#value` only the value, and `United_States` as two words."""

import re

# Not "Visual C#9", "issue #5" or an address with a fragment.
_ATTRIBUTE = re.compile(r"(?![^#]*(?:://|\.\w+/))([^#]*[^#\s])(?<!\b[A-Za-z])#(\S.*)", re.DOTALL)
_TITLE = re.compile(r"(?!.*(?:://|@|\.[a-z]{2,4}$))[^\W_][^\s_]*(?:_[^\s_]+)+")
_BOOLEANS = {"yes": True, "true": True, "no": False, "false": False}


def attribute(key: str, value: str) -> str:
    key = key.strip().replace("#", "\N{FULLWIDTH NUMBER SIGN}")
    phrase = f"{key}#{value.strip()}"
    return phrase if _ATTRIBUTE.fullmatch(phrase) else f"({key.replace('/', ' ')})#{value.strip()}"


def split_attribute(phrase: str) -> tuple[str | None, str]:
    """A phrase's key, if it has one, and its value."""
    match = _ATTRIBUTE.fullmatch(phrase) if "#" in phrase else None
    return (match[1], match[2]) if match else (None, phrase)


def format_key(key: str) -> str:
    """Format a column name as words: `familyFriendly` and `family_friendly` give "family friendly"."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-zA-Z])|(?<=[A-Z][a-z])(?=[A-Z][a-z]{2})|_", " ", key)
    return " ".join(word.lower() if word.istitle() and len(word) > 1 else word for word in spaced.split()).rstrip("?:")


def parse_boolean(phrase: str) -> bool | None:
    """Return the polarity of an attribute such as `dimmable#no`, or None if `phrase` is no boolean attribute."""
    key, value = split_attribute(phrase)
    return None if key in (None, "()") else _BOOLEANS.get(value.strip().lower())


def value_of(phrase: str) -> str:
    """What a text must say: an attribute's value, or a Wikipedia title as words."""
    key, value = split_attribute(phrase)
    return without_underscores(value) if key is None and _is_wikipedia_title(value) else value


def _is_wikipedia_title(phrase: str) -> bool:
    """Titles such as "United_States" and "9/11_attacks" are. "user_id", "MAX_SIZE" and "My_File.txt" are not."""
    return "_" in phrase and bool(_TITLE.fullmatch(phrase)) and not phrase[0].islower() and phrase != phrase.upper()


def without_underscores(title: str) -> str:
    """As a text says it: `Mercury_(planet)` is "Mercury". A code in brackets, as in `Part_(A12)`, stays."""
    return re.sub(r"(?<=.)_\([^()]*[a-z][^()]*\)$", "", title).replace("_", " ").strip()


def whole(value: str) -> str:
    """A phrase of which all of `value` must be said, even if that looks like an attribute itself: "SKU#1234"."""
    return value if value_of(value) == value else attribute("", value)


def readable(phrase: str) -> str:
    """As a language model should see it: "weight: 2 kg"."""
    key, value = split_attribute(phrase)
    return value_of(value) if key is None else f"{key}: {value}"
