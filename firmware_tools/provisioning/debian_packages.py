"""Downloads, on the workstation, the Debian packages that a Pi with no internet lacks."""

import hashlib
import logging
import re
import shutil
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from edge.system.files import write_atomically
from firmware_tools.provisioning.target import PORTAUDIO_PACKAGE

logger = logging.getLogger(__name__)

# apt resolves the dependencies from the Pi's own package lists, with no network and no privileges.
LIST_COMMAND = (
    f"apt-get install -qq --print-uris --no-install-recommends -o Acquire::ForceHash=SHA256 {PORTAUDIO_PACKAGE} || true"
)
_LISTING_PATTERN = re.compile(r"(?m)^'(https?://\S+)' (\w[\w.+~%-]*\.deb) (\d+) SHA256:([0-9a-f]{64})$")
_DOWNLOAD_TIMEOUT_S = 30


def download_packages(listing: str, cache_directory: Path, output_directory: Path) -> None:
    """Copy the packages in `listing`, the output of LIST_COMMAND, to `output_directory` through `cache_directory`.

    After a failed download nothing is copied. That is only a warning, since an SPI rig needs none of them.
    """
    paths = []
    for url, file_name, byte_count, sha256 in _LISTING_PATTERN.findall(listing):
        path = cache_directory / file_name
        if not path.exists() or hashlib.sha256(path.read_bytes()).hexdigest() != sha256:
            try:
                with urlopen(url, timeout=_DOWNLOAD_TIMEOUT_S) as response:
                    content = response.read(int(byte_count))
                if hashlib.sha256(content).hexdigest() != sha256:
                    raise OSError("its SHA-256 differs from that in the Pi's package list")
            except (OSError, HTTPException) as error:
                logger.warning(f"Warning: cannot download {url}: {error}")
                return
            with write_atomically(path, overwrite=True) as temp_path:
                temp_path.write_bytes(content)
        paths.append(path)
    for path in paths:
        shutil.copy(path, output_directory)
