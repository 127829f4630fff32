"""Sample messages, a fake clock and rendering helpers for the console and monitor tests."""

import io
from datetime import datetime

import msgspec
from rich.console import Console

from edge.console.protocol import FluxMessage, Line, encode_line
from edge.status import State, Status
from firmware_tools.monitor.state import MonitorState

# A spreadsheet formula, a shell substitution, rich markup and a terminal escape sequence.
INJECTION_TEXT = "=HYPERLINK(\"../x\") '$(reboot)' [/bold][red]x \x1b[2J"
ESCAPED_INJECTION_TEXT = INJECTION_TEXT.replace("\x1b", "\\x1b")
RECEIVED_AT = datetime(2025, 6, 30, 12).astimezone()
SESSION_ID = "0a1b2c"
STATUS = Status(
    time_s=1.0,
    simulated=True,
    state=State.OK,
    flux_w_cm2=84.2,
    low_w_cm2=78.1,
    high_w_cm2=90.3,
    reference_w_cm2=83.4,
    limit_w_cm2=110.0,
    wall_c=118.5,
    probes_c=(140.6, None, 129.7, 124.8),
    hit_rate_hz=117.0,
    interlock="armed",
    recording="a.run",
)
STATUS_WITH_ALL_FIELDS = Status(
    time_s=61.0,
    simulated=False,
    state=State.OK,
    flux_w_cm2=84.25,
    low_w_cm2=0.0,
    high_w_cm2=90.5,
    coupling_db=-1.25,
    chf_risk=0.75,
    chf_warning=True,
    chf_risk_unvalidated=True,
    reference_w_cm2=-1.5,
    uncalibrated=True,
    limit_w_cm2=110.0,
    wall_c=118.5,
    probes_c=(140.25, None, 129.5, 124.0),
    hit_rate_hz=120.0,
    interlock="tripped",
    alarms=("runaway", "wall_limit"),
    faults=("probe_2_open",),
    dropped={"blocks": 3},
    recording="20250630-140500-0a1b2c3d.run",
    model="ab" * 32,
)
FLUX = FluxMessage(time_s=61.125, state=State.UNFAMILIAR, flux_w_cm2=84.25, low_w_cm2=78.0, high_w_cm2=90.5)


class ManualClock:
    """A clock that returns `now_s`, which the test advances."""

    def __init__(self):
        self.now_s = 0.0

    def __call__(self):
        return self.now_s


def make_status(**changes):
    return msgspec.structs.replace(STATUS, **changes)


def encode_message(message, *, sequence=7, session_id=SESSION_ID):
    return encode_line(Line(session_id, sequence, message))


def make_monitor_state(*messages):
    """Return a `MonitorState` that has received `messages` consecutively at time 0."""
    state = MonitorState(span_s=120)
    for sequence, message in enumerate(messages):
        state.process_line(encode_message(message, sequence=sequence), now_s=0)
    return state


def render_to_text(renderable, *, width, height):
    console = Console(file=io.StringIO(), width=width, height=height)
    rows = console.render_lines(renderable, console.options.update(height=height))
    return "\n".join("".join(segment.text for segment in row) for row in rows)
