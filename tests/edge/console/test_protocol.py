import math
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.console.protocol import (
    AlarmMessage,
    EventMessage,
    FluxMessage,
    Line,
    ReplyMessage,
    append_checksum,
    decode_line,
)
from edge.status import State
from edge.system.text import escape_control_characters
from tests.support.console_messages import FLUX, SESSION_ID, STATUS_WITH_ALL_FIELDS, encode_message


@pytest.mark.parametrize(
    "message",
    [
        STATUS_WITH_ALL_FIELDS,
        FLUX,
        EventMessage(time_s=1.0, kind="mark", text="50 °C"),
        AlarmMessage(time_s=1.0, kind="runaway", text="x"),
        ReplyMessage(command="", ok=False, text=""),
    ],
)
def test_message_round_trips(message):
    assert decode_line(encode_message(message, sequence=7)) == Line(SESSION_ID, sequence=7, message=message)


def test_encoding_omits_nan_and_converts_numpy_scalars():
    message = FluxMessage(time_s=np.float64(2), state=State.OK, flux_w_cm2=np.float32(1.234), low_w_cm2=math.nan)
    expected_body = b'FLUX 0a1b2c 7 time_s=2.0 state="ok" flux_w_cm2=1.23 simulated=false'
    assert encode_message(message) == expected_body + b" *%08X\r\n" % zlib.crc32(expected_body)


@given(st.text(max_size=50))
def test_control_characters_are_escaped(text):
    line = encode_message(EventMessage(time_s=1.0, kind="mark", text=text))
    assert line[:-2].decode().isprintable()
    assert decode_line(line).message.text == escape_control_characters(text)


def test_bit_flip_deletion_or_truncation_never_decodes_to_another_value():
    line = encode_message(STATUS_WITH_ALL_FIELDS)
    corrupted_lines = []
    for index, byte in enumerate(line):
        prefix, suffix = line[:index], line[index + 1 :]
        corrupted_lines += [prefix + bytes([byte ^ 1 << bit]) + suffix for bit in range(8)]
        corrupted_lines += [prefix, line[index:], prefix + suffix]
    allowed_results = (None, decode_line(line))
    assert all(decode_line(part) in allowed_results for data in corrupted_lines for part in data.split(b"\n"))


def test_line_is_decoded_after_noise_and_truncated_line():
    data = b"\xff\x00" + encode_message(STATUS_WITH_ALL_FIELDS)[:70] + encode_message(FLUX)
    assert decode_line(data).message == FLUX


def test_line_embedded_in_mark_is_not_decoded_as_line():
    embedded_line = append_checksum(b"EVENT 0a1b2c 9 time_s=1").decode().strip()
    line = encode_message(EventMessage(time_s=1.0, kind="mark", text=embedded_line))
    assert line.count(b"*") == 1
    assert decode_line(line).message.text == embedded_line


def test_unknown_fields_are_ignored():
    line = append_checksum(b'FLUX 0a1b2c 1 time_s=1 new={"a":[1]} state="no_hits"')
    assert decode_line(line).message.state is State.NO_HITS
