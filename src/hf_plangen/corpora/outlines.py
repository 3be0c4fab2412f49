"""Outlines as people write them: a heading for the title, and a bullet for each item."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from ..content import InputError
from ..text import Ending, ending
from ..text.ingredients import is_ingredient_line
from .outline_lines import Block, BlockKind, parse_blocks

# A comma between digits is part of a number.
_SEPARATOR = re.compile(r"(?<!\d),|,(?!\d)|[;\uff0c\uff1b\u3001]")
_VERB = re.compile(r"\w (?:is|are|was|were|has|have|does|could|should|would|must) \w")
_NAME = re.compile(r"\b[A-Z][a-z]+(?: (?:(?:of|for|the|and) )*[A-Z][a-z]+)+\b(?!\.$)")
_NEGATION = re.compile(r"\b(?:no|not|never|cannot|\w+n['’]t) \w", re.IGNORECASE)
# The fewest words in a row that make a note: alone or between semicolons, as one of two phrases, and in a longer list.
_NOTE_LENGTHS = (3, 4, 5)


def split_phrases(text: str) -> list[str]:
    return [*filter(None, map(str.strip, _SEPARATOR.split(text)))]


def parse_item(text: str) -> dict[str, Any]:
    """A sentence or a note is a claim, and anything else a list of phrases. A final comma always makes a list."""
    phrases = split_phrases(text)
    longest_length = max((_count_words(phrase) for phrase in phrases if not is_ingredient_line(phrase)), default=0)
    if ending(text) is not Ending.CLOSED:
        comma_count = len(split_phrases(text.replace(";", " "))) - 1
        is_claim = longest_length >= _NOTE_LENGTHS[min(comma_count, 2)]
    else:
        has_neighboring_words = any(" " in phrase for phrase in phrases)
        is_claim = has_neighboring_words or text.endswith(("\u3002", "\uff01", "\uff1f"))
    if (is_claim or _NEGATION.search(text) or _VERB.search(text)) and not text.endswith(","):
        return {"claim": text}
    return {"concepts": split_phrases(text.removesuffix(".") if ending(text) is Ending.CLOSED else text)}


def _count_words(phrase: str) -> int:
    """A name such as "Bank of England" counts as one word, and a lone sign as none."""
    return sum(any(map(str.isalnum, word)) for word in _NAME.sub("Name", phrase).split())


def is_outline(text: str) -> bool:
    """Whether a string has several lines or a bullet, and so cannot be a path or a stray word."""
    return "\n" in text.strip() or any(block.kind is BlockKind.BULLET for block in parse_blocks(text, "input"))


def parse_outlines(text: str, name: str = "input") -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield an input for each title, after its location. A lower heading, or a rule, starts a paragraph."""
    blocks = list(itertools.dropwhile(lambda block: block.kind is BlockKind.RULE, parse_blocks(text, name)))
    if not blocks:
        raise InputError(f'{name}: expected an outline, found nothing. Write a line such as "- car, ban, city".')
    if _is_plain_title(blocks):
        blocks[0].kind = BlockKind.HEADING
        blocks[0].level = 1
    title_level = min((block.level for block in blocks if block.kind is BlockKind.HEADING), default=None)
    starts = [index for index, block in enumerate(blocks) if not index or block.level == title_level]
    for start, stop in itertools.pairwise([*starts, len(blocks)]):
        has_title = blocks[start].level == title_level
        row = {"title": blocks[start].text} if has_title else {}
        location = f"{name}, line {blocks[start].line_number}"
        yield location, row | _parse_body(blocks[start + has_title : stop], location, name)


def _is_plain_title(blocks: list[Block]) -> bool:
    """Whether the first line stands above a blank line, a bullet or a sub-heading."""
    if len(blocks) < 2 or blocks[0].kind is not BlockKind.PLAIN:
        return False
    return blocks[1].kind in (BlockKind.BULLET, BlockKind.HEADING) or blocks[1].line_number > blocks[0].line_number + 1


def _parse_body(blocks: list[Block], location: str, name: str) -> dict[str, Any]:
    is_bulleted = any(block.kind is BlockKind.BULLET for block in blocks)
    item_blocks: list[Block] = []
    paragraphs: list[list[int]] = []
    headings: list[str | None] = []
    open_headings: list[Block] = []  # the chain of headings above the next item
    starts_paragraph = True
    unused_heading = None
    for block in blocks:
        if block.kind is BlockKind.PLAIN and is_bulleted:
            raise InputError(
                f"{name}, line {block.line_number}: expected a heading or a bullet, found {block.text[:40]!r}. Start "
                'it with "- " to make it an item, or indent it to continue the bullet above.'
            )
        if block.kind is BlockKind.HEADING:
            if unused_heading and unused_heading.level >= block.level:
                raise _no_items_error(f"{name}, line {unused_heading.line_number}")
            open_headings = [*(heading for heading in open_headings if heading.level < block.level), block]
            unused_heading = block
        if block.kind in (BlockKind.HEADING, BlockKind.RULE):
            starts_paragraph = True
            continue
        if starts_paragraph:
            paragraphs.append([])
            headings.append(": ".join(heading.text for heading in open_headings) or None)
        paragraphs[-1].append(len(item_blocks))
        item_blocks.append(block)
        starts_paragraph = False
        unused_heading = None
    if unused_heading or not item_blocks:
        raise _no_items_error(f"{name}, line {unused_heading.line_number}" if unused_heading else location)
    items = [*map(_parse_block, item_blocks)]
    if not is_bulleted and len(items) == 1 and "concepts" in items[0] and not any(headings):
        return {"phrases": items[0]["concepts"]}
    row: dict[str, Any] = {"items": items}
    if order := _find_pinned_order(item_blocks, paragraphs):
        row["order"] = order
    if len(paragraphs) > 1 or any(headings):
        row["paragraphs"] = paragraphs
    return row | {"headings": headings} if any(headings) else row


def _no_items_error(location: str) -> InputError:
    return InputError(f'{location}: expected items under this heading, found none. Add one, such as "- car".')


def _parse_block(block: Block) -> dict[str, Any]:
    """A wrapped sentence is one claim. In a wrapped list of keywords, each line ends a phrase."""
    line_items = [*map(parse_item, block.lines)]
    if all("concepts" in item for item in line_items) and (len(block.lines) == 1 or ending(block.text) is Ending.OPEN):
        return {"concepts": [phrase for item in line_items for phrase in item["concepts"]]}
    item = parse_item(block.text)
    return item if "claim" in item else {"claim": block.text}


def _find_pinned_order(blocks: list[Block], paragraphs: list[list[int]]) -> list[int] | None:
    """Any list number pins the order. Distinct numbers sort their paragraph, and otherwise it stays as typed."""
    if all(block.number is None for block in blocks):
        return None
    order: list[int] = []
    for paragraph in paragraphs:
        numbers = {blocks[index].number for index in paragraph} - {None}
        order += (
            sorted(paragraph, key=lambda index: blocks[index].number or 0)
            if len(numbers) == len(paragraph)
            else paragraph
        )
    return order
