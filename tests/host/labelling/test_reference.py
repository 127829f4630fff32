import itertools

import numpy as np
import pytest

from edge.errors import UserError
from edge.rig import PAPER_RIG
from edge.runs import Run
from host.labelling.misfit import find_misfit
from host.labelling.probes import detect_final_freeze
from tests.support import lab_files as lab
from tests.support.lab_files import NAMES, compute_known_flux, import_run, write_csv, write_lvm

HITS = lab.make_boiling_hits()
START, TIME_S, VALUES = lab.make_log_rows()
AE_S = TIME_S - 3.25


@pytest.fixture
def import_with_log(tmp_path):
    """A function that imports with a log, checks every label, and returns the times of unlabelled hits."""
    dta = lab.write_dta(tmp_path / "a.DTA", HITS)

    def import_and_check(values=VALUES, names=NAMES, time_s=TIME_S, unit=None, **options):
        path = tmp_path / "log"
        write_lvm(path, START, time_s, values, names, unit) if unit else write_csv(path, START, time_s, values, names)
        _, hit_s, labels = import_run(dta, tmp_path / "a.run", temperatures=path, **{"rig": "paper", **options})
        is_labelled = ~np.isnan(labels)
        np.testing.assert_allclose(labels[is_labelled], compute_known_flux(hit_s[is_labelled]), atol=0.3)
        return hit_s[~is_labelled]

    return import_and_check


def write_rig_with_columns(directory, columns):
    probes = (
        f'[[probes]]\nposition_mm = {z}\ncolumn = "{name}"\n' for z, name in zip(lab.POSITIONS_MM, columns, strict=True)
    )
    (directory / "rig.toml").write_text("[block]\nconductivity_w_m_k = 392\n" + "".join(probes))
    return str(directory / "rig.toml")


def get_hit_times_between(first_s, last_s):
    return [time_s for time_s, _ in HITS if first_s < time_s < last_s]


@pytest.mark.parametrize("order", [[3, 2, 1, 0, 4, 5], [2, 0, 3, 1, 5, 4], [5, 1, 4, 3, 0, 2]])
def test_shuffled_probes_are_found_and_the_selection_is_logged(import_with_log, caplog, order):
    caplog.set_level("INFO")
    assert not import_with_log(VALUES[:, order], [f"T{number}" for number in range(6)]).size
    assert f"T{order.index(0)} at 0 mm, T{order.index(1)} at 2.54 mm" in caplog.text


def test_named_columns_match_despite_spaces_and_underscores(import_with_log, tmp_path):
    names = ["thermo couple__1 (°C)", "Thermo_couple 2", *NAMES[2:]]
    assert not import_with_log(names=names, rig=write_rig_with_columns(tmp_path, NAMES[:4])).size


@pytest.mark.parametrize("order", [[3, 2, 1, 0], [0, 2, 1, 3]])
def test_columns_named_in_the_wrong_order_are_rejected(import_with_log, tmp_path, order):
    with pytest.raises(UserError, match=r"not in the rig file's order.*Thermo-couple_1 at 0 mm"):
        import_with_log(rig=write_rig_with_columns(tmp_path, [NAMES[index] for index in order]))


def test_missing_column_error_lists_available_columns(import_with_log, tmp_path):
    with pytest.raises(UserError, match=r'no column "TC9".*Thermo-couple_4'):
        import_with_log(rig=write_rig_with_columns(tmp_path, [*NAMES[:3], "TC9"]))


def test_two_possible_lines_are_rejected(import_with_log):
    with pytest.raises(UserError, match="ambiguous"):
        import_with_log(np.column_stack([VALUES, 2 * VALUES[:, 3] - VALUES[:, 2]]), [*NAMES, "T5"])


def test_a_load_too_low_to_order_the_probes_is_rejected(import_with_log):
    with pytest.raises(UserError, match="load is too low"):
        import_with_log(lab.compute_temperatures(compute_known_flux(AE_S) / 20))


@pytest.mark.parametrize(
    ("reading", "cause"),
    [
        pytest.param(2300.78, "is open", id="out of range"),
        pytest.param(np.nan, "is open", id="empty"),
        pytest.param(131.5, "stays constant", id="constant"),
    ],
)
def test_failed_probe_is_reported_and_not_replaced(import_with_log, reading, cause):
    with pytest.raises(UserError, match=f"Thermo-couple_1 {cause}"):
        import_with_log(np.where(np.arange(6) == 0, reading, VALUES))


@pytest.mark.parametrize("fault", ["open", "all open", "stuck", "all stuck", "zero", "all zero", "off the line"])
def test_transient_fault_leaves_its_hits_unlabelled(import_with_log, fault):
    values, rows = VALUES.copy(), np.flatnonzero((AE_S > 50) & (AE_S < 60))
    probes = 4 if fault.startswith("all") else 1
    readings = {"open": 2300.78, "zero": 0, "stuck": values[rows[0], :probes], "off the line": values[rows, :1] + 9}
    values[rows, :probes] = readings[fault.removeprefix("all ")]
    assert import_with_log(values).tolist() == pytest.approx(get_hit_times_between(49.95, 60.05))


def test_low_resolution_readings_are_not_flagged_as_stuck(tmp_path):
    start, time_s, values = lab.make_log_rows(flux_at=lambda t: 80 + t / 10)
    log = write_lvm(tmp_path / "t.lvm", start, time_s, np.round(values * 4) / 4)
    assert not np.isnan(import_run(lab.write_dta(tmp_path / "a.DTA", HITS), temperatures=log, rig="paper")[2]).any()


def test_noiseless_steps_are_not_flagged_as_logger_freeze(tmp_path):
    def compute_step_flux(time_s):
        return 30 * (time_s.clip(0) // 20)

    log, dta = write_lvm(tmp_path / "t.lvm", *lab.make_log_rows(flux_at=compute_step_flux)), tmp_path / "a.DTA"
    assert not np.isnan(
        import_run(lab.write_dta(dta, lab.make_boiling_hits(compute_step_flux)), temperatures=log, rig="paper")[2]
    ).any()


def test_fill_value_gives_no_label(import_with_log):
    flux = np.where((AE_S > 50) & (AE_S < 60), -9999, compute_known_flux(AE_S))
    assert import_with_log(flux[:, None], ["Heat Flux"], rig=None).tolist() == pytest.approx(
        get_hit_times_between(49.95, 60.05)
    )


def test_labels_are_not_extrapolated_or_interpolated_across_gaps(import_with_log):
    rows = ((AE_S > 20) & (AE_S < 50)) | ((AE_S > 56) & (AE_S < 100))
    expected = get_hit_times_between(0, 20.05) + get_hit_times_between(49.95, 56.05) + get_hit_times_between(99.95, 999)
    assert import_with_log(VALUES[rows], time_s=TIME_S[rows]).tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("values", "unit_options"),
    [
        pytest.param(VALUES + 273.15, {"unit": "Kelvin"}, id="Kelvin unit"),
        pytest.param(VALUES + 273.15, {"names": [f"{name} [K]" for name in NAMES]}, id="K in name"),
        pytest.param(VALUES * 1.8 + 32, {"unit": "Deg F"}, id="Deg F unit"),
        pytest.param(VALUES * 1.8 + 32, {"unit": "°F"}, id="degree sign unit"),
        pytest.param(VALUES * 1.8 + 32, {"names": [f"{name}_degF" for name in NAMES]}, id="degF suffix"),
        pytest.param(VALUES * 1.8 + 32, {"names": [f"{name} (f)" for name in NAMES]}, id="f in name"),
        pytest.param(VALUES * 1.8 + 32, {"temperature_unit": "F"}, id="option"),
    ],
)
def test_kelvin_and_fahrenheit_are_converted(import_with_log, tmp_path, values, unit_options):
    assert not import_with_log(values, **unit_options).size
    with Run(tmp_path / "a.run") as run:
        np.testing.assert_allclose(run.temperatures().celsius[-1], VALUES[-1], atol=1e-3)


@pytest.mark.parametrize(
    ("values", "names"),
    [
        pytest.param(VALUES + 273.15, NAMES, id="unitless kelvin"),
        pytest.param(VALUES * 1.8 + 32, NAMES, id="unitless Fahrenheit"),
        pytest.param(
            lab.compute_temperatures(compute_known_flux(AE_S) / 3) * 1.8 - 35, NAMES, id="Fahrenheit under FC-72"
        ),  # FC-72
        pytest.param(VALUES, [*NAMES[:5], "Liquid (°F)"], id="mixed units"),
        pytest.param(VALUES, [f"{name} (K)" for name in NAMES], id="type K"),  # the type of thermocouple
    ],
)
def test_ambiguous_unit_is_rejected(import_with_log, values, names):
    with pytest.raises(UserError, match="--temperature-unit"):
        import_with_log(values, names)


def test_temperatures_need_a_rig(import_with_log):
    with pytest.raises(UserError, match="--rig"):
        import_with_log(rig=None)


@pytest.mark.parametrize(
    ("name", "scale"), [("Heat Flux", 1), ("q (kW/m²)", 10), ("heat_flux_W_m2", 1e4), ("Flux [W/cm^2]", 1)]
)
def test_a_flux_column_labels_without_a_rig(import_with_log, name, scale):
    assert not import_with_log(compute_known_flux(AE_S)[:, None] * scale, [name], rig=None).size


def test_ambiguous_flux_column_requires_column_and_unit(import_with_log):
    values, names = compute_known_flux(AE_S)[:, None] * [10, 1], ["Heat Flux", "Flux error"]
    with pytest.raises(UserError, match="--flux-column"):
        import_with_log(values, names, rig=None)
    with pytest.raises(UserError, match="--flux-unit"):
        import_with_log(values, names, flux_column="heat_flux")
    assert not import_with_log(values, names, flux_column="heat_flux", flux_unit="kW/m2").size


@pytest.mark.parametrize(
    ("title", "values"),
    [
        pytest.param("Room: 72 °F", VALUES, id="reading before unit"),
        pytest.param("Ambient (deg F),72", VALUES, id="reading after unit"),
        pytest.param("Temperatures in °F", VALUES * 1.8 + 32, id="unit statement"),
    ],
)
def test_a_title_can_give_the_unit_but_a_reading_in_it_does_not(tmp_path, title, values):
    log = write_csv(tmp_path / "t.csv", START, TIME_S, values)
    log.write_text(f"{title}\n{log.read_text()}", encoding="utf-8")
    _, hit_s, labels = import_run(lab.write_dta(tmp_path / "a.DTA", HITS), temperatures=log, rig="paper")
    np.testing.assert_allclose(labels, compute_known_flux(hit_s), atol=0.3)


def test_reversed_columns_are_rejected_even_at_low_flux(import_with_log, tmp_path):
    with pytest.raises(UserError, match="away from the surface"):
        import_with_log(
            lab.compute_temperatures(compute_known_flux(AE_S) / 12), rig=write_rig_with_columns(tmp_path, NAMES[3::-1])
        )


@pytest.mark.parametrize("has_flux_column", [False, True])
def test_row_repeated_until_the_log_ends_gives_no_label(import_with_log, has_flux_column):
    values, names, options = VALUES.copy(), NAMES, {}
    if has_flux_column:
        values, names = np.c_[values, compute_known_flux(AE_S)], [*(f"{name} (°C)" for name in NAMES), "Heat Flux"]
        options = {"rig": None}
    values[AE_S > 50] = values[AE_S < 50][-1]
    assert import_with_log(values, names, **options).tolist() == pytest.approx(get_hit_times_between(49.95, 999))


@pytest.mark.parametrize("final_w_cm2", [0, 90])
def test_flux_column_that_ends_constant_stays_valid(tmp_path, final_w_cm2):
    log = write_csv(tmp_path / "t.csv", START, TIME_S, np.interp(AE_S, (0, 60), (50, final_w_cm2))[:, None], ["Flux"])
    dta = lab.write_dta(tmp_path / "a.DTA", HITS)
    assert import_run(dta, temperatures=log, trust_clocks=True)[2][-1] == final_w_cm2


@pytest.mark.parametrize("resolution_c", [0.1, 0.25, 1])
@pytest.mark.parametrize(("step_s", "time_constant_s"), [(0.5, 20), (1, 2)])
def test_coarse_readings_that_settle_are_not_a_freeze(resolution_c, step_s, time_constant_s):
    time_s = np.arange(0, 600, step_s)
    celsius = lab.compute_temperatures(90 * (1 - np.exp(-time_s / time_constant_s)))
    assert not detect_final_freeze(time_s, np.round(celsius / resolution_c)).any()


@pytest.mark.parametrize("ramp_w_cm2_s", [0.2, 1, 3])
def test_coarse_readings_that_stop_on_a_ramp_are_a_freeze(ramp_w_cm2_s):
    time_s = np.arange(200.0)
    celsius = np.random.default_rng(0).normal(lab.compute_temperatures(20 + ramp_w_cm2_s * time_s), 0.1)
    celsius[50:] = celsius[50]
    assert detect_final_freeze(time_s, np.round(celsius / 0.25))[51:].all()


def add_error(index, error_c):
    return VALUES + np.outer(np.broadcast_to(error_c, TIME_S.shape), np.arange(6) == index)


@pytest.mark.parametrize("has_named_columns", [False, True])
@pytest.mark.parametrize(
    ("index", "error_c"),
    [(0, -4 * compute_known_flux(AE_S) / 180), (0, -4), (1, 3.5), (3, 3.5)],
    ids=["deepest, with the load", "deepest, constant", "middle", "top"],
)
def test_mis_seated_thermocouple_is_named_and_can_be_excluded(
    import_with_log, tmp_path, index, error_c, has_named_columns
):
    options = {"rig": write_rig_with_columns(tmp_path, NAMES[:4])} if has_named_columns else {}
    name, side = NAMES[index], "below" if index == 0 else "above"
    with pytest.raises(UserError, match=rf'{name} at \S+ mm reads \d.\d °C {side}.*--exclude-thermocouple "{name}"'):
        import_with_log(add_error(index, error_c), **options)
    assert not import_with_log(add_error(index, error_c), exclude_thermocouple=(name,), **options).size
    with Run(tmp_path / "a.run") as run:
        assert name not in run.info.probe_columns
        assert len(run.info.probe_columns) == len(run.info.rig["probes"]) == 3


def test_brief_misfit_within_the_line_tolerance_is_named_and_gives_no_label(import_with_log, caplog):
    caplog.set_level("INFO")
    unlabelled_s = import_with_log(add_error(0, np.where((AE_S > 50) & (AE_S < 60), -3.5, 0)))
    assert unlabelled_s.tolist() == pytest.approx(get_hit_times_between(49.95, 60.05))
    assert "Thermo-couple_1 at 0 mm reads 3.5 °C below" in caplog.text


def test_small_position_errors_and_offsets_are_no_misfit():
    gradient_c_mm = compute_known_flux(AE_S)[:, None] / 39.2
    for signs in itertools.product((-1, 1), repeat=4):
        for errors_c in (0.15 * gradient_c_mm * signs, 0.5 * np.array(signs)):
            assert find_misfit(VALUES[:, :4] + errors_c, NAMES[:4], PAPER_RIG) is None


def test_open_thermocouple_can_be_excluded_from_named_columns(import_with_log, tmp_path):
    rig = write_rig_with_columns(tmp_path, NAMES[:4])
    assert not import_with_log(
        np.where(np.arange(6) == 2, np.nan, VALUES), rig=rig, exclude_thermocouple=("thermo couple 3",)
    ).size


@pytest.mark.parametrize(
    ("names", "message"), [(["TC9"], "no column"), (NAMES[4:5], "not one of the rig's"), (NAMES[:3], "at least 2")]
)
def test_invalid_exclusion_is_rejected(import_with_log, tmp_path, names, message):
    with pytest.raises(UserError, match=message):
        import_with_log(rig=write_rig_with_columns(tmp_path, NAMES[:4]), exclude_thermocouple=tuple(names))
