"""Summarise a run. This module needs only the base install, and reads no waveform."""

from typing import Any

import numpy as np

from edge.runs import Run
from host.importing.channels import get_channel
from host.inspection.events import describe_events

# The keys that describe the AE input. They are None, 0 or empty for a temperature log alone.
AE_KEYS = (
    *("channels", "sample_rate_hz", "samples_per_hit", "gain_db", "threshold_db", "first_hit_s", "last_hit_s"),
    *("peak_v", "clipped_hits", "labelled_hits", "predicted_hits", "alignment"),
)


def describe_run(run: Run) -> dict[str, Any]:
    """Return the summary of `run` as JSON-compatible values. None is unknown."""
    info, reference = run.info, run.reference()
    labels = reference[~np.isnan(reference)]
    totals_query = "SELECT min(time_s), max(time_s), max(peak_v), total(clipped), count(flux_w_cm2) FROM hits"
    first_s, last_s, peak_v, clipped_count, predicted_count = next(run.query(totals_query))
    acquisition = info.acquisition if info.has_ae_input else None
    row_count, *log_range_s, min_flux, max_flux, min_wall_c, max_wall_c = next(
        run.query(
            "SELECT count(*), min(time_s), max(time_s), min(reference_w_cm2), max(reference_w_cm2), "
            "min(wall_c), max(wall_c) FROM temperatures"
        )
    )
    if reference.size:
        min_flux, max_flux = (float(labels.min()), float(labels.max())) if labels.size else (None, None)
    peak_wall_query = "SELECT min(time_s) FROM temperatures WHERE wall_c = ?"
    events = describe_events(run)
    return {
        "kind": "run",
        "origin": info.origin,
        "source": info.source,
        "start": info.start.isoformat() if info.start else None,
        "hits": reference.size,
        "has_ae_input": info.has_ae_input,
        "channels": [get_channel(run)] if acquisition else [],
        **{
            key: getattr(acquisition, key) if acquisition else None
            for key in ("sample_rate_hz", "samples_per_hit", "gain_db", "threshold_db")
        },
        "first_hit_s": first_s,
        "last_hit_s": last_s,
        "peak_v": peak_v,
        "clipped_hits": int(clipped_count),
        "labelled_hits": labels.size,
        "reference_range_w_cm2": None if min_flux is None else [min_flux, max_flux],
        "departure_s": info.departure_s,
        "alignment": info.notes.get("alignment"),
        "predicted_hits": predicted_count,
        "temperature_columns": list(info.temperature_columns),
        "probe_columns": list(info.probe_columns),
        "uncalibrated": info.uncalibrated,
        "temperature_rows": row_count,
        "temperature_time_range_s": log_range_s if row_count else None,
        "wall_range_c": None if max_wall_c is None else [round(min_wall_c, 1), round(max_wall_c, 1)],
        "peak_wall_s": next(run.query(peak_wall_query, (max_wall_c,)))[0],
        "events": len(events),
        "alarms": list(dict.fromkeys(event["text"].partition(":")[0] for event in events if event["kind"] == "alarm")),
        "id": info.id,
        "notes": info.notes,
        "event_log": events,
    }


def format_run_line(run: Run) -> str:
    """Return one line with the path, hit count and label range of `run`."""
    summary = describe_run(run)
    hit_count = summary["hits"]
    if summary["has_ae_input"]:
        labelled_count = f"{summary['labelled_hits']:,}" if summary["labelled_hits"] else "none"
        parts = [f"{hit_count:,} {'hit' if hit_count == 1 else 'hits'}", f"{labelled_count} labelled"]
    else:
        parts = ["no hits", f"{summary['temperature_rows']:,} temperature readings"]
    if flux_range := summary["reference_range_w_cm2"]:
        parts.append("{:z.1f} to {:z.1f} W/cm²".format(*flux_range))
    if summary["departure_s"] is not None:
        parts.append(f"departure at {summary['departure_s']:.1f} s")
    return f"{run.path}: {', '.join(parts)}"
