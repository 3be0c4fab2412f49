"""The spellings of common units and currencies. The first spelling of each is its canonical name."""

import re

# The case of these symbols carries meaning: "MB" is not "Mb", nor "mW" "MW".
_SYMBOLS = (
    "W,w|kW,kw,KW|MW|mW|GW|Wh|kWh,kwh|MWh|V,v|mV|kV|A|mA|mAh,mah|Ah|Hz|kHz|MHz|GHz|dB|kB,KB,kb|MB,mb|GB,gb|TB,tb|Mb|Gb|"
    "Mbps|Gbps|m|g|L,l|h|s|°C,C|°F,F"
)
_NAMES = (
    "W,watt|kW,kilowatt|MW,megawatt|mW,milliwatt|GW,gigawatt|Wh,watt-hour,watt hour|kWh,kilowatt-hour,kilowatt hour|"
    "MWh,megawatt-hour,megawatt hour|V,volt|A,amp,ampere|mA,milliamp|mAh,milliamp-hour,milliamp hour|"
    "Ah,amp-hour,amp hour|Hz,hertz|kHz,kilohertz|MHz,megahertz|GHz,gigahertz|dB,decibel|kB,kilobyte|MB,megabyte|"
    "GB,gigabyte|TB,terabyte|Mb,megabit|Gb,gigabit|Mbps,megabits per second|Gbps,gigabits per second|"
    "mm,millimeter,millimetre|cm,centimeter,centimetre|m,meter,metre|km,kilometer,kilometre|inch,inches|"
    "ft,foot,feet|yd,yard|mi,mile|mph,miles per hour,miles an hour|"
    "km/h,kph,kmh,kilometers per hour,kilometres per hour,kilometers an hour,kilometres an hour|"
    "m2,sqm,sq m,square meter,square metre|ft2,sqft,sq ft,square feet,square foot,square-foot|"
    "km2,sq km,square kilometer,square kilometre|m3,cubic meter,cubic metre|ha,hectare|acre|"
    "mcg,μg,microgram|mg,milligram|g,gram|kg,kilo,kilogram|tonne|ton|oz,ounce|lb|"
    "ml,milliliter,millilitre|cl,centiliter,centilitre|L,liter,litre|gal,gallon|tsp,teaspoon|tbsp,tablespoon|cup|"
    "ms,millisecond|s,sec,second|min,minute|h,hr,hour|day|wk,week|mo,mth,month|yr,year|"
    "°C,degrees celsius,degrees c,degrees centigrade,° c|°F,degrees fahrenheit,degrees f,° f|"
    "%,percent,per cent,pct|pp,percentage point|am,a.m|pm,p.m|"
    "$,dollar,usd,us dollar|€,euro,eur|£,gbp|¥,yen,yuan,jpy,cny|₹,rupee,inr"
)
CURRENCY_PATTERN = r"[$€£¥₹]|\b(?:USD|EUR|GBP)"
# A text may add these to a bare number without adding information: "Ana, 34" is "34 years old".
IMPLIED_UNITS = frozenset({"yr"})
# "Pound" may be a weight or money, and "degree" either scale. So each satisfies both, and conflicts with neither.
_AMBIGUOUS_NAMES = {"pound": {"lb", "£"}, "degree": {"°C", "°F"}, "in": {"inch"}, '"': {"inch"}, "°": {"°C", "°F"}}


def _index_spellings(table: str) -> dict[str, str]:
    return {spelling: group.split(",")[0] for group in table.split("|") for spelling in group.split(",")}


_BY_SYMBOL = _index_spellings(_SYMBOLS)
_BY_NAME = {name: unit for name, unit in _index_spellings(_NAMES).items() if name not in _BY_SYMBOL}


def _join_alternatives(spellings: dict[str, str]) -> str:
    return "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))


_NAME = rf"(?ai:(?!has\b)(?P<name>{_join_alternatives(_BY_NAME)})s?)"
_UNIT = re.compile(rf"(?:{_NAME}|(?P<symbol>{_join_alternatives(_BY_SYMBOL)}))(?![A-Za-z]|['’][a-z])")
_UNIT_ANYWHERE = re.compile(rf"(?<![A-Za-z'’])(?:{_UNIT.pattern})|[$€£¥₹%]")
# After a number, these letters are as often a label or a plural: "seat 4C", "34F", "the 1990s".
_LABELS = frozenset({"A", "C", "F", "s", "v", "w"})


def _get_unit(match: re.Match[str]) -> str:
    if match["name"]:
        return _BY_NAME[match["name"].casefold()]
    return _BY_SYMBOL[match["symbol"]] if match["symbol"] else match[0]


def match_unit(text: str, position: int) -> tuple[str | None, int]:
    """Match a unit at `position`, or after a space or a hyphen there. Return its name, and the position after it."""
    match = _UNIT.match(text, position + text.startswith((" ", "-"), position))
    if match is None or match["symbol"] in _LABELS:
        return None, position
    return _get_unit(match), match.end()


def find_units(text: str) -> set[str]:
    """Find every unit that `text` may name, with or without a number."""
    units = {_get_unit(match) for match in _UNIT_ANYWHERE.finditer(text)}
    for name, meanings in _AMBIGUOUS_NAMES.items():
        if re.search(rf"\b{name}s?\b" if name.isalpha() else name, text):
            units |= meanings
    return units


def find_units_in_key(key: str) -> set[str]:
    """Find the units that a column name may give in any case, as `noise_db` and `water temp c` do."""
    key_words = re.split(r"[\W_]+", key.lower())
    return find_units(" ".join(key_words)) | {
        unit for symbol, unit in _BY_SYMBOL.items() if symbol.lower() in key_words
    }


def normalize_currency(symbol: str) -> str:
    return _BY_NAME[symbol.lower()]
