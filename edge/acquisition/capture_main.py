"""The capture process. It only repeats one system call and forwards the bytes, as the ADC samples only during it.

On real chips it does not import numpy. From standard input it reads its settings, the clock's epoch and, on emulated
chips, the heater's switches. It exits at end of file, which occurs however the parent terminates.
"""

import json
import os
import signal
import struct
import sys
import threading
import time
from typing import TYPE_CHECKING, Any, cast

from edge.drivers.adc import Adc
from edge.drivers.board import Board
from edge.system.pipes import write_or_exit
from edge.system.queues import WorkerThread

if TYPE_CHECKING:
    from edge.emulation.board import EmulatedBoard

READY = b"R"
# start_s, duration_s, errno, perf_counter() at the transfer's end, dropped block count, payload size in bytes
HEADER = struct.Struct("=ddidQI")
QUEUE_BLOCKS = 24  # 1 s of signal
ERROR_RETRY_DELAY_S = 0.02


def _create_board(settings: dict[str, Any]) -> Board:
    if settings["scenario"] is None:
        from edge.drivers.linux import LinuxBoard

        return LinuxBoard()

    import msgspec

    from edge.emulation.board import EmulatedBoard
    from edge.emulation.clocks import PacedClock
    from edge.emulation.scenario import Scenario
    from edge.rig import Rig

    scenario = msgspec.convert(settings["scenario"], Scenario)
    return EmulatedBoard(msgspec.convert(settings["rig"], Rig), scenario, PacedClock(scenario.speed))


def _read_line_or_exit() -> bytes:
    return sys.stdin.buffer.readline() or os._exit(0)


def _receive_heater_switches(board: Board) -> None:
    while True:
        time_s, is_on = json.loads(_read_line_or_exit())
        cast("EmulatedBoard", board).switch_heater(time_s, is_on)


def main() -> None:
    """Write `READY`, and then each block after its `HEADER`, to standard output."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    settings = json.loads(_read_line_or_exit())
    board, sensor = _create_board(settings), settings["rig"]["sensor"]
    adc = Adc(board, sensor["spi_device"], sensor["spi_clock_hz"], sensor["adc_channel"])
    write_or_exit(READY)
    board.clock.start(float(_read_line_or_exit()))
    threading.Thread(target=_receive_heater_switches, args=(board,), name="parent-watch", daemon=True).start()
    sender = WorkerThread("sender", write_or_exit, QUEUE_BLOCKS)
    while True:
        block = adc.read()
        sender.put(
            HEADER.pack(*block[:3], time.perf_counter(), sender.dropped, len(block.raw_samples)) + block.raw_samples
        )
        if block.error_code:
            board.clock.sleep(ERROR_RETRY_DELAY_S)


if __name__ == "__main__":
    try:
        main()
    except Exception as error:
        print(f"The capture process failed: {error}", file=sys.stderr, flush=True)
        os._exit(1)  # without finalization, since a thread is blocked on standard input
