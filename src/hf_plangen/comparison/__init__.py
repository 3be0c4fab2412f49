"""Trains and scores several systems on one corpus, from a config file."""

from .config import Comparison, read_config
from .run import compare

__all__ = ["Comparison", "compare", "read_config"]
