import math
from itertools import islice, pairwise
from pathlib import Path

import msgspec
import numpy as np
import pytest

from edge.errors import UserError
from edge.model.file import load_model
from edge.model.predictor import Predictor
from edge.signal.hit import Hit, hit_from_volts
from edge.simulation.acoustic_signal import AcousticSignal, Chamber
from edge.simulation.load import make_piecewise_load
from edge.simulation.recording import AEWIN, PI, record_hits
from edge.status import Prediction, State
from tests.support.memory import measure_peak_bytes
from tests.support.sensor_faults import SENSOR_FAULTS

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture(scope="module")
def model(model_path):
    return load_model(model_path)


def make_signal(flux, digitizer=AEWIN):
    return AcousticSignal(make_piecewise_load([(0, flux), (1, flux)]), 7, digitizer.acquisition.sample_rate_hz)


def make_hits(flux, hit_count=120):
    """Return `hit_count` hits at a constant `flux` in W/cm², retimed to 10 hits/s."""
    hits = islice(record_hits(make_signal(flux), 100, AEWIN), hit_count)
    return [hit._replace(time_s=index / 10) for index, hit in enumerate(hits)]


def predict_hits(model, hits, acquisition=AEWIN.acquisition):
    """Return a `Prediction` whose fields are arrays with one element for each of `hits`."""
    return Prediction(*map(np.array, zip(*map(Predictor(model, acquisition).predict, hits), strict=True)))


@pytest.fixture(scope="module")
def hits():
    return make_hits(100)


def test_flux_is_nan_until_window_is_full(model, hits):
    flux, low, high, state = predict_hits(model, hits)
    assert set(state[:24]) == {State.WARMING_UP} and np.isnan([flux[:24], low[:24], high[:24]]).all()


def test_flux_is_inside_interval_after_warm_up(model, hits):
    flux, low, high, state = predict_hits(model, hits)
    assert set(state[24:]) == {State.OK} and (low[24:] < flux[24:]).all() and (flux[24:] < high[24:]).all()


def test_mean_flux_matches_load(model, hits):
    flux = predict_hits(model, hits).flux_w_cm2
    assert flux[24:].mean() == pytest.approx(100, abs=12)


def test_decreasing_timestamp_resets_state(model, hits):
    predictor = Predictor(model, AEWIN.acquisition)
    first, other, repeated = (
        [predictor.predict(hit).flux_w_cm2 for hit in run][24:]
        for run in (hits, make_hits(flux=60, hit_count=40), hits)
    )
    assert first == repeated and np.mean(other) < np.mean(first) - 20


def test_long_gap_resets_state(model, hits):
    delayed_hits = [hit._replace(time_s=hit.time_s + model.manifest.reset_gap_s) for hit in hits[60:]]
    np.testing.assert_array_equal(
        predict_hits(model, hits[:60] + delayed_hits).flux_w_cm2[60:], predict_hits(model, delayed_hits).flux_w_cm2
    )


def test_flux_above_training_range_is_never_ok(model):
    flux, _, _, state = predict_hits(model, make_hits(215))
    assert State.OK not in state and State.BEYOND_RANGE in state and np.isfinite(flux[24:]).all()


@pytest.mark.parametrize("fault", SENSOR_FAULTS)
def test_sensor_fault_is_unfamiliar_with_finite_flux(model, fault):
    flux, _, _, state = predict_hits(model, SENSOR_FAULTS[fault].simulate_hits(seed=21))
    assert np.mean(state[24:] == State.UNFAMILIAR) >= 0.95 and np.isfinite(flux[24:]).all()


def get_unfamiliar_indices(model, hits, clipped_indices):
    marked_hits = [hit._replace(clipped=index in clipped_indices) for index, hit in enumerate(hits)]
    return np.flatnonzero(predict_hits(model, marked_hits).state == State.UNFAMILIAR).tolist()


def test_isolated_clipping_flags_only_that_hit(model, hits):
    assert get_unfamiliar_indices(model, hits, clipped_indices={40}) == [40]


def test_repeated_clipping_sets_unfamiliar_for_memory_hits(model, hits):
    assert get_unfamiliar_indices(model, hits, clipped_indices={40, 45}) == [40, *range(45, 95)]


def test_flux_is_independent_of_preamplifier_gain(model, hits):
    high_gain_acquisition = msgspec.structs.replace(
        AEWIN.acquisition, gain_db=60.0, step_v=10 * AEWIN.acquisition.step_v
    )
    amplified = [hit._replace(volts_per_count=10 * hit.volts_per_count) for hit in hits]
    np.testing.assert_allclose(
        predict_hits(model, amplified, high_gain_acquisition).flux_w_cm2, predict_hits(model, hits).flux_w_cm2, atol=0.2
    )


def test_pi_and_aewin_predictions_match_for_same_signal(model):
    hits, signal, pi_acquisition = (
        list(islice(record_hits(make_signal(100), 100, AEWIN), 120)),
        make_signal(100, PI),
        PI.acquisition,
    )
    first_samples = (
        round(hit.time_s * pi_acquisition.sample_rate_hz) - pi_acquisition.pretrigger_samples for hit in hits
    )
    counts = (PI.quantize_volts(signal.read(first, pi_acquisition.samples_per_hit)) for first in first_samples)
    difference = (
        predict_hits(model, map(PI.make_hit, (hit.time_s for hit in hits), counts), pi_acquisition).flux_w_cm2
        - predict_hits(model, hits).flux_w_cm2
    )
    assert np.sqrt(np.mean(difference[24:] ** 2)) < 0.02 * model.manifest.span_w_cm2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"samples_per_hit": 2048}, "too short"),
        ({"sample_rate_hz": 48_000.0}, "too narrow"),
        ({"gain_db": None}, "--gain-db"),
    ],
)
def test_incompatible_acquisition_error_names_cause(model, change, message):
    with pytest.raises(UserError, match=message):
        Predictor(model, msgspec.structs.replace(AEWIN.acquisition, **change))


def make_volts(hit, first_sample_v):
    volts = hit.waveform * hit.volts_per_count
    volts[0] = first_sample_v
    return volts


INVALID_HIT_FACTORIES = {
    "empty_waveform": lambda hit: hit._replace(waveform=np.empty(0, np.int16)),
    "empty_volts": lambda hit: hit_from_volts(hit.time_s, np.empty(0)),
    "all_nan": lambda hit: hit_from_volts(hit.time_s, np.full(hit.waveform.size, np.nan, np.float32)),
    "nan_sample": lambda hit: hit_from_volts(hit.time_s, make_volts(hit, np.nan)),
    "infinite_sample": lambda hit: hit_from_volts(hit.time_s, make_volts(hit, -np.inf)),
    "nan_in_float_waveform": lambda hit: Hit(hit.time_s, make_volts(hit, np.nan), 1.0),
    "nan_scale": lambda hit: hit._replace(volts_per_count=math.nan),
    "infinite_scale": lambda hit: hit._replace(volts_per_count=math.inf),
    "overflowing_scale": lambda hit: hit._replace(volts_per_count=1e200),
    "nan_time": lambda hit: hit._replace(time_s=math.nan),
    "infinite_time": lambda hit: hit._replace(time_s=math.inf),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("case", INVALID_HIT_FACTORIES)
def test_invalid_hit_gives_no_waveform_and_does_not_affect_later_hits(model, hits, case):
    predictions = predict_hits(model, [*hits[:50], INVALID_HIT_FACTORIES[case](hits[49]), *hits[50:]])
    assert predictions.state[50] == State.NO_WAVEFORM and math.isnan(predictions.flux_w_cm2[50])
    np.testing.assert_equal([np.delete(column, 50) for column in predictions], list(predict_hits(model, hits)))


@pytest.mark.parametrize("sample_count", [6452, 7167, 7169, 7884])
def test_wrong_waveform_length_error_names_both_lengths(model, hits, sample_count):
    hit = hits[0]._replace(waveform=np.resize(hits[0].waveform, sample_count))
    with pytest.raises(UserError, match=f"length {sample_count}.*samples_per_hit=7168"):
        Predictor(model, AEWIN.acquisition).predict(hit)


def test_rejected_waveform_does_not_affect_later_hits(model, hits):
    predictor = Predictor(model, AEWIN.acquisition)
    for hit in hits[:-1]:
        predictor.predict(hit)
    with pytest.raises(UserError):
        predictor.predict(Hit(time_s=1e6, waveform=hits[0].waveform[:100], volts_per_count=1e-3))
    assert predictor.predict(hits[-1]).flux_w_cm2 == predict_hits(model, hits).flux_w_cm2[-1]


@pytest.mark.parametrize("loss_db", [4, 8, 16])
def test_lost_coupling_is_measured_and_never_gives_an_ok_under_reading(model, loss_db):
    """The noise is unchanged, and the threshold is lowered by `loss_db`, so that there are still hits."""
    load, gain = make_piecewise_load([(0, 150), (1, 150)]), np.float32(10 ** (loss_db / 20))

    class AmplifiedSignal(AcousticSignal):
        def read(self, first_sample, sample_count):
            return super().read(first_sample, sample_count) * gain

    def predict_signal(signal, scale):
        predictor, hits = Predictor(model, AEWIN.acquisition), islice(record_hits(signal, 100, AEWIN), 150)
        return [predictor.predict(hit._replace(volts_per_count=hit.volts_per_count * scale)) for hit in hits][24:]

    usual = predict_signal(AcousticSignal(load, 7, 1e6), 1.0)
    weaker = predict_signal(AmplifiedSignal(load, 7, 1e6, Chamber(gain_db=-loss_db)), 1 / float(gain))
    change_db = np.mean([prediction.coupling_db for prediction in weaker]) - np.mean([p.coupling_db for p in usual])
    assert model.manifest.checks_coupling and change_db == pytest.approx(-loss_db, rel=0.2)
    assert np.mean([state == State.OK and high < 150 for _, _, high, state in weaker]) <= 0.08


def test_sparse_hits_widen_the_interval_alone(model, hits):
    usual, sparse = (predict_hits(model, [hit._replace(time_s=hit.time_s * k) for hit in hits]) for k in (0.5, 3))
    np.testing.assert_array_equal(sparse.flux_w_cm2, usual.flux_w_cm2)
    assert (sparse.high_w_cm2[24:] > usual.high_w_cm2[24:] + 2).all()


def test_chf_risk_is_nan_without_a_chf_in_training(model, hits):
    *_, prediction = map(Predictor(model, AEWIN.acquisition).predict, hits[:30])
    assert not model.manifest.has_chf_risk and math.isnan(prediction.chf_risk) and len(prediction) == 4


def get_all_fields(predictions):
    return [repr((*row, row.chf_risk, row.coupling_db, row.warm_up_high_w_cm2)) for row in predictions]


@pytest.mark.parametrize("format_version", [1, 2])
def test_batches_and_streams_predict_as_single_hits_do(hits, format_version):
    model = load_model(FIXTURES / f"format-{format_version}.model")
    hits = [*hits, *(hit._replace(clipped=index % 40 < 2) for index, hit in enumerate(hits))]
    hits[30], hits[72] = hits[30]._replace(waveform=np.empty(0, np.int16)), hits[72]._replace(volts_per_count=math.inf)
    single, batch, stream = (Predictor(model, AEWIN.acquisition) for _ in range(3))
    expected = get_all_fields(map(single.predict, hits))
    batch_predictions = [
        row for start, end in pairwise([0, 0, 5, 72, 240]) for row in batch.predict_batch(hits[start:end])
    ]
    assert get_all_fields(batch_predictions) == expected
    assert get_all_fields(prediction for _, prediction in stream.predict_stream(hits)) == expected


def test_the_memory_of_a_large_batch_is_bounded(hits):
    predictor = Predictor(load_model(FIXTURES / "format-2.model"), AEWIN.acquisition)
    assert measure_peak_bytes(predictor.predict_batch, hits * 10) < 20e6


def test_a_stream_may_reuse_its_waveform_buffer(hits):
    model, buffer = load_model(FIXTURES / "format-2.model"), np.empty_like(hits[0].waveform)

    def iter_hits():
        for hit in hits:
            buffer[:] = hit.waveform
            yield hit._replace(waveform=buffer)

    stream = Predictor(model, AEWIN.acquisition).predict_stream(iter_hits())
    expected = get_all_fields(map(Predictor(model, AEWIN.acquisition).predict, hits))
    assert get_all_fields(prediction for _, prediction in stream) == expected


@pytest.mark.parametrize("dtype", [">i2", "i4", "f4", ">f8"])
def test_a_batch_may_mix_sample_types(hits, dtype):
    model = load_model(FIXTURES / "format-2.model")
    mixed_hits = [hit._replace(waveform=hit.waveform.astype(dtype)) for hit in hits[:100]] + hits[100:]
    actual, expected = (Predictor(model, AEWIN.acquisition).predict_batch(rows) for rows in (mixed_hits, hits))
    assert get_all_fields(actual) == get_all_fields(expected)
