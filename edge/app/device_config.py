"""The configuration of a device command: its options, and their defaults."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from edge.deployment.releases import find_model_path, get_console_port
from edge.drivers.board import Board, Clock
from edge.drivers.linux import LinuxBoard
from edge.emulation.board import EmulatedBoard
from edge.emulation.scenario import DEFAULT_RIG, Scenario, assign_probe_addresses
from edge.rig import Rig, load_rig
from edge.rig.file import load_settings
from edge.system.paths import RIG_FILE_NAME, InstallPaths
from edge.system.state_directory import get_default_state_dir


@dataclass(frozen=True)
class DeviceConfig:
    rig: Rig
    scenario: Scenario | None  # None on real chips
    state_dir: Path
    model_path: Path | None = None
    runs_directory: Path | None = None

    @property
    def offsets_path(self) -> Path:
        """The file of thermocouple offsets. Emulated chips have a separate one."""
        return self.state_dir / ("emulated-offsets.json" if self.scenario else "offsets.json")

    def create_board(self, clock_type: type[Clock] = Clock) -> Board:
        """Return the real board, or an emulated one with a clock of `clock_type`."""
        if self.scenario is None:
            return LinuxBoard()
        return EmulatedBoard(self.rig, self.scenario, clock_type(self.scenario.speed))


def load_device_config(
    rig: str | None,
    emulate: bool,
    scenario: Path | None,
    state_dir: Path | None = None,
    model: Path | None = None,
    record: Path | None = None,
    console: str | None = None,
    zero_load: bool = False,
) -> DeviceConfig:
    """Return the configuration for the command-line options of the same names.

    With `emulate` and no `scenario` file, the emulated rig boils, unless `zero_load` is set.
    """
    emulation_scenario = Scenario(load=((0, 0), (1, 0)) if zero_load else ()) if emulate else None
    if scenario:
        emulation_scenario = load_settings(scenario, Scenario, "scenario file", "docs/running.md lists its keys.")
    install_paths = InstallPaths()
    installed_rig_path = install_paths.current / RIG_FILE_NAME
    if rig is None and not emulation_scenario and installed_rig_path.is_file():
        rig, model = str(installed_rig_path), model or find_model_path(install_paths.current)
        console = console or get_console_port(install_paths, install_paths.current)
    rig_settings = load_rig(rig) if rig is not None else DEFAULT_RIG if emulation_scenario else Rig()
    if emulation_scenario:
        rig_settings = assign_probe_addresses(rig_settings)
    if console:
        rig_settings = msgspec.structs.replace(
            rig_settings, console=msgspec.structs.replace(rig_settings.console, port=console)
        )
    return DeviceConfig(
        rig_settings,
        emulation_scenario,
        state_dir or get_default_state_dir(emulated=emulation_scenario is not None),
        model,
        record,
    )
