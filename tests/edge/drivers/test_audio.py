import pytest

from edge.drivers.audio import AudioDevice, select_device
from edge.errors import UserError

NAMES = ["HDA Intel PCH: ALC257 Analog (hw:0,0)", "UMC202HD 192k: USB Audio (hw:1,0)", "sysdefault", "default"]
DEVICES = [AudioDevice(index, name, 2) for index, name in enumerate(NAMES)]


@pytest.mark.parametrize(("query", "expected_index"), [("umc202", 1), ("hw:1,0", 1), ("default", 3)])
def test_device_is_selected_by_its_whole_name_or_a_part(query, expected_index):
    assert select_device(DEVICES, query, 1) == DEVICES[expected_index]


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ((None, 0), "Set audio_device.*UMC202HD"),
        (("Scarlett", 0), "No audio input matches.*UMC202HD"),
        (("hw:", 0), "Give more of the name"),
        (("UMC", 2), "has channels 0 to 1"),
        (("hw:0,0", 0, "UMC202HD 192k: USB Audio"), "No audio input matches"),  # another card has taken its number
    ],
)
def test_absent_or_ambiguous_device_is_refused(arguments, expected_text):
    with pytest.raises(UserError, match=expected_text):
        select_device(DEVICES, *arguments)


def test_only_hw_devices_are_hardware():
    devices = [*DEVICES, AudioDevice(4, "UMC202HD 192k: USB Audio (plughw:1,0)", 2)]
    assert [device.is_hardware for device in devices] == [True, True, False, False, False]
