"""Saves and restores the state of a training job, as an npz file."""

import hashlib
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from edge.errors import UserError
from edge.model.file import SIGNATURE
from edge.system.files import write_atomically
from host.training.network import Scaling

# These keys, and the text that `compute_job_hash` hashes, are part of the file format.
_JOB_HASH_KEY, _PROGRESS_KEY = "job", "place"


class TrainingProgress(NamedTuple):
    """The number of completed epochs, and the epoch with the lowest validation loss."""

    epoch: int
    best_epoch: int
    best_loss_w_cm2: float


def compute_job_hash(
    *, window: int, width: float, seed: int, scaling: Scaling, training_window_count: int, validation_window_count: int
) -> str:
    """Return the SHA-256, in hexadecimal, that identifies a training job by its settings and its data."""
    text = (
        f"({window}, {width}, {seed}, Scaling(input_offset={scaling.input_offset!r}, "
        f"input_scale={scaling.input_scale!r}, flux_offset={scaling.flux_offset}, flux_scale={scaling.flux_scale}), "
        f"({training_window_count},), ({validation_window_count},))"
    )
    return hashlib.sha256(text.encode()).hexdigest()


def save_checkpoint(path: Path, job_hash: str, progress: TrainingProgress, arrays: list[NDArray[Any]]) -> None:
    """Write `job_hash`, `progress` and `arrays` to `path` atomically."""
    metadata: dict[str, Any] = {_JOB_HASH_KEY: job_hash, _PROGRESS_KEY: progress}
    with write_atomically(path, replaces=SIGNATURE) as temp_path, temp_path.open("wb") as file:
        np.savez(file, *arrays, **metadata)


def load_checkpoint(path: Path, job_hash: str) -> tuple[TrainingProgress, list[NDArray[Any]]]:
    """Return the progress and arrays in `path`. Raises UserError if it is corrupt or its hash is not `job_hash`."""
    hint = "Delete it to restart training, or choose another --output."
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            if archive[_JOB_HASH_KEY] != job_hash:
                raise UserError(f"{path} is the checkpoint of training with other runs or settings. {hint}")
            arrays = [archive[f"arr_{index}"] for index in range(len(archive) - 2)]
            epoch, best_epoch, best_loss_w_cm2 = archive[_PROGRESS_KEY]
    except (BadZipFile, EOFError, KeyError, ValueError) as error:
        raise UserError(f"The checkpoint {path} is truncated or corrupt. {hint}") from error
    return TrainingProgress(int(epoch), int(best_epoch), float(best_loss_w_cm2)), arrays
