import pytest

from host.importing.options import ImportOptions
from host.inspection.summary import summarise_path
from host.readers import registry
from host.readers.dta import open_dta, open_dta_set
from tests.support import lab_files as lab
from tests.support.sample_hits import HITS


@pytest.mark.parametrize("source_name", ["a.new", "."])
def test_new_format_needs_only_a_registry_entry(tmp_path, monkeypatch, source_name):
    new_format = registry.FileFormat(
        name="new format",
        suffixes=(".new",),
        matches=lambda head: head.path.suffix == ".new",
        open_recordings=open_dta,
        open_recording_set=open_dta_set,
    )
    monkeypatch.setattr(registry, "FORMATS", (new_format, *registry.FORMATS))
    lab.write_dta(tmp_path / "a.new", HITS)
    assert summarise_path(tmp_path / source_name, ImportOptions())["kind"] == "new format"
    assert lab.import_run(tmp_path / source_name, tmp_path / "a.run")[1].size == len(HITS)
