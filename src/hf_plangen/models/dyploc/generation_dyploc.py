"""`generate()` for DYPLOC: a thin layer over the stock loop."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import (
    GenerationConfig,
    LogitsProcessorList,
    PreTrainedTokenizerBase,
)
from transformers.utils import ModelOutput

from ...acceleration import fast_linear_layers
from ...content import InputError, check_order
from ..generation_options import seeded, stated_options
from ..padding import IGNORE_INDEX
from ..word_ban import BannedWords, WordBan
from .collator import REST
from .fact_guard import FactGuard, Facts, fact_tokens_for
from .generation_inputs import GenerationInputs
from .mixture import TOKEN_SELECTIONS
from .sentence_end import sentence_end_for
from .sentence_plan import EndAfterLastItem
from .sentence_search import SentenceSearch
from .sentence_writer import SentenceWriter
from .stock_loop import StockLoopMixin
from .texts_in_progress import Order
from .vocabulary import Vocabulary, vocabulary_for

SELECTIONS = (*TOKEN_SELECTIONS, "sentence")
DEFAULT_NAME_PENALTY = 6.0

_OPTIONAL_INPUTS = ("prefix_ids", "sentence_end_ids", "content_ids", "kept_ids", "paragraph_ids")
# Each option, with the value that switches it off. They assume one decoder stream for each text.
_UNSUPPORTED = {
    "assistant_model": None,
    "cache": None,
    "cache_implementation": "dynamic",
    "dola_layers": None,
    "encoder_no_repeat_ngram_size": 0,
    "encoder_repetition_penalty": 1.0,
    "guidance_scale": 1.0,
    "num_beam_groups": 1,
    "output_attentions": False,
    "output_hidden_states": False,
    "past_key_values": None,
    "penalty_alpha": 0.0,
    "prompt_lookup_num_tokens": None,
    "token_healing": False,
}
# They speak of the steps of one loop, and "sentence" runs a loop for each sentence.
_UNSUPPORTED_BY_SENTENCE = {
    "decoder_attention_mask": None,
    "decoder_input_ids": None,
    "forced_bos_token_id": None,
    "min_length": 0,
    "min_new_tokens": 0,
    "output_logits": False,
    "output_scores": False,
    "use_cache": True,
}
# With these alone, greedy decoding reads nothing of a step's scores but the top token.
_BLIND_TO_SCORES = {
    *("bos_token_id", "decoder_start_token_id", "eos_token_id", "pad_token_id", "decoder_input_ids", "streamer"),
    *("max_length", "max_new_tokens", "max_time", "stop_strings", "do_sample", "num_beams", "num_return_sequences"),
    *("allow_figures", "name_penalty", "precision", "return_dict_in_generate", "synced_gpus", "use_cache"),
    *(field.name for field in dataclasses.fields(SentenceSearch)),
}


@dataclass
class DyplocGenerateOutput(ModelOutput):
    """
    Args:
        sequences: texts x length, starting with the decoder's start token.
        plan_scores: The weights that mixed each token after the first, texts x (length - 1) x items. Padding has zeros.
    """

    sequences: Tensor | None = None
    plan_scores: Tensor | None = None


class DyplocGenerationMixin(StockLoopMixin):
    @torch.no_grad()
    def generate(
        self: Any,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        *,
        selection: str = "weighted",
        order: Tensor | Sequence[int | None] | None = None,
        seed: int | None = None,
        return_plan_scores: bool = False,
        tokenizer: PreTrainedTokenizerBase | None = None,
        generation_config: GenerationConfig | None = None,
        **options: Any,
    ) -> Any:
        """Write a text for each row of the processor's output.

        Args:
            selection: "weighted" is the paper's mixture, and "greedy" and "random" are its ablations. "sentence"
                gives each item exactly one sentence.
            order: Under "sentence", the items' order. None stands for the rest, so `[2, None, 0]` pins both ends.
            seed: Seeds whatever samples, and leaves the global generator as it was.
            return_plan_scores: Return an output with `plan_scores`, as `return_dict_in_generate` does.
            tokenizer: For "sentence", which reads what it writes. By default the checkpoint's.
            options: The stock generation options; `banned_words`, `allow_figures`, `name_penalty` and `precision`;
                and, under "sentence", `require_phrases`, the fields of `SentenceSearch`, and `on_sentence`, which is
                called with each sentence's item and tokens.
        """
        if selection not in SELECTIONS:
            raise InputError(f"selection: expected one of {', '.join(SELECTIONS)}, found {selection!r}. Choose one.")
        if generation_config is not None:
            options = stated_options(generation_config) | options
        for name in ("labels", "plan_labels", "loss_only"):  # Seq2SeqTrainer passes the whole batch
            options.pop(name, None)
        for name in ("max_length", "max_new_tokens", "num_beams", "num_return_sequences"):
            if options.get(name) is not None and options[name] < 1:
                raise InputError(f"{name}: expected 1 or more, found {options[name]}. Raise it, or leave it unset.")
        input_ids = options.pop("inputs", input_ids)
        given = {name: options.pop(name, None) for name in _OPTIONAL_INPUTS}
        inputs = GenerationInputs(self, tokenizer, input_ids, self.item_mask(input_ids, attention_mask), **given)
        self.check_prefix(inputs.prefix_ids)
        self.note_training()
        as_output = self._take(options, "return_dict_in_generate") or return_plan_scores
        self._refuse(options, _UNSUPPORTED, "DYPLOC, which runs a decoder for each item. Leave it unset")
        options["cache_implementation"] = None  # ours is the dynamic one
        facts = self._facts(inputs, selection, options)
        options |= self._word_rules(inputs, selection, options)
        samples = bool(self._setting(options, "do_sample")) or selection == "random"
        with fast_linear_layers(self, self._take(options, "precision")), seeded(seed, samples), torch.inference_mode():
            if selection == "sentence":
                output = self._generate_by_sentence(inputs, order, facts, options, with_scores=bool(as_output))
            elif order is not None or inputs.kept_ids is not None or inputs.paragraph_ids is not None:
                raise pinned_error(selection)
            else:
                output = self._generate_by_token(inputs, selection, facts, options)
        output = _for_the_caller(output)
        return output if as_output else output.sequences

    def vocabulary(self: Any, tokenizer: PreTrainedTokenizerBase) -> Vocabulary:
        return vocabulary_for(tokenizer, self.get_output_embeddings().out_features, self.device)

    def prepare_decoding(self: Any, tokenizer: PreTrainedTokenizerBase, precision: str | None = None) -> None:
        """Build now what the first call of `generate` would: the token masks, and the packed copies of the weights."""
        vocabulary = self.vocabulary(tokenizer)
        with fast_linear_layers(self, self._setting({"precision": precision}, "precision")):
            sentence_end_for(vocabulary)
            fact_tokens_for(vocabulary)

    def _take(self, options: dict[str, Any], name: str) -> Any:
        value = self._setting(options, name)
        options.pop(name, None)
        return value

    def _refuse(self, options: dict[str, Any], unsupported: dict[str, Any], reason: str) -> None:
        for name, off in unsupported.items():
            value = self._setting(options, name)
            if value is not None and (isinstance(value, Tensor) or value != off):
                raise InputError(f"{name} does not work with {reason}.")

    def _take_max_length(self, options: dict[str, Any], prefix_length: int) -> int | None:
        """One limit from the two stock options. The call's comes before the generation config's."""
        given = {name: options.pop(name, None) for name in ("max_new_tokens", "max_length")}
        for source in (given, vars(self.generation_config)):
            if source["max_new_tokens"] is not None:
                return prefix_length + source["max_new_tokens"]
            if source["max_length"] is not None:
                # The default only marks where one pass of the decoder ends.
                is_default = source is not given and source["max_length"] == self.config.max_positions  # type: ignore[attr-defined]
                return None if is_default else source["max_length"]
        return None

    def _facts(self, inputs: GenerationInputs, selection: str, options: dict[str, Any]) -> list[Facts] | None:
        """What each input allows its text to say. Unless a setting says otherwise, the paper's modes are left free."""
        allow_figures, name_penalty = self._take(options, "allow_figures"), self._take(options, "name_penalty")
        allow_figures = selection != "sentence" if allow_figures is None else allow_figures
        name_penalty = DEFAULT_NAME_PENALTY * (selection == "sentence") if name_penalty is None else name_penalty
        if not isinstance(allow_figures, bool):
            raise InputError(f"allow_figures: expected True or False, found {allow_figures!r}. Choose one.")
        if not isinstance(name_penalty, int | float) or not 0 <= name_penalty < torch.inf:
            raise InputError(f"name_penalty: expected a number from 0 up, found {name_penalty!r}. Try 6.")
        if allow_figures and not name_penalty:
            return None
        sources = (inputs.outline(row).source_text for row in range(len(inputs.input_ids)))
        return [Facts(source, inputs.vocabulary, allow_figures, name_penalty) for source in sources]

    def _word_rules(self, inputs: GenerationInputs, selection: str, options: dict[str, Any]) -> dict[str, Any]:
        required, banned = self._take(options, "require_phrases"), self._take(options, "banned_words")
        if not isinstance(required, bool | None):
            raise InputError(f"require_phrases: expected True or False, found {required!r}. Choose one.")
        if required and selection != "sentence":
            raise InputError(
                f'require_phrases: expected selection="sentence", which gives each item a text of its own, found '
                f"{selection!r}. Choose that selection."
            )
        if banned in (None, [], ()):
            return {"require_phrases": bool(required), "banned_words": None}
        banned = BannedWords(banned, inputs.processor.tokenizer)
        for row in range(len(inputs.input_ids)):
            banned.check(inputs.outline(row), row, [item for item, ids in enumerate(inputs.kept(row) or ()) if ids])
        return {"require_phrases": bool(required), "banned_words": banned}

    def _generate_by_token(
        self: Any, inputs: GenerationInputs, selection: str, facts: list[Facts] | None, options: dict[str, Any]
    ) -> ModelOutput:
        self._refuse(options, {"on_sentence": None}, f'selection="{selection}". Pass a streamer, or choose "sentence"')
        options.pop("on_sentence", None)
        _, banned = options.pop("require_phrases"), options.pop("banned_words")
        searches = self._setting(options, "do_sample") or (self._setting(options, "num_beams") or 1) > 1
        prefix = options.get("decoder_input_ids")
        stated = stated_options(self.generation_config) | {name: on for name, on in options.items() if on is not None}
        copies = 1
        if selection == "random" and not searches and prefix is None:
            # The stock loop takes greedy decoding to have only one result.
            copies = self._take(options, "num_return_sequences") or 1
        input_ids, item_mask = (ids.repeat_interleave(copies, 0) for ids in (inputs.input_ids, inputs.item_mask))
        for name in ("prefix_ids", "sentence_end_ids"):
            if (ids := getattr(inputs, name)) is not None:
                options[name] = ids.repeat_interleave(copies, 0)
        real = item_mask.bool().any(-1)
        options["logits_processor"] = LogitsProcessorList(options.get("logits_processor") or [])
        if facts is not None:
            options["logits_processor"].append(FactGuard(facts, 1))
        if banned is not None:
            sources = [inputs.outline(row).source_text for row in range(len(inputs.input_ids))]
            options["logits_processor"].append(WordBan(banned, sources, 1, bool(self._setting(options, "do_sample"))))
        if self.config.plans_by_sentence and inputs.sentence_end_ids is not None:
            eos = int(torch.tensor(self._setting(options, "eos_token_id")).flatten()[0])
            options["logits_processor"].append(EndAfterLastItem(options["sentence_end_ids"], real.sum(-1), eos))
        start_id = self._setting(options, "decoder_start_token_id")
        prefix_length = 1 if prefix is None else prefix.shape[1] + int((prefix[:, 0] != start_id).all())
        max_length = self._take_max_length(options, prefix_length) or self.config.max_positions
        if self.config.get_text_config().model_type not in ("t5", "mt5"):  # their positions are relative
            max_length = min(max_length, self.conditioning.text_room(inputs.item_mask, inputs.prefix_ids))
        if self._setting(options, "use_cache") is not False:
            options["cache"] = self.conditioning.new_cache()
        steps: list[Tensor] = []
        encoded = self.encode_items(input_ids, item_mask)
        options |= {"selection": selection, "plan_log": steps, "tokenizer": inputs.tokenizer}
        reads_scores = searches or options["logits_processor"] or stated.keys() - _BLIND_TO_SCORES
        options["top_token_only"] = selection == "weighted" and not reads_scores
        output = self.run_stock_loop(encoded, item_mask, max_length, **options)
        pad, eos = (self._setting(options, name) for name in ("pad_token_id", "eos_token_id"))
        output["plan_scores"] = _follow_texts(steps, output, pad, pad_ends_text=pad == eos)
        return output

    def _generate_by_sentence(
        self: Any,
        inputs: GenerationInputs,
        order: Tensor | Sequence[int | None] | None,
        facts: list[Facts] | None,
        options: dict[str, Any],
        with_scores: bool,
    ) -> DyplocGenerateOutput:
        self._refuse(options, _UNSUPPORTED_BY_SENTENCE, 'selection="sentence". Leave it unset, or choose "weighted"')
        settings = {field.name: self._take(options, field.name) for field in dataclasses.fields(SentenceSearch)}
        search = SentenceSearch(**{name: value for name, value in settings.items() if value is not None})
        sampling = bool(self._setting(options, "do_sample"))
        # Not the generation config's: Seq2SeqTrainer fills that with the stock defaults.
        options["num_beams"] = options.get("num_beams") or (1 if sampling else search.sentence_beams)
        if options["num_beams"] > 1:
            # Dividing by length would also scale the rewards. `token_reward` does that job.
            options["length_penalty"] = options.get("length_penalty") or 0.0
        max_length = self._take_max_length(options, 1)
        variants = self._take(options, "num_return_sequences") or 1
        # GGP's seq2seq realiser brings a writer of its own.
        writer = options.pop("sentence_writer", SentenceWriter)(self, inputs, search, options)
        room = math.inf if max_length is None else max(max_length - len(writer.start_ids), 0)
        orders = _orders(order, inputs.item_mask.bool().any(-1).sum(-1).tolist())
        texts = writer.plan(orders, facts, variants, sampling, room)
        writer.write(texts)
        return DyplocGenerateOutput(*writer.as_tensors(texts, with_scores))


def _for_the_caller(output: Any) -> Any:
    """Autograd refuses a tensor that was made in inference mode. The cache, which has lost rows, is left out."""
    copy = type(output)(sequences=output.sequences.clone())
    for name, value in output.items():
        if name != "cache":
            copy[name] = tuple(map(Tensor.clone, value)) if isinstance(value, tuple) else value.clone()
    return copy


def pinned_error(selection: str, where: str = "input") -> InputError:
    return InputError(
        f'{where}: expected selection="sentence", since this pins an order, paragraphs or a text, found {selection!r}. '
        "Choose that selection, or remove the pin."
    )


def _follow_texts(steps: list[Tensor], output: Any, pad_token_id: int, pad_ends_text: bool) -> Tensor:
    """Each returned text's plan scores, from those of every row of the loop at every step."""
    tokens = output.sequences[:, 1:]
    scores = torch.stack(steps, 1)[:, : tokens.shape[1]]
    if (beams := output.get("beam_indices")) is not None:
        beams = torch.cat([beams[:, :1].expand(-1, tokens.shape[1] - beams.shape[1]), beams], 1).long()
        return scores[beams, torch.arange(tokens.shape[1], device=beams.device)] * (beams >= 0)[..., None]
    is_padding = tokens == pad_token_id
    return scores * ~(is_padding & (is_padding.cumsum(1) > pad_ends_text))[..., None]


def _orders(order: Tensor | Sequence[int | None] | None, item_counts: list[int]) -> list[Order]:
    """An order for each input, from the processor's tensor or from one list for all."""
    if isinstance(order, Tensor):
        rows = order.expand(len(item_counts), -1).tolist()
        orders = [
            [None if index == REST else index for index in row if index != IGNORE_INDEX] or [None] for row in rows
        ]
    else:
        orders = [[None] if order is None else list(order)] * len(item_counts)
    for row, count in zip(orders, item_counts, strict=True):
        check_order(row, count)
    return orders
