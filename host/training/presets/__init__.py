"""The table of presets. Each preset is one module of this package, with a `train_network` function.

This module imports only the standard library, so `--help` and argument checks can read the table without TensorFlow.
"""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from host.training.result import TrainFunction


@dataclass(frozen=True, kw_only=True)
class Preset:
    """The properties of a model family that are needed before its module is imported."""

    module_name: str  # in this package
    option_names: tuple[str, ...]  # the fields of `TrainingOptions` that apply only to this preset
    uses_magnitudes: bool  # the network's inputs are FFT magnitudes, not log-power bands
    supports_adaptation: bool  # `train --from` accepts its models
    excludes_post_chf: bool  # by default, hits after a departure from nucleate boiling are not trained on
    uses_checkpoint: bool  # training saves a checkpoint, and resumes from it

    def load_train_function(self) -> "TrainFunction":
        """Import the preset's module, which loads TensorFlow, and return its `train_network`."""
        return import_module(f"{__name__}.{self.module_name}").train_network


PRESETS = {
    "edge": Preset(
        module_name="edge_preset",
        option_names=("steps", "keep_post_chf"),
        uses_magnitudes=False,
        supports_adaptation=True,
        excludes_post_chf=True,
        uses_checkpoint=False,
    ),
    "paper": Preset(
        module_name="paper_preset",
        option_names=("width", "epochs"),
        uses_magnitudes=True,
        supports_adaptation=False,
        excludes_post_chf=False,
        uses_checkpoint=True,
    ),
}
