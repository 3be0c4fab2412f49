"""A checkpoint with others in subfolders: a planner with its realiser, a writer with its planner, or augmenters."""

import contextlib
import glob
import os
import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from huggingface_hub import HfApi, snapshot_download

from ..hub.local_copies import copy_checkpoint
from ..hub.training_text import TrainingTextGuardMixin
from .cards import WithCard
lazy from .ggp.corpus_graph import GRAPH_FILE
lazy from .ggp.processing_ggp import GGPProcessor


class WithPart(TrainingTextGuardMixin, WithCard):
    """Keeps the parts with the model, as it is saved or pushed."""

    part_role: ClassVar[str]  # the field of the config that names the part
    config: Any

    def save_pretrained(
        self,
        save_directory: str | os.PathLike,
        *args: Any,
        copy_part: bool = True,
        include_training_text: bool = False,
        **kwargs: Any,
    ) -> Any:
        if copy_part and kwargs.get("push_to_hub"):
            self.check_push(include_training_text)
        is_main_process = kwargs.get("is_main_process", True)
        with self.copy_parts(save_directory, is_main_process) if copy_part else contextlib.nullcontext():
            if is_main_process:
                self.save_card(save_directory)
            return super().save_pretrained(save_directory, *args, **kwargs)  # type: ignore[misc]

    @contextlib.contextmanager
    def copy_parts(self, save_directory: str | os.PathLike, writes_files: bool = True) -> Iterator[None]:
        """Copy each part that is a directory into `save_directory`, and within the block name it so in the config.

        A part outside the checkpoint, such as "../planner", goes into a subdirectory that is named after its role.
        """
        original_names = {}
        try:
            for role in self._roles:
                if (source := self._part_folder(role)) is None:
                    continue
                original_names[role] = name = self._part(role)
                if os.path.isabs(name) or ".." in Path(name).parts or not Path(name).parts:
                    setattr(self.config, role, role)
                if writes_files:
                    target = Path(save_directory, self._part(role))
                    copy_checkpoint(source, target)
                    if (target / GRAPH_FILE).exists():  # a graph of format 1 has readable phrases
                        GGPProcessor.from_pretrained(source).to_json_file(target / "processor_config.json")
            yield
        finally:
            self.config.update(original_names)

    def describe_training_text(self) -> str | None:
        source = self._part_folder(self.part_role)
        if source is None or not (source / GRAPH_FILE).exists():
            return None
        return GGPProcessor.from_pretrained(source).describe_training_text()

    def train(self, mode: bool = True) -> Any:
        if mode:
            self.card = None
        return super().train(mode)  # type: ignore[misc]

    @property
    def _roles(self) -> tuple[str, ...]:
        return self.part_role, "expander", "claim_generator"

    def _part(self, role: str) -> str:
        return getattr(self.config, role, None) or role

    def _part_folder(self, role: str) -> Path | None:
        if os.path.isabs(self._part(role)):
            return Path(self._part(role)) if os.path.isdir(self._part(role)) else None
        if self.source is None or getattr(self.config, role, None) is None:
            return None
        root, options = self.source.name, dict(self.source.hub_options)
        subfolder = posixpath.join(options.pop("subfolder", ""), self._part(role))
        if not os.path.isdir(root) and self._part(role) == role:
            options.pop("proxies", None)
            root = snapshot_download(root, allow_patterns=f"{subfolder}/*", **options)
        return folder if (folder := Path(root, subfolder)).is_dir() else None

    def _upload_modified_files(
        self, working_dir: str | os.PathLike, repo_id: str, files_timestamps: dict[str, float], **options: Any
    ) -> Any:
        """The stock method goes only one folder deep, and skips a part that was written before it began."""
        names = {*self._roles, *map(self._part, self._roles)}
        parts = [name for name in names if Path(working_dir, name, "config.json").is_file()]
        if not parts:
            return super()._upload_modified_files(working_dir, repo_id, files_timestamps, **options)
        self.save_card(working_dir, replace=True)
        api, revision = HfApi(token=options.pop("token", None)), options.get("revision")
        if revision is not None and not options.get("create_pr") and not revision.startswith("refs/pr"):
            api.create_branch(repo_id, branch=revision, exist_ok=True)
        files = Path(working_dir).iterdir()
        patterns = [
            glob.escape(file.name) for file in files if file.stat().st_mtime > files_timestamps.get(file.name, 0)
        ]
        patterns += [f"{glob.escape(name)}/*" for name in parts]
        return api.upload_folder(
            repo_id=repo_id, folder_path=os.fspath(working_dir), allow_patterns=patterns, **options
        )
