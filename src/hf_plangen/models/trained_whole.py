"""Under PEFT, the layers that this package adds to a pretrained model train whole, and are saved with the adapter."""

from typing import Any

lazy from peft.tuners.tuners_utils import BaseTunerLayer
lazy from peft.utils.other import set_additional_trainable_modules

from ..content import InputError


class TrainsHeadsWhole:
    """A model supplies `head_names`."""

    def __setattr__(self: Any, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        # PEFT has no hook for a model. It sets this attribute as it finishes wrapping one.
        if name == "peft_config":
            self.card = None
            for adapter, config in value.items():
                if not config.inference_mode:
                    self._add_heads(adapter, config)

    def _add_heads(self: Any, adapter: str, config: Any) -> None:
        adapted = [name for name, module in self.named_modules() if isinstance(module, BaseTunerLayer)]
        heads = [head for head in self.head_names if not hasattr(self.get_submodule(head), "modules_to_save")]
        inside = [name for name in adapted if f"{name}.".startswith(tuple(f"{head}." for head in heads))]
        if not heads or len(inside) == len(adapted):  # an adapter on the heads alone is no accident
            return
        for name in inside:  # a pattern such as "all-linear" has reached them
            self.set_submodule(name, self.get_submodule(name).get_base_layer())
        given, config.modules_to_save = config.modules_to_save or [], heads
        set_additional_trainable_modules(self, config, self.config, adapter)
        config.modules_to_save = [*given, *heads]

    def check_heads_train(self: Any) -> None:
        """`add_adapter` gives no sign, so a later adapter that leaves the heads out is caught as it starts to train."""
        configs = vars(self).get("peft_config", {}).values() if self.training else ()
        if all(set(config.modules_to_save or ()) >= set(self.head_names) for config in configs):
            return
        trained = [name for name, weight in self.named_parameters() if weight.requires_grad]
        owners = {next((head for head in self.head_names if name.startswith(f"{head}.")), None) for name in trained}
        if None in owners and not owners >= set(self.head_names):
            raise InputError(
                "expected this adapter to train the planning layers too, found them frozen. Put "
                f"modules_to_save={self.head_names} in its config."
            )
