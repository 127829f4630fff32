"""The model summary that `inspect` and reports display."""

from typing import Any

import msgspec

from edge.model.file import Model


def describe_model(model: Model) -> dict[str, Any]:
    """Return the metadata of `model` as JSON-serializable values."""
    manifest = model.manifest
    return {
        "kind": "model",
        "preset": manifest.preset,
        "simulated": manifest.simulated,
        "window": manifest.window,
        "flux_range_w_cm2": list(manifest.flux_range_w_cm2),
        "sample_rate_hz": manifest.acquisition.sample_rate_hz,
        "samples_per_hit": manifest.acquisition.samples_per_hit,
        "gain_db": manifest.acquisition.gain_db,
        "max_frequency_hz": max(
            manifest.features.band_edges_hz[-1], manifest.features.magnitude_bins / manifest.features.duration_s
        ),
        "inputs": manifest.features.inputs,
        "reset_gap_s": manifest.reset_gap_s,
        "parameters": manifest.parameters,
        "weights": manifest.weights,
        "tflite_bytes": len(model.tflite),
        "has_interval": manifest.interval is not None,
        "checks_coupling": manifest.checks_coupling,
        "has_chf_risk": manifest.has_chf_risk,
        "chf_risk": msgspec.to_builtins(manifest.chf_risk),
        "scores": manifest.scores,
        "runs": msgspec.to_builtins(manifest.runs),
        "settings": manifest.settings,
        **({"parent": manifest.parent} if manifest.parent else {}),
        "checksum": model.checksum,
        "format_version": manifest.format_version,
        "software": manifest.software,
    }
