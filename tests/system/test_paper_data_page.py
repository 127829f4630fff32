"""The commands of docs/paper-data.md, on simulated runs that are written in the formats of the public files."""

import json

import h5py
import numpy as np

from edge.runs import Run
from tests.support import lab_files as lab

UNIT_COUNT = 4


def write_aewin_and_labview(run, stem):
    hits = [(hit.time_s, np.rint(hit.waveform * hit.volts_per_count / lab.STEP_V).astype("<i2")) for hit in run.hits()]
    lab.write_dta(stem.with_suffix(".DTA"), hits)
    temperature_log = run.temperatures()
    lab.write_lvm(
        stem.with_suffix(".lvm"),
        lab.START,
        temperature_log.time_s,
        temperature_log.celsius[:, [2, 0, 3, 1]],
        lab.NAMES[:4],
    )


def write_test_set(run, directory):
    (directory / "Data").mkdir(parents=True)
    lines = ["Time,AE Sound Paths,Heat Flux"]
    for index, (hit, label) in enumerate(zip(run.hits(), run.reference(), strict=True)):
        volts = (hit.waveform * hit.volts_per_count).tolist()
        (directory / "Data" / f"test_{index}.txt").write_text("\n".join(map("{:.8f}".format, volts)))
        lines.append(f"{hit.time_s},./Data/test_{index}.txt,{label}")
    (directory / "test.csv").write_text("\n".join(lines))


def write_weights(path):
    """Write the published layers to `path` in Keras 2's layout, with `UNIT_COUNT` units and random weights."""
    rng = np.random.default_rng(0)
    dense, lstm = (
        [(UNIT_COUNT, UNIT_COUNT), (UNIT_COUNT,)],
        [(UNIT_COUNT, 4 * UNIT_COUNT), (UNIT_COUNT, 4 * UNIT_COUNT), (4 * UNIT_COUNT,)],
    )
    layers = [[(3584, UNIT_COUNT), (UNIT_COUNT,)], lstm, lstm, lstm, dense, dense, dense, [(UNIT_COUNT, 1), (1,)]]
    with h5py.File(path, "w") as file:
        file.attrs["layer_names"] = names = [f"layer_{index}" for index in range(len(layers))]
        for name, shapes in zip(names, layers, strict=True):
            group = file.create_group(name)
            group.attrs["weight_names"] = [str(index) for index in range(len(shapes))]
            for index, shape in enumerate(shapes):
                group[str(index)] = rng.normal(0, 0.5, shape).astype(np.float32)


def test_documented_commands_score_a_model_from_the_public_formats(tmp_path, simulated_runs, hit2flux):
    for number in (1, 2):
        with Run(simulated_runs[number]) as run:
            write_aewin_and_labview(run, tmp_path / f"run_{number}")
    with Run(simulated_runs[3]) as run:
        write_test_set(run, tmp_path / "test-set")
    write_weights(tmp_path / "weights.h5")

    for arguments in lab.read_doc_commands("paper-data"):
        hit2flux(*arguments, cwd=tmp_path)

    assert (tmp_path / "published.html").is_file()
    scores = json.loads(hit2flux("evaluate", "own.model", "test-with-gain", "--json", cwd=tmp_path).stdout)
    assert scores["r2"] > 0.7
