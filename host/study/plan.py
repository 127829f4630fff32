"""The study's experiments, and the limits on their training."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import product

SWEEP_WINDOWS = (3, 5, 10, 15, 20, 25)
INPUT_TYPES = ("waveform", "spectrum", "cepstrum", "features")
GRID_MODELS = ("mlp", "forest", "gp", "cnn", "lstm")
MODEL_NAMES = {
    "mlp": "MLP",
    "forest": "random forest",
    "gp": "Gaussian process",
    "cnn": "CNN",
    "lstm": "LSTM",
    "ridge": "ridge",
    "edge": "edge preset",
}
AE, HYDROPHONE = "AE", "hydrophone"


@dataclass(frozen=True)
class Experiment:
    """One model, trained and tested on one input."""

    sensor: str
    input: str
    model: str
    window: int  # hits, or clips

    def __str__(self) -> str:
        return f"{self.sensor} {self.input}, {MODEL_NAMES[self.model]}, N = {self.window}"


@dataclass(frozen=True, kw_only=True)
class TrainingLimits:
    """Limits are counts, never seconds, so that a slow machine gives the same scores. None is no limit."""

    width: float  # multiplies the layer sizes of the MLP, CNN and LSTM
    step_count: int | None  # optimizer steps for each of them
    max_network_hits: int | None  # for training each of them
    tree_count: int
    max_forest_windows: int | None
    max_gp_windows: int
    edge_step_count: int | None = None  # None: as `hit2flux train` does

    def apply_overrides(self, width: float | None, step_count: int | None) -> "TrainingLimits":
        """Return a copy with `width` and `step_count`, where they are not None."""
        return replace(
            self, width=width or self.width, step_count=step_count or self.step_count, edge_step_count=step_count
        )


REDUCED_LIMITS = TrainingLimits(
    width=1 / 32, step_count=1500, max_network_hits=16_000, tree_count=30, max_forest_windows=2000, max_gp_windows=1000
)
# An exact Gaussian process takes O(n²) memory and O(n³) time for n windows.
FULL_LIMITS = TrainingLimits(
    width=1.0, step_count=None, max_network_hits=None, tree_count=100, max_forest_windows=None, max_gp_windows=10_000
)


def get_sweep_windows(window: int) -> list[int]:
    """Return the window lengths of the sweep in hits, ascending from 1 to `window`."""
    return sorted({1, window, *(length for length in SWEEP_WINDOWS if length < window)})


def plan_experiments(window: int, hydrophone: bool, model_names: Collection[str] = ()) -> list[Experiment]:
    """Return each experiment once, in output order, for windows of up to `window` hits.

    `hydrophone` adds the hydrophone's experiments. A non-empty `model_names` selects those models only.
    """
    experiments = [Experiment(AE, "bands", "edge", window)]
    experiments += [Experiment(AE, "bands", "ridge", length) for length in get_sweep_windows(window)]
    for input_type, model in product(INPUT_TYPES, GRID_MODELS):
        is_swept = (input_type, model) == ("spectrum", "lstm")
        experiments += [
            Experiment(AE, input_type, model, length)
            for length in (get_sweep_windows(window) if is_swept else sorted({1, window}))
        ]
    if hydrophone:
        experiments += [
            Experiment(HYDROPHONE, "spectrum", "lstm", window),
            Experiment(HYDROPHONE, "long spectrum", "gp", 1),
            Experiment(HYDROPHONE, "bands", "ridge", window),
        ]
    return [experiment for experiment in experiments if not model_names or experiment.model in model_names]
