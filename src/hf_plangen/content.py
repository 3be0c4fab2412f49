"""What a user gives: an outline of content items, checked once and reported in the user's terms."""

import difflib
import itertools
import math
import re
import reprlib
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictInt,
    StrictStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails

from .text.attributes import parse_boolean, split_attribute, value_of


class InputError(ValueError):
    """Input that cannot be used. The message says where, what was expected, what was found and what to do."""

    def __str__(self) -> str:
        return escape_control_characters(super().__str__())


def escape_control_characters(text: str) -> str:
    """Show each control character but the newline as its code, so that a terminal does not obey it."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], text)


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError(f"expected some text, found {text!r}. Fill it in or remove it")
    return text


def _whole_characters(text: str) -> str:
    if half := re.search(r"[\ud800-\udfff]", text):
        raise ValueError(f"expected whole characters, found half of one, {half[0]!a}. Remove it")
    return text


def is_not_finite(value: object) -> bool:
    return isinstance(value, float) and not math.isfinite(value)


def at_most(limit: int, things: str, cure: str) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if isinstance(value, str | list | tuple) and len(value) > limit:
            raise ValueError(f"expected at most {limit:,} {things}, found {len(value):,}. {cure}")
        return value

    return check


MAX_ITEMS = 5_000
MAX_ITEM_PHRASES = 500
MAX_CHARACTERS = 10_000
MAX_TEXT_CHARACTERS = 200_000
# Saved in each prepared row, as `format_version`. A row that has none is of format 1.
ROW_FORMAT = 1

_is_short = at_most(MAX_CHARACTERS, "characters", "Shorten it, or split it")
Title = Annotated[StrictStr, BeforeValidator(_is_short), AfterValidator(_whole_characters)]
Text = Annotated[Title, AfterValidator(_not_blank)]
# NaN, which pandas gives for an empty cell, is no JSON.
Identifier = Annotated[Any, AfterValidator(lambda value: None if is_not_finite(value) else value)]
Phrases = Annotated[list[Text], BeforeValidator(at_most(MAX_ITEM_PHRASES, "phrases", "Split the item"))]

# Results and prepared rows are valid input. These are their keys that generation does not read.
_RESULT_KEYS = {"generated_text", "sentences", "plan", "unused_items", "tokens", "plan_scores"}
_RESULT_KEYS |= {"planner_score", "graph_attention", "checksum"}
REFERENCE_KEYS = {"text", "targets", "gold_plan", "format_version"}


def given(fields: Mapping[str, Any], known: Mapping[str, Any]) -> dict[str, Any]:
    # Arrow fills the keys that a row lacks with None.
    return {key: value for key, value in fields.items() if value is not None or key not in known}


class ContentItem(BaseModel):
    """What one sentence is to say."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    entities: Phrases = []
    concepts: Phrases = []
    expanded_concepts: Phrases = []
    claim: Text | Literal[True] | None = None
    text: Text | None = None
    # The claim as a model drafted it. While `claim` equals it, that is a hint. Once edited, it is the user's fact.
    drafted_claim: Annotated[Text | None, Field(exclude_if=lambda claim: claim is None)] = None

    @property
    def typed_phrases(self) -> list[str]:
        return list(dict.fromkeys(self.entities + self.concepts))

    @property
    def phrases(self) -> list[str]:
        """What the sentence must contain. Of an attribute that is the value, and of a boolean one nothing."""
        return list(dict.fromkeys(value_of(phrase) for phrase in self.typed_phrases if parse_boolean(phrase) is None))

    @property
    def attributes(self) -> list[str]:
        return [phrase for phrase in self.typed_phrases if split_attribute(phrase)[0] is not None]

    @property
    def keywords(self) -> list[str]:
        return [phrase for phrase in self.typed_phrases if split_attribute(phrase)[0] is None]

    @property
    def stated_claim(self) -> str | None:
        """The claim, if the user wrote it."""
        return None if self.claim == self.drafted_claim else self.written_claim

    @property
    def has_content(self) -> bool:
        """Whether there is anything to check a sentence against. An item with only `text` has nothing."""
        return bool(self.typed_phrases or self.expanded_concepts or self.claim)

    @property
    def is_fact(self) -> bool:
        return bool(self.stated_claim or self.attributes)

    @property
    def written_claim(self) -> str | None:
        return None if self.claim is True else self.claim

    @property
    def asks_for_claim(self) -> bool:
        return self.claim is True and self.text is None

    @property
    def source_text(self) -> str:
        return "\n".join(filter(None, [*self.typed_phrases, *self.expanded_concepts, self.written_claim, self.text]))

    @model_validator(mode="before")
    @classmethod
    def _accept_a_list_of_concepts(cls, item: Any) -> Any:
        if isinstance(item, list | tuple):
            return {"concepts": item}
        return given(item, cls.model_fields) if isinstance(item, Mapping) else item

    @field_validator("claim", mode="plain")
    @classmethod
    def _claim_is_a_sentence_or_a_request(cls, claim: Any) -> Any:
        if claim is None or isinstance(claim, bool):
            return claim or None
        if not isinstance(claim, str) or claim.strip().lower() in ("true", "false"):
            raise ValueError(f"expected a sentence or true, found {reprlib.repr(claim)}. Write one of those")
        return _not_blank(_whole_characters(_is_short(claim)))

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not (self.has_content or self.text):
            raise ValueError(
                "expected content, found an empty item. Give it concepts, entities or a claim, or remove it"
            )
        return self


class Outline(BaseModel):
    """A title and an unordered set of content items. In `order`, None stands for the items that it does not name.

    `paragraphs` lists the items of each paragraph, and `headings` has a heading or None for each.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    id: Identifier = None
    title: Title | None = None
    instruction: Title | None = None
    items: Annotated[list[ContentItem], BeforeValidator(at_most(MAX_ITEMS, "items", "Split the outline"))]
    order: list[StrictInt | None] | None = None
    paragraphs: list[list[StrictInt]] | None = None
    headings: list[Title | None] | None = None

    @property
    def source_text(self) -> str:
        """Every word of the input. A figure or a name that it lacks is invented."""
        context = [self.title, self.instruction, *(self.headings or ())]
        return "\n".join(filter(None, [*context, *(item.source_text for item in self.items)]))

    @property
    def asks_for_claims(self) -> bool:
        return any(item.asks_for_claim for item in self.items)

    @property
    def has_only_claims(self) -> bool:
        """Whether it is a list of notes: claims that the user wrote, with no phrases, and perhaps kept texts."""
        has_phrases = any(item.typed_phrases or not (item.stated_claim or item.text) for item in self.items)
        return not has_phrases and any(item.stated_claim for item in self.items)

    @property
    def has_attributes(self) -> bool:
        return any(item.attributes for item in self.items)

    @property
    def paragraph_numbers(self) -> list[int]:
        """For each item."""
        numbers = {item: number for number, items in enumerate(self.paragraphs or ()) for item in items}
        return [numbers.get(item, 0) for item in range(len(self.items))]

    @property
    def item_headings(self) -> list[str | None]:
        """For each item, the heading of its paragraph."""
        return [self.headings[number] if self.headings else None for number in self.paragraph_numbers]

    def with_items(self, items: list[ContentItem]) -> Self:
        return self.model_copy(update={"items": items})

    @model_validator(mode="before")
    @classmethod
    def _accept_results_and_prepared_rows(cls, row: Any) -> Any:
        if not isinstance(row, Mapping):
            return row
        fields = {key: value for key, value in row.items() if key not in _RESULT_KEYS | REFERENCE_KEYS}
        order = fields.get("order")
        if row.get("unused_items") and isinstance(order, list) and None not in order:
            fields["order"] = [*order, None]
        return given(fields, cls.model_fields)

    @field_validator("items")
    @classmethod
    def _has_items(cls, items: list[ContentItem]) -> list[ContentItem]:
        if not items:
            raise ValueError(
                'expected at least one item, found none. Add one for each sentence, such as ["car", "ban"]'
            )
        return items

    @model_validator(mode="after")
    def _order_fits(self) -> Self:
        if self.order is not None:
            check_order(self.order, len(self.items))
        return self

    @model_validator(mode="after")
    def _paragraphs_fit(self) -> Self:
        named, wanted = Counter(itertools.chain(*self.paragraphs or ())), Counter(range(len(self.items)))
        if self.paragraphs is not None and named != wanted:
            found = f"no place for {min(wanted - named)}" if wanted - named else f"a surplus {min(named - wanted)}"
            raise ValueError(
                f"paragraphs: expected each item's index once, found {found}. Mend them, or remove the key"
            )
        if self.headings is not None and len(self.headings) != len(self.paragraphs or ()):
            raise ValueError(
                f"headings: expected one for each of {len(self.paragraphs or ())} paragraphs, found "
                f"{len(self.headings)}. Use null for a paragraph with none"
            )
        return self

    @model_validator(mode="after")
    def _order_follows_paragraphs(self) -> Self:
        if self.order is None or self.paragraphs is None:
            return self
        numbers = self.paragraph_numbers
        free_numbers = sorted(numbers[index] for index in set(range(len(numbers))) - set(self.order))
        sequence = [number for entry in self.order for number in (free_numbers if entry is None else [numbers[entry]])]
        if sequence != sorted(sequence):
            raise ValueError(
                f"order: expected it to finish each of the paragraphs {reprlib.repr(self.paragraphs)} in turn, found "
                f"{reprlib.repr(self.order)}. Change one of the two"
            )
        return self

    @model_validator(mode="after")
    def _claims_have_a_subject(self) -> Self:
        bare = [index for index, item in enumerate(self.items) if not item.source_text]
        if bare and not (self.title or "").strip():
            raise ValueError(
                f"items[{bare[0]}].claim: expected something to draft it from, found nothing. Add a title or a concept"
            )
        return self


def check_row_format(row: Mapping[str, Any], where: str) -> None:
    if (found := row.get("format_version")) not in (None, ROW_FORMAT, str(ROW_FORMAT)):
        raise InputError(
            f"{where}: expected a prepared row of format {ROW_FORMAT}, found {found!r}. Upgrade hf_plangen."
        )


def check_order(order: list[int | None], item_count: int) -> None:
    named = [index for index in order if index is not None]
    if strays := [index for index in named if type(index) is not int or not 0 <= index < item_count]:
        raise InputError(f"order: expected item indices from 0 to {item_count - 1}, found {strays[0]!r}. Count from 0")
    if len(set(order)) < len(order):
        raise InputError(f"order: expected each index, and None, at most once, found {order}. Remove the repeat")
    if None not in order and len(named) < item_count:
        raise InputError(
            f"order: expected all {item_count} items, found {order}. Name the others, or put None where they go"
        )


def with_order(row: Any, order: list[int | None]) -> Any:
    """`row` with its order replaced. Anything that is no row is left for `parse_outline` to explain."""
    return {**dict(row), "order": order, "unused_items": None} if isinstance(row, Mapping | Outline) else row


def parse_outline(row: Any, where: str = "input") -> Outline:
    """Check one input. `where` names it in the error, such as "outlines.jsonl, line 3"."""
    return parse(Outline, row, where)


def parse[Input: BaseModel](kind: type[Input], row: Any, where: str) -> Input:
    if isinstance(row, Mapping):
        check_row_format(row, where)
    try:
        return kind.model_validate(row)
    except ValidationError as error:
        # A misspelt key also shows up as a missing one, so it goes first.
        problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise InputError("\n".join(f"{where}: {_explain(problem, kind)}." for problem in problems[:5])) from None


def _explain(problem: ErrorDetails, kind: type[BaseModel]) -> str:
    path, value = problem["loc"], problem["input"]
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")
    found = f"found {type(value).__name__} {reprlib.repr(value)}"
    match problem["type"]:
        case "value_error":
            message = str(problem["ctx"]["error"])
        case "extra_forbidden":
            known = list((ContentItem if len(path) > 1 else kind).model_fields)
            known += ["phrases"] * (len(path) == 1 and kind is Outline)
            guess = difflib.get_close_matches(str(path[-1]).lower(), known, n=1)
            cure = f"Rename it to {guess[0]!r}" if guess else "Rename or remove it"
            message = f"unknown key {path[-1]!r}; expected one of {', '.join(known)}. {cure}"
        case "missing" if kind is Outline:
            message = 'expected a list of items, found none. Add "items": [["car", "ban"], ["shop"]], or "phrases"'
        case "missing":
            message = 'expected a list of phrases, found none. Add "phrases": ["leeks", "butter"]'
        case "model_type" if path:
            message = f'expected an item, {found}. Write a list such as ["car", "ban"], or {{"claim": "A sentence."}}'
        case "model_type":
            message = f'expected a mapping, {found}. Write {{"title": "...", "items": [["car", "ban"]]}}'
        case "list_type":
            message = f"expected a list, {found}. Put the values in square brackets"
        case "string_type":
            message = f"expected a string, {found}. Put it in quotes"
        case "int_type":
            message = f"expected an item index, {found}. Use whole numbers, counting from 0"
        case _:
            message = f"{problem['msg']}, {found}"
    return f"{place}: {message}" if place else message


class Target(BaseModel):
    """The span of a reference text that realises an item."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    start: int
    end: int
    item: int


def parse_reference(row: Mapping[str, Any], where: str = "input") -> tuple[str, list[Target]]:
    """A prepared row's text, and its targets in text order."""
    cure = "Run `hf-plangen prepare` on the raw texts."
    row = dict(row)
    check_row_format(row, where)
    text, items = row.get("text"), row.get("items")
    if not (isinstance(text, str) and isinstance(items, list) and row.get("targets")):
        raise InputError(f"{where}: expected a prepared row, with items, text and targets, found {list(row)}. {cure}")
    item_count = len(items)
    try:
        targets = sorted(map(Target.model_validate, row["targets"]), key=lambda target: target.start)
    except TypeError, ValidationError:
        found = reprlib.repr(row["targets"])
        raise InputError(f"{where}: targets: expected a list of {{start, end, item}}, found {found}. {cure}") from None
    done = 0
    for target in targets:
        fits = done <= target.start < target.end <= len(text) and text[target.start : target.end].strip()
        if not (fits and 0 <= target.item < item_count):
            raise InputError(
                f"{where}: targets: expected separate spans of the text's {len(text)} characters, for items 0 to "
                f"{item_count - 1}, found {target}. {cure}"
            )
        done = target.end
    return text, targets
