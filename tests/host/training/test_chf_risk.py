import pytest

from host.training.chf_risk import fit_chf_risk
from tests.support.band_runs import make_band_dataset, make_band_run

HEAT_UP = ((0, 20), (40, 170), (130, 170))


def fit_to_runs(*, crisis_count, precursor_db):
    runs = [make_band_run(seed, HEAT_UP, precursor_db=precursor_db * (seed < crisis_count)) for seed in range(4)]
    return fit_chf_risk(make_band_dataset(runs, dict.fromkeys(range(crisis_count), 130.0)), window=25)


def test_precursor_in_two_runs_is_validated_with_its_lead_times():
    classifier, validation = fit_to_runs(crisis_count=2, precursor_db=8)
    assert validation.status == "validated" and not any(run.false_warning for run in validation.runs)
    assert [run.lead_s for run in validation.runs] == [pytest.approx(17, abs=3)] * 2 + [None] * 2
    assert classifier.weights.sum() == pytest.approx(0, abs=1e-9)  # a change of gain has no effect


def test_crises_without_a_precursor_give_no_classifier():
    classifier, validation = fit_to_runs(crisis_count=2, precursor_db=0)
    assert classifier is None and validation.status == "no_skill"


def test_single_crisis_gives_an_unvalidated_classifier():
    classifier, validation = fit_to_runs(crisis_count=1, precursor_db=8)
    assert classifier is not None and validation.status == "unvalidated"


def test_runs_without_a_crisis_give_nothing():
    assert fit_to_runs(crisis_count=0, precursor_db=0) == (None, None)


def test_too_few_hits_before_the_departure_are_reported(caplog):
    dataset = make_band_dataset([make_band_run(0, HEAT_UP, hit_rate_hz=1)], {0: 130.0})
    assert fit_chf_risk(dataset, window=25) == (None, None)
    assert "no chf_risk" in caplog.text and "15 in the last 15 s" in caplog.text and "--window" in caplog.text
