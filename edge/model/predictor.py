"""Predicts heat flux from a stream of hits, for live running, replay and evaluation."""

import math
from collections.abc import Iterable, Iterator, Sequence

from edge.errors import UserError
from edge.model.file import Model
from edge.model.manifest import Manifest
from edge.model.network import Network
from edge.model.uncertainty import MahalanobisTracker, interpolate_offsets
from edge.signal.acquisition import Acquisition
from edge.signal.batch import HitBatch, get_batch_size, iter_batches, stack_hits
from edge.signal.hit import Hit
from edge.signal.spectrum import FeatureExtractor, Features
from edge.status import Prediction, State, make_nan_prediction
from edge.system.prefetch import prefetch_results

SATURATION_MARGIN = 0.05  # of the flux range: within this margin of the largest label, the network's output saturates
PERSISTENT_DISTANCE_RATIO = 1.4  # a distance over its limit by less than this flags only its own hit
MIN_WARM_UP_BOUND_HITS = 5  # a flux from fewer hits is too noisy to compare with a limit


class Predictor:
    """Runs `model` on hits recorded with `acquisition`. Raises `UserError` if the two are incompatible."""

    def __init__(self, model: Model, acquisition: Acquisition) -> None:
        self._manifest = manifest = model.manifest
        try:
            self._extract_features = FeatureExtractor(manifest.features, acquisition)
        except UserError as error:
            raise UserError(f"The model cannot serve this input: {error}") from error
        self._samples_per_hit = acquisition.samples_per_hit
        self._batch_size = get_batch_size(acquisition.samples_per_hit)
        self._network = Network(model.tflite)
        self._outlier_tracker = MahalanobisTracker(manifest.familiarity) if manifest.familiarity else None
        self._outlier_limit = manifest.familiarity.limit if manifest.familiarity else math.inf
        self._has_chf_risk = manifest.has_chf_risk
        self._max_flux_w_cm2 = manifest.flux_range_w_cm2[1]
        self._saturation_flux_w_cm2 = self._max_flux_w_cm2 - SATURATION_MARGIN * manifest.span_w_cm2
        self.reset()

    @property
    def manifest(self) -> Manifest:
        return self._manifest

    def reset(self) -> None:
        """Clear the state accumulated from earlier hits."""
        self._network.reset()
        if self._outlier_tracker:
            self._outlier_tracker.reset()
        self._hit_count = self._unfamiliar_until_hit = self._clipped_until_hit = 0
        self._last_hit_time_s = math.nan
        self._excess_gap_s = 0.0  # a moving average of the gap between hits, less the typical gap

    def predict(self, hit: Hit) -> Prediction:
        """Return the prediction for `hit`, the next hit in time order.

        An empty waveform, or a non-finite sample, scale or time, gives `State.NO_WAVEFORM`. A waveform length other
        than `samples_per_hit` raises `UserError`. Neither affects later predictions.
        """
        return self.predict_batch((hit,))[0]

    def predict_batch(self, hits: Sequence[Hit]) -> list[Prediction]:
        """Return what `predict` would for each of `hits`, whose spectra are computed together."""
        if 0 < len(hits) <= self._batch_size:
            batch = stack_hits(hits, self._samples_per_hit)
            return self._predict_features(batch, self._extract_features(batch))
        start_indices = range(0, len(hits), self._batch_size)
        return [row for start in start_indices for row in self.predict_batch(hits[start : start + self._batch_size])]

    def predict_stream(self, hits: Iterable[Hit]) -> Iterator[tuple[Hit, Prediction]]:
        """Yield each of `hits` with its prediction. It reads ahead, and computes the spectra in a second thread.

        A writable waveform is copied, so `hits` may reuse its buffer. A `UserError` from `hits` is raised after the
        predictions of the hits that precede it.
        """
        read_errors: list[UserError] = []

        def read_hits() -> Iterator[Hit]:
            try:
                for hit in hits:
                    yield hit._replace(waveform=hit.waveform.copy()) if hit.waveform.flags.writeable else hit
            except UserError as error:
                read_errors.append(error)

        batches = iter_batches(read_hits(), self._samples_per_hit)
        for batch, features in prefetch_results(self._extract_features, batches):
            yield from zip(batch.hits, self._predict_features(batch, features), strict=True)
        if read_errors:
            raise read_errors[0]

    def _predict_features(self, batch: HitBatch, features: Features) -> list[Prediction]:
        # A NaN would stay in the recurrent state, so a hit with no valid waveform does not reach the network.
        return [
            make_nan_prediction(State.NO_WAVEFORM) if math.isnan(scale) else self._step(hit, features, index)
            for index, (hit, scale) in enumerate(zip(batch.hits, batch.volts_per_count.tolist(), strict=True))
        ]

    def _step(self, hit: Hit, features: Features, index: int) -> Prediction:
        """Advance the state by `hit`, whose row in `features` is `index`, and return its prediction."""
        manifest, time_s, clipped = self._manifest, hit.time_s, hit.clipped
        mounting, gap_s = manifest.mounting, time_s - self._last_hit_time_s
        if not 0 <= gap_s <= manifest.reset_gap_s:
            self.reset()
        elif mounting:
            self._excess_gap_s += (gap_s - mounting.typical_gap_s - self._excess_gap_s) / manifest.window
        self._last_hit_time_s = time_s
        self._hit_count += 1

        flux = self._network.step(features.inputs[index])
        # Keep UNFAMILIAR for `memory_hits` after an outlier, or after two clipped hits within `memory_hits`.
        # An isolated clipped hit is a mechanical transient with little effect on the flux, so only that hit is flagged.
        memory_end_hit = self._hit_count + manifest.memory_hits
        if mounting:
            distance, coupling_db, under_reading = self._network.get_diagnostics()
            # The coupling is an average over all hits so far, which is too noisy to check before a full window.
            if not distance <= PERSISTENT_DISTANCE_RATIO * mounting.max_distance or (
                abs(coupling_db) > mounting.max_coupling_change_db and self._hit_count >= manifest.window
            ):
                self._unfamiliar_until_hit = memory_end_hit
            elif distance > mounting.max_distance:
                self._unfamiliar_until_hit = max(self._unfamiliar_until_hit, self._hit_count + 1)
        elif self._outlier_tracker and not self._outlier_tracker.update(features.bands[index]) <= self._outlier_limit:
            self._unfamiliar_until_hit = memory_end_hit
        if clipped:
            if self._hit_count < self._clipped_until_hit:
                self._unfamiliar_until_hit = memory_end_hit
            self._clipped_until_hit = memory_end_hit
        below, above = interpolate_offsets(manifest.interval, flux) if manifest.interval else (math.nan, math.nan)
        if self._hit_count < manifest.window:
            prediction = make_nan_prediction(State.WARMING_UP)
            if mounting and self._hit_count >= MIN_WARM_UP_BOUND_HITS:  # only the filter is valid before a full window
                prediction.warm_up_high_w_cm2 = flux + above
            return prediction

        if mounting:
            if distance > mounting.typical_distance:
                variance = mounting.variance_per_distance * (distance - mounting.typical_distance)
                below, above = math.sqrt(below * below + variance), math.sqrt(above * above + variance)
            above += under_reading
            if self._excess_gap_s > 0:
                lag = mounting.lag_w_cm2_s * self._excess_gap_s
                below, above = below + lag, above + lag
        else:
            coupling_db = math.nan
        if clipped or self._hit_count < self._unfamiliar_until_hit:
            state = State.UNFAMILIAR
        elif flux < self._saturation_flux_w_cm2 and not flux + above >= self._max_flux_w_cm2:
            state = State.OK
        else:
            state = State.BEYOND_RANGE
        chf_risk = self._network.get_chf_risk() if self._has_chf_risk else math.nan
        return Prediction(flux, flux - below, flux + above, state, chf_risk, coupling_db)
