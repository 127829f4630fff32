import numpy as np

from edge.runs import Run
from edge.runs.identity import compute_test_id
from tests.support import lab_files as lab

HITS = lab.make_boiling_hits()


def import_ids(source):
    """Return the run id and the test id of `source`."""
    lab.import_run(source, source.with_suffix(".run"))
    with Run(source.with_suffix(".run")) as run:
        return run.info.id, compute_test_id(run)


def test_truncated_copy_and_exports_have_the_test_id_of_the_full_file(tmp_path):
    full_path = lab.write_dta(tmp_path / "full.DTA", HITS)
    (tmp_path / "cut.DTA").write_bytes(full_path.read_bytes()[:9000])
    sources = (full_path, tmp_path / "cut.DTA", lab.write_exports(tmp_path / "exports", HITS[:20]))
    run_ids, test_ids = zip(*map(import_ids, sources), strict=True)
    assert (len(set(run_ids)), len(set(test_ids))) == (3, 1)


def test_run_id_is_that_of_release_0_1_0(tmp_path):
    hits = [(index / 2, np.arange(-30, 34, dtype="<i2") * index) for index in range(1, 10)]
    assert import_ids(lab.write_dta(tmp_path / "a.DTA", hits))[0] == "0cd666dbe7abf5b1a73fe0a61e1526f3"


def test_different_tests_that_begin_with_silence_have_different_ids(tmp_path):
    silence = [(index / 1000, np.zeros(64, "<i2")) for index in range(20)]
    paths = [lab.write_dta(tmp_path / f"{seed}.DTA", silence + lab.make_boiling_hits(seed=seed)) for seed in (0, 1)]
    assert import_ids(paths[0])[1] != import_ids(paths[1])[1]
