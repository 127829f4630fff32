import re
import shutil
import signal
from datetime import timedelta

import numpy as np
import soundfile
from click.testing import CliRunner

from edge.runs import Run
from host.cli import main
from tests.support import lab_files as lab


def test_the_pages_commands_give_the_known_labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    hits, (start, *rows) = lab.make_boiling_hits(), lab.make_log_rows(lead_s=3.2)
    lab.write_dta(tmp_path / "run_7.DTA", hits)
    lab.write_exports(tmp_path / "exports", hits)
    lab.write_lvm(tmp_path / "run_7.lvm", start, *rows)
    lab.write_lvm(tmp_path / "ahead.lvm", start + timedelta(minutes=10), *rows)
    lab.write_csv(tmp_path / "logger.csv", start, *rows)
    (tmp_path / "archive").mkdir()
    for name in ("run_7.DTA", "run_7.lvm"):
        shutil.copy(name, "archive")
    level = 0.001 * (1 + lab.compute_known_flux(np.arange(120 * 400) / 400))
    soundfile.write("hydrophone.wav", np.random.default_rng(0).normal(0, level), 400)
    rig = re.search(r"(?s)```toml\n(.*?)```", lab.read_doc_page("own-data"))[1]
    (tmp_path / "rig.toml").write_text(rig)
    (tmp_path / "corrected.toml").write_text(rig.replace("392", "196"))

    for arguments in lab.read_doc_commands("own-data"):
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output

    paths = list(tmp_path.glob("*/*.run"))
    assert len(paths) == 6
    for path in paths:
        with Run(path) as run:
            flux = lab.compute_known_flux(run.columns("time_s")[0] + run.info.acquisition.label_delay_s)
            np.testing.assert_allclose(run.reference(), flux / (2 if path.parent.name == "corrected" else 1), atol=0.1)
