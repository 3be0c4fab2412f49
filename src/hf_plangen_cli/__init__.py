"""The `hf-plangen` command. Results go to stdout and progress to stderr; bad input exits 2.

Importing `hf_plangen` imports PyTorch, which takes seconds. So this package is apart, and imports it lazily.
"""

import sys
import traceback

import typer
from safetensors import SafetensorError

lazy from hf_plangen.content import InputError, escape_control_characters

from .compare import compare
from .demo import demo
from .evaluate import evaluate
from .generate import generate
from .prepare import prepare
from .publish import publish
from .show import show
from .train import train

_VALIDATING_MODULES = (
    "huggingface_hub.utils._validators",
    "transformers.generation.configuration_utils",
    "transformers.models.auto",
    "transformers.tokenization_utils",
)

app = typer.Typer(
    help="Unordered content in, planned text out, each sentence traced to its content.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (generate, show, demo, prepare, train, evaluate, compare, publish):
    app.command()(command)


def main() -> None:
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        app()
    except (ValueError, OSError, SafetensorError) as error:
        if isinstance(error, ValueError) and not _is_input_error(error):
            raise
        print(f"error: {escape_control_characters(str(error))}", file=sys.stderr)
        sys.exit(2)


def _is_input_error(error: ValueError) -> bool:
    """Transformers and the Hub client report a bad model name or option as a plain ValueError. Any other is a bug."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return isinstance(error, InputError) or frame.f_globals["__name__"].startswith(_VALIDATING_MODULES)
