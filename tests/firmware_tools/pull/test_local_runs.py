import pytest

from firmware_tools.pull.local_runs import sanitize_file_name


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("it's $(reboot) =1.run", "it's $(reboot) =1.run"),
        ("../../.ssh/config", "_.._.ssh_config.run"),
        ('C:\\a "b"\x1b[2J\n.run', "C__a _b__[2J_.run"),
        ("-rf.run", "rf.run"),
        ("NUL.run", "NUL_.run"),
        ("..", "run.run"),
    ],
)
def test_remote_name_is_sanitized(name, expected):
    assert sanitize_file_name(name) == expected
