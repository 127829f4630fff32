"""`check`, `scope` and `calibrate`: opens the devices that each needs, and passes them to the diagnostics."""

from collections.abc import Generator
from contextlib import ExitStack, closing, suppress

from edge.app.assembly import DeviceAssembly, create_sample_source, require_no_fatal_result
from edge.app.device_config import DeviceConfig
from edge.diagnostics.calibration import Calibration, collect_readings, fit_offsets
from edge.diagnostics.checks import check_source
from edge.diagnostics.scope import ScopeFrame, iter_frames
from edge.drivers.probes import ProbeReader
from edge.emulation.clocks import SteppedClock
from edge.errors import UserError
from edge.model.file import load_model
from edge.model.predictor import Predictor
from edge.status import HealthFault
from edge.system.check_result import CheckResult
from edge.thermal.offsets import save_offsets


def run_checks(config: DeviceConfig) -> Generator[CheckResult, None, None]:
    """Yield the result of every start-up check of `config`."""
    with ExitStack() as stack:
        yield from DeviceAssembly(config, stack).open_and_check()


def run_scope(
    config: DeviceConfig, duration_s: float, requires_model: bool = False
) -> Generator[ScopeFrame | HealthFault, None, None]:
    """Capture for `duration_s` seconds, and yield a frame or a fault twice a second.

    An unusable model is an error only with `requires_model`, since the scope is a repair tool.
    """
    with closing(create_sample_source(config)) as source:
        predictor = None
        with suppress(*([] if requires_model else [UserError])):
            if config.model_path and (model := load_model(config.model_path)).manifest.checks_coupling:
                predictor = Predictor(model, source.acquisition)
        source.open()
        # The signal is not checked, since the scope is the tool for correcting a wrong bias or level.
        require_no_fatal_result(check_source(source, open_error=None, include_signal=False))
        clock = config.create_board().clock
        source.start(clock)
        yield from iter_frames(source, config.rig.sensor, clock, duration_s, predictor)


def calibrate_probes(config: DeviceConfig, duration_s: float) -> Calibration:
    """Return the thermocouple offsets measured over `duration_s` seconds, and store them at `config.offsets_path`."""
    rig, board = config.rig, config.create_board(SteppedClock)
    if len(rig.probes) < 2:
        raise UserError("There is nothing to calibrate. Give --rig a file with at least two [[probes]].")
    with closing(create_sample_source(config)) as source:
        # Opening the source excludes other runtimes. A bridge has one buffer for all its chips, so a second reader
        # would receive another thermocouple's frames.
        source.open()
        with closing(ProbeReader(board, rig)) as probes:
            readings = collect_readings(probes, board.clock, duration_s)
    calibration = fit_offsets(readings, rig)
    save_offsets(config.offsets_path, rig, calibration.offsets_c, calibration.block_c)
    return calibration
