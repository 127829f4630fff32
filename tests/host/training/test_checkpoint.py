import numpy as np
import pytest

from edge.errors import UserError
from host.training.checkpoint import TrainingProgress, compute_job_hash, load_checkpoint, save_checkpoint
from host.training.network import Scaling

PROGRESS = TrainingProgress(epoch=4, best_epoch=2, best_loss_w_cm2=1.5)


def test_job_hash_equals_the_released_one():
    scaling = Scaling(
        input_offset=np.zeros(1, np.float32),
        input_scale=np.array([2e-5], np.float32),
        flux_offset=0.0,
        flux_scale=185.5,
    )
    job_hash = compute_job_hash(
        window=5, width=0.01, seed=3, scaling=scaling, training_window_count=120, validation_window_count=40
    )
    assert job_hash == "14f89b218415b9b65e2f387424404c3920f042bd3b34c8ada7d3dbbb1f8fba94"


def test_released_npz_keys_are_loaded(tmp_path):
    np.savez(tmp_path / "checkpoint.npz", np.arange(3), job="abc", place=(4, 2, 1.5))
    progress, (array,) = load_checkpoint(tmp_path / "checkpoint.npz", job_hash="abc")
    assert progress == PROGRESS and array.tolist() == [0, 1, 2]


def test_checkpoint_of_another_job_is_rejected(tmp_path):
    save_checkpoint(tmp_path / "checkpoint", job_hash="abc", progress=PROGRESS, arrays=[])
    with pytest.raises(UserError, match="other runs or settings"):
        load_checkpoint(tmp_path / "checkpoint", job_hash="def")


def test_truncated_checkpoint_is_rejected(tmp_path):
    path = tmp_path / "checkpoint"
    save_checkpoint(path, job_hash="abc", progress=PROGRESS, arrays=[np.arange(3)])
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(UserError, match="truncated or corrupt"):
        load_checkpoint(path, job_hash="abc")
