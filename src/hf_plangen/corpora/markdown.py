"""The Markdown that outlines and texts share: front matter, comments and inline marks."""

import re

# As in YAML, an unindented list belongs only to a key with no value.
_FRONT_MATTER = re.compile(r"\A---[ \t]*\n(?:\w[\w-]*:(?>[ \t]*\n(?:- .*\n| .*\n|\n)*|.*\n(?: .*\n|\n)*))+---[ \t]*\n")
_COMMENT = re.compile(r"<!--(?:(?!<!--).)*?-->", re.DOTALL)
_CODE = re.compile(r"`([^`]+)`")
_LINK = re.compile(r"(?<![\w\]])!?\[([^][]+)\]\((?:[^()\s]|\([^()\s]*\))+(?: \"[^\"]*\")?\)")
# Only at the edges of words, so "20*30*40" and "*args, *kwargs" stay. Underscores, as in "__init__", always do.
_EMPHASIS = re.compile(r"(?<![\w*\\])(\*{1,3})([^\s*](?:[^*]*[^\s*\\])?)\1(?![\w*])")


def normalize_markdown(text: str) -> str:
    """Remove comments and front matter, whose title becomes a heading. Line numbers stay as they are."""
    text = re.sub(r"\r\n?", "\n", text).replace("\N{NO-BREAK SPACE}", " ")
    if matter := _FRONT_MATTER.match(text):
        title = re.search(r"^title: *[\"']?(.*?)[\"']? *$", matter[0], re.MULTILINE)
        text = text[matter.end() :]
        has_heading = re.search(r"^# ", text, re.MULTILINE)
        text = (f"# {title[1]}" if title and not has_heading else "") + "\n" * matter[0].count("\n") + text
    return _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)


def remove_inline_marks(text: str) -> str:
    """Remove backticks, link addresses and emphasis by asterisks. All else, and the inside of code, stays as typed."""
    pieces = _CODE.split(text)
    for index in range(0, len(pieces), 2):
        pieces[index] = _EMPHASIS.sub(r"\2", _EMPHASIS.sub(r"\2", _LINK.sub(r"\1", pieces[index])))
    return "".join(pieces)
