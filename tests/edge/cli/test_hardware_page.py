import re
from pathlib import Path


def test_documented_rig_file_passes_check_on_emulated_chips(hit2flux_edge, tmp_path):
    hardware_doc = (Path(__file__).parents[3] / "docs/hardware.md").read_text(encoding="utf-8")
    (tmp_path / "rig.toml").write_text(re.search(r"(?s)```toml\n(.*?)```", hardware_doc)[1])
    check_output = hit2flux_edge("check", "--emulate", "--rig", tmp_path / "rig.toml", "--state-dir", tmp_path).stdout
    assert "(0x29 select 0)" in check_output
    assert "can be armed" in check_output
