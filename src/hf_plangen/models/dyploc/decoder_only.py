"""How a decoder-only backbone is conditioned on an item: it reads the title, the earlier sentences, then the item."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from ...content import InputError
from ..padding import IGNORE_INDEX
from .conditioning import Reading, Steps, Stream, additive_mask
from .mixture import log_probabilities
from .token_tree import TRUNK, Growth, Tip, TreeCache, as_tensor, block_mask, promote_branches

_MIN_TEXT_TOKENS = 16


class DecoderOnlyConditioning:
    """A stateless view of a backbone as one language model for each item."""

    def __init__(self, backbone: Any, max_positions: int) -> None:
        self.backbone, self.max_positions = backbone, max_positions

    @staticmethod
    def encode(item_ids: Tensor, item_mask: Tensor) -> Tensor:
        """An item is read anew after each sentence, so it stays as tokens."""
        return item_ids

    def text_room(self, item_mask: Tensor, prefix_ids: Tensor) -> int:
        """How many tokens of text fit beside the title and any one item."""
        longest = int(((prefix_ids != IGNORE_INDEX).sum(-1) + item_mask.sum(-1).amax(-1)).max())
        self._check_length(longest + _MIN_TEXT_TOKENS)
        return self.max_positions - longest

    def _check_length(self, length: int) -> None:
        if length > self.max_positions:
            raise InputError(
                f"expected the title, an item and the text to fit in the backbone's {self.max_positions} tokens, "
                f"found that they need {length}. Shorten the title, split the item, or cut a training text with "
                "`hf-plangen prepare --max-words`."
            )

    @staticmethod
    def new_cache() -> TreeCache:
        return TreeCache()

    @staticmethod
    def cache_from(streams: Sequence[Stream], copies: int, steps: int) -> TreeCache:
        return TreeCache.from_memories([stream.memory for stream in streams], copies, steps)

    def candidates(self, items: list[int], encoded: Tensor, item_mask: Tensor, prefix: Tensor) -> _Candidates:
        return _Candidates(self, list(items), _prompts(encoded, item_mask), _unpadded(prefix))

    def read(
        self, encoded: Tensor, item_mask: Tensor, steps: Steps, prefix_ids: Any, cache: TreeCache | None
    ) -> Reading:
        shape = (*steps.ids.shape, item_mask.shape[1])
        live = item_mask.bool().any(-1)[:, None].expand(shape)
        if steps.wanted is not None:
            live = live & steps.wanted
        if steps.mask is not None:
            live = live & steps.mask[:, -shape[1] :, None].bool()
        if steps.lengths is not None:
            live = live & (torch.arange(shape[1], device=live.device) < steps.lengths[:, None])[..., None]
        starts = torch.zeros_like(steps.ids) if steps.starts is None else steps.starts
        owners = torch.full_like(steps.ids, -1) if steps.owners is None else steps.owners
        tips = [] if cache is None else cache.tips
        growths = []
        rows = zip(steps.ids.tolist(), starts.tolist(), live.tolist(), owners.tolist(), strict=True)
        for row, columns in enumerate(rows):
            growth = Growth(tips[row] if tips else Tip())
            if not tips:
                growth.extend_trunk(_unpadded(prefix_ids[row]))
            prompts = _prompts(encoded[row], item_mask[row])
            for step, (token, is_start, items, owner) in enumerate(zip(*columns, strict=True)):
                if any(items):
                    live_items = [item for item, is_live in enumerate(items) if is_live]
                    growth.read(step, token, bool(is_start), prompts, live_items, owner)
            growths.append(growth)
        reading = self.grow(growths, shape, cache)
        if cache is not None:
            cache.steps += shape[1]
            if starts.any():
                cache.drop_finished_branches(steps.ids.new_tensor([tip.sentences * shape[2] for tip in cache.tips]))
        return reading

    def grow(self, growths: Sequence[Growth], shape: tuple[int, ...], cache: TreeCache | None) -> Reading:
        """Run the new nodes of every row in one pass. `shape` is batch x steps x items."""
        nodes = as_tensor(growths, self.backbone.device)
        promote_branches(nodes, growths)
        if cache is not None and cache.tips:
            promote_branches(cache.nodes, growths)
        hidden = self._run(nodes, cache)
        states = hidden.new_zeros((*shape, hidden.shape[-1]))
        readouts = [(row, *readout) for row, growth in enumerate(growths) for readout in growth.readouts]
        row, step, item, node = nodes.new_tensor(readouts).T
        states = states.index_put((row, step, item), hidden[row, node])
        prompts = [(row, *prompt) for row, growth in enumerate(growths) for prompt in growth.prompts]
        summaries = self._summaries(hidden, prompts, states.shape, None if cache is None else cache.carried.get("h"))
        if cache is not None:
            cache.tips, cache.carried["h"] = [growth.tip for growth in growths], summaries[:, -1]

        def likelihood() -> Tensor:
            """Where a sentence starts, the mean log-probability of each item's prompt."""
            scores = torch.zeros(shape, device=hidden.device)
            if prompts:
                before = torch.cat([hidden[row, start : stop - 1] for row, _, _, start, stop in prompts])
                tokens = torch.cat([nodes[row, start + 1 : stop, 0] for row, _, _, start, stop in prompts])
                parts = log_probabilities(before, self.output_layer, tokens)
                for (row, step, item, *_), part in zip(
                    prompts, parts.split([stop - start - 1 for *_, start, stop in prompts]), strict=True
                ):
                    scores[row, step, item] = part.mean().nan_to_num()
            return scores

        return Reading(states, summaries, likelihood)

    def _run(self, nodes: Tensor, cache: TreeCache | None) -> Tensor:
        tokens, positions, _, _ = nodes.unbind(-1)
        self._check_length(int(positions.max()) + 1)
        keys = torch.cat([cache.nodes, nodes], 1) if cache is not None and cache.tips else nodes
        if cache is not None:
            cache.nodes = keys
        mask = additive_mask(block_mask(nodes, keys)[:, None], self.backbone.dtype)
        return self.backbone.base_model(
            input_ids=tokens, position_ids=positions, attention_mask=mask, cache=cache, use_cache=cache is not None
        )[0]

    @staticmethod
    def _summaries(
        hidden: Tensor, prompts: Sequence[tuple[int, ...]], shape: torch.Size, last: Tensor | None
    ) -> Tensor:
        """h_i of equation 4: the mean state of the item's prompt, as it was read for the sentence under way."""
        batch, steps, items, size = shape
        earlier = hidden.new_zeros(batch, items, size) if last is None else last
        means = [hidden[row, start:stop].mean(0, keepdim=True) for row, _, _, start, stop in prompts]
        index = torch.arange(batch * items).view(batch, 1, items).repeat(1, steps, 1)
        for number, (row, step, item, _, _) in enumerate(prompts, batch * items):
            index[row, step:, item] = number
        return torch.cat([earlier.flatten(0, 1), *means])[index.to(hidden.device)]

    def output_layer(self, states: Tensor) -> Tensor:
        """The backbone's logits, with Cohere's and Granite's scales and Gemma's cap, which `lm_head` leaves out."""
        config = self.backbone.config.get_text_config()
        logits = self.backbone.get_output_embeddings()(states)
        scale = (getattr(config, "logit_scale", None) or 1) / (getattr(config, "logits_scaling", None) or 1)
        logits = logits if scale == 1 else logits * scale
        cap = getattr(config, "final_logit_softcapping", None)
        return torch.tanh(logits / cap) * cap if cap else logits


@dataclass
class _Trunk:
    tokens: list[int] = field(default_factory=list)
    cache: TreeCache = field(default_factory=TreeCache)


@dataclass
class _Candidates:
    """The title and the text are read once, and each item costs only its own prompt."""

    conditioning: DecoderOnlyConditioning
    items: list[int]
    prompts: list[list[int]]
    prefix: list[int]
    trunk: _Trunk = field(default_factory=_Trunk)

    def only(self, item: int) -> _Candidates:
        return replace(self, items=[item])

    def read(self, context: list[int]) -> Reading:
        trunk, tokens = self.trunk, self.prefix + context[1:]
        if tokens[: len(trunk.tokens)] != trunk.tokens:
            trunk.tokens, trunk.cache = [], TreeCache()
        growth = Growth(Tip(len(trunk.tokens)))
        growth.extend_trunk(tokens[len(trunk.tokens) :])
        trunk.tokens = tokens
        growth.read(0, context[0], True, [self.prompts[item] for item in self.items], range(len(self.items)))
        trunk.cache.carried.clear()
        return self.conditioning.grow([growth], (1, 1, len(self.items)), trunk.cache)

    def take(self, stream: int) -> Stream:
        cache = self.trunk.cache
        branches = cache.nodes[0, :, 2]
        places = ((branches == TRUNK) | (branches == len(self.items) + stream)).nonzero()[:, 0]
        memory, last = cache.recall(0, places[:-1]), cache.nodes[0, places[-1:], 0]
        cache.keep_first_nodes(len(self.trunk.tokens))
        return Stream(self.items.pop(stream), last, torch.ones_like(last), memory)


def _prompts(ids: Tensor, item_mask: Tensor) -> list[list[int]]:
    pairs = zip(ids.tolist(), item_mask.tolist(), strict=True)
    return [[token for token, real in zip(*pair, strict=True) if real] for pair in pairs]


def _unpadded(ids: Tensor) -> list[int]:
    return ids[ids != IGNORE_INDEX].tolist()
