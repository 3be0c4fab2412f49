"""A whole text from one call of a stock model's `generate`."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import LogitsProcessorList

from ..acceleration import fast_linear_layers
from ..content import InputError, Outline
from ..models.dyploc.configuration_dyploc import MAX_TOKENS
from ..models.generation_options import seeded, stated_options
from ..models.padding import pad
from ..models.word_ban import BannedWords, WordBan


def generate_in_one_pass(
    model: Any,
    tokenizer: Any,
    outlines: Sequence[Outline],
    sources: Sequence[list[int]],
    *,
    seed: int | None = None,
    precision: str | None = None,
    return_plan_scores: bool = False,
    require_phrases: bool = False,
    banned_words: Any = None,
    **options: Any,
) -> list[list[list[int]]]:
    """The tokens of each text for each source, without the start token or the prompt. `options` are the stock ones."""
    if return_plan_scores:
        raise InputError("return_plan_scores: expected a model that mixes items, found one that does not. Remove it.")
    if require_phrases:
        raise InputError("require_phrases: expected a search by sentence, found one for the whole text. Remove it.")
    pad_id = tokenizer.eos_token_id if tokenizer.pad_token_id is None else tokenizer.pad_token_id
    if model.config.is_encoder_decoder:
        if not (options.keys() | stated_options(model.generation_config).keys()) & {"max_length", "max_new_tokens"}:
            options["max_length"] = max_positions(model)  # the stock one is 20
        ids = pad(sources, -1).to(model.device)
    else:  # a prompt is padded on the left
        ids = pad([source[::-1] for source in sources], -1).flip(1).to(model.device)
    mask, start = ids >= 0, 1 if model.config.is_encoder_decoder else ids.shape[1]
    if banned_words:
        banned, samples = (
            BannedWords(banned_words, tokenizer),
            options.get("do_sample", model.generation_config.do_sample),
        )
        for row, outline in enumerate(outlines):
            banned.check(outline, row)
        ban = WordBan(banned, [outline.source_text for outline in outlines], start, bool(samples))
        options["logits_processor"] = LogitsProcessorList([*(options.get("logits_processor") or ()), ban])
    samples = bool(options.get("do_sample", model.generation_config.do_sample))
    with fast_linear_layers(model, precision or "auto"), seeded(seed, samples), torch.inference_mode():
        output = model.generate(
            ids.masked_fill(~mask, pad_id), attention_mask=mask.long(), pad_token_id=pad_id, **options
        )
    return [texts.tolist() for texts in output[:, start:].chunk(len(sources))]


def max_positions(model: Any) -> int:
    return getattr(model.config, "max_position_embeddings", MAX_TOKENS)


def check_source(source: list[int], limit: int, where: str) -> list[int]:
    if len(source) > limit:
        raise InputError(
            f"{where}: expected at most {limit:,} tokens, since this model reads the whole input at once, found "
            f"{len(source):,}. Split the input."
        )
    return source
