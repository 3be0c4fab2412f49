"""A corpus as files of plain text or Markdown, with one text in each."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

lazy from markdown_it import MarkdownIt

from ..text import Ending, ending
from .lines import join_lines, read_lines
from .markdown import normalize_markdown, remove_inline_marks
from .notices import report_notice

TEXT_EXTENSIONS = (".txt", ".md", ".markdown")

_TITLE_WORDS = 30
_LINK_DEFINITION = re.compile(r"^\[[^]]+\]: +https?://.*", re.MULTILINE)


def read_text_files(files: Iterable[Path], root: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """The title is a heading at the top, or a first line that stands apart and is no sentence."""
    for file in files:
        text = re.sub(r"\r\n?", "\n", join_lines(read_lines(file, detect_encoding=True), str(file))).strip()
        row: dict[str, Any] = {"id": file.relative_to(root).as_posix()}
        title, text = _split_title(text) if file.suffix.lower() == ".txt" else _parse_markdown(text, str(file))
        row |= {} if title is None else {"title": title}
        yield str(file), row | {"text": text.strip()}


def _split_title(text: str) -> tuple[str | None, str]:
    if top := re.match(r"#+ +(.+)\n|(.+)\n=+ *\n", text):
        return (top[1] or top[2]).strip(), text[top.end() :]
    if (top := re.match(r"(.*\S) *\n\s*\n", text)) and _is_title(top[1]):
        return top[1], text[top.end() :]
    return None, text


def _parse_markdown(text: str, name: str) -> tuple[str | None, str]:
    """Each heading, paragraph, bullet and block of code becomes a paragraph. Tables are no prose, and are left out."""
    # Only blocks are parsed, so that their words stay as typed. With code off, an indented bullet is still a bullet.
    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": 400}).enable("table")
    tokens = parser.disable(["code", "inline", "text_join", "reference"]).parse(normalize_markdown(text + "\n"))
    blocks = []
    is_in_table = False
    for token in tokens:
        if token.tag == "table":
            is_in_table = token.nesting > 0
            if is_in_table:
                report_notice(f"{name}, line {(token.map or [0])[0] + 1}: a table is left out.")
        elif token.type == "fence":
            blocks.append(token.content.strip())
        elif token.type == "inline" and not is_in_table:
            blocks.append(remove_inline_marks(_LINK_DEFINITION.sub("", token.content)).strip())
    blocks = [*filter(None, blocks)]
    if len(blocks) > 1 and tokens[0].type == "heading_open" and tokens[1].content:
        return blocks[0], "\n\n".join(blocks[1:])
    return _split_title("\n\n".join(blocks))


def _is_title(line: str) -> bool:
    return len(line.split()) <= _TITLE_WORDS and (ending(line) is Ending.OPEN or line.endswith("?"))
