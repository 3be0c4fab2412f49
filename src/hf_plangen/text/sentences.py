"""Where sentences end: the one rule that preparing, searching and reporting share."""

import enum
import re
import unicodedata

Span = tuple[int, int]

HAN = "\u3400-\u9fff"  # Chinese characters, as a range for a pattern
_CLOSERS = "\"')]”’»\uff09\u300d"
_CHINESE_MARKS = "\u3002\uff01\uff1f"
# Chinese puts no space after a sentence, so its marks end a token too.
_TOKEN = re.compile(rf"\S*?(?:[{_CHINESE_MARKS}]|(?<=[{HAN}])[!?])[{_CHINESE_MARKS}!?”’)\uff09\u300d]*|\S+")
_NEVER_FINAL = re.compile(r"(?:Mr|Mrs|Ms|Dr|Prof|Gen|Gov|Sen|Rep|Rev|Lt|Col|Sgt|Capt|Mt|[Vv]s|v|cf|[Ee]\.g|[Ii]\.e)\.")
_SOMETIMES_FINAL = re.compile(
    r"(?:[A-Z]|(?:[A-Za-z]{1,2}\.)+[A-Za-z]|etc|al|approx|Inc|Ltd|Co|Corp|Jr|Sr|St|Fig"
    r"|Jan|Feb|Aug|Sept?|Oct|Nov|Dec)\."
)
# These end a sentence only before a capital letter: "2 tbsp. butter", "No. 10".
_BEFORE_VALUE = re.compile(r"(?:[Tt]bsps?|[Tt]bs|tsps?|oz|lbs?|fl|pt|qt|gal|pkg|ft|sq|yd|Nos?|[Vv]ol|pp|Ave|Rd|Blvd)\.")
_OPENERS = re.compile(
    r"(?:A|After|All|Also|An|And|As|At|Because|But|By|Do|Even|For|He|How|However|I|If|In|It|Its|Many|Most|My|No|Not|Now"
    r"|Of|On|Or|Our|People|She|So|Some|That|The|Their|Then|There|These|They|This|Those|To|We|What|When|While|Why|With"
    r"|Yet|You|Your)\b(?!\.)"
)


class Ending(enum.Enum):
    """Whether a text stands at the end of a sentence."""

    OPEN = enum.auto()
    ABBREVIATION = enum.auto()  # "U.S.", "etc.": the next word decides
    CLOSED = enum.auto()


def tidy(text: str) -> str:
    """Single spaces and composed accents, so that a model reads a text the same however it was saved."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def ending(text: str) -> Ending:
    last = text.rpartition(" ")[2]
    bare = last.rstrip(_CLOSERS)
    if not bare.endswith((".", "!", "?", "…", *_CHINESE_MARKS)):
        return Ending.OPEN
    word = re.split(r"[^\w.]", bare)[-1]
    if _NEVER_FINAL.fullmatch(word):
        return Ending.OPEN
    is_abbreviation = _SOMETIMES_FINAL.fullmatch(word) or _BEFORE_VALUE.fullmatch(word.lstrip("0123456789."))
    return Ending.ABBREVIATION if is_abbreviation else Ending.CLOSED


def opens_sentence(word: str) -> bool:
    """Whether `word`, coming after an abbreviation, starts a new sentence: "U.S. The" does, "U.S. Senate" does not."""
    return bool(_OPENERS.match(word))


def split_sentences(text: str) -> list[Span]:
    """The start and end of each sentence, without the space around it. A blank line always ends a sentence."""
    spans = []
    tokens = list(_TOKEN.finditer(text))
    start = None
    for token, following in zip(tokens, [*tokens[1:], None], strict=False):
        is_list_number = start is None and re.fullmatch(r"\d{1,2}\.", token[0])
        start = token.start() if start is None else start
        if following is None or (
            not is_list_number and _is_boundary(token[0], text[token.end() : following.start()], following[0])
        ):
            spans.append((start, token.end()))
            start = None
    return spans


def _is_boundary(before: str, gap: str, after: str) -> bool:
    if gap.count("\n") > 1:
        return True
    match ending(before):
        case Ending.CLOSED:
            # A quotation or an ellipsis may sit inside a sentence: '"Why?" she asked.'
            return not (after[0].islower() and before.endswith((*_CLOSERS, "..", "…")))
        case Ending.ABBREVIATION:
            precedes_value = _BEFORE_VALUE.fullmatch(before.lstrip("(0123456789./-"))
            return after[0].isupper() if precedes_value else opens_sentence(after)
        case Ending.OPEN:
            # Hard-wrapped prose breaks lines anywhere; a lead-in or a bullet ends at its line.
            return "\n" in gap and (before.endswith(":") or after in "-*•" or opens_sentence(after))
