import numpy as np
import pytest

from edge.errors import UserError
from edge.runs import Run, find_runs
from host.importing.importer import import_source
from host.importing.options import ImportOptions
from tests.support.lab_files import import_run, write_dta, write_exports
from tests.support.sample_hits import HITS, VOLTS, assert_imported_hits


def write_seqreg(directory, name="a", header="Time,AE Sound Paths,Heat Flux", row="{0},./Data/{1},{2}"):
    (directory / "Data").mkdir(parents=True, exist_ok=True)
    lines = [header]
    for index, ((time_s, _), volts) in enumerate(zip(HITS, VOLTS, strict=True)):
        np.savetxt(directory / "Data" / f"{name}_{index}.txt", volts, "%s")
        lines.append(row.format(time_s, f"{name}_{index}.txt", 2.5 * index))
    (directory / f"{name}.csv").write_text("\n".join(lines))
    return directory / f"{name}.csv"


@pytest.mark.parametrize(
    ("header", "row"),
    [
        pytest.param("Time,Sound Paths,Heat Flux", "{0},./Data/{1},{2}", id="standard"),
        pytest.param(
            "Run 7\n\nheat flux;ae waveform paths;TIME", "{2};.\\Data\\{1};{0}\n;;", id="reordered with semicolons"
        ),
        pytest.param(
            ",Time,AE Sound Paths,Heat Flux", "0,{0},C:\\elsewhere\\Data\\{1},{2}", id="index column and absolute paths"
        ),
    ],
)
def test_seqreg_gives_its_own_labels_and_needs_only_a_rate(tmp_path, header, row):
    table = write_seqreg(tmp_path, header=header, row=row)
    with pytest.raises(UserError, match="--sample-rate"):
        import_run(table)
    info, labels = assert_imported_hits(table, tmp_path / "a.run", sample_rate=1e6)
    assert labels.tolist() == [2.5 * index for index in range(12)]
    assert info.acquisition.gain_db is None


def test_run_id_is_the_same_for_every_source_format(tmp_path):
    sources = [write_dta(tmp_path / "a.DTA", HITS), write_exports(tmp_path / "w", HITS), write_seqreg(tmp_path / "set")]
    assert len({import_run(source, sample_rate=1e6)[0].id for source in sources}) == 1


def test_run_id_depends_on_the_amplitude(tmp_path):
    original_path = write_dta(tmp_path / "a.DTA", HITS)
    amplified_path = write_dta(tmp_path / "b.DTA", [(time_s, 2 * counts) for time_s, counts in HITS])
    assert import_run(amplified_path)[0].id != import_run(original_path)[0].id


def test_seqreg_path_outside_its_directory_is_rejected(tmp_path):
    write_seqreg(tmp_path)
    with pytest.raises(UserError, match="not in its directory"):
        import_run(write_seqreg(tmp_path / "inner", row="{0},../Data/{1},{2}"), sample_rate=1e6)


def test_seqreg_directory_gives_one_run_for_each_table(tmp_path):
    for name in "ab":
        write_seqreg(tmp_path / "set", name)
    import_source(tmp_path / "set", tmp_path / "runs", ImportOptions(sample_rate=1e6))
    assert [path.name for path in find_runs([tmp_path / "runs"])] == ["a.run", "b.run"]


def test_failed_directory_import_leaves_no_output(tmp_path):
    for name in "ab":
        write_seqreg(tmp_path / "set", name)
    (tmp_path / "set" / "Data" / "b_7.txt").write_text("0.1\n")
    with pytest.raises(UserError, match=r"b_7\.txt"):
        import_source(tmp_path / "set", tmp_path / "runs", ImportOptions(sample_rate=1e6))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["set"]


def test_real_pencil_break_data_set_matches_its_text_files(shared_data, tmp_path):
    directory = shared_data / "pencil-breaks" / "test"
    _, time_s, labels = import_run(directory / "angle20.csv", tmp_path / "a.run", sample_rate=1e7)
    assert (time_s[0], set(labels)) == (604.473, {20})
    with Run(tmp_path / "a.run") as run:
        np.testing.assert_allclose(run.waveforms()[0], np.loadtxt(directory / "Data" / "angle20_0.txt"), atol=2e-5)
