"""`run`: starts the sample source and the threads around a runtime, and stops them on any exit."""

import dataclasses
import gc
import logging
import math
import signal
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from edge.app.assembly import DeviceAssembly, require_no_fatal_result
from edge.app.device_config import DeviceConfig
from edge.app.formatting import format_stop_summary
from edge.app.main_loop import MainLoop, ProbePoller
from edge.app.outputs import ThreadedOutputSink
from edge.app.state_restorer import StateRestorer
from edge.console.commands import Command, CommandName
from edge.console.control_socket import ControlSocket
from edge.console.link import ConsoleLink
from edge.errors import UserError
from edge.recording.run_file import recover_interrupted_runs
from edge.status import Event
from edge.system.check_result import Severity
from edge.system.locks import FileLock
from edge.system.state_directory import get_default_state_dir, hold_runtime_lock
from edge.system.systemd import notify_systemd

logger = logging.getLogger(__name__)


def run_service(config: DeviceConfig, duration_s: float | None) -> None:
    """Check `config`, then run for `duration_s` seconds, or until a signal if that is None."""
    loop = MainLoop()
    _install_signal_handlers(loop)
    with ExitStack() as stack:
        config, runtime_lock = _lock_state_directory(config, stack)
        assembly = DeviceAssembly(config, stack, use_watchdog=True)
        for result in require_no_fatal_result(assembly.open_and_check()):
            if result.severity >= Severity.WARNING:
                logger.warning(f"Warning ({result.subject}): {result.text}")
        if config.runs_directory:
            recover_interrupted_runs(config.runs_directory)
        else:
            logger.info("Nothing is being recorded: --record DIR keeps the run.")

        source, clock, port = assembly.source, assembly.board.clock, config.rig.console.port
        console = stack.enter_context(ConsoleLink(port, config.rig.console.baud, loop.commands)) if port else None
        is_linux = sys.platform == "linux"
        control_socket = (
            stack.enter_context(closing(ControlSocket(config.state_dir, loop.commands))) if is_linux else None
        )
        sink = stack.enter_context(closing(ThreadedOutputSink(config.state_dir, console, loop.request_stop)))
        gc.freeze()  # otherwise a full collection would traverse every imported module during a block
        stack.callback(source.stop)
        source.start(clock)
        runtime = stack.enter_context(closing(assembly.build_runtime(sink)))
        source.on_failure = runtime.process_source_failure
        loop.commands.open_interlock = runtime.supervisor.disarm
        restorer = StateRestorer(
            config.offsets_path,
            [file for file in (runtime_lock, assembly.heater_lock, control_socket) if file],
            disarm=loop.commands.disarm,
            log_event=lambda text: sink.publish_event(Event(clock.get_time_s(), "fault", text)),
        )
        stack.callback(restorer.close)
        loop.get_state_fault = sink.get_state_fault = lambda: restorer.fault
        if config.runs_directory:
            runtime.execute_command(Command(CommandName.RECORD_START))
        if assembly.probes:
            stack.enter_context(closing(ProbePoller(assembly.probes, runtime, clock, loop)))
        # The stack unwinds in reverse order, so the heater is switched off before any slow step.
        stack.callback(notify_systemd, "STOPPING=1")
        stack.callback(loop.commands.close)
        stack.callback(runtime.supervisor.disarm, "Stopping")
        loop.run(runtime, source, clock, assembly.watchdog, duration_s or math.inf)
    logger.info(format_stop_summary(runtime.get_totals(), loop.compute_p99_latency_ms()))


def _install_signal_handlers(loop: MainLoop) -> None:
    signal.signal(signal.SIGINT, loop.request_stop)
    signal.signal(signal.SIGTERM, loop.request_stop)
    if sys.platform != "win32":
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it
            signal.signal(signal.SIGHUP, loop.request_stop)
        signal.signal(signal.SIGCONT, loop.report_resumption)
        # A runtime suspended by Ctrl-Z or by terminal output would evaluate no alarms and record nothing.
        signal.signal(signal.SIGTSTP, signal.SIG_IGN)
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)


def _lock_state_directory(config: DeviceConfig, stack: ExitStack) -> tuple[DeviceConfig, FileLock]:
    """Return `config` and its runtime lock. A temporary state directory replaces an unavailable emulation default."""
    try:
        return config, stack.enter_context(hold_runtime_lock(config.state_dir))
    except (UserError, OSError):
        if config.state_dir != get_default_state_dir(emulated=True):
            raise
    # Emulated runtimes share no chips, so any number may run.
    state_dir = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    return dataclasses.replace(config, state_dir=state_dir), stack.enter_context(hold_runtime_lock(state_dir))
