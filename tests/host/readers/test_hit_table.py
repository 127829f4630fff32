import pytest

from edge.errors import UserError
from host.importing.options import ImportOptions
from host.inspection.summary import summarise_path
from tests.support.lab_files import START, import_run, write_exports, write_hit_table
from tests.support.sample_hits import HITS


def test_hit_table_summary_tolerates_a_blank_cell(tmp_path):
    directory = write_exports(tmp_path / "w", HITS, start=None)
    table = write_hit_table(directory / "run_7.TXT", [*HITS, (200.5, None, 3)])
    table.write_bytes(table.read_bytes().replace(b"     0.0100   3", b" " * 11 + b"   3"))
    summary = summarise_path(table, ImportOptions())
    assert (summary["hits"], summary["channels"], summary["peak_db"]) == (13, [1, 3], 47)
    assert (summary["start"], summary["first_hit_s"]) == (START.isoformat(), HITS[0][0])
    assert summarise_path(table, ImportOptions(channel=3))["hits"] == 1


def test_hit_table_supplies_the_start_of_exports(tmp_path):
    directory = write_exports(tmp_path / "w", HITS, start=None)
    write_hit_table(directory / "run_7.TXT", HITS)
    assert import_run(directory)[0].start == START


def test_hit_table_cannot_be_imported(tmp_path):
    table = write_hit_table(tmp_path / "run_7.TXT", HITS)
    with pytest.raises(UserError, match="no waveforms"):
        import_run(table)
