import os
import signal

import pytest
from click.testing import CliRunner

from edge.runs import RunWriter
from host.cli import main
from tests.support import lab_files as lab
from tests.support import wfs_files

HITS = lab.make_boiling_hits()


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lab.write_dta(tmp_path / "a.DTA", HITS)
    lab.write_lvm(tmp_path / "t.lvm", *lab.make_log_rows())
    handler = signal.getsignal(signal.SIGTERM)
    yield tmp_path
    signal.signal(signal.SIGTERM, handler)


def test_import_prints_result_to_stdout_and_notices_to_stderr(directory, hit2flux):
    result = hit2flux("import", "a.DTA", "-o", "out/a.run", "--temperatures", "t.lvm", "--rig", "paper")
    assert result.stdout.startswith(f"{os.path.join('out', 'a.run')}: {len(HITS)} hits, {len(HITS)} labelled")
    assert "Thermo-couple_4 at 7.62 mm" in result.stderr


@pytest.mark.parametrize(
    ("data", "arguments", "expected_text"),
    [
        (None, "import x.DTA -o a.run", "Check the name"),
        (b"", "import x.DTA -o a.run", "empty"),
        (lab.encode_dta_setup()[:30], "import x.DTA -o a.run", "cut off"),
        (b"<stata_dta>" * 9, "inspect x.dta", "not an AEWin"),
        (b"\x89PNG\0\0", "inspect x.png", "not a file that hit2flux reads"),
        (b"PK\3\4", "import a.DTA -o a.run --temperatures x.xlsx", "not an .xlsx workbook"),
        (b"some notes\n", "import x.txt -o a.run", "not a file that hit2flux reads"),
        (b"stream", "inspect x.wfs", "not an AEWin .wfs stream"),
        (b"TDSm\0", "inspect x.tdms", "x.tdms"),
        (b"RIFF\0", "inspect x.wav", "damaged"),
        (b"kept", "import a.DTA -o x.run", "will not be overwritten"),
        (b"kept", "export x.run -o a.csv", "not a Hit2Flux run"),
        (None, "import a.DTA -o a.DTA", "will not be overwritten"),
        (None, "import a.DTA -o a.run --rig paper", "--temperatures"),
        (None, "import a.DTA -o a.run --channel 2", "one of: 1"),
        (None, "import a.DTA -o a.run --sample-rate 2e6", "Leave out --sample-rate"),
        (None, "import a.DTA -o a.run --temperatures a.DTA", "not a temperature log"),
        (None, "import a.DTA -o a.run --temperatures t.lvm --rig paper --clock-offset 900", "do not overlap"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(directory, data, arguments, expected_text):
    if data is not None:
        (directory / next(token for token in arguments.split() if token.startswith("x."))).write_bytes(data)
    before = lab.hash_files(directory)
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert (result.exit_code, result.stdout, result.stderr.count("Error:")) == (1, "", 1)
    assert expected_text in result.stderr
    assert lab.hash_files(directory) == before


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_import_leaves_nothing(directory, monkeypatch, signal_number):
    add_hits, before = RunWriter.add_hits, lab.hash_files(directory)

    def interrupt_half_way(writer, batch, labels):
        add_hits(writer, batch, labels)
        if batch.hits[-1].time_s > 60:
            assert not (directory / "a.run").exists()
            signal.raise_signal(signal_number)

    monkeypatch.setattr(RunWriter, "add_hits", interrupt_half_way)
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    result = CliRunner().invoke(main, "import a.DTA -o a.run", catch_exceptions=False)
    signal.signal(signal.SIGINT, inherited)
    assert "Aborted" in result.stderr
    assert lab.hash_files(directory) == before


def test_flux_unit_applies_to_a_seqreg_data_set(directory):
    (directory / "w.txt").write_text("0.1\n-0.2\n" * 16)
    (directory / "set.csv").write_text("Time,Sound Paths,Heat Flux\n1,w.txt,500000\n2,w.txt,-9999\n3,w.txt,900000\n")
    arguments = "import set.csv --sample-rate 1e6 -o a.run"
    assert "--flux-unit" in CliRunner().invoke(main, arguments).stderr
    assert "3 hits, 2 labelled, 50.0 to 90.0" in CliRunner().invoke(main, f"{arguments} --flux-unit W/m2").stdout


def test_rig_and_gain_set_the_hit_detection_of_a_stream(directory):
    counts = wfs_files.make_burst_signal(200_000, [50_000, 120_000])
    (directory / "a.wfs").write_bytes(wfs_files.encode_wfs_header() + wfs_files.encode_wfs_records({1: counts}))
    (directory / "rig.toml").write_text("[sensor]\ngain_db = 40\nthreshold_db = 50\n")
    arguments = "import a.wfs --rig rig.toml"
    assert "2 hits" in CliRunner().invoke(main, f"{arguments} -o a.run").stdout
    assert CliRunner().invoke(main, f"{arguments} --gain-db 60 -o b.run").exit_code == 1  # no burst reaches 0.32 V
