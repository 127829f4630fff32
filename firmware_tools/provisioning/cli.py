"""The entry point of provisioning on the Pi. It runs from the uploaded wheel, with only the standard library."""

import json
import os
import sys
from pathlib import Path

from edge.errors import UserError
from edge.system.text import escape_control_characters
from firmware_tools.provisioning.target import ProvisionRequest, provision_system


def main(wheel_path: str, request_json: str) -> None:
    """Install `wheel_path` as `request_json` specifies: a JSON array of the fields of `ProvisionRequest`."""
    os.umask(0o022)
    request = ProvisionRequest(*json.loads(request_json))
    try:
        provision_system(Path(wheel_path), request, report=lambda message: print(_escape_lines(message), flush=True))
    except (UserError, OSError) as error:
        sys.exit(_escape_lines(f"Error: {error}"))


def _escape_lines(text: str) -> str:
    return "\n".join(map(escape_control_characters, text.splitlines()))
