"""A labelled run whose column names need escaping."""

from tests.support import lab_files as lab

HITS = lab.make_boiling_hits()
NAMES = [*lab.NAMES[:4], "=cmd|$x^$", "Líquido"]


def write_labelled_run(directory):
    """Write a.DTA and t.lvm to `directory`, import them, and return the path of the run."""
    log = lab.write_lvm(directory / "t.lvm", *lab.make_log_rows(duration_s=110), NAMES)
    lab.import_run(lab.write_dta(directory / "a.DTA", HITS), directory / "a.run", temperatures=log, rig="paper")
    return directory / "a.run"
