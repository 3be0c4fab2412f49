"""GGP's planner (section 2)."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import GenerationConfig, PreTrainedModel, initialization
from transformers.utils import ModelOutput

from ..padding import IGNORE_INDEX
from ..remote_code import InstalledCode
from .configuration_ggp import GGPConfig
from .copy_decoder import CopyDecoder, EncodedPhrases
from .corpus_graph import TRANSITION_FEATURES
from .generation_ggp import GGPGenerationMixin
from .graph_encoder import GraphEncoder
from .layers import SetLayer
from .loading import GGPLoadingMixin
from .phrase_encoder import Tokens, embed, encoder_class, kept_vectors
from .phrase_nodes import LINK_FEATURES
from .plan_ids import END, PAD
from .plan_search import StepScorer
from .plan_state import PlanState, without_groups
from .processing_ggp import GGPProcessor

# Whether j is the next phrase of the input after i, and whether it comes later at all.
_ORDER_FEATURES = 2


@dataclass
class GGPOutput(ModelOutput):
    """
    Args:
        logits: Log-probabilities, batch x steps x (3 + phrases): of padding, the end, a boundary, and each phrase.
        graph_attentions: For each GAT layer, batch x heads x phrases x phrases.
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    graph_attentions: tuple[Tensor, ...] | None = None


class GGPPlannerModel(InstalledCode, GGPLoadingMixin, PreTrainedModel, GGPGenerationMixin):  # type: ignore[misc]
    """Orders a set of key phrases into groups."""

    config_class = GGPConfig
    processor_class = GGPProcessor
    base_model_prefix = "encoder"
    supports_gradient_checkpointing = True
    accepts_loss_kwargs = True
    _supports_sdpa = True

    def __init__(self, config: GGPConfig, encoder: PreTrainedModel | None = None) -> None:
        super().__init__(config)
        settings: Any = config.encoder_config
        self.encoder = encoder_class(settings).from_config(settings) if encoder is None else encoder
        if hasattr(self.encoder, "pooler"):  # it would never get a gradient
            self.encoder.pooler = None
        for module in () if encoder is None else encoder.modules():  # or `post_init` would reset it
            vars(module)["_is_hf_initialized"] = True
        size, width = config.hidden_size, self.encoder.config.hidden_size
        own_edges = 2 * (LINK_FEATURES + _ORDER_FEATURES * config.use_input_order) + 1
        edge_size = own_edges + 2 * TRANSITION_FEATURES * config.use_graph
        self.encoder_norm = nn.Sequential(nn.LayerNorm(width, elementwise_affine=False), nn.Dropout(config.dropout))
        self.phrase_projection, self.key_projection, self.title_projection = (nn.Linear(width, size) for _ in range(3))
        self.edge_summary = nn.Linear(2 * own_edges, size)
        self.set_layers = nn.ModuleList(
            SetLayer(size, config.num_attention_heads, config.dropout) for _ in range(config.set_layers)
        )
        self.set_norm = nn.LayerNorm(size)
        self.graph_encoder = GraphEncoder(config, edge_size) if config.use_graph else None
        self.copy_decoder = CopyDecoder(config, edge_size)
        self.generation_config = GenerationConfig(pad_token_id=PAD, eos_token_id=END)
        self._remembered: dict[Tokens, Tensor] | None = None
        self.post_init()
        self.freeze_as_configured()

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.LayerNorm):
            super()._init_weights(module)
            return
        # By name, because torch-geometric's layers are of no class that Transformers knows.
        for name, parameter in module.named_parameters(recurse=False):
            if name == "bias":
                initialization.zeros_(parameter)
            else:
                initialization.normal_(parameter, std=(3 * parameter.shape[-1]) ** -0.5)

    def get_input_embeddings(self) -> nn.Module:
        return self.encoder.get_input_embeddings()

    def resize_token_embeddings(self, *args: Any, **kwargs: Any) -> nn.Embedding:
        return self.encoder.resize_token_embeddings(*args, **kwargs)

    def freeze_as_configured(self) -> None:
        if self.config.freeze_encoder:
            self.encoder.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.encoder.train(mode and not self.config.freeze_encoder)
        return self

    @contextlib.contextmanager
    def remembering_phrases(self) -> Iterator[None]:
        """While the encoder is frozen, run it once for each phrase, however many batches have that phrase."""
        is_frozen = self.config.freeze_encoder and not any(weight.requires_grad for weight in self.encoder.parameters())
        self._remembered = {} if is_frozen else None
        try:
            yield
        finally:
            self._remembered = None

    def encode(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        key_ids: Tensor,
        title_ids: Tensor,
        links: Tensor,
        transitions: Tensor,
        phrase_stats: Tensor,
        input_positions: Tensor,
        output_attentions: bool = False,
        memory: dict[Tokens, Tensor] | None = None,
    ) -> tuple[EncodedPhrases, tuple[Tensor, ...] | None]:
        """Equations 1 to 4."""
        mask = attention_mask.bool().any(-1)
        ids = [input_ids.masked_fill(attention_mask == 0, IGNORE_INDEX), key_ids, title_ids]
        phrases, keys, title = embed(self.encoder, ids, memory if self._remembered is None else self._remembered)
        is_pair = mask[:, :, None] & mask[:, None]
        edges = self._own_edges(phrases.detach(), links, input_positions) * is_pair[..., None]
        summary = torch.cat([edges.sum(2) / mask.sum(1)[:, None, None], edges.amax(2)], -1)
        phrases, keys, title = map(self.encoder_norm, (phrases, keys, title))
        states = self.phrase_projection(phrases) + self.key_projection(keys) + self.edge_summary(summary)
        states = torch.cat([self.title_projection(title)[:, None], states], 1)
        for layer in self.set_layers:
            states = layer(states, nn.functional.pad(mask, (1, 0), value=True))
        states = self.set_norm(states)
        if self.graph_encoder is None:
            return EncodedPhrases(states, edges, mask), None

        if self.training and self.config.graph_dropout:
            kept = torch.rand(len(mask), 1, 1, device=mask.device) >= self.config.graph_dropout
            transitions, phrase_stats = transitions * kept[..., None], phrase_stats * kept
        is_edge = transitions.any(-1) | links.any(-1) | torch.eye(mask.shape[1], dtype=torch.bool, device=mask.device)
        edges = torch.cat([edges, _both_ways(transitions).to(edges.dtype)], -1)
        added, attentions = self.graph_encoder(
            states[:, 1:], phrase_stats.to(edges.dtype), edges, (is_edge | is_edge.mT) & is_pair, output_attentions
        )
        return EncodedPhrases(states + nn.functional.pad(added, (0, 0, 1, 0)), edges, mask), attentions

    def _own_edges(self, phrases: Tensor, links: Tensor, input_positions: Tensor) -> Tensor:
        """What the input itself says of each pair of phrases, with no corpus."""
        if self.config.use_input_order:
            gaps = input_positions[:, None] - input_positions[:, :, None]
            links = torch.cat([links, torch.stack([gaps == 1, gaps > 0], -1)], -1)
        directions = nn.functional.normalize(phrases.float(), dim=-1)
        similarity = directions @ directions.mT * (1 - torch.eye(phrases.shape[1], device=phrases.device))
        return torch.cat([_both_ways(links), similarity[..., None]], -1).to(phrases.dtype)

    @property
    def has_groups(self) -> bool:
        return self.config.use_grouping_copynet

    def step_scorer(
        self, inputs: dict[str, Any], cover_all: bool, output_attentions: bool
    ) -> tuple[StepScorer, tuple[Tensor, ...] | None]:
        """What `generate` searches with, and the graph attention."""
        vectors = kept_vectors(self.encoder)
        encoded, attentions = self.encode(**inputs, output_attentions=output_attentions, memory=vectors)
        memory, covers = self.copy_decoder.memorize(encoded), encoded.mask.new_full((len(encoded.mask),), cover_all)
        past = [layer[:, :, :, :0] for layer in memory.layers]

        def score_steps(state: PlanState, parents: Tensor | None) -> Tensor:
            own = past if parents is None else [layer.index_select(1, parents) for layer in past]
            logits, past[:] = self.copy_decoder(memory, state, covers, own)
            # Before the search's limits apply. After them, a plan that may not end yet would mark time for free.
            return self._normalized(logits, state, encoded.mask)

        return score_steps, attentions

    def _normalized(self, logits: Tensor, state: PlanState, phrase_mask: Tensor) -> Tensor:
        return logits.masked_fill(~state.allowed(phrase_mask, has_groups=self.has_groups), -torch.inf).log_softmax(-1)

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        key_ids: Tensor,
        title_ids: Tensor,
        links: Tensor,
        transitions: Tensor,
        phrase_stats: Tensor,
        input_positions: Tensor,
        phrase_chars: Tensor | None = None,
        labels: Tensor | None = None,
        output_attentions: bool | None = None,
        num_items_in_batch: Tensor | int | None = None,
        **kwargs: Any,
    ) -> GGPOutput:
        """Score the gold steps in `labels`, or without them the first step. The inputs are `GGPProcessor`'s.

        Only `generate` reads `phrase_chars`. It is named here so that Trainer keeps its column.
        """
        self.check_heads_train()
        inputs = (input_ids, attention_mask, key_ids, title_ids, links, transitions, phrase_stats, input_positions)
        encoded, attentions = self.encode(*inputs, output_attentions=bool(output_attentions))
        covers = encoded.mask.new_zeros(len(input_ids))
        if labels is None:
            state = PlanState.start(encoded.mask)
        else:
            count = (labels != IGNORE_INDEX).sum() if num_items_in_batch is None else num_items_in_batch
            labels = labels if self.has_groups else without_groups(labels, IGNORE_INDEX)
            state = PlanState.before_each(labels, encoded.mask)
            if self.training and self.config.dropout:
                # Told half of the time, it learns both to select and to plan for `cover_all`. Otherwise the phrases
                # that texts tend to skip would always come last.
                covers = (state.uses[:, -1].bool() == encoded.mask).all(-1) & (torch.rand_like(covers.float()) < 0.5)
        logits, _ = self.copy_decoder(self.copy_decoder.memorize(encoded), state, covers)
        logits = self._normalized(logits, state, encoded.mask)
        loss = None
        if labels is not None:
            loss = nn.functional.nll_loss(logits.flatten(0, 1), labels.flatten(), reduction="sum") / count
        return GGPOutput(loss=loss, logits=logits, graph_attentions=attentions)


def _both_ways(edges: Tensor) -> Tensor:
    return torch.cat([edges, edges.transpose(1, 2)], -1)
