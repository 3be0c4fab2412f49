"""What test_hub.py runs in processes of their own, since the client reads its endpoint as it is imported."""

import json
import os
import sys
from pathlib import Path

import pytest
from huggingface_hub import HfApi, constants
from transformers import AutoModel, AutoProcessor, pipeline

assert constants.ENDPOINT.startswith("http://127.0.0.1:")
step, folders, inputs = sys.argv[1], json.loads(sys.argv[2]), json.loads(sys.argv[3])
ACCESS = {"token": os.environ["TEST_TOKEN"]}
CACHE = {"cache_dir": os.environ["TEST_CACHE"]}


def push():
    import hf_plangen
    from hf_plangen_cli.publish import publish

    for kind in inputs:
        write = pipeline("plan-generation", model=folders[kind])
        needs_training_text = kind in ("retrieval", "planner")
        if needs_training_text:
            with pytest.raises(hf_plangen.InputError, match="include_training_text=True"):
                write.push_to_hub(f"org/refused-{kind}", **ACCESS)
        write.push_to_hub(f"org/{kind}", include_training_text=needs_training_text, **ACCESS)
    for part in (AutoModel, AutoProcessor):
        part.from_pretrained(folders["ggp"]).push_to_hub("org/branch", revision="v2", **ACCESS)
    hf_plangen.ConceptExpander.from_pretrained(folders["expander"]).push_to_hub("org/expander", **ACCESS)
    hf_plangen.ClaimDetector.from_pretrained(folders["detector"]).push_to_hub("org/detector", **ACCESS)
    api = HfApi(**ACCESS)
    api.create_repo("org/nested")
    api.upload_folder(repo_id="org/nested", folder_path=folders["ggp"], path_in_repo="deep", ignore_patterns="stages/*")
    os.environ["HF_TOKEN"] = ACCESS["token"]
    publish("mine", ["ggp-opinion"], public=False, overwrite=False)
    api.create_repo("public/ggp-opinion")
    with pytest.raises(hf_plangen.InputError, match="found a public one"):
        publish("public", ["ggp-opinion"], public=False, overwrite=False)


def pull():
    def write(name, kind, **options):
        return pipeline("plan-generation", model=name, model_kwargs=dict(CACHE), **ACCESS, **options)(
            inputs[kind], plan_only=kind == "planner"
        )

    found = {"remote code": write("org/ggp", "ggp", trust_remote_code=True)}
    import hf_plangen

    found |= {kind: write(f"org/{kind}", kind) for kind in inputs}
    found["branch"] = write("org/branch", "ggp", revision="v2")
    model, processor = (
        part.from_pretrained("org/nested", subfolder="deep", **ACCESS, **CACHE) for part in (AutoModel, AutoProcessor)
    )
    found["nested"] = pipeline("plan-generation", model=model, processor=processor)(inputs["ggp"])
    found["expander"] = hf_plangen.ConceptExpander.from_pretrained("org/expander", **ACCESS, **CACHE).task
    found["detector"] = hf_plangen.ClaimDetector.from_pretrained("org/detector", **ACCESS, **CACHE)(["Ban cars."])
    Path(os.environ["TEST_OUTPUT"]).write_text(json.dumps(found))


{"push": push, "pull": pull}[step]()
