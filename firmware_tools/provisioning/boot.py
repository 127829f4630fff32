"""Idempotent edits that add the boot settings that the runtime needs."""

import re

SPI_BUFFER_BYTES = 65536

_BEGIN_MARKER, _END_MARKER = "# hit2flux: begin (provision rewrites this block)", "# hit2flux: end"
_CONFIG_BLOCK = f"""\
{_BEGIN_MARKER}
[all]
dtparam=spi=on
dtparam=i2c_arm=on
# A GPIO is released when its process exits, so that a crash cannot leave the heater on.
dtparam=strict_gpiod
[pi4]
# The SPI clock follows the core clock, which would otherwise drop at idle.
core_freq=500
core_freq_min=500
enable_uart=1
dtoverlay=disable-bt
[pi5]
dtoverlay=uart0-pi5
[all]
{_END_MARKER}
"""

# Each file sorts after the Pi OS file that it overrides: 60-ondemand-governor.rules and 40-rpi-volatile-storage.conf.
DROP_IN_FILES = {
    "etc/modules-load.d/hit2flux.conf": "i2c-dev\n",
    "etc/udev/rules.d/90-hit2flux.rules": """\
# Written by hit2flux provision: at a lower CPU clock, the ADC is idle for longer between SPI transfers.
KERNEL=="cpu*", SUBSYSTEM=="cpu", ATTR{cpufreq/scaling_governor}="performance"
""",
    "etc/systemd/journald.conf.d/90-hit2flux.conf": """\
# Written by hit2flux provision: the runtime's alarms and faults must survive a reboot.
[Journal]
Storage=persistent
SystemMaxUse=100M
SyncIntervalSec=30s
""",
}
_GOVERNOR_ASSIGNMENT = 'CPU_DEFAULT_GOVERNOR="performance"'


def update_cpu_governor(text: str) -> str:
    """Return `text`, the shell script /etc/default/cpu_governor, ending in the choice of the performance governor."""
    return text if text.rstrip().endswith(f"\n{_GOVERNOR_ASSIGNMENT}") else f"{text}\n{_GOVERNOR_ASSIGNMENT}\n"


def update_config_txt(text: str) -> str:
    """Return `text` with the hit2flux block rewritten in place, or appended so that it overrides earlier lines."""
    block_pattern = re.compile(rf"^{re.escape(_BEGIN_MARKER)}\r?\n.*?^{_END_MARKER}[^\n]*\n?", re.MULTILINE | re.DOTALL)
    if block_pattern.search(text):
        return block_pattern.sub(_CONFIG_BLOCK, text, count=1)
    return text + ("\n" if text.endswith("\n") else "\n\n") + _CONFIG_BLOCK


def update_cmdline_txt(text: str) -> str:
    """Return `text` without a login console on the header's serial port, and with spidev.bufsiz large enough."""
    line, newline, remainder = text.partition("\n")  # the firmware reads only the first line
    parameters = re.findall(r'(?:"[^"]*"|\S)+', line)
    buffer_sizes = [
        int(match[1]) for parameter in parameters if (match := re.fullmatch(r"spidev\.bufsiz=(\d+)", parameter))
    ]
    retained_parameters = [
        parameter
        for parameter in parameters
        if not re.match(r"console=(serial0|ttyAMA0|ttyS0)(,|$)|spidev\.bufsiz=", parameter)
    ]
    return (
        " ".join([*retained_parameters, f"spidev.bufsiz={max([SPI_BUFFER_BYTES, *buffer_sizes])}"])
        + newline
        + remainder
    )
