"""llama.cpp's server, run in this process through xllamacpp."""

import contextlib
import json
import os
import secrets
import threading
from collections.abc import Iterator, Mapping, Sequence
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import torch
import xxhash
lazy import xllamacpp

_LOG_ERRORS_ONLY = 1
_MIN_SAVED_PREFIX_LENGTH = 64
# Every request sets every sampler, because the server's own defaults truncate the distribution.
_GREEDY = {
    "temperature": 0.0,
    "top_k": 1,
    "top_p": 1.0,
    "min_p": 0.0,
    "samplers": ["top_k", "top_p", "min_p", "temperature"],
}


class Completion(NamedTuple):
    """
    Args:
        token_ids: They include the token that ended the completion.
        stop_string: The stop string that ended it, if one did.
        reached_limit: Whether `max_new_tokens` ended it.
    """

    token_ids: list[int]
    stop_string: str
    reached_limit: bool


class LlamaCppEngine:
    """One loaded GGUF file, with one prompt cache.

    Args:
        context_length: The most tokens in a prompt with its completion.
        static_prefix_ids: What every prompt starts with. Its cache is computed once, and saved beside `path`.
    """

    def __init__(self, path: Path, context_length: int, static_prefix_ids: Sequence[int]) -> None:
        self.path = path
        self.context_length = context_length
        self._static_prefix_ids = list(static_prefix_ids)
        self._lock = threading.RLock()
        params = xllamacpp.CommonParams()
        params.model.path = str(path)
        params.n_ctx = context_length
        params.n_parallel = 1
        params.n_gpu_layers = 0
        params.cpuparams.n_threads = torch.get_num_threads()
        params.cpuparams_batch.n_threads = torch.get_num_threads()
        # The weights are repacked as they load, so a memory map would keep a second copy resident.
        params.load_mode = xllamacpp.llama_load_mode.LLAMA_LOAD_MODE_NONE
        params.cache_ram_mib = 0
        params.fit_params = False
        params.warmup = False
        params.verbosity = _LOG_ERRORS_ONLY
        # The server always listens on a loopback port. Completions bypass it, and no one else knows its key.
        self._api_key = secrets.token_urlsafe()
        params.api_keys = [self._api_key]
        params.ui = False
        params.endpoint_slots = False
        params.slot_save_path = os.path.join(path.parent, "")
        params.n_threads_http = 1
        self._server = xllamacpp.Server(params)
        self._is_cache_clean = False
        if len(static_prefix_ids) >= _MIN_SAVED_PREFIX_LENGTH:
            self._load_static_prefix()

    @contextlib.contextmanager
    def open_text(self) -> Iterator[None]:
        """Reserve the engine for one text. Threads take turns.

        Rounding depends on how a prompt is split between the cache and the batch, so each text starts from the same
        cache, and its result does not depend on the text before it.
        """
        with self._lock:
            self._reset_cache()
            yield

    def complete(
        self,
        prompt_ids: Sequence[int],
        max_new_tokens: int,
        stop_strings: Sequence[str] = (),
        logit_bias: Mapping[int, float] | None = None,
        sampling: Mapping[str, float] | None = None,
    ) -> Completion:
        """Continue `prompt_ids`: greedily, or with the `temperature`, `top_k`, `top_p` and `seed` of `sampling`."""
        self._is_cache_clean = False
        response = self._server.handle_completions(
            {
                "prompt": list(prompt_ids),
                "n_predict": max_new_tokens,
                "stop": list(stop_strings),
                "logit_bias": list((logit_bias or {}).items()),
                "cache_prompt": True,
                "return_tokens": True,
                "verbose": True,  # the OpenAI format alone has no token ids
                **_GREEDY,
                **(sampling or {}),
            }
        )
        if "error" in response:
            raise RuntimeError(f"llama.cpp failed: {response['error']['message']}")
        details = response["__verbose"]
        return Completion(details["tokens"], details["stopping_word"], details["stop_type"] == "limit")

    def _load_static_prefix(self) -> None:
        """Restore the cache of the static prefix from its file, or else compute it and write that file."""
        digest = xxhash.xxh3_64_hexdigest(repr([xllamacpp.__version__, self._static_prefix_ids]).encode())
        cache_path = self.path.with_suffix(f".{digest}.prefix")
        if cache_path.exists() and self._request_slot_action("restore", cache_path):
            self._is_cache_clean = True
            return
        self._reset_cache()
        partial_path = cache_path.with_suffix(f".{secrets.token_hex(4)}.partial")
        if self._request_slot_action("save", partial_path):
            partial_path.replace(cache_path)

    def _request_slot_action(self, action: str, path: Path) -> bool:
        """xllamacpp has no method for this endpoint. A failure only costs the time to read the prefix again."""
        with contextlib.closing(HTTPConnection(urlsplit(self._server.listening_address).netloc)) as connection:
            headers = {"Authorization": f"Bearer {self._api_key}"}
            connection.request("POST", f"/slots/0?action={action}", json.dumps({"filename": path.name}), headers)
            return connection.getresponse().status == HTTPStatus.OK

    def _reset_cache(self) -> None:
        if not self._is_cache_clean:
            # The server drops whatever follows the prompt. Token 0 is a placeholder that the next prompt replaces.
            self.complete([*self._static_prefix_ids, 0], 1)
            self._is_cache_clean = True
