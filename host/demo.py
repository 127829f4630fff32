"""The complete workflow on simulated data: simulate, train, run live on emulated chips, evaluate, and analyze."""

import itertools
import logging
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edge.errors import UserError
from edge.model.file import load_model
from edge.simulation.batch import simulate_runs
from edge.system.progress import ignore_progress, use_progress_callback
from edge.system.text import escape_control_characters
from host.analysis.formatting import LEGEND, build_summary_rows
from host.analysis.outputs import write_outputs
from host.analysis.results import analyze_runs
from host.evaluation.evaluate import summarise_traces, trace_runs
from host.evaluation.formatting import format_evaluation
from host.reports.evaluation import write_report
from host.reports.plots import plot_flux_against_time
from host.tables import format_table
from host.training.job import train_to_file
from host.training.preflight import require_tensorflow

logger = logging.getLogger(__name__)

TRAINING_RUN_COUNT, TEST_RUN_COUNT = 5, 3
LIVE_DURATION_S = 12
SATURATION_TEMPERATURE_C = 100.0  # of the simulator's water


def run_demo(output_directory: Path | None) -> str:
    """Run the demo in `output_directory` (None: a new one), and return its scores and output paths as text."""
    require_tensorflow()
    output_directory = _create_output_directory(output_directory)
    model_path, plot_path, report_path = (
        output_directory / "demo.model",
        output_directory / "demo.png",
        output_directory / "report.html",
    )

    logger.info(f"1/5 Simulating {TRAINING_RUN_COUNT} boiling runs to train on")
    training_paths = simulate_runs(output_directory / "train", TRAINING_RUN_COUNT, seed=1)

    logger.info("2/5 Training and quantizing")
    model_description = train_to_file(training_paths, model_path, None, {})

    logger.info(f"3/5 Running live on emulated chips for {LIVE_DURATION_S} s, while simulating runs to score on")
    with _run_live(model_path, output_directory / "live"):
        test_paths = simulate_runs(output_directory / "test", TEST_RUN_COUNT, seed=2)

    logger.info(f"4/5 Scoring on those {TEST_RUN_COUNT} held-out runs")
    model = load_model(model_path)
    traces = trace_runs(model, test_paths)
    summary = summarise_traces(model, traces)
    write_report(report_path, model_path.name, model, traces, summary)
    figure = plot_flux_against_time(traces[:1], model.manifest.reset_gap_s)
    figure.axes[0].set_title("Simulated boiling: a held-out run", loc="left")
    figure.set_figheight(3.8)
    figure.savefig(plot_path, dpi=120)

    logger.info("5/5 Analyzing a held-out run that reaches the CHF")
    analysis_path = output_directory / "analysis.html"
    analyses = analyze_runs(test_paths[-1:], SATURATION_TEMPERATURE_C, model=model)
    write_outputs(analyses, analysis_path, None)
    analysis_table = format_table(build_summary_rows(analyses), text_column_count=2)

    path_lines = [
        f"Plot:   {plot_path}",
        f"Report: {report_path}",
        f"Curves: {analysis_path}",
        f"Runs:   {output_directory / 'train'}, {output_directory / 'test'}, {output_directory / 'live'}",
    ]
    return "\n".join(
        [
            model_description,
            "",
            format_evaluation(summary),
            "",
            analysis_table,
            LEGEND,
            "",
            *map(escape_control_characters, path_lines),
        ]
    )


@contextmanager
def _run_live(model_path: Path, runs_directory: Path) -> Iterator[None]:
    """Run `model_path` on emulated chips during the block, and wait for it. Its status lines replace progress bars."""
    options = [f"--model={model_path}", f"--record={runs_directory}", f"--duration={LIVE_DURATION_S}"]
    with subprocess.Popen([sys.executable, "-m", "edge", "run", "--emulate", *options], stdout=sys.stderr) as process:
        try:
            with use_progress_callback(ignore_progress):
                yield
            if process.wait():
                raise UserError(f"The live run failed, for the reason above. {model_path} is complete.")
        finally:
            process.terminate()


def _create_output_directory(output_directory: Path | None) -> Path:
    if output_directory is None:
        numbered_paths = (Path(f"hit2flux-demo-{number}") for number in itertools.count(2))
        candidates = itertools.chain([Path("hit2flux-demo")], numbered_paths)
        output_directory = next(path for path in candidates if not path.exists())
    if output_directory.exists() and (not output_directory.is_dir() or any(output_directory.iterdir())):
        raise UserError(
            f"{output_directory} already exists and will not be overwritten. Give --out a new or empty directory."
        )
    output_directory.mkdir(parents=True, exist_ok=True)
    return output_directory
