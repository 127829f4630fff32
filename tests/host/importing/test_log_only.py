import numpy as np
import pytest

from edge.errors import UserError
from edge.runs import Run
from host.evaluation.runs import exclude_empty_runs
from tests.support import lab_files as lab
from tests.support.sample_run import write_labelled_run


@pytest.fixture
def log(tmp_path):
    return lab.write_lvm(tmp_path / "log.lvm", *lab.make_log_rows(lead_s=0, duration_s=120))


def assert_known_flux(path):
    with Run(path) as run:
        temperatures = run.temperatures()
        assert (len(run), run.info.has_ae_input, run.info.start) == (0, False, lab.START)
    assert temperatures.time_s[[0, -1]] == pytest.approx([0, 119.9])
    np.testing.assert_allclose(temperatures.reference_w_cm2, lab.compute_known_flux(temperatures.time_s), atol=0.1)


def test_log_alone_gives_a_run_with_no_hits_that_can_be_labelled_again(log, tmp_path):
    info, *_ = lab.import_run(log, tmp_path / "a.run", rig="paper")
    assert_known_flux(tmp_path / "a.run")
    assert lab.import_run(tmp_path / "a.run", tmp_path / "b.run", rig="paper")[0].id == info.id
    assert_known_flux(tmp_path / "b.run")


def test_id_depends_on_the_content_and_not_on_the_name(log, tmp_path):
    renamed_log = lab.write_lvm(tmp_path / "renamed.lvm", *lab.make_log_rows(lead_s=0, duration_s=120))
    other_log = lab.write_lvm(tmp_path / "other.lvm", *lab.make_log_rows(lead_s=1, duration_s=120))
    first_id, renamed_id, other_id = (lab.import_run(path, rig="paper")[0].id for path in (log, renamed_log, other_log))
    assert first_id == renamed_id != other_id


@pytest.mark.parametrize("options", [{"gain_db": 40}, {"clock_offset": 0.0}, {"channel": 1}])
def test_ae_options_are_refused(log, tmp_path, options):
    lab.import_run(log, tmp_path / "a.run", rig="paper")
    for source in (log, tmp_path / "a.run"):
        with pytest.raises(UserError, match="temperature log alone"):
            lab.import_run(source, rig="paper", **options)


def test_training_skips_the_run(log, tmp_path):
    lab.import_run(log, tmp_path / "log.run", rig="paper")
    labelled_path = write_labelled_run(tmp_path)
    assert exclude_empty_runs([labelled_path, tmp_path / "log.run"]) == [labelled_path]


def test_log_without_options_names_both_ways_to_import_it(log):
    with pytest.raises(UserError, match=r"--rig FILE.*--flux-column NAME"):
        lab.import_run(log)


def test_directory_of_logs_or_of_subdirectories_names_both_ways_to_import_it(log, tmp_path):
    with pytest.raises(UserError, match=r"--temperatures DIR.*one at a time"):
        lab.import_run(tmp_path, tmp_path / "runs", rig="paper")
