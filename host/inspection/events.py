"""A run's events, with the wall temperature and heat flux at each. This module needs only the base install."""

from typing import Any

import numpy as np

from edge.runs import Run


def describe_events(run: Run) -> list[dict[str, Any]]:
    """Return a JSON-compatible record for each event of `run`, in time order. None is unknown."""
    if not (events := run.events()):
        return []
    log, event_s = run.temperatures(), np.array([event.time_s for event in events])
    # An alarm can follow the last valid reading, so each event takes the latest one within `label_gap_s` before it.
    wall_c, flux = (
        _get_latest_values(event_s, log.time_s, column, run.info.label_gap_s)
        for column in (log.wall_c, log.reference_w_cm2)
    )
    return [
        {
            "time_s": round(event.time_s, 3),
            "wall_c": event_wall_c,
            "reference_w_cm2": event_flux,
            "kind": event.kind,
            "text": event.text,
        }
        for event, event_wall_c, event_flux in zip(events, wall_c, flux, strict=True)
    ]


def _get_latest_values(event_s: np.ndarray, log_s: np.ndarray, values: np.ndarray, gap_s: float) -> list[float | None]:
    valid_s, valid_values = log_s[np.isfinite(values)], values[np.isfinite(values)]
    return [
        round(float(valid_values[index]), 1) if index >= 0 and time_s - valid_s[index] <= gap_s else None
        for time_s, index in zip(event_s, valid_s.searchsorted(event_s, "right") - 1, strict=True)
    ]
