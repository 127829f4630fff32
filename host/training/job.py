"""Implements `train` and `import-weights`. Arguments are checked first, then TensorFlow, and then data is loaded."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from edge.errors import UserError
from edge.model.file import Model, check_model_output, load_model, save_model
from edge.model.manifest import Manifest
from edge.rig import load_rig
from edge.runs import find_runs
from edge.system.text import escape_control_characters
from host.evaluation.chf_warnings import STATUS_TEXTS, describe_chf_warnings
from host.evaluation.formatting import format_optional
from host.evaluation.runs import exclude_empty_runs
from host.tables import format_table
from host.training.loading import load_dataset
from host.training.options import DEFAULT_PRESET, TrainingOptions
from host.training.preflight import require_tensorflow
from host.training.presets import PRESETS
from host.training.target_input import check_target_options


def train_to_file(
    run_paths: Sequence[Path], output_path: Path, parent_path: Path | None, given_options: dict[str, Any]
) -> str:
    """Train a model on `run_paths`, write it to `output_path`, and return its description.

    `parent_path` is the model to adapt, if any. `given_options` holds the `TrainingOptions` fields that the user set.
    """
    check_model_output(output_path)
    preset_name = given_options.get("preset", DEFAULT_PRESET)
    preset = PRESETS[preset_name]
    _check_preset_options(preset_name, given_options)
    parent = None
    if parent_path:
        parent = load_model(parent_path)
        _check_adaptation(parent, preset_name, given_options)
        if output_path.exists() and output_path.samefile(parent_path):
            raise UserError(f"The adapted model would replace {parent_path}. Choose another --output.")
        given_options = given_options | {"window": parent.manifest.window}
    checkpoint_path = output_path.with_name(f"{output_path.name}.checkpoint") if preset.uses_checkpoint else None
    options = TrainingOptions(**given_options, checkpoint_path=checkpoint_path)
    features = parent.manifest.features if parent else None
    sensor = load_rig(options.rig).sensor if options.rig else None
    if sensor:
        check_target_options(sensor, options.max_frequency_hz, features)
    run_paths = exclude_empty_runs(find_runs(run_paths))
    require_tensorflow()
    dataset = load_dataset(run_paths, options.max_frequency_hz, preset.uses_magnitudes, features, sensor)

    from host.training.label_check import check_labels
    from host.training.pipeline import train_model

    if not options.trust_labels:
        check_labels(dataset.exclude_post_chf() if not options.keep_post_chf else dataset, options.window)
    model = train_model(dataset, options, parent)
    save_model(model, output_path)
    if checkpoint_path:
        checkpoint_path.unlink(missing_ok=True)
    return describe_saved_model(model, output_path)


def _check_preset_options(preset_name: str, given_options: dict[str, Any]) -> None:
    for other_name, other_preset in PRESETS.items():
        for option_name in other_preset.option_names:
            if option_name in given_options and option_name not in PRESETS[preset_name].option_names:
                flag = option_name.replace("_", "-")
                raise UserError(f"--{flag} belongs to --preset {other_name}. Omit it, or choose that preset.")


def _check_adaptation(parent: Model, preset_name: str, given_options: dict[str, Any]) -> None:
    if parent.manifest.preset != preset_name or not PRESETS[preset_name].supports_adaptation:
        adaptable_names = " or ".join(name for name, preset in PRESETS.items() if preset.supports_adaptation)
        raise UserError(
            f"--from adapts models of the {adaptable_names} preset only. Train one on the earlier runs first."
        )
    window = parent.manifest.window
    if given_options.get("window", window) != window or "max_frequency_hz" in given_options:
        raise UserError(
            f"An adapted model keeps its window (N = {window}) and bands. Omit --window and --max-frequency."
        )


def import_to_file(
    weights_path: Path, output_path: Path, run_paths: Sequence[Path], sample_rate_hz: float, window: int
) -> str:
    """Convert the Keras 2 file `weights_path` to a model at `output_path`, and return its description.

    `run_paths` are optional calibration runs. The weights were trained at `sample_rate_hz`, on `window` hits.
    """
    from host.training.keras2 import read_weights

    check_model_output(output_path)
    require_tensorflow()
    arrays = read_weights(weights_path)

    from host.training.published import import_weights

    model = import_weights(arrays, weights_path.name, find_runs(run_paths), sample_rate_hz, window)
    save_model(model, output_path)
    return describe_saved_model(model, output_path)


def describe_saved_model(model: Model, path: Path) -> str:
    """Return a summary of the size, range and scores of `model`, which is stored at `path`."""
    manifest, scores = model.manifest, model.manifest.scores
    min_flux, max_flux = manifest.flux_range_w_cm2
    lines = [
        f"Wrote {path}: {manifest.preset} preset, {manifest.parameters:,} parameters, {manifest.weights}, "
        f"{path.stat().st_size / 1000:,.0f} kB, for {round(min_flux)} to {round(max_flux)} W/cm²."
    ]
    if "validation_mse" in scores:
        r2_text = f"R² {scores['validation_r2']:.3f}, " if "validation_r2" in scores else ""
        origin = "simulated " if manifest.simulated else ""
        lines.append(f"On {origin}validation data: {r2_text}RMS error {scores['validation_rmse_w_cm2']:.1f} W/cm².")
    lines.append(f"int8 differs from float by {scores['int8_loss_w_cm2']:.2f} W/cm² RMS.")
    lines += _describe_training_runs(manifest)
    if manifest.chf_risk:
        lines += [STATUS_TEXTS[manifest.chf_risk.status], *describe_chf_warnings(manifest.chf_risk.runs)]
    return "\n".join(map(escape_control_characters, lines)).rstrip()


def _describe_training_runs(manifest: Manifest) -> list[str]:
    """Return a table of the left-out score and the departure of each run of `manifest` that has either."""
    runs = [run for run in manifest.runs if run.left_out_rmse_w_cm2 is not None or run.departure_s is not None]
    if not runs:
        return []
    rows = [("run", "left-out RMSE", "bias", "departure, s")]
    rows += [
        (
            run.name,
            format_optional(run.left_out_rmse_w_cm2, ".1f"),
            format_optional(run.left_out_bias_w_cm2, "+z.1f"),
            format_optional(run.departure_s, ".1f"),
        )
        for run in runs
    ]
    lines = ["", *format_table(rows, text_column_count=1).splitlines(), ""]
    if manifest.settings.get("left_out") == "parts":
        lines.append("Parts of runs were left out, not whole runs, so these errors omit the change between runs.")
    return lines
