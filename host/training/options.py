"""The options of `hit2flux train`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

PresetName = Literal["edge", "paper"]

DEFAULT_WINDOW = 25  # hits
DEFAULT_PRESET: PresetName = "edge"


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """The user's training options. `Preset.option_names` lists those that apply to only one preset."""

    preset: PresetName = DEFAULT_PRESET
    window: int = DEFAULT_WINDOW
    max_frequency_hz: float | None = None  # None: 100 kHz for `edge`, the whole spectrum for `paper`
    seed: int = 0
    trust_labels: bool = False  # skip the comparison of each run's labels with the other runs
    keep_post_chf: bool = False  # `edge`: also train on hits after a departure from nucleate boiling
    steps: int | None = None  # `edge`: optimizer steps for each fit of the LSTM
    width: float = 1.0  # `paper`: multiplies the unit count of every layer
    epochs: int = 1000  # `paper`: the maximum epoch count
    checkpoint_path: Path | None = None  # saved during training, and resumed from if it exists
