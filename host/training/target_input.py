"""`train --rig`: the limits that a rig's AE input sets on a model's features."""

import logging
from collections.abc import Sequence

from edge.errors import UserError
from edge.rig.settings import SensorSettings
from edge.signal.acquisition import Acquisition
from edge.signal.spectrum import FeatureDefinition, FeatureExtractor

logger = logging.getLogger(__name__)

_MAX_THRESHOLD_DIFFERENCE_DB = 3.0


def check_target_options(
    sensor: SensorSettings, max_frequency_hz: float | None, parent_features: FeatureDefinition | None
) -> None:
    """Raise `UserError` if the input of `sensor` cannot deliver `max_frequency_hz` or `parent_features`."""
    if max_frequency_hz and max_frequency_hz > sensor.bandwidth_hz:
        raise UserError(
            f"--max-frequency {max_frequency_hz:g} exceeds the {sensor.bandwidth_hz:g} Hz of the rig's input. Omit it."
        )
    if parent_features:
        try:
            FeatureExtractor(parent_features, sensor.build_acquisition())
        except UserError as error:
            raise UserError(f"An adapted model keeps its features, which the rig cannot supply: {error}") from error


def limit_to_input(sensor: SensorSettings, duration_s: float, max_frequency_hz: float) -> tuple[float, float]:
    """Return `duration_s` and `max_frequency_hz`, each reduced to what the input of `sensor` delivers."""
    target = sensor.build_acquisition()
    if round(duration_s * target.sample_rate_hz) > target.samples_per_hit:
        duration_s = target.duration_s
    top_bin_hz = round(duration_s * target.sample_rate_hz) // 2 / duration_s
    return duration_s, min(max_frequency_hz, sensor.bandwidth_hz, top_bin_hz)


def warn_if_threshold_differs(sensor: SensorSettings, acquisitions: Sequence[Acquisition]) -> None:
    """Warn if none of `acquisitions` has the threshold of `sensor`, which selects the hits that a model receives."""
    thresholds_db = [acquisition.threshold_db for acquisition in acquisitions if acquisition.threshold_db is not None]
    nearest_db = min(thresholds_db, key=lambda value: abs(value - sensor.threshold_db), default=sensor.threshold_db)
    if abs(nearest_db - sensor.threshold_db) > _MAX_THRESHOLD_DIFFERENCE_DB:
        logger.warning(
            f"Warning: the rig has threshold_db={sensor.threshold_db:g} and the runs have {nearest_db:g}, so the rig "
            "will detect other hits than the model is trained on. Set it to the runs' value."
        )
