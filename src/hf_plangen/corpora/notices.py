"""Tells the user, on stderr, how a file was interpreted."""

import sys

from ..content import escape_control_characters


def report_notice(message: str) -> None:
    print(escape_control_characters(message), file=sys.stderr)
