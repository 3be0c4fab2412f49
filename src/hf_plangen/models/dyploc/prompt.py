"""The words around the title, the text and an item, when a decoder-only LM reads them."""

import re
from typing import Any, NamedTuple

from ...content import InputError

_FIELDS = ("{title}", "{text}", "{item}")
# These are optional, and stand anywhere before {text}.
INSTRUCTION_FIELD = "{instruction}"
OUTLINE_FIELD = "{outline}"


class _Task(NamedTuple):
    """What a chat model is asked to do. Each example is a title, the text so far, an item and its sentence."""

    instruction: str
    request: str
    examples: tuple[tuple[str, str, str, str], ...]


_REPLY = "Next sentence:"
_ARGUING = _Task(
    "Continue the text with one new sentence that supports the title and uses every word of the notes.",
    "Title: {title}\nText so far:{text}\nNotes: {item}",
    (
        (
            "Towns need more trees",
            " Summers are getting hotter.",
            "pavement, cool, shade",
            " On the worst days, only shade can keep a pavement cool enough to walk on.",
        ),
    ),
)
_DESCRIBING = _Task(
    "Continue the product description with one short sentence that states these attributes exactly, and no others.",
    "Product: {title}\nText so far:{text}\nAttributes: {item}",
    (
        (
            "Linden shelf",
            "",
            "depth: 24 cm, wood: birch",
            " The Linden shelf is made of birch and has a depth of 24 cm.",
        ),
        (
            "Gale hair dryer",
            " The Gale hair dryer has a 1800 W motor.",
            "colour: teal, cord length: 2.5 m, extra: diffuser",
            " It comes in teal, with a diffuser and a 2.5 m cord.",
        ),
        (
            "Pike tent",
            " The Pike tent sleeps 3 people. Its poles are made of fibreglass.",
            "packed weight: 3.2 kg",
            " Packed up, it weighs just 3.2 kg.",
        ),
    ),
)


def default_template(tokenizer: Any, for_attributes: bool = False, with_instruction: bool = False) -> str:
    """For a chat model, an instruction and examples in its own format. For any other, a short form to fill in."""
    if not tokenizer.chat_template:
        return f"{tokenizer.bos_token or ''}{_ARGUING.request}\n{_REPLY}"
    task = _DESCRIBING if for_attributes else _ARGUING
    chat = []
    for title, text, item, sentence in task.examples:
        chat.append({"role": "user", "content": task.request.format(title=title, text=text, item=item)})
        chat.append({"role": "assistant", "content": _REPLY + sentence})
    chat.append({"role": "user", "content": f"Style: {INSTRUCTION_FIELD}\n" * with_instruction + task.request})
    chat[0]["content"] = f"{task.instruction}\n\n{chat[0]['content']}"
    # A reasoning model would otherwise think aloud where the sentence belongs.
    return (
        tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True, enable_thinking=False) + _REPLY
    )


def split_template(template: str) -> list[str]:
    """Split `template` into literal text and field names, which alternate. It starts and ends with literal text."""
    optional_fields = (INSTRUCTION_FIELD, OUTLINE_FIELD)
    parts = re.split(f"({'|'.join(map(re.escape, (*_FIELDS, *optional_fields)))})", template)
    fields = parts[1::2]
    if tuple(field for field in fields if field not in optional_fields) != _FIELDS or tuple(fields[-2:]) != _FIELDS[1:]:
        raise InputError(
            f"prompt_template: expected {', '.join(_FIELDS)}, once each and in that order, and any "
            f"{INSTRUCTION_FIELD} or {OUTLINE_FIELD} before {{text}}, found {template!r}. "
            f"Write one such as {_ARGUING.request + chr(10) + _REPLY!r}."
        )
    return parts
