"""Selects the runs that a model can be trained or scored on."""

import logging
from pathlib import Path

from edge.runs import Run

logger = logging.getLogger(__name__)


def exclude_empty_runs(paths: list[Path]) -> list[Path]:
    """Return the `paths` whose runs have hits, or all of them if none has.

    A Pi starts a run at every boot, so a pulled directory contains empty runs.
    """
    empty_paths: list[Path] = []
    non_empty_paths: list[Path] = []
    for path in paths:
        with Run(path) as run:
            (non_empty_paths if len(run) else empty_paths).append(path)
    if not non_empty_paths:
        return paths
    for path in empty_paths:
        logger.info(f"{path} holds no hits, so it is left out.")
    return non_empty_paths
