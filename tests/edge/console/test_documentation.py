"""Checks docs/console.md against the implementation."""

import re
from pathlib import Path

import pytest

from edge.console.commands import COMMAND_SPECS, HELP_SPEC, encode_command
from edge.console.protocol import EventMessage, decode_line
from edge.status import State, Status
from tests.support.console_messages import FLUX, STATUS_WITH_ALL_FIELDS, encode_message

MANUAL = (Path(__file__).parents[3] / "docs/console.md").read_text(encoding="utf-8")


def test_example_lines_are_valid():
    examples = re.findall(r"(?m)^(?:STATUS|FLUX|EVENT|ALARM|REPLY) .*", MANUAL)
    assert len(examples) >= 5
    assert all(decode_line(line.encode()) for line in examples)


def test_every_field_state_and_command_is_documented():
    usages = [spec.usage for spec in (HELP_SPEC, *COMMAND_SPECS.values())]
    assert [name for name in (*Status.__struct_fields__, *State, *usages) if f"`{name}`" not in MANUAL] == []


def test_example_command_checksums_are_valid():
    examples = re.findall(r"(?m)^([a-z ]+) \*(\w{8})$", MANUAL)
    assert len(examples) == 6
    assert all(encode_command(text).split(b"*")[1].strip() == checksum.encode() for text, checksum in examples)


@pytest.fixture(scope="module")
def parse_flux():
    namespace = {}
    exec(re.search(r"(?s)```python\n(.*?)```", MANUAL)[1], namespace)
    return namespace["parse_flux"]


def test_example_parser_returns_ok_flux(parse_flux):
    status_line = encode_message(STATUS_WITH_ALL_FIELDS)
    assert parse_flux(status_line) == 84.25


def test_example_parser_rejects_invalid_checksum(parse_flux):
    status_line = encode_message(STATUS_WITH_ALL_FIELDS)
    assert parse_flux(status_line.replace(b"84.25", b"84.26")) is None


def test_example_parser_ignores_lines_without_ok_flux(parse_flux):
    assert parse_flux(encode_message(FLUX)) is None
    assert parse_flux(encode_message(EventMessage(time_s=1, kind="mark", text=" flux_w_cm2=1"))) is None
