"""A chat model that is given the whole input in one prompt."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..content import InputError, Outline
from ..key_phrases import KeyPhrases, Ungrouped, parse_input
from ..models.dyploc.processing_dyploc import as_notes, item_fields
from ..realization.one_pass import check_source, generate_in_one_pass, max_positions
from ..realization.writers import DyplocWriter
from ..result import Result
from ..text import Ending, ending, split_sentences
from ..text.attributes import readable
from .whole_text import WholeTextWriter, trace_by_words

_FOR_ITEMS = (
    'Write one paragraph of {count} sentences that argues: "{title}".\n'
    "Give each of these points one sentence that uses all of its keywords. Add no figures or names."
)
_FOR_PHRASES = 'Write one paragraph about "{title}" that uses all of these phrases, in the order that suits it.'
_EXAMPLE = {
    "title": "Towns need more trees",
    "items": [["summer", "hot"], ["pavement", "cool", "shade"], ["root", "rain", "drain"]],
    "text": "Every summer, our towns grow uncomfortably hot. On the worst days, only shade can keep a pavement cool "
    "enough to walk on. Tree roots also soak up rain that would otherwise overwhelm the drains.",
}
_SLOT = "\0"
_BASE_TOKENS, _TOKENS_PER_POINT = 80, 30


@dataclass(frozen=True)
class Prompt:
    """
    Args:
        instruction: What stands above the list of items or phrases. It may hold `{title}` and `{count}`.
        examples: Inputs with their `text`, shown as earlier turns. By default one short argument, for items alone.
    """

    instruction: str | None = None
    examples: Sequence[Mapping[str, Any]] | None = None

    def turns(self, outline: Outline) -> list[str]:
        default = [] if isinstance(outline, Ungrouped) else [_EXAMPLE]
        turns = []
        for index, row in enumerate(default if self.examples is None else self.examples):
            given = parse_input(row, f"example {index}")
            if not isinstance(row.get("text"), str):
                raise InputError(f"example {index}: expected a text, found none. Add the one to show.")
            turns += [self._request(given.ungrouped() if isinstance(given, KeyPhrases) else given), row["text"]]
        return [*turns, self._request(outline)]

    def _request(self, outline: Outline) -> str:
        points = _points(outline)
        instruction = self.instruction or (_FOR_PHRASES if isinstance(outline, Ungrouped) else _FOR_ITEMS)
        fields = {"{title}": outline.title or "", "{count}": str(len(points))}
        instruction = re.sub(r"\{title\}|\{count\}", lambda field: fields[field[0]], instruction)
        return "\n- ".join([instruction, *points])


def _points(outline: Outline) -> list[str]:
    if isinstance(outline, Ungrouped):
        return [*map(readable, outline.items[0].concepts)]
    return [as_notes(*item_fields(item)[1]) for item in outline.items]


class PromptedWriter(WholeTextWriter):
    reads_loose_phrases = True

    def __init__(self, writer: DyplocWriter, prompt: Prompt) -> None:
        self.model, self.processor, self.prompt = writer.model, writer.processor, prompt
        if self.model.backbone.config.is_encoder_decoder or not self.processor.tokenizer.chat_template:
            raise InputError(
                f"prompt: expected a chat model, found {self.model.backbone.name_or_path}. Name one, such as "
                "HuggingFaceTB/SmolLM2-360M-Instruct."
            )

    def _encode(self, outline: Outline, where: str) -> dict[str, Any]:
        tokenizer, turns = self.processor.tokenizer, self.prompt.turns(outline)
        # The user's words are encoded apart, since only the template may hold special tokens.
        chat = [{"role": ("user", "assistant")[index % 2], "content": _SLOT} for index in range(len(turns))]
        template = tokenizer.apply_chat_template(
            chat, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        first, *others = template.split(_SLOT)
        ids = tokenizer.encode(first, add_special_tokens=False)
        for turn, after in zip(turns, others, strict=True):
            for number, line in enumerate(turn.split("\n")):
                ids += self.processor.encode_inside("\n") * bool(number)
                ids += self.processor.encode_text(line, leading_space=False)
            ids += self.processor.encode_inside(after)
        room = _BASE_TOKENS + _TOKENS_PER_POINT * len(_points(outline))
        return {"input_ids": check_source(ids, max_positions(self.model.backbone) - room, where), "room": room}

    def _write(
        self, outlines: Sequence[Outline], features: Sequence[Mapping[str, Any]], options: dict[str, Any]
    ) -> list[list[Result]]:
        has_limit = bool(options.keys() & {"max_new_tokens", "max_length"})
        limit = {} if has_limit else {"max_new_tokens": max(row["room"] for row in features)}
        sources = [row["input_ids"] for row in features]
        options = {"do_sample": False, **limit, **options}
        written = generate_in_one_pass(self.model.backbone, self.processor.tokenizer, outlines, sources, **options)
        return [
            [trace_by_words(outline, self._text(tokens if has_limit else tokens[: row["room"]])) for tokens in texts]
            for outline, row, texts in zip(outlines, features, written, strict=True)
        ]

    def _text(self, tokens: list[int]) -> str:
        text = self.processor.decode_text(tokens).strip()
        spans = split_sentences(text)
        is_cut = tokens[-1] not in self.processor.tokenizer.all_special_ids and ending(text) is Ending.OPEN
        return text[: spans[-2][1]] if is_cut and len(spans) > 1 else text  # half a sentence would count against it

    def save_pretrained(self, folder: str, **kwargs: Any) -> None:
        raise InputError(
            "expected a trained model to save, found a prompted one. Keep the model's name and the prompt."
        )
