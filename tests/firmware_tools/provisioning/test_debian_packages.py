import hashlib
import io
from unittest import mock

import pytest

from firmware_tools.provisioning import debian_packages
from firmware_tools.provisioning.debian_packages import download_packages

FILE_NAMES = ["libjack-jackd2-0_1.9.21~dfsg-3_arm64.deb", "libportaudio2_19.6.0-1.2+b3_arm64.deb"]
CONTENT = b"!<arch>"
LISTING = "Login banner\n" + "".join(
    f"'http://mirror.invalid/{name}' {name} {len(CONTENT)} SHA256:{hashlib.sha256(CONTENT).hexdigest()}\n"
    for name in [*FILE_NAMES, "../outside.deb"]
)


@pytest.fixture
def download(tmp_path, monkeypatch):
    """Downloads LISTING from a mock server that gives `responses`, and returns the names of the files to upload."""

    def download_listing(*responses):
        monkeypatch.setattr(debian_packages, "urlopen", mock.Mock(side_effect=responses))
        output_directory = tmp_path / f"upload-{len(responses)}"
        output_directory.mkdir()
        download_packages(LISTING, tmp_path / "cache", output_directory)
        return sorted(path.name for path in output_directory.iterdir())

    return download_listing


def test_cached_packages_need_no_second_download(download):
    assert download(io.BytesIO(CONTENT), io.BytesIO(CONTENT)) == FILE_NAMES
    assert download() == FILE_NAMES


@pytest.mark.parametrize(("response", "cause"), [(io.BytesIO(b"<html>"), "SHA-256"), (OSError("no route"), "no route")])
def test_failed_download_is_a_warning_and_uploads_no_package(download, monkeypatch, response, cause):
    monkeypatch.setattr(debian_packages, "logger", logger := mock.Mock())
    assert download(io.BytesIO(CONTENT), response) == []
    assert cause in logger.warning.call_args.args[0]
