"""Every reader imports a valid file, and returns a result or a UserError for a damaged one, in bounded memory."""

import os
import tempfile
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from nptdms import ChannelObject, TdmsWriter

from edge.errors import UserError
from host.importing.options import ImportOptions
from host.inspection.summary import summarise_path
from tests.support import lab_files as lab
from tests.support.tradb_files import write_tradb
from tests.support.wfs_files import encode_wfs_header, encode_wfs_records, make_burst_signal

EXAMPLE_COUNT = int(os.environ.get("DAMAGE_EXAMPLES", 40))
EXPECTED_KINDS = {
    "a.DTA": "AEWin .DTA file",
    "export.csv": "AEWin waveform export",
    "table.TXT": "AEWin hit table",
    "set.csv": "SeqReg data set",
    "sound.csv": "SeqReg data set",
    "sound.lvm": "LabVIEW .lvm file",
    "a.wav": "sound file",
    "a.wfs": "AEWin .wfs stream",
    "a.tradb": "Vallen .tradb file",
    "a.run": "run",
    "log.xlsx": "Excel .xlsx workbook",
    "log.lvm": "LabVIEW .lvm file",
    "log.csv": "CSV log",
    "elapsed.csv": "CSV log",
    "log.tdms": "NI .tdms file",
}
LOGS = ["log.lvm", "log.csv", "elapsed.csv", "log.tdms", "log.xlsx"]
SOURCES = [name for name in EXPECTED_KINDS if name not in LOGS]
HITS = lab.make_boiling_hits(sample_count=16)[::30]
EXPECTED_HIT_COUNTS = {"export.csv": 1, "set.csv": 2, "sound.csv": 2, "sound.lvm": 2, "a.wav": 2, "a.wfs": 2}
IMPORT_OPTIONS = {"a.run": {"rig": "paper"}, "set.csv": {"sample_rate": 1e6}}

FRAGMENTS = st.sampled_from(
    [b"\0\0", b"\xff\xff\xff\x7f", b"\n", b"\r", b"\t", b",", b";", b'"', b"e999", b"-", b":", b"9" * 20]
)
EDITS = st.lists(
    st.tuples(
        st.randoms(use_true_random=True), st.sampled_from([0, 1, 2, 30, 10**6]), st.binary(max_size=2) | FRAGMENTS
    ),
    min_size=1,
    max_size=3,
)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    directory = tmp_path_factory.mktemp("originals")
    start, time_s, values = lab.make_log_rows(step_s=5)
    signal_s = np.arange(150) / 1000
    lab.write_dta(directory / "a.DTA", HITS)
    next(lab.write_exports(directory / "w", HITS[:1]).iterdir()).rename(directory / "export.csv")
    lab.write_hit_table(directory / "table.TXT", HITS)
    (directory / "w.txt").write_text("0.1\n0.2\n")
    (directory / "set.csv").write_text("Time,Sound Paths,Heat Flux\n1.5,./w.txt,3.5\n2.5,./w.txt,4.5\n")
    np.savetxt(
        directory / "sound.csv", np.tile(signal_s, (3, 1)).T, "%g", ",", header="Time,Sound,Heat Flux", comments=""
    )
    lab.write_lvm(directory / "sound.lvm", start, signal_s, signal_s, ["Sound"], "V")
    soundfile.write(directory / "a.wav", signal_s, 1000)
    lab.write_lvm(directory / "log.lvm", start, time_s, values)
    lab.write_csv(directory / "log.csv", start, time_s, values)
    header = f"Start,{start}\nTime,{','.join(lab.NAMES)}"
    np.savetxt(directory / "elapsed.csv", np.column_stack([time_s, values]), "%g", ",", header=header, comments="")
    with TdmsWriter(directory / "log.tdms") as writer:
        timing = {"wf_start_time": np.datetime64(start), "wf_increment": 5.0}
        writer.write_segment([ChannelObject("g", lab.NAMES[i], values[:, i], timing) for i in range(4)])
    records = encode_wfs_records({1: make_burst_signal(2000, [10, 1000])}, 256)
    (directory / "a.wfs").write_bytes(encode_wfs_header(100) + records)
    write_tradb(directory / "a.tradb", HITS)
    workbook = openpyxl.Workbook()
    for row in [["Start", start], ["Time", *lab.NAMES], *np.column_stack([time_s, values]).tolist()]:
        workbook.active.append(row)
    workbook.save(directory / "log.xlsx")
    lab.import_run(directory / "a.DTA", directory / "a.run", temperatures=directory / "log.lvm", rig="paper")
    return directory


def import_file(originals, name, path, output_path):
    """Import `path`, a version of the original `name`, with the options that its format needs."""
    if name in LOGS:
        return lab.import_run(originals / "a.DTA", output_path, temperatures=path, rig="paper")
    return lab.import_run(path, output_path, **IMPORT_OPTIONS.get(name, {}))


@pytest.mark.parametrize("name", SOURCES + LOGS)
def test_undamaged_file_is_inspected(originals, name):
    assert summarise_path(originals / name, ImportOptions())["kind"] == EXPECTED_KINDS[name]


@pytest.mark.parametrize("name", [name for name in SOURCES + LOGS if name != "table.TXT"])
def test_undamaged_file_is_imported(originals, tmp_path, name):
    _, time_s, labels = import_file(originals, name, originals / name, tmp_path / "a.run")
    assert time_s.size == EXPECTED_HIT_COUNTS.get(name, len(HITS))
    if name in LOGS:
        log_s = lab.make_log_rows(step_s=5)[1] - 3.25  # the log starts 3.25 s before the AE record
        np.testing.assert_allclose(labels, np.interp(time_s, log_s, lab.compute_known_flux(log_s)), atol=0.05)


@pytest.mark.parametrize("name", ["a.DTA", "a.wav", *LOGS[:3]])
def test_file_without_its_last_bytes_is_imported(originals, tmp_path, name):
    path = tmp_path / name
    path.write_bytes((originals / name).read_bytes()[:-3])
    _, time_s, _ = import_file(originals, name, path, tmp_path / "a.run")
    assert time_s.size == EXPECTED_HIT_COUNTS.get(name, len(HITS))


@pytest.mark.parametrize("name", SOURCES + LOGS)
@settings(max_examples=EXAMPLE_COUNT)
@given(edits=EDITS)
def test_damaged_file_gives_a_result_or_user_error(originals, name, edits):
    data = (originals / name).read_bytes()
    for random, removed_count, inserted in edits:
        offset = int(len(data) * random.random() ** 2)  # biased toward the header
        data = data[:offset] + inserted + data[offset + (len(inserted) if removed_count == 2 else removed_count) :]
    path = originals / f"damaged-{name}"
    path.write_bytes(data)
    tracemalloc.start()
    try:
        with suppress(UserError):
            assert summarise_path(path, ImportOptions())["kind"]
        with tempfile.TemporaryDirectory() as directory:
            try:
                import_file(originals, name, path, Path(directory, "a.run"))
            except UserError:
                assert not os.listdir(directory)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
