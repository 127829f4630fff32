"""The graph of one step of an `edge` model: the flux filter, the LSTM's correction, the diagnostics and `chf_risk`.

The converter quantizes each matrix of `MIN_QUANTIZED_WEIGHTS` or more, and its input. That would round the filter's
small probabilities to zero, so its likelihood is factored into two smaller matrices and its transition is a
convolution.
"""

from typing import Any

import numpy as np

from host.training.bayes import flux_filter as filtering
from host.training.bayes.flux_filter import GRID_BASIS, GRID_SIZE, JUMP_PRIOR, SUMMARY_MATRIX, FluxFilter
from host.training.bayes.hits import Floats
from host.training.bayes.spectrum_model import get_residual_time_constant
from host.training.chf_risk import RiskClassifier
from host.training.correction import RESIDUAL_SCALE, SUMMARY_SCALE, TREND_TIME_CONSTANTS_HITS, Correction
from host.training.framework import tf
from host.training.tflite_export import apply_dense_layers, convert_step, get_lane_state_sizes, step_lanes


class EdgeGraph:
    """`mounting_weights` is `MountingCalibration.weights`. Without a `classifier` there is no `chf_risk` output."""

    def __init__(
        self,
        flux_filter: FluxFilter,
        correction: Correction,
        mounting_weights: Floats,
        classifier: RiskClassifier | None,
    ) -> None:
        self._filter, self._correction, self._classifier = flux_filter, correction, classifier
        self._mounting_weights, self._band_count = mounting_weights, flux_filter.model.centre.size
        # State layout: the posterior, the residuals' decayed sums, the moving averages' decayed sums and their total
        # weights, and the LSTM's lanes.
        self._average_count = len(TREND_TIME_CONSTANTS_HITS) + mounting_weights.shape[1] + 1
        self._state_sizes = [JUMP_PRIOR.size, self._band_count, self._average_count, self._average_count]
        self._state_sizes += get_lane_state_sizes(correction.network)

    @property
    def parameter_count(self) -> int:
        """The number of fitted values in the graph."""
        arrays = (*self._filter.emission, self._filter.model.curves, self._filter.whitening, self._mounting_weights)
        classifier_count = self._band_count + 1 if self._classifier else 0
        return self._correction.network.count_params() + sum(array.size for array in arrays) + classifier_count

    def export(self, int8: bool) -> bytes:
        """Return the graph as a TFLite flatbuffer, with its large matrices quantized if `int8`."""
        return convert_step(self._run_step, self._band_count, sum(self._state_sizes), int8)

    def _run_step(self, features: Any, state: Any) -> dict[str, Any]:
        model, correction, window = self._filter.model, self._correction, self._filter.window
        posterior, residual_sums, sums, total_weights, *lane_states = tf.split(state, self._state_sizes)
        bands = tf.reshape(features - _to_float32(model.centre), (1, -1))
        posterior = self._update_posterior(posterior, bands)
        summary = posterior @ (SUMMARY_SCALE * SUMMARY_MATRIX)
        curves = np.pad(model.curves - model.centre, [(0, 3), (0, 0)]) / SUMMARY_SCALE
        residuals = bands - summary @ _to_float32(curves)
        flux = posterior @ _to_float32((GRID_BASIS @ model.knots_w_cm2).repeat(3)[:, None])

        # All the normalized moving averages are one vector.
        risk_weights, risk_bias = self._classifier or (np.zeros(self._band_count), 0.0)
        logit = bands @ _to_float32(risk_weights[:, None]) + _to_float32([risk_bias + model.centre @ risk_weights])
        trend_count = len(TREND_TIME_CONSTANTS_HITS)
        values = tf.concat([*[flux] * trend_count, residuals @ _to_float32(self._mounting_weights), logit], axis=1)
        decays = 1 - 1 / _to_float32([*TREND_TIME_CONSTANTS_HITS, *[window] * (self._average_count - trend_count)])
        sums, total_weights = sums * decays + values, total_weights * decays + 1
        mean_fluxes, coupling_db, under_readings, logit = tf.split(
            sums / total_weights, [trend_count, 1, -1, 1], axis=1
        )

        inputs = tf.concat([RESIDUAL_SCALE * residuals, summary, (flux - mean_fluxes) * correction.trend_scale], axis=1)
        encoded = apply_dense_layers([correction.network.encoder], inputs)
        lstm_output, lane_states = step_lanes(correction.network, encoded, lane_states)

        time_constant_hits = get_residual_time_constant(window)
        residual_sums = residual_sums * (1 - 1 / time_constant_hits) + residuals
        whitened = residual_sums @ _to_float32(self._filter.whitening / time_constant_hits)
        distance = tf.reduce_sum(whitened * whitened, axis=1, keepdims=True)
        under_reading = tf.nn.relu(tf.reduce_max(under_readings, axis=1, keepdims=True))
        state_parts = (posterior, residual_sums, sums, total_weights, *lane_states)
        return {
            "flux": flux + lstm_output * correction.scale_w_cm2,
            **({"chf_risk": tf.sigmoid(logit)} if self._classifier else {}),
            "diagnostics": tf.concat([distance, coupling_db, under_reading], axis=1)[0],
            "next_state": tf.concat([tf.reshape(part, (-1,)) for part in state_parts], axis=0),
        }

    def _update_posterior(self, posterior: Any, bands: Any) -> Any:
        """Return the filter's state, of shape (1, state), after one hit's centred `bands`. See `run_filter`."""
        weights, bias = map(_to_float32, self._filter.emission)
        kernel, end_correction = map(_to_float32, filtering.build_transition_kernel(self._filter.settings.diffusion))
        likelihood = tf.nn.softmax(bands @ weights @ _to_float32(GRID_BASIS.T) + bias) + filtering.LIKELIHOOD_FLOOR
        posterior = tf.reshape(posterior, (1, 1, GRID_SIZE, 3))
        prior = tf.nn.conv2d(posterior, kernel[None], 1, "SAME") + JUMP_PRIOR[:3] + posterior * end_correction
        joint = tf.reshape(prior * tf.reshape(likelihood, (1, 1, GRID_SIZE, 1)), (1, -1))
        return joint / tf.reduce_sum(joint, axis=1, keepdims=True)


def _to_float32(values: Any) -> Floats:
    return np.asarray(values, np.float32)
