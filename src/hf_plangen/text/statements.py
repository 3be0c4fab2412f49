"""Words notes and attributes as plain English sentences, by rule."""

import re
from collections import defaultdict
from functools import cache

from .attributes import format_key, parse_boolean, split_attribute
from .phrases import read_inflection_table
from .sentences import Ending, ending, tidy

_ADJECTIVE = re.compile(r"\w{2,}(?:[^ct]able|[^ae ]table|ible|proof|less|free|tight)|vegan|vegetarian|halal|kosher")
# After one of these, the words before it are the subject: "pets allowed", but "wall mounted".
_PREDICATES = re.compile(
    r"accepted|allowed|announced|available|included|needed|offered|permitted|provided|required|supplied|supported|welcome"
)
_PREPOSITIONS = re.compile(r"against|as|at|by|for|from|in|of|on|per|to|under|until|with|within")
_MASS_NOUN = re.compile(
    r"(?:s|ing|ion|ity|[ae]nce|ment|(?:stor|cover|mile)age|wi-?fi|bluetooth|water|color|colour|[A-Z\d])$"
)


@cache
def _load_word_classes() -> dict[str, set[str]]:
    word_classes: dict[str, set[str]] = defaultdict(set)
    for lemma, word_class, *slots in read_inflection_table():
        word_classes[lemma].add(word_class)
        if word_class == "verb" and len(slots) == 4:
            past, participle, _, present = (slot.split("/")[0] for slot in slots)
            word_classes[participle or past].add("participle")
            word_classes[present].add("present")
        elif word_class == "noun" and slots:
            word_classes[slots[0].split("/")[0]].add("plural")
    return dict(word_classes)


def _get_word_classes(word: str) -> set[str]:
    return _load_word_classes().get(word.rpartition("-")[2], set())


def _is_adjective(word: str) -> bool:
    word_classes = _get_word_classes(word)
    is_participle = "participle" in word_classes and "noun" not in word_classes
    return is_participle or "adj" in word_classes or bool(_ADJECTIVE.fullmatch(word))


def format_sentence(text: str) -> str:
    """Add a period and a capital letter, unless the first word's case may matter, as in "iPhone" or "x.py"."""
    text = tidy(text)
    if re.match(r"[a-z][a-z'’-]*[,;:.]?(?: |$)", text):
        text = text[0].upper() + text[1:]
    return text.rstrip(",;") + "." if ending(text) is Ending.OPEN else text


def format_attribute_statement(phrase: str) -> str:
    """Word a `key#value` phrase: "The capacity is 2 l.", "It is not dimmable.", or failing that, "Built: 1874."."""
    key, value = split_attribute(phrase)
    key_words = format_key(key or "").split()
    polarity = parse_boolean(phrase)
    if not re.search(r"\w", "".join(key_words)):
        return format_sentence(value)
    if polarity is not None:
        return format_sentence(_format_boolean(key_words, polarity))
    word_classes = _get_word_classes(key_words[-1])
    if "noun" in word_classes and "participle" not in word_classes and not any(map(_PREPOSITIONS.fullmatch, key_words)):
        return format_sentence(f"The {' '.join(key_words)} is {value}")
    return format_sentence(f"{' '.join(key_words)}: {value}")


def _format_boolean(key_words: list[str], polarity: bool) -> str:
    first, *rest = key_words
    negation = "" if polarity else "not "
    if rest and first in ("is", "can"):
        return f"It {first} {negation}{' '.join(rest)}".replace("can not", "cannot")
    if rest and first == "has":
        return _format_possession(rest, polarity)
    *subject, last = key_words
    if subject and _PREDICATES.fullmatch(last):
        is_plural = subject[-1].endswith("s") and not subject[-1].endswith("ss")
        return f"{' '.join(subject)} {'are' if is_plural else 'is'} {negation}{last}"
    key = " ".join(key_words)
    head = next((key_words[index - 1] for index, word in enumerate(key_words) if _PREPOSITIONS.fullmatch(word)), last)
    if rest and "present" in _get_word_classes(first) and not _is_adjective(last):
        base_form = re.sub(r"(?<=[^aeiou])ies$", "y", first)
        base_form = re.sub(r"(?:(?<=ss)|(?<=[cs]h)|(?<=[xo]))es$|(?<!s)s$", "", base_form)
        return f"It {key}" if polarity else f"It does not {base_form} {' '.join(rest)}"
    if _PREPOSITIONS.fullmatch(first) or _is_adjective(head):
        return f"It is {negation}{key}"
    return _format_possession(key_words, polarity)


def _format_possession(key_words: list[str], polarity: bool) -> str:
    key = " ".join(key_words)
    if not polarity:
        return f"It has no {key}"
    word_classes = _get_word_classes(key_words[-1])
    if _MASS_NOUN.search(key) or ("plural" in word_classes and "noun" not in word_classes):
        return f"It has {key}"
    return f"It has {'an' if re.match('[aeio]', key) else 'a'} {key}"
