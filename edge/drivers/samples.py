"""Decodes and validates ADC words. The chip has no ID register, so only the words show whether it works."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge.rig.settings import ADC_CODES

BIAS_TOLERANCE = ADC_CODES // 8


class AdcSamples(NamedTuple):
    """The decoded samples of one block."""

    counts: NDArray[np.int16]  # zero-centred
    bias: int  # the code that was subtracted
    clipped: bool  # whether any sample in the block is clipped


class InvalidSamplesError(Exception):
    """The ADC's words are not a valid signal. The message names the cause and the remedy."""


def decode_samples(words: bytes) -> AdcSamples:
    """Return the samples in the big-endian `words`, with the bias removed. Raises InvalidSamplesError."""
    # A channel selection applies to the next word, so the first word is from the previously selected channel.
    codes = np.frombuffer(words, ">u2", offset=2).astype(np.uint16)
    min_code, max_code = int(codes.min()), int(codes.max())
    if max_code >= ADC_CODES:
        raise InvalidSamplesError(
            "The ADC's words do not start with four zero bits. Check its power, and DOUT, SCLK and CS."
        )
    if min_code == max_code:
        raise InvalidSamplesError(
            f"The ADC reads a constant {min_code}. Check its power, DOUT, and the preamplifier's cable."
        )
    bias = round(int(codes.sum(dtype=np.uint32)) / codes.size)
    if abs(bias - ADC_CODES // 2) > BIAS_TOLERANCE:
        raise InvalidSamplesError(
            f"The AE input is at {bias / ADC_CODES:.0%} of the ADC's range, not half. "
            "Check the bias network, the coupling capacitor and adc_channel."
        )
    counts = codes.view(np.int16)
    counts -= bias
    return AdcSamples(counts, bias, min_code == 0 or max_code == ADC_CODES - 1)
