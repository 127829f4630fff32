"""Validates the timing and the samples of SPI transfers, and decodes the valid ones."""

from collections import Counter

from edge.acquisition.source import SampleBlock
from edge.drivers.adc import (
    BLOCK_BYTES,
    MAX_TIME_RATIO,
    MIN_TIME_RATIO,
    AdcBlock,
    SpiTiming,
    format_clock_error,
    format_transfer_error,
)
from edge.drivers.samples import AdcSamples, InvalidSamplesError, decode_samples
from edge.rig.settings import ADC_CODES
from edge.status import HealthFault

CLOCK_FAULT_DELAY_S = 0.5  # transfers that are mistimed for this long indicate a wrong SPI clock
MAX_CONSECUTIVE_ERRORS = 3
# Above the start-up limit, so that jitter cannot drop every block of a board that has just passed it.
_MAX_ON_TIME_RATIO = MAX_TIME_RATIO + 0.01
# A transfer that overruns by up to this fraction is deferred until the next on-time one, which shows that only the
# wake-up was late. A longer overrun could contain an interval of slow clock, so it is dropped with the adjacent late
# transfers.
_MAX_DEFERRED_OVERRUN = 0.1


def make_sample_block(start_s: float, samples: AdcSamples) -> SampleBlock:
    """Return the block for the decoded `samples` of a transfer that began at `start_s` on the run clock."""
    clip_limits = (-samples.bias, ADC_CODES - 1 - samples.bias) if samples.clipped else None
    # Decoding discards the first word, and the ADC does not sample between transfers.
    return SampleBlock(start_s, samples.counts, start_index=1, is_contiguous=False, clip_limits=clip_limits)


class SpiValidator:
    """Compares each transfer's duration, less the fixed overhead in `timing`, with the nominal duration."""

    def __init__(self, timing: SpiTiming) -> None:
        self.fault: HealthFault | None = None
        self.drop_counts: Counter[str] = Counter()
        self._nominal_duration_s, self._overhead_s = BLOCK_BYTES * timing.nominal_byte_s, timing.overhead_s
        self._deferred_transfers: list[AdcBlock] = []
        self._consecutive_error_count = 0
        self._mistimed_since_s: float | None = None
        self._is_dropping = False  # applies to the whole current sequence of mistimed transfers

    def process_transfer(self, transfer: AdcBlock) -> list[SampleBlock]:
        """Return the valid blocks among `transfer` and the deferred transfers, and update `fault` and `drop_counts`."""
        if transfer.error_code:
            self.drop_counts["failed_transfers"] += 1
            self._consecutive_error_count += 1
            self._drop_deferred_transfers()
            if self._consecutive_error_count >= MAX_CONSECUTIVE_ERRORS:
                self.fault = HealthFault("spi_errors", format_transfer_error(transfer.error_code))
            return []
        self._consecutive_error_count = 0
        duration_ratio = (transfer.duration_s - self._overhead_s) / self._nominal_duration_s
        # The overhead measured at start-up may be too high, so only the nominal duration is a lower bound.
        is_early = transfer.duration_s < self._nominal_duration_s * MIN_TIME_RATIO
        if not is_early and duration_ratio <= _MAX_ON_TIME_RATIO:
            transfers, self._deferred_transfers = [*self._deferred_transfers, transfer], []
            self._mistimed_since_s, self._is_dropping = None, False
            return [block for block in map(self._decode_transfer, transfers) if block is not None]

        end_s = transfer.start_s + transfer.duration_s
        if self._mistimed_since_s is None:
            self._mistimed_since_s = end_s
        is_persistent = end_s - self._mistimed_since_s >= CLOCK_FAULT_DELAY_S
        if is_persistent:
            self.fault = HealthFault("spi_clock", format_clock_error(duration_ratio))
        self._deferred_transfers.append(transfer)
        self._is_dropping |= is_persistent or is_early or duration_ratio > 1 + _MAX_DEFERRED_OVERRUN
        if self._is_dropping:
            self._drop_deferred_transfers()
        return []

    def _drop_deferred_transfers(self) -> None:
        self.drop_counts["mistimed_blocks"] += len(self._deferred_transfers)
        self._deferred_transfers = []

    def _decode_transfer(self, transfer: AdcBlock) -> SampleBlock | None:
        try:
            samples = decode_samples(transfer.raw_samples)
        except InvalidSamplesError as error:
            self.fault = HealthFault("adc", str(error))
            self.drop_counts["bad_blocks"] += 1
            return None
        self.fault = None
        return make_sample_block(transfer.start_s, samples)
