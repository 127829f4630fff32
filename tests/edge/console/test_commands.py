import random

import pytest

from edge.console.commands import (
    COMMAND_SPECS,
    CONFIRMATION_TIMEOUT_S,
    Command,
    CommandName,
    CommandReader,
    encode_command,
    format_command_summary,
)
from edge.console.protocol import MAX_LINE_BYTES, ReplyMessage
from tests.support.console_messages import ManualClock, encode_message


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def parse_bytes(clock):
    reader = CommandReader(clock)
    return lambda data: list(reader.parse_bytes(data))


@pytest.fixture(params=[CommandName.ARM, CommandName.ACK])
def protected_command(request):
    return Command(request.param)


@pytest.fixture
def confirmation_line(parse_bytes, protected_command):
    """The line that the reader requests after `protected_command` is typed without a checksum."""
    (reply,) = parse_bytes(f"{protected_command.keywords}\r".encode())
    return reply.text.rpartition(": ")[2].encode() + b"\r"


def test_table_defines_every_command_name():
    assert list(COMMAND_SPECS) == list(CommandName)


def test_summary_lists_operator_commands():
    assert format_command_summary() == "status, arm, disarm, ack, mark TEXT, record start or record stop"


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"status\r", Command(CommandName.STATUS)),
        (b"  STATUS \r\n", Command(CommandName.STATUS)),
        (b"disarm\n", Command(CommandName.DISARM)),
        (b"\xfe\x00disarm\n", Command(CommandName.DISARM)),
        (b"Record  Start\r", Command(CommandName.RECORD_START)),
        (b"record stop\r", Command(CommandName.RECORD_STOP)),
        (b"statx\x7fus\r", Command(CommandName.STATUS)),
        ("mark é\bok\r".encode(), Command(CommandName.MARK, "ok")),
        (b"mark do not disarm\r", Command(CommandName.MARK, "do not disarm")),
        (b"mark =1 '$(x)' \"../a\" [red] \x1b[2J\r", Command(CommandName.MARK, "=1 '$(x)' \"../a\" [red] \\x1b[2J")),
        (b"clock 2025-06-30T14:05:00.5+02:00\r", Command(CommandName.CLOCK, "2025-06-30T14:05:00.5+02:00")),
        (b"half a li" + encode_command("arm"), Command(CommandName.ARM)),
        (encode_command("ack"), Command(CommandName.ACK)),
        (encode_command("mark a\rarm\r *00000000"), Command(CommandName.MARK, "a\\rarm\\r *00000000")),
    ],
)
def test_command_is_parsed_byte_by_byte(parse_bytes, data, expected):
    assert [result for byte in data for result in parse_bytes(bytes([byte]))] == [expected]


@pytest.mark.parametrize(
    "line",
    [b"mark", b"mark " + b"x" * 201, b"record", b"clock 2025-06-30", b"arm *00000000", b"x" * 100_000, b"armed"],
    ids=lambda line: line[:20].decode(),
)
def test_invalid_command_gets_one_error_reply(parse_bytes, line):
    (reply,) = parse_bytes(line + b"\r")
    assert isinstance(reply, ReplyMessage)
    assert not reply.ok


def test_help_lists_every_command(parse_bytes):
    expected = ["help", "status", "arm", "disarm", "ack", "mark TEXT", "record start", "record stop", "clock TIME"]
    assert [reply.text.split(":")[0] for reply in parse_bytes(b"help\r")] == expected


def test_confirmation_code_is_accepted_once(parse_bytes, protected_command, confirmation_line):
    assert parse_bytes(confirmation_line) == [protected_command]
    assert protected_command not in parse_bytes(confirmation_line)


def test_confirmation_code_expires(parse_bytes, clock, protected_command, confirmation_line):
    clock.now_s += CONFIRMATION_TIMEOUT_S + 1
    assert protected_command not in parse_bytes(confirmation_line)


def test_disarm_cancels_pending_confirmation(parse_bytes, protected_command, confirmation_line):
    assert parse_bytes(b"disarm\r") == [Command(CommandName.DISARM)]
    assert protected_command not in parse_bytes(confirmation_line)


def test_noise_and_corrupted_commands_never_arm_or_acknowledge(parse_bytes):
    rng = random.Random(1)
    lines = [b"disarm\r", b"mark alarm\r", b"mark go back\r", encode_command("disarm"), encode_command("mark arm")]
    streams = [rng.randbytes(200_000), bytes(rng.choices(b"armck \r\n\b", k=200_000))]
    streams += [
        line[:start] + replacement + line[end:]
        for line in lines
        for end in range(len(line))
        for start in range(end + 1)
        for replacement in (b"", b"\n")
    ]
    names = {result.name for stream in streams for result in parse_bytes(stream) if isinstance(result, Command)}
    assert names == {CommandName.DISARM, CommandName.MARK}


def test_error_replies_are_rate_limited(parse_bytes):
    assert len(parse_bytes(b"invalid\r" * 1000)) == 1


def test_echoed_output_gets_no_reply(parse_bytes):
    assert parse_bytes(encode_message(ReplyMessage(command="arm", ok=False, text="To confirm, type: arm 1234"))) == []


@pytest.mark.parametrize(
    "data",
    [
        b"disarm now\r",
        b"DISARM *00000000\r",
        b"arm disarm\r",
        b"\xfe" * 1100 + b"disarm\r",
        b"disarm" + b"\xfe" * 100_000,
        b"disarm\x7f\x15\xfe\r",
        b"mark disarm " + b"x" * 200 + b"\r",
        b"mark disarm test *00000000\r",
        b"disarm" + encode_message(ReplyMessage(command="mark", ok=True, text="Marked.")),
        b'REPLY 0a1b2c 1 command="mark" ok=true text="Madisarm\r',
        *(b"x" * (MAX_LINE_BYTES - offset) + b"disarm!\r" for offset in range(7)),
    ],
    ids=lambda data: f"{data[:20]}-{len(data)}",
)
def test_invalid_line_that_contains_disarm_disarms(parse_bytes, data):
    parse_bytes(b"unknown\r")  # error replies are now rate-limited
    assert parse_bytes(data)[0] == Command(CommandName.DISARM)


def test_disarm_is_found_in_random_noise(parse_bytes):
    rng = random.Random(2)
    for _ in range(50):
        assert Command(CommandName.DISARM) in parse_bytes(rng.randbytes(1100) + b"disarm" + rng.randbytes(300) + b"\r")


@pytest.mark.parametrize("data", [b"mark disarm test\r", encode_command("mark disarm"), b"disarm\x15status\r"])
def test_valid_line_that_mentions_disarm_does_not_disarm(parse_bytes, data):
    (command,) = parse_bytes(data)
    assert command.name is not CommandName.DISARM


@pytest.mark.parametrize("line_end", [b"\r\n", b"^M\r\n", b"0\r\n"])
def test_echoed_output_does_not_disarm(parse_bytes, line_end):
    replies = [*parse_bytes(b"help\r"), ReplyMessage("disarm", ok=True, text='"disarm" ' + "é" * 590)]
    results = parse_bytes(b"".join(encode_message(reply).rstrip() + line_end for reply in replies))
    assert not any(isinstance(result, Command) for result in results)
