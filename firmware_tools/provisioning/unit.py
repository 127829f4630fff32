"""The systemd unit, and the sudoers rule that lets the hit2flux group restart it."""

from edge.system.paths import PROGRAM_PATH, RIG_FILE_NAME, SERVICE_USER, UNIT_NAME, InstallPaths

DEVICE_GROUPS = ("spi", "i2c", "gpio", "dialout", "audio")

SUDOERS = f"""\
# Written by hit2flux provision: a deployment restarts the runtime.
%{SERVICE_USER} ALL=(root) NOPASSWD: /usr/bin/systemctl restart {UNIT_NAME}
"""


def render_unit(paths: InstallPaths, emulate: bool) -> str:
    """Return the unit file for the installation at `paths`. With `emulate`, the service uses emulated chips."""
    program, emulate_option = _quote_path(paths.root / PROGRAM_PATH), " --emulate" if emulate else ""
    root_option = f" --root {_quote_path(paths.root, is_argument=True)}" if paths.has_custom_root else ""
    rig_path = _quote_path(paths.running / RIG_FILE_NAME, is_argument=True)
    # Emulation never accesses a real GPIO.
    interlock_off_line = "" if emulate else f"ExecStopPost=-{program} interlock-off --rig {rig_path}\n"
    return f"""\
# Written by hit2flux provision, which replaces it. Put your own settings in `systemctl edit {UNIT_NAME}`.
[Unit]
Description=Hit2Flux boiling heat flux runtime
ConditionPathExists={str(paths.current).replace("%", "%%")}
After=systemd-modules-load.service
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStart={program} serve{root_option}{emulate_option}
{interlock_off_line}\
# A hung process still holds the heater's pin. The watchdog is reset only when data is processed.
WatchdogSec=5
WatchdogSignal=SIGKILL
TimeoutStartSec=60
TimeoutStopSec=30
KillMode=mixed
# One status line per second would wear the SD card and flood the journal.
StandardOutput=null
StandardError=journal
# A restarted runtime is never armed.
Restart=always
RestartSec=5
User={SERVICE_USER}
Group={SERVICE_USER}
SupplementaryGroups={" ".join(DEVICE_GROUPS)}
UMask=0002
Nice=-5
NoNewPrivileges=yes
ProtectSystem=full
ProtectHome=yes

[Install]
WantedBy=multi-user.target
"""


def _quote_path(path: object, is_argument: bool = False) -> str:
    """Return `path` quoted for a unit file. systemd expands % everywhere, and $ in a command's arguments."""
    text = str(path).replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return f'"{text.replace("$", "$$") if is_argument else text}"'
