import re
import tomllib

import msgspec
import pytest

from edge.errors import UserError
from edge.rig import PAPER_RIG, Rig, load_rig, write_template
from tests.support.live_process import make_rig_text

PROBE_TOML = "[[probes]]\nposition_mm = 10\n"


@pytest.fixture
def load_rig_text(tmp_path):
    def write_and_load_rig(text):
        (tmp_path / "rig.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_rig(tmp_path / "rig.toml")

    return write_and_load_rig


def collect_keys(table):
    """Return the dotted name of every key in `table`."""
    if isinstance(table, list | tuple):
        return set().union(*map(collect_keys, table))
    if not isinstance(table, dict):
        return set()
    return set(table) | {f"{name}.{key}" for name, value in table.items() for key in collect_keys(value)}


def test_template_loads_as_default_rig(tmp_path):
    write_template(tmp_path / "rig.toml")
    rig = load_rig(tmp_path / "rig.toml")
    assert rig == Rig()
    assert (rig.block, rig.probes, rig.alarms.flux_limit_w_cm2, rig.interlock.gpio) == (None, (), None, None)


def test_template_keys_match_settings(tmp_path):
    write_template(tmp_path / "rig.toml")
    uncommented = re.sub(r"(?m)^# (?=\[|\w+ = )", "", (tmp_path / "rig.toml").read_text())
    assert collect_keys(tomllib.loads(uncommented)) == collect_keys(msgspec.to_builtins(PAPER_RIG))


def test_the_template_never_replaces_a_file(tmp_path):
    (tmp_path / "rig.toml").write_text("user data")
    with pytest.raises(UserError, match="already exists"):
        write_template(tmp_path / "rig.toml")
    assert (tmp_path / "rig.toml").read_text() == "user data"


def test_bom_and_crlf_are_accepted(load_rig_text):
    text = make_rig_text("# ±2 °C\n")
    assert load_rig_text(text.replace("\n", "\r\n").encode("utf-8-sig")) == load_rig_text(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("[sensor\n", "line 1"),
        ("[sensor]\ngain_db = 40,5", "line 2"),
        ("# °C".encode("cp1252"), "UTF-8"),
        ("name = 'x'".encode("utf-16"), "UTF-8"),
        ("format_version = 2\n[future]", "Upgrade"),
        ("[sensors]", "unknown field `sensors`"),
        ("[sensor]\ntreshold_db = 45", "unknown field `treshold_db`.*`sensor`"),
        ("flux_limit_w_cm2 = 90", "unknown field `flux_limit_w_cm2`"),
        ("[sensor]\ngain_db = '40'", "sensor.gain_db"),
        ("[sensor]\ngain_db = 400", "<= 100.*sensor.gain_db"),
        ("[sensor]\npretrigger_us = 8000", "less than waveform_us"),
        ("[alarms]\nwall_limit_c = nan", "wall_limit_c"),
        ("[alarms]\nflux_limit_w_cm2 = inf", "flux_limit_w_cm2"),
        ("[alarms]\nwarn_only = ['run_away']", "run_away"),
        ("[thermocouples]\ntype = 'E'", "thermocouples.type"),
        ("[block]\nsurface_position_mm = 13", "conductivity_w_m_k"),
        ("[block]\nconductivity_w_m_k = 392\n" + PROBE_TOML, "at least two"),
        ("[[probes]]\naddress = 0x28\nselect = 0", "position_mm"),
        (PROBE_TOML * 2, "same position_mm"),
        (make_rig_text("[[probes]]\nposition_mm = 14"), "increase toward the surface"),
        (make_rig_text(PROBE_TOML + "address = 0x28"), "both address and select"),
        (make_rig_text(PROBE_TOML + "address = 0x28\nselect = 0"), "same chip"),
        (make_rig_text(PROBE_TOML + "address = 0x29\nselect = 0\nspi_device = '/dev/spidev1.0'"), "either"),
        (make_rig_text(PROBE_TOML + "spi_device = '/dev/spidev0.1'"), "second SPI bus"),
    ],
)
def test_invalid_file_error_names_cause(load_rig_text, text, message):
    with pytest.raises(UserError, match=message) as error_info:
        load_rig_text(text)
    assert "rig.toml" in str(error_info.value)


def test_missing_file_and_directory_are_rejected(tmp_path):
    for path in (tmp_path / "none.toml", tmp_path):
        with pytest.raises(UserError, match="hit2flux init"):
            load_rig(path)


@pytest.mark.parametrize(
    ("wiring", "free_pins"),
    [("", [12, 13, *range(16, 28)]), ("spi_device = '/dev/spidev1.0'", [12, 13, *range(22, 28)])],
)
def test_interlock_rejects_pins_that_idle_high(load_rig_text, wiring, free_pins):
    for gpio in range(29):
        text = f"[interlock]\ngpio = {gpio}\n{PROBE_TOML}{wiring}"
        if gpio in free_pins:
            assert load_rig_text(text).interlock.gpio == gpio
        else:
            with pytest.raises(UserError, match="gpio"):
                load_rig_text(text)
