"""Refuses content that a model could only garble."""

from collections import Counter
from typing import Any

from ..content import InputError, Outline
from ..text.attributes import readable
from ..text.languages import detect_foreign_language
from ..text.scripts import count_scripts


def check_script(outline: Outline, config: Any, tokenizer: Any, where: str) -> None:
    """A foreign name among other words passes. So does a kept `text`, which no model writes."""
    content = " ".join(item.source_text for item in outline.items if item.text is None)
    _check_letters(content, config, tokenizer, where)
    if getattr(config, "languages", None) == ["en"] and (language := detect_outline_language(outline)):
        raise InputError(
            f"{where}: expected content in English, the one language that this checkpoint writes, found {language!r}. "
            "Translate it, or name a chat model that knows that language. If it is English, add an English title."
        )


def detect_outline_language(outline: Outline) -> str | None:
    """Return the ISO 639 code of an outline that is not in English. Entities are names, which any language has."""
    texts = [outline.title]
    for item in outline.items:
        texts += [item.stated_claim, *sorted(map(readable, item.concepts))]
    return detect_foreign_language("\n".join(filter(None, texts)))


def _check_letters(content: str, config: Any, tokenizer: Any, where: str) -> None:
    if content.isascii() and "latin" in (getattr(config, "scripts", None) or ["latin"]):
        return
    counts, known = count_scripts(content), getattr(config, "scripts", None)
    foreign = Counter({script: count for script, count in counts.items() if known and script not in known})
    if 2 * foreign.total() > counts.total():
        raise InputError(
            f"{where}: expected content in the script that this checkpoint learned ({', '.join(known or ())}), found "
            f"{foreign.most_common(1)[0][0]}. Train one on such texts, or name a chat model that knows them."
        )
    letters = Counter(filter(str.isalpha, content))
    unknown = [one for one in letters if tokenizer.unk_token_id in tokenizer.encode(one, add_special_tokens=False)]
    if 2 * sum(letters[letter] for letter in unknown) > letters.total():
        raise InputError(
            f"{where}: expected content that this model's tokenizer can spell, found {''.join(unknown[:8])!r}. "
            "Choose a multilingual backbone."
        )
