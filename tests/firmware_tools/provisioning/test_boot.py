import pytest

from firmware_tools.provisioning import boot
from tests.support.fake_pi import CMDLINE_TXT, CONFIG_TXT


def get_board_settings(board, config):
    lines, is_section_active = [], True
    for line in config.splitlines():
        if line.startswith("["):
            is_section_active = line in ("[all]", f"[{board}]")
        elif is_section_active and line and not line.startswith("#"):
            lines.append(line)
    return lines


@pytest.mark.parametrize("config", [CONFIG_TXT, CONFIG_TXT.rstrip(), CONFIG_TXT.replace("\n", "\r\n")])
def test_board_settings_apply_after_any_final_section(config):
    updated_config = boot.update_config_txt(config)
    common_settings = ["dtparam=audio=on", "dtparam=spi=on", "dtparam=i2c_arm=on", "dtparam=strict_gpiod"]
    pi_4_settings = ["core_freq=500", "core_freq_min=500", "enable_uart=1", "dtoverlay=disable-bt"]
    assert updated_config.startswith(config)
    assert get_board_settings("pi4", updated_config) == common_settings + pi_4_settings
    assert get_board_settings("pi5", updated_config) == [*common_settings, "dtoverlay=uart0-pi5"]


def test_update_restores_block_and_keeps_later_lines():
    updated_config = boot.update_config_txt(CONFIG_TXT) + "dtoverlay=spi1-3cs\n"
    assert (
        boot.update_config_txt(updated_config)
        == updated_config
        == boot.update_config_txt(updated_config.replace("spi=on", "spi=off"))
    )


@pytest.mark.parametrize(
    ("cmdline", "expected"),
    [
        (CMDLINE_TXT, CMDLINE_TXT.removeprefix("console=serial0,115200 ").replace("\n", " spidev.bufsiz=65536\n")),
        ('spidev.bufsiz=4096 a="b  c" console=ttyAMA0', 'a="b  c" spidev.bufsiz=65536'),
        ("console=ttyAMA10,115200 spidev.bufsiz=131072\r\n", "console=ttyAMA10,115200 spidev.bufsiz=131072\n"),
    ],
)
def test_cmdline_update_is_idempotent_and_single_line(cmdline, expected):
    assert boot.update_cmdline_txt(cmdline) == expected == boot.update_cmdline_txt(expected)
