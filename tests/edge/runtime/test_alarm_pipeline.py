from edge.emulation.scenario import DEFAULT_RIG
from edge.runtime.alarm_pipeline import AlarmPipeline
from edge.status import AlarmType
from edge.thermal.readings import HeaterState


def test_stored_heater_states_raise_alarms_without_devices():
    events, time_s = [], 0.0
    pipeline = AlarmPipeline(DEFAULT_RIG, predictor=None, get_time_s=lambda: time_s, publish_event=events.append)
    for time_s in (0.2, 0.4, 0.6):
        pipeline.process_hits([])
        pipeline.process_heater_state(HeaterState(time_s=time_s, flux_w_cm2=100, wall_c=200))
    assert [(event.time_s, event.alarm) for event in events] == [(0.6, AlarmType.WALL_LIMIT)]
