"""What an ingredient line names: "2 cups chopped onions, divided" names "onions"."""

import re
from functools import lru_cache

_UNITS = (
    "bag bn bottle box bunch c can carton cl clove cn container cube cup dash dl dr drop ds ea ear envelope fl fluid g "
    "gallon gm gram handful head inch jar kg l lb liter litre loaf ml ounce oz package packet piece pinch pint pk pkg "
    "pn pound pt qt quart sheet sl slice sprig stalk stick strip t tablespoon tb tbs tbsp teaspoon ts tsp x"
)
_MODIFIERS = (
    "a about additional an beaten boiling boneless canned chilled chopped coarsely cold cooked crumbled crushed cubed "
    "diced drained dried each extra extra-large extra-virgin finely firmly fresh freshly frozen grated heaping large "
    "lean lg lightly lukewarm mashed md med medium melted minced of or packed peeled pitted plus prepared ripe roughly "
    "seeded shredded sifted size sized skinless sliced slivered sm small softened thinly to toasted uncooked very warm "
    "whole and"
)
UNITS = frozenset(unit + ending for unit in _UNITS.split() for ending in ("", "s", "es")) - {"less", "des"}
MODIFIERS = frozenset(_MODIFIERS.split())
_PREAMBLE = UNITS | MODIFIERS
_AMOUNT = re.compile(r"[\d¼-¾⅐-⅞.]")
_ADJECTIVE = re.compile(
    r"\S*[^e\s]ed|\S+-(?:in|on|free|fat|sodium)|cool|crusty|firm|hot|light|natural|plain|raw|soft|sweet|thick|thin",
    re.IGNORECASE,
)
_ASIDE = re.compile(r"\([^()]*\)?|[*®™]")
_CLAUSE = re.compile(r"[,;:]|\s-+\s|--|\s(?:for|to taste|as needed|such as|plus|cut|in|with|from|at)\b")


def opens_with_amount(phrase: str) -> bool:
    return bool(_AMOUNT.match(phrase))


def is_ingredient_line(phrase: str) -> bool:
    """Whether it opens with an amount and a kitchen unit."""
    opening = _ASIDE.sub(" ", phrase).lower().split()[:4]
    units = {word.rstrip(".") for word in opening[1:-1] or opening[1:]} & UNITS - {"inch", "inches", "x"}
    return opens_with_amount(phrase) and bool(units)


@lru_cache(maxsize=65536)
def bare_name(phrase: str) -> str:
    """`phrase` without its amount, unit, preparation and asides. One that is nothing else stays as it is."""
    last_unit = None
    clauses = _CLAUSE.split(_ASIDE.sub(" ", phrase))
    for number, clause in enumerate(clauses, 1):
        parts = clause.split()
        while parts and (opens_with_amount(parts[0]) or parts[0].lower().rstrip(".") in _PREAMBLE):
            word = parts.pop(0)
            last_unit = word if word.lower() in UNITS else last_unit
        # In "hot, cooked rice" the comma only parts two adjectives.
        if parts and not (number < len(clauses) and all(map(_ADJECTIVE.fullmatch, parts))):
            return " ".join(parts)
        if last_unit and last_unit.lower().startswith("clove"):  # a spice, and not a measure of garlic
            return last_unit
    return phrase
