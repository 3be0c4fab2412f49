"""Contestants that are whole processes. This module imports no model library, so their memory is their own."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from race import Done

HF_PLANGEN = str(Path(sys.executable).with_name("hf-plangen"))
NEEDED_CLASSES = (
    "from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoProcessor, "
    "AutoTokenizer, GenerationMixin, Pipeline, PreTrainedModel, ProcessorMixin"
)


def command(*arguments: str, rows: list[dict] | None = None):
    """`rows` go to a file, whose path comes last."""
    folder = tempfile.TemporaryDirectory()
    if rows is not None:
        path = Path(folder.name, "rows.jsonl")
        path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
        arguments = (*arguments, str(path))

    def work(folder=folder) -> Done:
        subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        return Done(1 if rows is None else len(rows), "command")

    return work


def python(code: str):
    return command(sys.executable, "-c", code)


def first_token(name: str, device: str):
    """From the start of Python to a streamer's first token."""
    return python(f"""
import os, hf_plangen
from transformers import TextStreamer, pipeline

class Leave(TextStreamer):
    def on_finalized_text(self, text, stream_end=False):
        os._exit(0)

write = pipeline("plan-generation", model=hf_plangen.checkpoint({name!r}), device={device!r}, retry=False)
streamer = Leave(write.writer.processor.tokenizer, skip_prompt=True)
write({{"title": "Towns need trees", "items": [["summer", "hot"], ["shade", "cool"]]}}, num_beams=1, streamer=streamer)
raise SystemExit("no token came")
""")
