import math
from types import SimpleNamespace

import pytest

from edge.rig import Rig
from edge.rig.settings import AlarmSettings
from edge.runtime.alarm_pipeline import AlarmPipeline
from edge.status import Prediction, State


def get_events(risks, status="validated", **alarms):
    """Return the events for a low-confidence hit each second, with each of `risks`. None is a second with no hit."""
    events, time_s = [], 0
    pipeline = AlarmPipeline(
        Rig(alarms=AlarmSettings(**alarms)),
        manifest=SimpleNamespace(chf_risk=SimpleNamespace(status=status)),
        get_time_s=lambda: time_s,
        publish_event=events.append,
    )
    for time_s, risk in enumerate(risks):
        predictions = [] if risk is None else [Prediction(100, 90, 110, State.UNFAMILIAR, chf_risk=risk)]
        pipeline.process_predictions([time_s] * len(predictions), predictions)
    return events


def test_the_warning_has_hysteresis():
    events = get_events([math.nan, 0.49, 0.5, 0.2, 0.6, *[0.4] * 9, *[0.3] * 5, 0.45, 0.9])
    assert [event[:2] for event in events] == [(2, "chf_risk"), (18, "chf_risk_cleared"), (20, "chf_risk")]
    assert events[1].text.endswith("under 0.35.")


def test_a_warning_that_ends_without_hits_reports_an_unknown_risk():
    _, cleared_event = get_events([0.9, *[None] * 10])
    assert (cleared_event.time_s, cleared_event.text.endswith("unknown.")) == (5, True)


@pytest.mark.parametrize("status", ["validated", "unvalidated"])
def test_the_limit_raises_an_alarm_and_an_unvalidated_output_is_marked(status):
    events = get_events([0.6, 0.79, 0.8], status, chf_risk_limit=0.8)
    assert [event[:2] for event in events] == [(0, "chf_risk"), (2, "chf_risk_limit")]
    assert {"unvalidated" in event.text for event in events} == {status == "unvalidated"}
