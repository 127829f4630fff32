"""Draw a run's alarms, interlock events, marks and departure on its plot."""

from typing import Literal

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from edge.runs import Run
from edge.status import Event
from edge.system.text import escape_control_characters

MAX_LISTED_EVENTS = 16
MAX_TEXT_LENGTH = 130
LEGEND_ROW_INCHES = 0.18

# Colour and line style by kind, in order of priority for the legend.
EVENT_STYLES: dict[str, tuple[str, Literal["-", "--", "-.", ":"]]] = {
    "alarm": ("tab:red", "-"),
    "departure": ("tab:purple", "--"),
    "interlock": ("tab:green", "-."),
    "fault": ("tab:brown", ":"),
    "mark": ("tab:blue", ":"),
}


def get_plotted_events(run: Run) -> list[Event]:
    """Return the events of `run` whose kinds are in EVENT_STYLES, and its departure, in time order."""
    events = [event for event in run.events() if event.kind in EVENT_STYLES]
    if run.info.departure_s is not None:
        events.append(Event(run.info.departure_s, "departure", "from nucleate boiling"))
    return sorted(events, key=lambda event: event.time_s)


def draw_event_lines(panel: Axes, events: list[Event]) -> None:
    """Draw a vertical line on `panel` for each of `events`."""
    for kind, (colour, style) in reversed(EVENT_STYLES.items()):
        if times_s := [event.time_s for event in events if event.kind == kind]:
            panel.vlines(times_s, 0, 1, colour, style, linewidth=1.1, transform=panel.get_xaxis_transform())


def draw_events(figure: Figure, panels: list[Axes], run: Run) -> None:
    """Draw the events of `run` across `panels`, and list up to MAX_LISTED_EVENTS of them under `figure`."""
    if not (events := get_plotted_events(run)):
        return
    for panel in panels:
        draw_event_lines(panel, events)
    by_priority = sorted(range(len(events)), key=lambda index: list(EVENT_STYLES).index(events[index].kind))
    listed_events = [events[index] for index in sorted(by_priority[:MAX_LISTED_EVENTS])]
    handles = [
        Line2D([], [], color=EVENT_STYLES[event.kind][0], ls=EVENT_STYLES[event.kind][1]) for event in listed_events
    ]
    labels = [
        escape_control_characters(f"{event.time_s:z.1f} s  {event.kind}: {event.text}") for event in listed_events
    ]
    labels = [label if len(label) <= MAX_TEXT_LENGTH else f"{label[:MAX_TEXT_LENGTH]}…" for label in labels]
    if unlisted_count := len(events) - len(listed_events):
        handles.append(Line2D([], [], linestyle="none"))
        labels.append(f"and {unlisted_count:,} more, which `hit2flux inspect` lists")
    figure.set_figheight(figure.get_figheight() + LEGEND_ROW_INCHES * len(labels))
    figure.legend(handles, labels, loc="outside lower left", fontsize=8, frameon=False)
