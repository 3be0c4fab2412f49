"""Detects content that is not in English."""

import re
from functools import cache

lazy from py3langid.langid import MODEL_FILE, LanguageIdentifier

from .phrases import in_dictionary
from .scripts import count_scripts

_FUNCTION_WORDS = "the and for from not with this that you our are was its per than into what who but any yes"
_MIN_WORD_COUNT = 2
# Below each share of English dictionary words, the classifier's confidence that is enough.
_MIN_CONFIDENCES = {0.35: 0.3, 0.7: 0.6}
_NAME = re.compile(r"\b[A-ZÀ-Þ]\w+(?: (?:[a-z]{2,3} )?[A-ZÀ-Þ]\w+)+")
# English, two close relatives that terse notes resemble, and "no linguistic content".
_NOT_FOREIGN = ("en", "pcm", "sco", "zxx")
_COMMON_LANGUAGES = (
    "cs",
    "da",
    "de",
    "es",
    "fi",
    "fr",
    "hu",
    "id",
    "it",
    "nl",
    "no",
    "pl",
    "pt",
    "ro",
    "sv",
    "tr",
    "vi",
)
_MAX_CHARACTERS = 4000


@cache
def _load_identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def detect_foreign_language(text: str) -> str | None:
    """Return the ISO 639 code of the language of `text`, or None if it is English or the evidence is weak.

    A classifier alone mistakes short lists of names and dishes for other languages, so many words must also be
    missing from the English dictionary. Runs of capitalized words are names, and do not count.
    """
    text = text[:_MAX_CHARACTERS]
    scripts = count_scripts(text)
    if 2 * scripts["latin"] < scripts.total():
        return _load_identifier().classify(text)[0]
    words = [word.lower() for word in re.findall(r"\b[^\W\d_]{3,}\b", _NAME.sub("", text)) if not word.isupper()]
    english_count = sum(in_dictionary(word) or word in _FUNCTION_WORDS.split() for word in words)
    thresholds = [confidence for share, confidence in _MIN_CONFIDENCES.items() if english_count < share * len(words)]
    if len(words) < _MIN_WORD_COUNT or not thresholds:
        return None
    language, confidence = _load_identifier().classify(text)
    if language not in _COMMON_LANGUAGES:  # abbreviations look a little like many rare languages
        thresholds = [max(_MIN_CONFIDENCES.values())]
    return language if language not in _NOT_FOREIGN and confidence >= min(thresholds) else None
