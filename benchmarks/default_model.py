"""The model that a benchmark runs."""

import sys
from pathlib import Path

from benchmarks.report import run_command


def get_default_model(directory: Path) -> Path:
    """Return the model path on the command line, or else train a default model on six simulated runs in `directory`."""
    if len(sys.argv) > 1:
        return Path(sys.argv[1])
    run_command("host", "simulate", directory / "training", "--runs", 6, "--seed", 0)
    run_command("host", "train", directory / "training", "-o", directory / "default.model")
    return directory / "default.model"
