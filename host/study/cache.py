"""Stores each experiment's result as an npz file, named by a hash of all its inputs."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from edge import __version__
from edge.system.files import write_atomically
from host.study.dataset import TrainTestSplit
from host.study.experiment import ExperimentResult
from host.study.plan import Experiment, TrainingLimits

_NPZ_KEYS = ("predicted", "size_bytes", "hit_us", "training_s")  # in the order of the fields of `ExperimentResult`


@dataclass(frozen=True)
class ExperimentCache:
    """The results in `directory` that were computed with `limits` and `seed`."""

    directory: Path
    limits: TrainingLimits
    seed: int

    def load(self, experiment: Experiment, split: TrainTestSplit) -> ExperimentResult | None:
        """Return the result of `experiment` on `split`, or None if it is not cached. A corrupt file is deleted."""
        path = self._get_path(experiment, split)
        if not path.exists():
            return None
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
                return ExperimentResult(archive["predicted"], *(archive[name].item() for name in _NPZ_KEYS[1:]))
        except (BadZipFile, EOFError, KeyError, ValueError):
            path.unlink()
            return None

    def store(self, experiment: Experiment, split: TrainTestSplit, result: ExperimentResult) -> None:
        """Write the `result` of `experiment` on `split` atomically."""
        arrays: dict[str, Any] = dict(zip(_NPZ_KEYS, result, strict=True))
        with (
            write_atomically(self._get_path(experiment, split), replaces=b"PK") as temp_path,
            temp_path.open("wb") as file,
        ):
            np.savez(file, **arrays)

    def _get_path(self, experiment: Experiment, split: TrainTestSplit) -> Path:
        # The key's text is a stored format: its labels stay fixed when classes and fields are renamed.
        limits = self.limits
        key_text = (
            f"({__version__!r}, Cell(sensor={experiment.sensor!r}, input={experiment.input!r}, "
            f"model={experiment.model!r}, window={experiment.window}), "
            f"Budget(width={limits.width}, steps={limits.step_count}, network_hits={limits.max_network_hits}, "
            f"trees={limits.tree_count}, forest_windows={limits.max_forest_windows}, "
            f"gp_windows={limits.max_gp_windows}, edge_steps={limits.edge_step_count}), {self.seed}, {split.digest!r})"
        )
        key = hashlib.sha256(key_text.encode()).hexdigest()
        file_name = f"{experiment.sensor}-{experiment.input}-{experiment.model}-{experiment.window}-{key[:20]}.npz"
        return self.directory / file_name.replace(" ", "-")
