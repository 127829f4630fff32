"""Runs every benchmark, or those that are named, each in a separate process."""

import subprocess
import sys

# Timings first, while the machine is otherwise idle.
BENCHMARK_NAMES = [
    "speed",
    "training",
    "importing",
    "scaling",
    "analysis",
    "streams",
    "live",
    "audio",
    "console",
    "protection",
    "kills",
    "endurance",
    "study",
    "simulator",
    "alignment",
    "measured",
    "intervals",
    "chf_risk",
    "accuracy",
]

selected_names = sys.argv[1:] or BENCHMARK_NAMES
if unknown_names := set(selected_names) - set(BENCHMARK_NAMES):
    sys.exit(f"There is no benchmark {', '.join(unknown_names)}. Choose from: {' '.join(BENCHMARK_NAMES)}")
if failed_names := [name for name in selected_names if subprocess.call([sys.executable, "-m", f"benchmarks.{name}"])]:
    sys.exit(f"These benchmarks failed or missed a target: {' '.join(failed_names)}")
