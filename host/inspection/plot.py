"""`inspect --plot`: the AE signal and temperatures on one time axis, which makes a misalignment visible."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter
from numpy.typing import NDArray

from edge.errors import UserError
from edge.runs import Run, find_runs
from edge.signal.hit import compute_amplitude_db
from edge.system.files import check_output_path, write_atomically
from edge.system.progress import track_progress
from edge.system.text import escape_control_characters
from host.importing.importer import import_source
from host.importing.options import ImportOptions
from host.inspection.event_markers import draw_events
from host.inspection.overview import draw_overview
from host.inspection.summary import list_directory
from host.labelling.probes import mask_open_circuit
from host.readers.registry import DIRECTORY, MODEL, RUN, detect_format

SIGNATURES = {".png": b"\x89PNG", ".svg": b"<?xml", ".pdf": b"%PDF"}
SPECTROGRAM_COLUMNS = 400
SPECTROGRAM_BANDS = 96
HITS_PER_COLUMN = 8
MAX_LEGEND_ENTRIES = 12


def plot_source(source: Path, output_path: Path, options: ImportOptions) -> None:
    """Plot `source` to `output_path`. Lab files are plotted as `options` would import them, without clock checks.

    A directory of runs gives one overview or, if `output_path` has no suffix, a directory with a plot of each run.
    """
    is_run_directory = detect_format(source) is DIRECTORY and "runs" in (list_directory(source, options) or {})
    if is_run_directory and (output_path.is_dir() or not output_path.suffix):
        for run_path in find_runs([source]):
            plot_source(run_path, output_path / f"{run_path.name.removesuffix('.run')}.png", options)
        return
    if output_path.suffix.lower() not in SIGNATURES:
        raise UserError(
            f"Cannot write a plot to {output_path}. Give --plot a name that ends in {', '.join(SIGNATURES)}."
        )
    signature, file_format = SIGNATURES[output_path.suffix.lower()], detect_format(source)
    check_output_path(output_path, signature)
    if file_format is MODEL:
        raise UserError(f"{source} is a model, which has no time axis. `hit2flux evaluate --report` plots its results.")
    if is_run_directory:
        options.reject(["temperatures", "rig"], "applies to one source, not to a directory of runs")
        with rc_context({"text.parse_math": False}), write_atomically(output_path, signature) as temp_path:
            draw_overview(find_runs([source])).savefig(temp_path, format=output_path.suffix[1:].lower(), dpi=110)
        return
    with tempfile.TemporaryDirectory() as temp_directory:
        path = source
        if file_format is not RUN or options.temperatures or options.rig:
            path, *other_paths = import_source(source, Path(temp_directory, "run"), replace(options, trust_clocks=True))
            if other_paths:
                raise UserError(f"{source} holds several runs. Give one file in it, or give --test NAME.")
        with (
            Run(path) as run,
            rc_context({"text.parse_math": False}),
            write_atomically(output_path, signature) as temp_path,
        ):
            draw_run(run, source.resolve().name).savefig(temp_path, format=output_path.suffix[1:].lower(), dpi=110)


def draw_run(run: Run, name: str) -> Figure:
    """Return a figure of the hit rate, amplitude, spectrogram, temperatures and flux of `run`, titled `name`."""
    info, log = run.info, run.temperatures()
    time_s, predicted = run.columns("time_s", "flux_w_cm2")
    figure = Figure(figsize=(11, 11 if info.has_ae_input else 6.5), layout="constrained")
    height_ratios = [2, 2, 3, 2.5, 2.5] if info.has_ae_input else [1, 1]
    *ae_axes, temperature_axes, flux_axes = axes = figure.subplots(
        len(height_ratios), sharex=True, height_ratios=height_ratios
    )
    content = f"{time_s.size:,} {'hit' if time_s.size == 1 else 'hits'}" if info.has_ae_input else "temperature log"
    start_text = f", started {info.start:%Y-%m-%d %H:%M:%S}" if info.start else ""
    figure.suptitle(
        escape_control_characters(f"{name}: {content}{start_text}")
        + (" (simulated)" if info.origin == "simulated" else "")
    )

    if info.has_ae_input:
        _draw_ae_panels(run, *ae_axes)

    # A break in the line at each gap that labels are not interpolated across.
    gap_indices = np.flatnonzero(np.diff(log.time_s) > info.label_gap_s) + 1
    log_s = np.insert(log.time_s, gap_indices, np.nan)
    lines = [
        temperature_axes.plot(
            log_s, np.insert(column, gap_indices, np.nan), linewidth=1, linestyle="-" if is_probe else ":"
        )[0]
        for column, is_probe in zip(
            mask_open_circuit(log.celsius).T, np.isin(info.temperature_columns, info.probe_columns), strict=True
        )
    ]
    lines = lines[:MAX_LEGEND_ENTRIES]
    names = [escape_control_characters(name)[:24] for name in info.temperature_columns[:MAX_LEGEND_ENTRIES]]
    if not np.isnan(log.wall_c).all():
        lines += temperature_axes.plot(log_s, np.insert(log.wall_c, gap_indices, np.nan), color="black", linewidth=1.6)
        names.append("wall")
    if lines:
        temperature_axes.legend(lines, names, loc="upper left", bbox_to_anchor=(1, 1), fontsize=8, frameon=False)
    temperature_axes.set_ylabel("Temperature, °C")

    reference = run.reference()
    if not np.isnan(log.reference_w_cm2).all():
        flux_axes.plot(
            log_s, np.insert(log.reference_w_cm2, gap_indices, np.nan), color="0.6", linewidth=1, label="reference, log"
        )
    for values, label, colour in ((reference, "reference, hits", "black"), (predicted, "predicted", "tab:orange")):
        if not np.isnan(values).all():
            flux_axes.plot(time_s, values, ".", markersize=2.5, color=colour, label=label, rasterized=True)
    if flux_axes.has_data():
        flux_axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8, frameon=False, markerscale=3)
    origin = "AE record" if info.has_ae_input else "log"
    flux_axes.set(ylabel="Heat flux, W/cm²", xlabel=f"Time from the start of the {origin}, s")
    for panel in axes:
        panel.grid(alpha=0.25)
        if not panel.has_data():
            panel.set_yticks([])
            panel.text(0.5, 0.5, "none recorded", ha="center", color="0.4", transform=panel.transAxes)
    draw_events(figure, list(axes), run)
    return figure


def _draw_ae_panels(run: Run, rate_axes: Axes, amplitude_axes: Axes, spectrum_axes: Axes) -> None:
    info, (time_s, peak_v) = run.info, run.columns("time_s", "peak_v")
    if time_s.size:
        span_s = max(time_s[-1] - time_s[0], 1.0)
        edges = time_s[0] + np.linspace(
            0, span_s, int(np.clip(time_s.size / 8, 1, min(SPECTROGRAM_COLUMNS, span_s))) + 1
        )
        rate_axes.stairs(np.histogram(time_s, edges)[0] / np.diff(edges), edges, fill=True)
        amplitude_axes.plot(
            time_s, compute_amplitude_db(peak_v, info.acquisition.gain_db or 0.0), ".", markersize=2.5, rasterized=True
        )
        _draw_spectrogram(spectrum_axes, run, time_s, edges)
    rate_axes.set_ylabel("Hit rate, 1/s")
    amplitude_axes.set_ylabel(
        "Amplitude, dB AE" if info.acquisition.gain_db is not None else "Peak, dB re 1 µV\n(gain unknown)"
    )


def _draw_spectrogram(panel: Axes, run: Run, time_s: NDArray[np.float64], edges: NDArray[np.float64]) -> None:
    """Draw the mean spectrum of the first HITS_PER_COLUMN hits between `edges`, on a logarithmic frequency axis."""
    sample_count, rate_hz = run.info.acquisition.samples_per_hit, run.info.acquisition.sample_rate_hz
    if sample_count < 8:
        return
    bands = np.unique(np.geomspace(2, sample_count // 2, SPECTROGRAM_BANDS).astype(int))
    window = np.hanning(sample_count)
    power, hit_counts = np.zeros((len(edges) - 1, len(bands) - 1)), np.zeros(len(edges) - 1)
    columns = (edges.searchsorted(time_s, "right") - 1).clip(0, len(hit_counts) - 1)
    with track_progress("Plotting", len(time_s)) as advance:
        for column, hit in zip(columns, run.hits(), strict=True):
            if hit_counts[column] < HITS_PER_COLUMN and hit.waveform.size:
                bins = np.abs(np.fft.rfft((hit.waveform - hit.waveform.mean()) * window * hit.volts_per_count)) ** 2
                power[column] += np.add.reduceat(bins, bands)[:-1] / np.diff(bands)
                hit_counts[column] += 1
            advance(1)
    density = 2 * power.T / hit_counts.clip(1) / (rate_hz * window @ window)
    if not np.any(density > 0):
        return
    decibels = 10 * np.log10(np.where(density > 0, density, np.nan))
    mesh = panel.pcolormesh(
        edges, (bands - 0.5) * rate_hz / sample_count / 1e3, decibels, cmap="magma", rasterized=True
    )
    panel.set(yscale="log", ylabel="Frequency, kHz")
    panel.yaxis.set_major_formatter("{x:g}")
    panel.yaxis.set_minor_formatter(NullFormatter())
    panel.use_sticky_edges = False  # the other panels share the time axis, and need their margins
    panel.margins(y=0)
    panel.figure.colorbar(mesh, cax=panel.inset_axes((1.01, 0, 0.015, 1)), label="dB re 1 V²/Hz")
