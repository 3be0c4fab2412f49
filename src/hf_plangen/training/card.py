"""The card that a training run writes beside its checkpoint."""

import dataclasses
import os
from importlib import metadata
from pathlib import Path
from typing import Any

from huggingface_hub import EvalResult, ModelCard, ModelCardData
from transformers import Seq2SeqTrainingArguments

from ..models.cards import CARD_FILE
from .runs import stage_summaries

_USE = """```python
import hf_plangen
from transformers import pipeline

write = pipeline("plan-generation", {})
```"""
_AUGMENTER_ROLES = {"concept-expander": "expander", "claim-generator": "claim_generator", "realizer": "realizer"}


def write_card(kind: str, bases: list[str], recipe: Any, args: Seq2SeqTrainingArguments, rows: int) -> None:
    """It holds no path of this machine, and no text of the corpus."""
    folder = Path(str(args.output_dir))
    name, stages = folder.resolve().name, stage_summaries(folder)
    losses = {stage: min(own["validation_losses"]) for stage, own in stages.items() if own["validation_losses"]}
    results = [
        EvalResult("text-generation", "unpublished", "Validation rows", "loss", loss, metric_name=f"Loss ({stage})")
        for stage, loss in losses.items()
    ]
    data = ModelCardData(
        library_name="transformers",
        base_model=[base for base in bases if "/" in base and not os.path.isdir(base)] or None,
        pipeline_tag="text-classification" if kind == "claim-detector" else "text-generation",
        tags=["hf_plangen", kind, "plan-generation"],
        model_name=name,
        eval_results=results or None,
    )
    settings = {key: _public(value) for key, value in dataclasses.asdict(recipe).items() if key != "resume"}
    use = f"Pass it to `hf-plangen prepare` as `--claim-detector {name}`."
    if kind != "claim-detector":
        use = _USE.format(f'{_AUGMENTER_ROLES.get(kind, "model")}="{name}"')
    lines = [
        f"---\n{data.to_yaml()}\n---\n\n# {name}\n",
        f"A {kind} checkpoint, trained on {rows:,} rows with hf_plangen {metadata.version('hf_plangen')}.\n\n{use}\n",
        "## Training\n",
        "| stage | steps | examples a step | learning rate | last training loss | best validation loss |",
        "| --- | --- | --- | --- | --- | --- |",
        *(
            f"| {stage} | {own['steps']:,} | {own['batch_size']} | {own['learning_rate']:g} | "
            f"{own['training_loss'] or 'not logged'} | {losses.get(stage, 'no validation rows')} |"
            for stage, own in stages.items()
        ),
        "\n| setting | value |\n| --- | --- |",
        *(f"| {key} | `{value!r}` |" for key, value in (settings | {"seed": args.seed}).items() if value is not None),
    ]
    ModelCard("\n".join(lines) + "\n").save(folder / CARD_FILE)


def _public(value: Any) -> Any:
    return Path(value).resolve().name if isinstance(value, str) and os.path.isdir(value) else value
