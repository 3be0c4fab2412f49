"""Keeps readable training text off the Hub, unless the caller asks for it."""

from typing import Any

from ..content import InputError


class TrainingTextGuardMixin:
    """For a checkpoint that cannot work without some of its training text. A subclass says whether it has any."""

    def describe_training_text(self) -> str | None:
        raise NotImplementedError

    def check_push(self, include_training_text: bool) -> None:
        if not include_training_text and (description := self.describe_training_text()):
            raise InputError(
                f"expected no readable training text in a pushed checkpoint, found {description}. If it may be shared, "
                "pass include_training_text=True."
            )

    def push_to_hub(self, *args: Any, include_training_text: bool = False, **kwargs: Any) -> Any:
        self.check_push(include_training_text)
        return super().push_to_hub(*args, **kwargs)  # type: ignore[misc]
