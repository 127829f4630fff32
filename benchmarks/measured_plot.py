"""The plot of the `measured` benchmark."""

import numpy as np
from matplotlib.figure import Figure

from benchmarks.measured_trial import Trial

OK_COLOR, DOUBTFUL_COLOR = "#1f6fb4", "#d9730d"


def plot_trials(trials: list[Trial]) -> Figure:
    """Plot predicted and measured flux against time, with one panel per trial."""
    figure = Figure(figsize=(10, 4.4), layout="constrained")
    panels = figure.subplots(1, len(trials), sharey=True)
    for axes, trial in zip(panels, trials, strict=True):
        axes.plot(trial.time_s, trial.reference, color="black", label="measured by thermocouples", zorder=3)
        for selected, color, label in (
            (trial.is_ok, OK_COLOR, "predicted from AE: ok"),
            (~trial.is_ok, DOUBTFUL_COLOR, "predicted, and not ok"),
        ):
            axes.plot(trial.time_s, np.where(selected, trial.predicted, np.nan), color=color, label=label)
        axes.fill_between(trial.time_s, trial.low, trial.high, color="0.87", linewidth=0, label="90 % interval")
        title = f"Run {trial.test_number}, by a model trained on run {trial.training_number}"
        axes.set_title(f"{title}: MSE {trial.compute_scores().mse:.0f}", loc="left", size=11)
        axes.set_xlabel("time, s")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set(ylabel="heat flux, W/cm²", ylim=(0, None))
    panels[0].legend(frameon=False, loc="lower right")
    figure.supxlabel(
        "Spectra and flux measured by UARK-NED3 (BoilingLab). Phases and hit times synthesized. One noise seed.",
        size=9,
        color="0.35",
    )
    return figure
