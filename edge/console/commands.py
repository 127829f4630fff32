"""The command table, and the parser and `help` text that are derived from it."""

import re
import secrets
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from edge.console.protocol import (
    MAX_LINE_BYTES,
    ReplyMessage,
    append_checksum,
    decode_line,
    remove_echoed_strings,
    verify_checksum,
)
from edge.system.text import escape_control_characters

MAX_MARK_LENGTH = 200  # characters
MAX_COMMAND_BYTES = 1024
CONFIRMATION_TIMEOUT_S = 20.0
ERROR_REPLY_INTERVAL_S = 1.0  # minimum interval between replies to unrecognised lines
CLEAR_LINE = b"\x15"  # Ctrl-U

_UNKNOWN_COMMAND_TEXT = "Unknown command. Type `help`."
_HELP_ALIAS = "?"
_DISARM_KEYWORD = b"disarm"
_EXAMPLE_TIMESTAMP = "2025-06-30T14:05:00+02:00"
_TIMESTAMP_PATTERN = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")


class CommandName(StrEnum):
    """The commands that the runtime executes."""

    STATUS = "status"
    ARM = "arm"
    DISARM = "disarm"
    ACK = "ack"
    MARK = "mark"
    RECORD_START = "record_start"
    RECORD_STOP = "record_stop"
    CLOCK = "clock"


class Command(NamedTuple):
    """A parsed command. `text` is its argument, or empty if it takes none."""

    name: CommandName
    text: str = ""

    @property
    def keywords(self) -> str:
        """The typed form without the argument, which is also the `command` field of the reply."""
        return COMMAND_SPECS[self.name].keywords


class ArgumentSpec(NamedTuple):
    """A command's required argument."""

    placeholder: str
    is_valid: Callable[[str], bool]
    error_text: str  # the reply to a missing or invalid argument


class CommandSpec(NamedTuple):
    """A row of the command table."""

    keywords: str  # the typed form, in lower case and without the argument
    help_text: str
    argument: ArgumentSpec | None = None
    requires_confirmation: bool = False  # by a checksum or a confirmation code
    is_automatic: bool = False  # sent by the monitor itself, and therefore omitted from summaries

    @property
    def usage(self) -> str:
        """The typed form with the argument's placeholder, such as `mark TEXT`."""
        return f"{self.keywords} {self.argument.placeholder}" if self.argument else self.keywords


def _is_valid_mark(text: str) -> bool:
    return 0 < len(text) <= MAX_MARK_LENGTH


def _is_valid_timestamp(text: str) -> bool:
    try:
        datetime.fromisoformat(text)
    except ValueError:
        return False
    return bool(_TIMESTAMP_PATTERN.fullmatch(text))


# The parser answers `help` itself, so it has no `CommandName`.
HELP_SPEC = CommandSpec("help", "list the commands")
COMMAND_SPECS = {
    CommandName.STATUS: CommandSpec("status", "send a status line now"),
    CommandName.ARM: CommandSpec("arm", "close the heater interlock", requires_confirmation=True),
    CommandName.DISARM: CommandSpec("disarm", "open the heater interlock"),
    CommandName.ACK: CommandSpec("ack", "clear the alarms whose cause has gone", requires_confirmation=True),
    CommandName.MARK: CommandSpec(
        "mark",
        "put a note into the run",
        ArgumentSpec("TEXT", _is_valid_mark, f"Type `mark TEXT`, with at most {MAX_MARK_LENGTH} characters."),
    ),
    CommandName.RECORD_START: CommandSpec("record start", "start a new run"),
    CommandName.RECORD_STOP: CommandSpec("record stop", "close the run"),
    CommandName.CLOCK: CommandSpec(
        "clock",
        f"put the time into the run, as in {_EXAMPLE_TIMESTAMP}",
        ArgumentSpec("TIME", _is_valid_timestamp, f"Give the date, time and zone, as in {_EXAMPLE_TIMESTAMP}."),
        is_automatic=True,
    ),
}


def format_help_lines() -> list[str]:
    """Return the reply to `help`: one `usage: help text` line per command."""
    return [f"{spec.usage}: {spec.help_text}" for spec in (HELP_SPEC, *COMMAND_SPECS.values())]


def get_operator_usages() -> list[str]:
    """Return the usage of each runtime command that an operator types, in table order."""
    return [spec.usage for spec in COMMAND_SPECS.values() if not spec.is_automatic]


def format_command_summary() -> str:
    """Return the operator's commands as one phrase: `status, arm, ... or record stop`."""
    *leading_usages, last_usage = get_operator_usages()
    return f"{', '.join(leading_usages)} or {last_usage}"


def encode_command(text: str) -> bytes:
    """Return the bytes that a program sends for `text`: Ctrl-U to discard buffered noise, then a checksummed line."""
    return CLEAR_LINE + append_checksum(escape_control_characters(text).encode())


class _PendingConfirmation(NamedTuple):
    command: Command  # its text is the confirmation code
    deadline_s: float


class CommandReader:
    """Parses received bytes into commands, and into the replies that do not involve the runtime.

    `clock` returns monotonic time in seconds.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._buffer = bytearray()  # the line, after Backspace and Ctrl-U
        self._raw_buffer = bytearray()  # the line as received, since noise can contain those keys
        self._pending_confirmation: _PendingConfirmation | None = None
        self._next_error_reply_s = 0.0

    def parse_bytes(self, data: bytes) -> Iterator[Command | ReplyMessage]:
        """Append `data` to the line buffer, and yield the commands and replies for each line that it completes."""
        for byte in data:
            if byte in b"\r\n":
                line, raw_line = bytes(self._buffer), bytes(self._raw_buffer)
                self._buffer.clear()
                self._raw_buffer.clear()
                if line.strip():
                    yield from self._parse_line(line, raw_line)
                continue
            self._raw_buffer.append(byte)
            if len(self._raw_buffer) > MAX_LINE_BYTES:
                if _contains_disarm(bytes(self._raw_buffer)):
                    yield self._accept_disarm()
                del self._raw_buffer[: 1 - len(_DISARM_KEYWORD)]  # the keyword may span the cut
            if byte in CLEAR_LINE:
                self._buffer.clear()
            elif len(self._buffer) > MAX_LINE_BYTES:
                continue
            elif byte in b"\b\x7f":
                while self._buffer and self._buffer.pop() & 0xC0 == 0x80:  # UTF-8 continuation bytes
                    pass
            else:
                self._buffer.append(byte)

    def _parse_line(self, line: bytes, raw_line: bytes) -> list[Command | ReplyMessage]:
        """Return the results for `line`. If it is invalid and it or `raw_line` contains `disarm`, that comes first."""
        results = self._parse_strictly(line)
        is_valid = any(isinstance(result, Command) or result.ok for result in results)
        if is_valid or not (_contains_disarm(line) or _contains_disarm(raw_line)):
            return results
        refusals = [
            result for result in results if isinstance(result, ReplyMessage) and result.command == CommandName.MARK
        ]
        return [self._accept_disarm(), *refusals]

    def _accept_disarm(self) -> Command:
        self._pending_confirmation = None
        return Command(CommandName.DISARM)

    def _parse_strictly(self, line: bytes) -> list[Command | ReplyMessage]:
        if decode_line(line):
            return []  # an echo of the Pi's own output: a reply would cause an infinite loop
        if len(line) > MAX_COMMAND_BYTES:
            return self._make_rate_limited_error("That line is too long.")
        body, is_checksum_valid = verify_checksum(line)
        if is_checksum_valid is False:
            return self._make_rate_limited_error("That line was damaged: its checksum is wrong. Send it again.")
        text = body.decode(errors="backslashreplace").strip(" \t")
        keyword, _, remainder = text.partition(" ")
        keyword, remainder = keyword.lower(), remainder.strip(" ")
        if keyword in (HELP_SPEC.keywords, _HELP_ALIAS) and not remainder:
            return [ReplyMessage(HELP_SPEC.keywords, True, help_line) for help_line in format_help_lines()]
        result = _match_command(keyword, remainder)
        if result is None:
            return self._make_rate_limited_error(_UNKNOWN_COMMAND_TEXT)
        if isinstance(result, Command):
            if COMMAND_SPECS[result.name].requires_confirmation:
                return [self._check_confirmation(result, has_checksum=bool(is_checksum_valid))]
            if result.name is CommandName.DISARM:
                return [self._accept_disarm()]
        return [result]

    def _check_confirmation(self, command: Command, *, has_checksum: bool) -> Command | ReplyMessage:
        """Accept `command` if it has a checksum or the pending code, and otherwise reply with a new random code.

        Three lost bytes change `disarm` to `arm`, so the keyword alone is insufficient.
        """
        pending, self._pending_confirmation = self._pending_confirmation, None
        if has_checksum and not command.text:
            return command
        if pending and pending.command == command and self._clock() <= pending.deadline_s:
            return Command(command.name)
        code = str(1000 + secrets.randbelow(9000))
        deadline_s = self._clock() + CONFIRMATION_TIMEOUT_S
        self._pending_confirmation = _PendingConfirmation(Command(command.name, code), deadline_s)
        prompt = f"To confirm, type within {CONFIRMATION_TIMEOUT_S:.0f} s: {command.keywords} {code}"
        return ReplyMessage(command.keywords, False, prompt)

    def _make_rate_limited_error(self, text: str) -> list[Command | ReplyMessage]:
        """Return at most one error reply per `ERROR_REPLY_INTERVAL_S`, so that noise cannot saturate the link."""
        if self._clock() < self._next_error_reply_s:
            return []
        self._next_error_reply_s = self._clock() + ERROR_REPLY_INTERVAL_S
        return [ReplyMessage("", False, text)]


def _contains_disarm(line: bytes) -> bool:
    """Return whether `line` contains `disarm` in any case, other than in a string that the Pi itself sent."""
    return _DISARM_KEYWORD in remove_echoed_strings(line).lower()


def _match_command(keyword: str, remainder: str) -> Command | ReplyMessage | None:
    """Return the command that the table gives for a line's lower-case `keyword`, a usage error, or None if unknown.

    If the command requires confirmation, its text is the unverified confirmation code.
    """
    for name, spec in COMMAND_SPECS.items():
        if spec.keywords == keyword and spec.argument:
            if not spec.argument.is_valid(remainder):
                return ReplyMessage(spec.keywords, False, spec.argument.error_text)
            return Command(name, escape_control_characters(remainder))
        if spec.keywords == keyword and spec.requires_confirmation:
            return Command(name, remainder)
        if spec.keywords == f"{keyword} {remainder.lower()}".rstrip(" "):
            return Command(name)
    usages = [f"`{spec.usage}`" for spec in COMMAND_SPECS.values() if spec.keywords.startswith(f"{keyword} ")]
    return ReplyMessage(keyword, False, f"Type {' or '.join(usages)}.") if usages else None


def is_disarm_command(text: str) -> bool:
    """Return whether `text` is `disarm`, or an invalid command that contains it."""
    return parse_command(text) == Command(CommandName.DISARM)


def parse_command(text: str) -> Command | ReplyMessage:
    """Return the command that the Pi parses from `encode_command(text)`, or its first reply if there is none."""
    return next(CommandReader().parse_bytes(encode_command(text)), ReplyMessage("", False, _UNKNOWN_COMMAND_TEXT))
