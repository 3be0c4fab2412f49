"""The two ways to write a plan as numbers.

Its *steps* are the decoder's choices: a phrase by its place in the input, a group boundary, or the end. `labels` and
`logits` are in steps. `generate` returns the plan *spelled*, with the characters of each phrase copied in, so that it
can be decoded without its input.
"""

import itertools
from collections.abc import Iterable, Sequence

from ...key_phrases import Plan

PAD, END, BOUNDARY, FIRST_PHRASE = range(4)
_PHRASE_END, _FIRST_CHARACTER = 3, 4


def to_steps(plan: Plan, phrases: Sequence[str]) -> list[int]:
    step_of = {phrase: FIRST_PHRASE + index for index, phrase in enumerate(phrases)}
    steps = [step for group in plan for step in (BOUNDARY, *map(step_of.__getitem__, group))]
    return [*steps[1:], END]


def spell_phrase(phrase: str) -> list[int]:
    return [_FIRST_CHARACTER + ord(character) for character in phrase]


def read_phrase(ids: Iterable[int]) -> str:
    return "".join(chr(code - _FIRST_CHARACTER) for code in ids if code >= _FIRST_CHARACTER)


def spell(steps: Iterable[int], phrase_chars: Sequence[Sequence[int]], has_groups: bool = True) -> list[int]:
    """It starts with PAD, as steps never do. For a decoder that has no groups, each phrase is one."""
    ids = [PAD]
    for step in itertools.takewhile(lambda step: step > END, steps):
        if step == BOUNDARY:
            ids.append(BOUNDARY)
        else:
            ids += [*(code for code in phrase_chars[step - FIRST_PHRASE] if code >= _FIRST_CHARACTER), _PHRASE_END]
            ids += [BOUNDARY] * (not has_groups)
    return [*ids, END]


def read_plan(ids: Iterable[int]) -> Plan:
    return [
        [read_phrase(phrase) for phrase in _split(group, _PHRASE_END)]
        for group in _split(itertools.takewhile(lambda code: code != END, ids), BOUNDARY)
    ]


def _split(ids: Iterable[int], separator: int) -> list[list[int]]:
    return [list(run) for is_separator, run in itertools.groupby(ids, separator.__eq__) if not is_separator]
