"""Rows of results, and rows of references, to every metric that they allow."""

import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, StrictStr, ValidationError

from ..content import InputError, parse_outline, parse_reference
from ..key_phrases import parse_gold_plan, parse_key_phrases
from .faithfulness import tally_content, tally_repetition
from .overlap import tally_texts
from .plans import Plan, tally_plans
from .tally import Tally

Placed = tuple[str, Any]

METRICS = (
    *("bleu2", "bleu4", "rouge2", "meteor", "length", "length_ratio", "repeated_trigrams", "repeated_openings"),
    *("plan_bleu4", "plan_rouge_l", "grouping_f1", "exact_order", "item_coverage", "items_used_once"),
    *("aligned_sentences", "phrase_coverage", "phrases_in_place", "phrases_in_place_by_stem"),
    *("sentences_with_inventions", "invented_figures"),
    *("verified_sentences", "literal_sentences", "elaborated_sentences", "failed_sentences", "unchecked_sentences"),
)


class _Sentence(BaseModel):
    text: StrictStr
    item: int | None
    phrases: list[StrictStr]
    missing: list[StrictStr]
    invented: list[StrictStr]


class _Result(BaseModel):
    generated_text: StrictStr
    sentences: list[_Sentence] | None = None
    order: list[int] | None = None
    plan: list[list[StrictStr]] | None = None


class _Reference(BaseModel):
    text: StrictStr | list[StrictStr] | None = None


def tally_results(results: Sequence[Any], *references: Sequence[Any]) -> dict[str, Tally | None]:
    """Every metric that the rows allow. Each list of `references` has a row for each result."""

    def placed(name: str, rows: Sequence[Any]) -> list[Placed]:
        return [(f"{name} {index}", row) for index, row in enumerate(rows)]

    return tally_placed(placed("result", results), [placed("reference", rows) for rows in references])


def tally_placed(results: Sequence[Placed], references: Sequence[Sequence[Placed]]) -> dict[str, Tally | None]:
    """Likewise, for rows that each come after their place in a file."""
    for other in references:
        check_match(results, other, "references")
    if not results:
        raise InputError("expected at least one result, found none. Generate some.")
    checked = [_checked(_Result, *placed, "Use the rows of `hf-plangen generate --json`") for placed in results]
    by_result = list(zip(*references, strict=True))
    texts = [result.generated_text for result in checked]
    tallies: dict[str, Tally | None] = {}
    if has_texts := any(texts) or not all(result.plan for result in checked):  # `plan_only` leaves them empty
        if gold_texts := _for_all(by_result, [[*_texts(own)] for own in by_result], "a text"):
            tallies |= tally_texts(texts, gold_texts)
        tallies |= tally_repetition(texts)
    if has_texts and all(row.get("sentences") is not None and row.get("items") for _, row in results):
        for where, row in results:
            parse_outline({"items": row["items"]}, where)
        tallies |= tally_content([{"title": None, **row} for _, row in results])  # type: ignore[typeddict-item]
    tallies |= _plan_tallies(checked, by_result)
    if references and not tallies.keys() & {"bleu2", "plan_bleu4"}:
        where, row = references[0][0]
        needed = "a text" if has_texts else "a gold_plan or targets"
        raise InputError(f"{where}: expected a reference with {needed}, found {reprlib.repr(row)}. Use prepared rows.")
    return tallies


def check_match(results: Sequence[Placed], references: Sequence[Placed], name: str) -> None:
    """The two are compared row by row. `name` says what the second are."""
    if len(results) != len(references):
        where, _ = max(results, references, key=len)[min(len(results), len(references))]
        raise InputError(
            f"{where}: expected as many results as {name}, found {len(results):,} and {len(references):,}. "
            "Generate one result from each row of one file."
        )
    for (where, result), (other, reference) in zip(results, references, strict=True):
        ours, theirs = (row.get("id") if isinstance(row, Mapping) else None for row in (result, reference))
        if ours is not None and theirs is not None and str(ours) != str(theirs):
            raise InputError(f"{where}: expected the id {theirs!r}, as in {other}, found {ours!r}. Sort both alike.")


def _checked[T: BaseModel](kind: type[T], where: str, row: Any, cure: str) -> T:
    try:
        return kind.model_validate(row)
    except ValidationError as error:
        problem = error.errors()[0]
        wanted = f"a valid {problem['loc'][0]}" if problem["loc"] else "a JSON object"
        raise InputError(f"{where}: expected {wanted}, found {reprlib.repr(problem['input'])}. {cure}.") from None


def _texts(references: Sequence[Placed]) -> list[str]:
    given = (_checked(_Reference, *placed, 'Write it as {"text": "..."}').text or [] for placed in references)
    return [text for own in given for text in ([own] if isinstance(own, str) else own) if text.strip()]


def _for_all(by_result: Sequence[Sequence[Placed]], golds: list[list[Any]], needed: str) -> list[list[Any]]:
    """`golds` if every row has some, and nothing if none has. A score of only some rows would mislead."""
    if any(golds) and not all(golds):
        where, _ = by_result[golds.index([])][0]
        raise InputError(f"{where}: expected {needed}, as the other references have, found none. Add it.")
    return golds if any(golds) else []


def _plan_tallies(results: Sequence[_Result], by_result: Sequence[Sequence[Placed]]) -> dict[str, Tally]:
    def golds(key: str, read: Any) -> list[list[Plan]]:
        rows = [
            [read(row, where) for where, row in own if isinstance(row, Mapping) and row.get(key)] for own in by_result
        ]
        return _for_all(by_result, rows, key)

    if all(result.plan is not None for result in results) and (plans := golds("gold_plan", _gold_plan)):
        return tally_plans([result.plan or [] for result in results], plans)
    if all(result.order is not None for result in results) and (orders := golds("targets", _gold_order)):
        tallies = tally_plans([[[str(item)] for item in result.order or ()] for result in results], orders)
        del tallies["grouping_f1"]  # the items came grouped
        return tallies
    return {}


def _gold_plan(row: Any, where: str) -> Plan:
    return parse_gold_plan(row, parse_key_phrases(row, where).phrases, where)


def _gold_order(row: Any, where: str) -> Plan:
    return [[str(item)] for item in dict.fromkeys(target.item for target in parse_reference(row, where)[1])]
