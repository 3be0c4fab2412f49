"""The checks that need no model: quantities, units, bounds, names and negation."""

import re
from collections.abc import Iterator

from ..content import ContentItem
from ..text import words
from ..text.attributes import format_key, split_attribute, value_of
from ..text.inventions import is_expansion, is_known, takes_any_capital
from ..text.phrases import WORD, fold
from ..text.quantities import find_missing_quantities, find_new_quantities, normalize_symbols, parse_quantities
from ..text.units import IMPLIED_UNITS, find_units, find_units_in_key

_BOUND_WORDS = {
    "upper": r"[<≤]|\b(?:less|fewer|under|below|up to|at most|max|maximum|within|before|(?:no|not) (?:more|exceed)"
    r"|lower|shorter|smaller|younger|lighter)",
    "lower": r"[>≥]|\b(?:more|over|above|at least|min|minimum|exceed|beyond|after|greater|higher|longer|larger|older"
    r"|heavier|plus)",
    "approximate": r"[~≈]|\b(?:about|around|approx|roughly|nearly|almost|some|circa|estimate|or so|close to)",
}
_EXPLICIT_NEGATION = re.compile(r"\b(?:not|never|no(?![.#]? ?\d)|cannot|\w+n['’]t)\b", re.IGNORECASE)
# Deliberately wide: the rule only catches a negation that has vanished.
_ANY_NEGATION = re.compile(
    r"\b(?:no|not|never|cannot|\w+n['’]t|none|nothing|nobody|nowhere|neither|nor|without|zero|only|yet|except|instead"
    r"|rather|still|free|less|non\w*|un\w{3,}|i[lmnr]\w{4,}|dis\w{3,}|\w+less|(?:lack|fail|avoid|prohibit|forbid|ban"
    r"|exclud|refus|declin|refrain|absen|den[iy]|optional|omit|miss|stop|remain)\w*)\b",
    re.IGNORECASE,
)


def find_rule_violations(item: ContentItem, sentence: str, context: str) -> Iterator[str]:
    """Yield each way in which `sentence` changes a quantity, or omits a name, of the fact in `item`.

    Args:
        context: The title and the instruction. The sentence may use their numbers, and need not repeat their names.
    """
    keys, fact, source = _format_sources(item, context)
    missing = find_missing_quantities(fact, sentence)
    for quantity in missing:
        if quantity.year_style or quantity.unit or quantity.text not in context.split():
            yield f"omits or changes {quantity.text!r}"
    sentence_units = find_units(normalize_symbols(sentence))
    for quantity in parse_quantities(fact):
        if quantity in missing or quantity.is_weak:
            continue
        if quantity.unit and quantity.unit not in sentence_units and len(quantity.readings) == 1:
            yield f"omits the unit of {quantity.text!r}"
        if quantity.bound and not re.search(_BOUND_WORDS[quantity.bound], sentence, re.IGNORECASE):
            yield f"omits or changes the {quantity.bound} bound on {quantity.text!r}"
    source_units = find_units(normalize_symbols(source)) | find_units_in_key(" ".join(keys)) | IMPLIED_UNITS
    for quantity in parse_quantities(sentence):
        if quantity.unit and quantity.unit not in source_units and not quantity.is_weak:
            yield f"adds the unit of {quantity.text!r}"
    for name in _find_missing_names(fact, sentence, context):
        yield f"omits {name!r}"


def find_added_quantities(item: ContentItem, sentence: str, context: str) -> list[str]:
    """Find the quantities of `sentence` that neither `item` nor `context` has, even if another item does."""
    *_, source = _format_sources(item, context)
    return [quantity.text for quantity in find_new_quantities(sentence, source)]


def _format_sources(item: ContentItem, context: str) -> tuple[list[str], str, str]:
    """Return the item's attribute keys, its fact without those, and all text that its sentence may draw on."""
    keys = [format_key(split_attribute(phrase)[0] or "") for phrase in item.attributes]
    fact = "; ".join(filter(None, [item.stated_claim, *map(value_of, item.attributes)]))
    return keys, fact, "\n".join([context, fact, *keys, *map(value_of, item.keywords)])


def omits_negation(fact: str, sentence: str) -> bool:
    """A stand-in for entailment where that is off. It also rejects a paraphrase such as "open" for "not closed"."""
    return bool(_EXPLICIT_NEGATION.search(fact)) and not _ANY_NEGATION.search(sentence)


def _find_missing_names(fact: str, sentence: str, context: str) -> list[str]:
    """Find the initials and the capitalized words inside `fact`. An acronym may be spelled out, so it is skipped."""
    present = {*words(sentence), *words(context)}
    initials = re.findall(r"(?<![\w.°])(?<!\d )[A-Z](?=\. [^\W\d])", fact)
    missing = [initial for initial in initials if not re.search(rf"\b{initial}\b", sentence)]
    for match in WORD.finditer(fact):
        word = match[0]
        before = re.split(r"[.!?;] ", fact[: match.start()])[-1]
        is_name = len(word) > 2 and word.istitle() and not takes_any_capital(before)
        if is_name and not is_known(word, present) and not any(is_expansion(other, {fold(word)}) for other in present):
            missing.append(word)
    return missing
