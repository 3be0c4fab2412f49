"""`hf-plangen publish`."""

from pathlib import Path
from typing import Annotated

import typer
lazy from huggingface_hub import CommitOperationAdd, HfApi

lazy from hf_plangen.content import InputError
lazy from hf_plangen.hub.adapter_checkpoint import Source
lazy from hf_plangen.models.cards import CARD_FILE, read_card
lazy from hf_plangen.shipped import checkpoint, checkpoint_names


def publish(
    owner: Annotated[str, typer.Argument(help="Your user or organisation on the Hub.")],
    name: Annotated[list[str] | None, typer.Option(help="Only this checkpoint. Repeat it for several.")] = None,
    public: Annotated[
        bool, typer.Option("--public", help="Make new repositories public, and allow public ones.")
    ] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace checkpoints that are there.")] = False,
) -> None:
    """Upload the shipped checkpoints, with their cards. Log in first, with `hf auth login`."""
    api, folders = HfApi(), {f"{owner}/{own}": Path(checkpoint(own)) for own in name or checkpoint_names()}
    for repo in () if overwrite else folders:
        if api.file_exists(repo, "config.json"):
            raise InputError(
                f"{repo}: expected no checkpoint there, found one. Pass --overwrite, or --name the others."
            )
    for repo in () if public else folders:
        if api.repo_exists(repo) and not api.repo_info(repo).private:
            raise InputError(f"{repo}: expected a private repository, found a public one. Pass --public to use it.")
    for repo, folder in folders.items():
        paths = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
        files: dict[str, Path | bytes] = {path.relative_to(folder).as_posix(): path for path in paths}
        files[CARD_FILE] = (read_card(Source(str(folder), {})) or "").encode()
        api.create_repo(repo, private=not public, exist_ok=True)
        operations = [CommitOperationAdd(*file) for file in files.items()]
        api.create_commit(repo, operations, commit_message=f"Upload {folder.name}")
        print(repo)
