"""The options of a backend that writes from token ids, and has no access to the model's layers."""

from dataclasses import dataclass

# Retries sample with these, whatever the caller's own options.
RETRY_SAMPLING = {"temperature": 0.7, "top_k": 40, "top_p": 0.95}


@dataclass(frozen=True)
class CompletionConfig:
    """
    Args:
        do_sample, temperature, top_k, top_p: As in Transformers, for each sentence's first candidate.
        max_new_tokens: For the whole text.
    """

    do_sample: bool = False
    temperature: float = 1.0
    top_k: int = 50
    top_p: float = 1.0
    max_new_tokens: int | None = None
