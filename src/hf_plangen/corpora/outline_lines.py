"""Classifies the lines of an outline. A Markdown parser would drop some, and read markup inside a bullet."""

import enum
import re
from dataclasses import dataclass

from ..content import InputError
from ..text import tidy
from .markdown import normalize_markdown, remove_inline_marks

_HEADING = re.compile(r" {0,3}(#{1,6})(?:[ \t]+|$)(.*)")
_RULE = re.compile(r"\s*(?:-{3,}|\*{3,}|_{3,}|={3,})\s*")
# The private-use characters are Word's bullets, and so is "o" before a tab. A year is no list number.
_BULLET = re.compile(
    r"\s*(?:[-*+–—](?:[ \t]+|$)|[•◦▪■□‣●○·➢➤►\uf000-\uf0ff][ \t]*|[o§]\t+|-(?=[^\W\d])|(?P<number>\d{1,3})[.)][ \t]+)"
    r"(?:\[[ xX]\](?: +|$))?"
)
_UNSUPPORTED = {"a code block": re.compile(r"\s*(?:```|~~~)"), "a table": re.compile(r"\s*\|.*\|\s*$")}


class BlockKind(enum.Enum):
    HEADING = enum.auto()
    BULLET = enum.auto()
    PLAIN = enum.auto()
    RULE = enum.auto()


@dataclass
class Block:
    """
    Args:
        lines: One, or for a bullet also the indented lines under it.
        level: A heading's, from 1 to 6.
        number: A numbered bullet's.
    """

    kind: BlockKind
    line_number: int
    lines: list[str]
    level: int = 0
    number: int | None = None

    @property
    def text(self) -> str:
        return " ".join(self.lines)


def parse_blocks(text: str, name: str) -> list[Block]:
    blocks: list[Block] = []
    lines = normalize_markdown(text).split("\n")
    for index, line in enumerate(lines):
        if not line.strip():
            continue
        for description, pattern in _UNSUPPORTED.items():
            if pattern.match(line):
                raise InputError(
                    f"{name}, line {index + 1}: expected a heading or a bullet, found {description}. Remove it."
                )
        previous = blocks[-1] if blocks and blocks[-1].line_number + len(blocks[-1].lines) == index + 1 else None
        if _RULE.fullmatch(line):
            stands_alone = index < 2 or not lines[index - 2].strip()
            if previous and previous.kind is BlockKind.PLAIN and stands_alone and line.strip()[0] in "=-":
                previous.kind = BlockKind.HEADING
                previous.level = 1 if "=" in line else 2
            else:
                blocks.append(Block(BlockKind.RULE, index + 1, []))
        elif heading := _HEADING.fullmatch(line):
            words = _clean(re.sub(r" #+$", "", heading[2].rstrip()))
            blocks += [Block(BlockKind.HEADING, index + 1, [words], level=len(heading[1]))] if words else []
        elif bullet := _BULLET.match(line):
            if words := _clean(line[bullet.end() :]):
                number = int(bullet["number"]) if bullet["number"] else None
                blocks.append(Block(BlockKind.BULLET, index + 1, [words], number=number))
        elif previous and previous.kind is BlockKind.BULLET and line[0] in " \t":
            previous.lines.append(_clean(line))
        else:
            blocks.append(Block(BlockKind.PLAIN, index + 1, [_clean(line)]))
    return blocks


def _clean(text: str) -> str:
    return tidy(remove_inline_marks(text))
