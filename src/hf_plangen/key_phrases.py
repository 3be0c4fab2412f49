"""What a user gives GGP: a flat set of key phrases, and perhaps a plan for them."""

import difflib
import reprlib
from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from decimal import Decimal
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, field_validator, model_validator

from .content import (
    REFERENCE_KEYS,
    ContentItem,
    Identifier,
    InputError,
    Outline,
    Text,
    Title,
    given,
    is_not_finite,
    parse,
    parse_outline,
)
from .text import tidy
from .text.attributes import attribute, readable, split_attribute

Plan = list[list[str]]

# The planner weighs every pair of phrases.
MAX_PHRASES = 512


class Ungrouped(Outline):
    """Loose phrases as one item, for a model that has no planner."""


class KeyPhrases(BaseModel):
    """A title and a set of phrases. A mapping of key to value becomes `key#value` phrases."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    id: Identifier = None
    title: Title | None = None
    instruction: Title | None = None
    phrases: list[Text]
    plan: list[list[Text]] | None = None

    @property
    def distinct(self) -> list[str]:
        return list(dict.fromkeys(self.phrases))

    def outline(self, plan: Plan) -> Outline:
        """The groups as ordered items."""
        items = [ContentItem(concepts=group) for group in plan]
        order: list[int | None] = list(range(len(plan)))
        return Outline(id=self.id, title=self.title, instruction=self.instruction, items=items, order=order)

    def ungrouped(self) -> Ungrouped:
        items = [ContentItem(concepts=sorted(self.distinct))]
        return Ungrouped(id=self.id, title=self.title, instruction=self.instruction, items=items)

    def left_out_by(self, outline: Outline) -> list[str]:
        return left_out(self.distinct, [item.typed_phrases for item in outline.items])

    @model_validator(mode="before")
    @classmethod
    def _accept_prepared_rows_and_short_names(cls, row: Any) -> Any:
        if not isinstance(row, Mapping):
            return row
        fields = given({key: value for key, value in row.items() if key not in REFERENCE_KEYS}, cls.model_fields)
        if isinstance(fields.get("phrases"), Mapping):
            fields["phrases"] = _attributes(fields["phrases"])
        if isinstance(fields.get("phrases"), Set):
            fields["phrases"] = sorted(fields["phrases"], key=str)
        if "plan" in fields:
            groups = _groups(fields["plan"], "plan")
            phrases = fields.setdefault("phrases", [phrase for group in groups for phrase in group])
            if isinstance(phrases, list | tuple) and all(isinstance(phrase, str) for phrase in phrases):
                fields["plan"] = resolve_plan(groups, phrases, "plan")
        return fields

    @field_validator("phrases")
    @classmethod
    def _has_phrases(cls, phrases: list[str]) -> list[str]:
        if not phrases:
            raise ValueError('expected at least one phrase, found none. Add some, such as ["leeks", "butter"]')
        if len(set(phrases)) > MAX_PHRASES:
            raise ValueError(f"expected at most {MAX_PHRASES}, found {len(set(phrases)):,}. Split them into sections")
        return phrases

    def check_plan_is_whole(self, where: str) -> Self:
        if self.plan is not None and (rest := left_out(self.distinct, self.plan)):
            raise InputError(
                f"{where}: plan: expected every phrase, found no place for {reprlib.repr(rest)}. Add each to a group, "
                "remove it from phrases, or set cover_all to false."
            )
        return self


def left_out(phrases: Sequence[str], plan: Plan) -> list[str]:
    planned = {phrase for group in plan for phrase in group}
    return [phrase for phrase in phrases if phrase not in planned]


def parse_key_phrases(row: Any, where: str = "input") -> KeyPhrases:
    return parse(KeyPhrases, row, where)


def parse_input(row: Any, where: str = "input") -> Outline | KeyPhrases:
    """Check an input of either kind. Where it has `items`, they decide."""
    if isinstance(row, KeyPhrases):
        return row
    if not isinstance(row, Mapping) or all(row.get(key) is None for key in ("phrases", "plan")):
        fields = {key: value for key, value in row.items() if key != "phrases"} if isinstance(row, Mapping) else row
        return parse_outline(fields, where)
    if row.get("items") is None:
        unset = {
            key for key in ("items", "order", "paragraphs", "headings") if row.get(key) is None
        }  # as in a Dataset of both kinds
        return parse_key_phrases({key: value for key, value in row.items() if key not in unset}, where)
    outline = parse_outline({key: value for key, value in row.items() if key != "phrases"}, where)
    if row.get("phrases") is not None:
        phrases = parse_key_phrases({"phrases": row["phrases"]}, where)
        if rest := phrases.left_out_by(outline):
            raise InputError(
                f"{where}: expected items or phrases, found both, and {reprlib.repr(rest)} in no item. Remove one key."
            )
    return outline


def parse_gold_plan(row: Any, phrases: Sequence[str], where: str = "input") -> Plan:
    if not isinstance(row, Mapping) or row.get("gold_plan") is None:
        raise InputError(f"{where}: expected a prepared row, found no gold_plan. Run `hf-plangen prepare` on it.")
    try:
        return resolve_plan(_groups(row["gold_plan"], "gold_plan"), phrases, "gold_plan")
    except InputError as error:
        raise InputError(f"{where}: {error}.") from None


def _attributes(mapping: Mapping[Any, Any]) -> list[str]:
    phrases = []
    for key, values in mapping.items():
        for value in values if isinstance(values, list | tuple) else [values]:
            if value is None or is_not_finite(value):  # how Arrow and pandas fill the keys that a row lacks
                continue
            if not isinstance(key, str) or not isinstance(value, str | int | float | Decimal) or not f"{value}".strip():
                raise InputError(
                    f"phrases[{key!r}]: expected a named text, number or boolean, found {reprlib.repr(value)}. Write "
                    "the words that the text should say, or remove it"
                )
            text = ("yes" if value else "no") if isinstance(value, bool) else str(value)
            phrases.append(attribute(key, text))
    return phrases


def _groups(plan: Any, name: str) -> Sequence[Sequence[Any]]:
    if not (isinstance(plan, list | tuple) and plan and all(isinstance(group, list | tuple) for group in plan)):
        raise InputError(f'{name}: expected a list of groups, found {reprlib.repr(plan)}. Write [["a", "b"], ["c"]]')
    if empty := [index for index, group in enumerate(plan) if not group]:
        raise InputError(f"{name}[{empty[0]}]: expected at least one phrase, found an empty group. Remove it")
    return plan


def resolve_plan(groups: Sequence[Sequence[Any]], phrases: Sequence[str], name: str) -> Plan:
    """A plan may name a phrase by its index, in another case, or, for an attribute, by its key or its value alone."""
    known = set(phrases)
    aliases: dict[str, set[str]] = defaultdict(set)

    def resolve(entry: Any, place: str) -> str:
        if isinstance(entry, str) and entry in known:
            return entry
        if type(entry) is int and 0 <= entry < len(phrases):
            return phrases[entry]
        for phrase in () if aliases else known:
            for alias in filter(None, (phrase, readable(phrase), *split_attribute(phrase))):
                aliases[tidy(alias).casefold()].add(phrase)
        meant = sorted(aliases.get(tidy(entry).casefold(), ())) if isinstance(entry, str) else []
        if len(meant) == 1:
            return meant[0]
        guesses = meant or difflib.get_close_matches(str(entry), known, n=1)
        cure = f"Write {' or '.join(map(repr, guesses))}" if guesses else "Add it to phrases, or remove it"
        raise InputError(f"{place}: expected one of the input's phrases, found {reprlib.repr(entry)}. {cure}")

    return [
        list(dict.fromkeys(resolve(entry, f"{name}[{index}]") for entry in group)) for index, group in enumerate(groups)
    ]
