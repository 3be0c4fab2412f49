"""Options that several commands have."""

import enum
import sys
from pathlib import Path
from typing import Any

import typer
lazy import torch
lazy from transformers.utils import logging

lazy from hf_plangen.content import InputError
lazy from hf_plangen.corpora.lines import get_extension
lazy from hf_plangen.corpora.result_tables import TABLE_EXTENSIONS


class Precision(enum.StrEnum):
    AUTO = enum.auto()
    FP32 = enum.auto()
    BF16 = enum.auto()
    FP16 = enum.auto()
    INT8 = enum.auto()


class Format(enum.StrEnum):
    JSON = enum.auto()
    CSV = enum.auto()
    TSV = enum.auto()
    XLSX = enum.auto()
    PARQUET = enum.auto()
    MARKDOWN = enum.auto()


def check_output_extension(output: Path | None, allows_tables: bool = False) -> None:
    refused = (".parquet", ".xls", *(() if allows_tables else TABLE_EXTENSIONS))
    if output is not None and get_extension(output) in refused:
        raise InputError(f"{output}: expected a name that suits what is written, found a table's. End it with .jsonl.")


def in_panel(panel: str, description: str, *names: str, **limits: Any) -> Any:
    return typer.Option(*names, help=description, rich_help_panel=panel, **limits)


def pick_device(device: str | None) -> str:
    if device is None:
        return str(torch.accelerator.current_accelerator(check_available=True) or "cpu")
    try:
        torch.zeros(1, device=device).item()
    except RuntimeError, AssertionError, ImportError:  # a build without CUDA asserts
        raise InputError(f"--device: expected one that this machine has, found {device!r}. Leave it out.") from None
    return device


def hide_progress_in_logs() -> None:
    if not sys.stderr.isatty():
        logging.disable_progress_bar()
