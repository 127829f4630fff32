"""Every command that reads a run reports a truncated one with the same message."""

from pathlib import Path

import pytest

FIXTURES_DIRECTORY = Path(__file__).with_name("fixtures")


@pytest.mark.parametrize(
    "command",
    [
        "evaluate a.model a.run",
        "export a.run -o a.csv",
        "inspect a.run",
        "train a.run -o b.model",
        "replay a.model a.run",
    ],
)
def test_truncated_run_gives_one_error_message(command, hit2flux, hit2flux_edge, tmp_path):
    (tmp_path / "a.model").write_bytes((FIXTURES_DIRECTORY / "format-1.model").read_bytes())
    (tmp_path / "a.run").write_bytes((FIXTURES_DIRECTORY / "format-1.run").read_bytes()[:-100])
    run_program = hit2flux_edge if command.startswith("replay") else hit2flux
    result = run_program(*command.split(), ok=False, cwd=tmp_path)
    assert result.stdout == ""
    assert result.stderr == (
        "Error: a.run is damaged or truncated (it has 147,356 bytes, expected 147,456). Copy or import it again.\n"
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.model", "a.run"]
