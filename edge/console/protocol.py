"""Encoding of the lines that the Pi sends: `KIND SESSION SEQUENCE key=value ... *CHECKSUM`, with JSON values.

The messages' field names are the protocol's keys.
"""

import json
import math
import re
import zlib
from typing import Any, NamedTuple

import msgspec

from edge.status import AlarmEvent, RuntimeEvent, State, Status
from edge.system.text import escape_control_characters

MAX_LINE_BYTES = 8192
MAX_TEXT_LENGTH = 600  # characters; longer text is truncated, which bounds the time that one line delays an alarm
BITS_PER_BYTE = 10  # 8N1


class FluxMessage(msgspec.Struct, frozen=True, kw_only=True):
    """The latest prediction and its 90 % interval. None is unknown."""

    time_s: float
    state: State
    flux_w_cm2: float | None = None
    low_w_cm2: float | None = None
    high_w_cm2: float | None = None
    simulated: bool = False


class EventMessage(msgspec.Struct, frozen=True):
    """A runtime event, such as a mark or an interlock change."""

    time_s: float
    kind: str
    text: str


class AlarmMessage(EventMessage, frozen=True):
    """A newly raised alarm: `kind` is its name and `text` its cause."""


class ReplyMessage(msgspec.Struct, frozen=True):
    """The result of a command. `command` holds its keywords, or is empty if the line was not recognised."""

    command: str
    ok: bool
    text: str


Message = Status | FluxMessage | EventMessage | ReplyMessage
MESSAGE_TYPES_BY_TAG: dict[str, type[Message]] = {
    "STATUS": Status,
    "FLUX": FluxMessage,
    "EVENT": EventMessage,
    "ALARM": AlarmMessage,
    "REPLY": ReplyMessage,
}
TAGS_BY_MESSAGE_TYPE = {message_type: tag for tag, message_type in MESSAGE_TYPES_BY_TAG.items()}

_HEADER_PATTERN = re.compile(rf"({'|'.join(MESSAGE_TYPES_BY_TAG)}) ([0-9a-f]{{6}}) (\d{{1,18}})(?= )".encode())
_KEY_PATTERN = re.compile(r" (\w+)=")
_CHECKSUMMED_LINE_PATTERN = re.compile(rb"(.*) \*([0-9A-Fa-f]{8})", re.DOTALL)
_STRING_PATTERN = re.compile(rb'"(?:[^"\\]|\\.)*"')
_JSON_DECODER = json.JSONDecoder()


class Line(NamedTuple):
    """A message with its header."""

    session: str  # a random ID, generated each time that the runtime starts
    sequence: int  # counts the session's lines, sent or dropped
    message: Message


def make_event_message(event: RuntimeEvent) -> EventMessage:
    """Return the message that reports `event`: an `AlarmMessage` for an alarm."""
    if isinstance(event, AlarmEvent):
        return AlarmMessage(time_s=event.time_s, kind=event.alarm.value, text=event.cause)
    return EventMessage(time_s=event.time_s, kind=event.kind, text=event.text)


def append_checksum(body: bytes) -> bytes:
    """Return `body` followed by its CRC-32 and CR LF."""
    return b"%s *%08X\r\n" % (body, zlib.crc32(body))


def verify_checksum(line: bytes) -> tuple[bytes, bool | None]:
    """Return `line` without its checksum, and whether the checksum is valid (None if there is none)."""
    match = _CHECKSUMMED_LINE_PATTERN.fullmatch(line)
    return (match[1], zlib.crc32(match[1]) == int(match[2], 16)) if match else (line, None)


def encode_line(line: Line) -> bytes:
    """Return the bytes of `line`. Unknown values, empty collections and optional false flags are omitted."""
    tokens = [TAGS_BY_MESSAGE_TYPE[type(line.message)], line.session, str(line.sequence)]
    for name, value in msgspec.structs.asdict(line.message).items():
        json_value = _convert_to_json_value(value, decimals=3 if name == "time_s" else 2)
        if json_value not in (None, [], {}) and (json_value is not False or name in ("ok", "simulated")):
            tokens.append(f"{name}={msgspec.json.encode(json_value).decode()}")
    # Asterisks in the body are escaped, so that no substring of a line is itself a valid line.
    return append_checksum(" ".join(tokens).replace("*", r"\u002a").encode())


def decode_line(raw_line: bytes) -> Line | None:
    """Return the valid line with which `raw_line` ends, or None. Noise or a truncated line may precede it."""
    for header in _HEADER_PATTERN.finditer(raw_line):
        body, is_checksum_valid = verify_checksum(raw_line[header.start() :].rstrip(b"\r\n"))
        if is_checksum_valid:
            tag, session, sequence = (group.decode() for group in header.groups())
            try:
                fields = _parse_fields(body[len(header[0]) :].decode())
                return Line(session, int(sequence), msgspec.convert(fields, MESSAGE_TYPES_BY_TAG[tag]))
            except (ValueError, msgspec.ValidationError):
                return None
    return None


def remove_echoed_strings(raw_line: bytes) -> bytes:
    """Return `raw_line` without the complete JSON strings that follow the header of a line from the Pi."""
    header = _HEADER_PATTERN.search(raw_line)
    start = header.start() if header else len(raw_line)
    return raw_line[:start] + _STRING_PATTERN.sub(b'""', raw_line[start:])


def _convert_to_json_value(value: Any, decimals: int) -> Any:
    if isinstance(value, str):
        text = escape_control_characters(value)
        return text if len(text) <= MAX_TEXT_LENGTH else text[: MAX_TEXT_LENGTH - 3] + "..."
    if isinstance(value, tuple | list):
        return [_convert_to_json_value(item, decimals) for item in value]
    if isinstance(value, dict):
        return {key: _convert_to_json_value(item, decimals) for key, item in value.items()}
    if hasattr(value, "dtype"):
        value = value.item()
    if isinstance(value, float):
        return round(value, decimals) if math.isfinite(value) else None
    return value


def _parse_fields(text: str) -> dict[str, Any]:
    fields, offset = {}, 0
    while key_match := _KEY_PATTERN.match(text, offset):
        fields[key_match[1]], offset = _JSON_DECODER.raw_decode(text, key_match.end())
    return fields
