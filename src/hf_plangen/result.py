"""What a user gets back: plain JSON, which is also a valid input."""

import reprlib
from collections import Counter
from collections.abc import Sequence, Set
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypedDict

from pydantic import Field, TypeAdapter, ValidationError

from .content import ContentItem, InputError, Outline, parse_outline
from .text import Span, invented_words, missing_phrases, split_sentences
from .text.attributes import parse_boolean, split_attribute
from .text.inventions import known_values_in
from .text.matching import count_phrase

Status = Literal["verified", "literal", "elaborated", "failed", "unchecked"]


class Sentence(TypedDict):
    text: str
    start: int
    end: int
    item: int | None
    paragraph: int
    phrases: list[str]
    missing: list[str]
    invented: list[str]
    status: Annotated[Status, Field(default="unchecked")]  # a saved result may have none


class GraphAttention(TypedDict):
    phrases: list[str]
    weights: list[list[float]]


class Result(TypedDict):
    id: NotRequired[Any]
    generated_text: str
    title: str | None
    instruction: NotRequired[str]
    order: list[int]
    sentences: list[Sentence]
    plan: list[list[str]]
    items: list[dict[str, Any]]
    unused_items: list[int]
    paragraphs: NotRequired[list[list[int]]]
    headings: NotRequired[list[str | None]]
    checksum: NotRequired[str]
    tokens: NotRequired[list[str]]
    plan_scores: NotRequired[list[list[float]]]
    planner_score: NotRequired[float]
    graph_attention: NotRequired[GraphAttention]


@cache
def _result_type() -> TypeAdapter[Result]:
    return TypeAdapter(Result)


def parse_result(row: Any, where: str) -> Result:
    """A result that may have been saved, or edited."""
    cure = "Use what the pipeline returns, or `hf-plangen generate --json` prints."
    try:
        result = _result_type().validate_python(row)
    except ValidationError as error:
        problem = error.errors()[0]
        place, found = ".".join(map(str, problem["loc"])), reprlib.repr(problem["input"])
        raise InputError(
            f"{where}: expected a result{place and f' with a valid {place}'}, found {found}. {cure}"
        ) from None
    items = parse_outline({"title": result["title"], "items": result["items"]}, where).items
    named = {*result["order"], *result["unused_items"], *(sentence["item"] or 0 for sentence in result["sentences"])}
    scores, attention = (
        result.get("plan_scores", []),
        result.get("graph_attention", GraphAttention(phrases=[], weights=[])),
    )
    fits = len(scores) == len(result.get("tokens", [])) and all(
        len(own) == len(scores[0]) <= len(items) for own in scores
    )
    is_square = [*map(len, attention["weights"])] == [len(attention["phrases"])] * len(attention["phrases"])
    if not (named <= set(range(len(items))) and fits and is_square):
        raise InputError(f"{where}: expected indices and scores that fit its {len(items)} items, found others. {cure}")
    return result | {"items": [item.model_dump(exclude_defaults=True) for item in items]}


def build_result(
    outline: Outline, text: str, spans: Sequence[tuple[Span, int | None]], by_group: bool = False
) -> Result:
    """The result for `text`, given where each item stands. With `by_group`, a span may be several sentences."""
    source = outline.source_text
    sentences = []
    paragraph = previous_end = 0
    for (offset, stop), item in spans:
        content = None if item is None else outline.items[item]
        is_group = by_group and content is not None and content.text is None
        pieces = (is_group and split_sentences(text[offset:stop])) or [(0, stop - offset)]
        own = [text[offset + start : offset + end] for start, end in pieces]
        for (start, end), sentence, (phrases, missing) in zip(pieces, own, _share_out(content, own), strict=True):
            paragraph += "\n\n" in text[previous_end : offset + start]
            previous_end = offset + end
            sentences.append(
                Sentence(
                    text=sentence,
                    start=offset + start,
                    end=offset + end,
                    item=item,
                    paragraph=paragraph,
                    phrases=phrases,
                    missing=missing,
                    invented=invented_words(sentence, source),
                    status="unchecked",
                )
            )
    result = plan_result(outline, list(dict.fromkeys(item for _, item in spans if item is not None)))
    result["generated_text"], result["sentences"] = text, sentences
    return result


class ItemSentence(NamedTuple):
    item_index: int
    text: str
    status: Status


def join_sentences(outline: Outline, sentences: Sequence[ItemSentence], by_group: bool = False) -> Result:
    """Build the result for `sentences`, in that order, with a blank line between paragraphs."""
    paragraph_numbers = outline.paragraph_numbers
    text = ""
    spans: list[tuple[Span, int]] = []
    for item_index, sentence, _ in sentences:
        if spans:
            text += " " if paragraph_numbers[item_index] == paragraph_numbers[spans[-1][1]] else "\n\n"
        spans.append(((len(text), len(text) + len(sentence)), item_index))
        text += sentence
    result = build_result(outline, text, spans, by_group)
    statuses: dict[int | None, Status] = {item_index: status for item_index, _, status in sentences}
    for entry in result["sentences"]:
        entry["status"] = statuses[entry["item"]]
    return result


def find_missing_phrases(item: ContentItem, text: str) -> list[str]:
    """Find the phrases of `item` that `text` lacks, as a result's `missing` reports them."""
    ((_, missing),) = _share_out(item, [text])
    return missing


def unsaid_values(values: Sequence[str], text: str) -> list[str]:
    """Those that `text` does not say with their numbers and units. One that is listed twice must be said twice."""
    said = {value: count_phrase(value, text) for value in set(values)}
    return list((Counter(values) - Counter(said)).elements())


def _share_out(item: ContentItem | None, sentences: list[str]) -> list[tuple[list[str], list[str]]]:
    """Each sentence's phrases, and those that it misses. A phrase belongs to the first sentence that says it.

    One that none says belongs to the first sentence that has any.
    """
    if item is None:
        return [([], [])] * len(sentences)
    values = Counter(split_attribute(phrase)[1] for phrase in item.attributes if parse_boolean(phrase) is None)
    places: dict[str, int] = {}
    for place, sentence in enumerate(sentences):
        unsaid = missing_phrases(item.phrases, sentence)
        for phrase in item.phrases:
            if phrase not in unsaid:
                places.setdefault(phrase, place)
    for value, keys in values.items():  # a width and a depth of 5 cm are two things to say
        if keys > 1 and count_phrase(value, " ".join(sentences)) < keys:
            places.pop(value, None)
    main = min(places.values(), default=0)
    shares = [[phrase for phrase in item.phrases if places.get(phrase, main) == at] for at in range(len(sentences))]
    return [(phrases, [phrase for phrase in phrases if phrase not in places]) for phrases in shares]


def plan_result(outline: Outline, order: list[int]) -> Result:
    """A result with no text."""
    result = Result(
        generated_text="",
        title=outline.title,
        order=list(order),
        sentences=[],
        plan=[outline.items[item].typed_phrases for item in order],
        items=[item.model_dump(exclude_defaults=True) for item in outline.items],
        unused_items=sorted(set(range(len(outline.items))) - set(order)),
    )
    if outline.instruction is not None:
        result["instruction"] = outline.instruction
    if outline.paragraphs is not None:
        places = {item: place for place, item in enumerate(order)}
        result["paragraphs"] = [
            sorted(own, key=lambda item: places.get(item, len(order))) for own in outline.paragraphs
        ]
    if outline.headings is not None:
        result["headings"] = list(outline.headings)
    return result if outline.id is None else {"id": outline.id, **result}


def without_text(result: Result) -> Result:
    kept: Any = {key: value for key, value in result.items() if key not in ("tokens", "plan_scores")}
    return kept | {"generated_text": "", "sentences": []}


def add_unused_item(result: Result, phrases: list[str]) -> None:
    """Keep in the result the phrases that its plan leaves out."""
    if phrases:
        result["unused_items"].append(len(result["items"]))
        if "paragraphs" in result:
            result["paragraphs"][-1].append(len(result["items"]))
        result["items"].append({"concepts": phrases})


def add_known_values(result: Result, source: str, known: Set[str]) -> None:
    """Count as invented the facts of a corpus that the text has and its input does not."""
    for sentence in result["sentences"]:
        found = known_values_in(sentence["text"], source, known)
        sentence["invented"] = list(dict.fromkeys(sentence["invented"] + found))
