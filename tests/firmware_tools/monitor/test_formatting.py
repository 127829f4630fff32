from edge.console.protocol import EventMessage
from firmware_tools.monitor.formatting import CSV_COLUMNS, format_csv_row, format_drop_counts, format_plain_line
from tests.support.console_messages import ESCAPED_INJECTION_TEXT, INJECTION_TEXT, RECEIVED_AT, make_status

MARK = EventMessage(time_s=1.0, kind="mark", text=INJECTION_TEXT)


def get_csv_cells(entry):
    return dict(zip(CSV_COLUMNS, format_csv_row(entry, RECEIVED_AT), strict=True))


def test_plain_line_escapes_control_characters():
    assert format_plain_line(MARK, RECEIVED_AT).endswith(ESCAPED_INJECTION_TEXT)


def test_csv_text_is_not_a_formula():
    assert get_csv_cells(MARK)["text"] == f"'{ESCAPED_INJECTION_TEXT}"


def test_csv_cells_hold_values_or_are_empty():
    cells = get_csv_cells(make_status(flux_w_cm2=None, reference_w_cm2=-1.5))
    expected = {"flux_w_cm2": "", "reference_w_cm2": "-1.500", "state": "ok", "simulated": "true"}
    assert {column: cells[column] for column in expected} == expected


def test_a_chf_warning_is_in_the_plain_line_and_the_csv_row():
    status = make_status(coupling_db=1.2, chf_risk=0.62, chf_warning=True, chf_risk_unvalidated=True)
    assert "coupling +1.2 dB  CHF WARNING: chf_risk 0.62 (unvalidated)" in format_plain_line(status, RECEIVED_AT)
    assert format_csv_row(status, RECEIVED_AT)[-4:] == ["1.200", "0.620", "true", "true"]


def test_drop_counts_show_no_identifiers():
    assert format_drop_counts(make_status(dropped={"blocks": 1, "cut_hits": 98})) == "blocks: 1, cut hits: 98"
