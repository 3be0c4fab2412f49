"""`hf-plangen demo`."""

import importlib.util
from typing import Annotated

import typer

lazy from hf_plangen.content import InputError
lazy from hf_plangen.demo.app import launch
lazy from hf_plangen.pipelines.loading import AnyModel
lazy from hf_plangen.pipelines.plan_generation import PlanGenerationPipeline
lazy from hf_plangen.shipped import resolve_checkpoint

from .options import Precision, hide_progress_in_logs, pick_device


def demo(
    model: Annotated[str | None, typer.Option(help="As for generate. By default dyploc-instruct.")] = None,
    host: Annotated[str, typer.Option(help="Any other lets in whoever can reach it, with no login.")] = "127.0.0.1",
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="By default the first free one from 7860.")] = None,
    device: Annotated[str | None, typer.Option(help="Such as cpu or cuda:0. By default a GPU, if any.")] = None,
    precision: Annotated[Precision | None, typer.Option(help="int8 is the fastest, on an x86 CPU.")] = None,
) -> None:
    """Write, reorder and rewrite a text in the browser."""
    if importlib.util.find_spec("gradio") is None:
        raise InputError('expected gradio, found it missing. In a clone, run: pip install ".[demo]"')
    hide_progress_in_logs()
    loaded = AnyModel.from_pretrained(resolve_checkpoint(model or None))
    launch(
        PlanGenerationPipeline(loaded, device=pick_device(device), precision=precision and precision.value), host, port
    )
