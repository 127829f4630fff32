"""The commands of docs/training.md, on short runs and with brief training."""

import re
import shlex
import shutil

from edge.model.file import load_model
from tests.support import lab_files as lab


def test_documented_commands_succeed(hit2flux, hit2flux_edge, simulated_runs, tmp_path):
    for name, run in zip(("train/a", "train/b", "train/c", "test/simulated-2-01"), simulated_runs, strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(run, tmp_path / f"{name}.run")
    for edge_suffix, line in re.findall(
        r"(?m)^hit2flux(-edge)? (?!simulate train|simulate test)(.*)", lab.read_doc_page("training")
    ):
        step_options = ["--steps", 50] if line.startswith("train") and "--preset" not in line else []
        (hit2flux_edge if edge_suffix else hit2flux)(*shlex.split(line), *step_options, cwd=tmp_path)
    parent, adapted, paper = (load_model(tmp_path / f"{name}.model") for name in ("flux", "adapted", "paper"))
    assert adapted.manifest.parent == parent.checksum and adapted.manifest.simulated
    assert paper.manifest.features.inputs == 3584 and (tmp_path / "flux.html").is_file()
