"""Exports a windowed network to TFLite as a pipeline of lanes, which gives its exact output in one step per hit.

Lane k holds the LSTM states of the window that began k hits ago. Each hit passes once through the encoder
and the first LSTM's input projection; all lanes then step as one batch; the head reads the oldest lane, which is
dropped; and a zero state enters as the newest. All state is passed in one vector, an ordinary input and output, so
the graph has no loop, no variable and only built-in operators.
"""

import contextlib
import io
from collections.abc import Callable, Sequence
from typing import Any

from edge.model.network import suppress_native_stderr
from host.training.framework import keras, tf
from host.training.network import FluxNetwork, Scaling

MIN_QUANTIZED_WEIGHTS = 1024  # the converter leaves a matrix with fewer weights in floating point
_LOW_MAGNITUDE_RATIO = 16


def export_tflite(network: FluxNetwork, scaling: Scaling, int8: bool) -> bytes:
    """Return `network` and its `scaling` as a TFLite flatbuffer.

    With `int8`, weight matrices are quantized; the state and the output stay in floating point.
    """
    state_sizes = get_lane_state_sizes(network)

    def run_step(features: Any, state: Any) -> dict[str, Any]:
        hit = _apply_encoder(network.encoder, tf.reshape(scaling.scale_inputs(features), (1, -1)), int8)
        output, state_parts = step_lanes(network, hit, tf.split(state, state_sizes) if state_sizes else [])
        next_state = tf.concat([tf.reshape(part, (-1,)) for part in state_parts], axis=0) if state_parts else -state
        return {"flux": scaling.unscale_flux(output), "next_state": next_state}

    return convert_step(run_step, network.input_count, max(sum(state_sizes), 1), int8)


def get_lane_state_sizes(network: FluxNetwork) -> list[int]:
    """Return the sizes of the hidden and cell states that each LSTM of `network` passes to the next hit."""
    return [(network.window - 1) * lstm.units for lstm in _get_lstms(network) for _ in "hc" if network.window > 1]


def step_lanes(network: FluxNetwork, encoded_hit: Any, states: Sequence[Any]) -> tuple[Any, list[Any]]:
    """Return the output of `network` for the window that `encoded_hit` completes, and the next `states`."""
    previous_states, next_states, lanes = iter(states), [], encoded_hit
    for lstm in _get_lstms(network):
        kernel, recurrent_kernel, bias = _get_constant_weights(lstm)
        gates, cell_states = tf.matmul(lanes, kernel) + bias, 0.0
        if states:
            hidden_states, cell_states = (
                tf.pad(tf.reshape(next(previous_states), (-1, lstm.units)), [[1, 0], [0, 0]]) for _ in "hc"
            )
            gates = tf.matmul(hidden_states, recurrent_kernel) + gates
        input_gate, forget_gate, candidate, output_gate = tf.split(gates, 4, axis=1)
        cell_states = tf.sigmoid(forget_gate) * cell_states + tf.sigmoid(input_gate) * tf.tanh(candidate)
        lanes = tf.sigmoid(output_gate) * tf.tanh(cell_states)
        next_states += [lanes[:-1], cell_states[:-1]] if states else []
    return apply_dense_layers(network.head, lanes[-1:]), next_states


def convert_step(
    run_step: Callable[[Any, Any], dict[str, Any]], input_count: int, state_size: int, int8: bool
) -> bytes:
    """Return the TFLite flatbuffer of `run_step`, which maps vectors of features and state to named outputs."""
    module = tf.Module()
    function = tf.function(run_step, autograph=False).get_concrete_function(
        tf.TensorSpec([input_count], name="features"), tf.TensorSpec([state_size], name="state")
    )
    with suppress_native_stderr(), contextlib.redirect_stdout(io.StringIO()):
        converter = tf.lite.TFLiteConverter.from_concrete_functions([function], module)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
        if int8:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            # Per-channel scales need FULLY_CONNECTED version 12, which tflite-runtime 2.14 rejects. The converter has
            # no public option for this. test_tflite_export.py fails if this attribute has no effect.
            converter._experimental_disable_per_channel_quantization_for_dense_layers = True
        return bytes(converter.convert())


def _apply_encoder(layer: keras.Layer, hit: Any, int8: bool) -> Any:
    """Apply the dense `layer` to `hit`, preserving low-magnitude bins under int8 quantization.

    Those bins carry much of the information on heat flux, and would round to zero beside the spectral peaks. The
    interpreter quantizes each row of a batch separately, so the low-magnitude part is passed as its own row.
    """
    kernel, bias = _get_constant_weights(layer)
    if not int8 or kernel.size < MIN_QUANTIZED_WEIGHTS:
        return apply_dense_layers([layer], hit)
    low_magnitudes = tf.minimum(hit, tf.reduce_max(hit) / _LOW_MAGNITUDE_RATIO)
    parts = tf.matmul(tf.concat([low_magnitudes, hit - low_magnitudes], axis=0), kernel)
    return layer.activation(parts[:1] + parts[1:] + bias)


def apply_dense_layers(layers: list[keras.Layer], values: Any) -> Any:
    """Apply the dense layers in `layers` to `values`. Dropout layers are the identity at inference."""
    for layer in layers:
        if isinstance(layer, keras.layers.Dense):
            kernel, bias = _get_constant_weights(layer)
            values = layer.activation(tf.matmul(values, kernel) + bias)
    return values


def _get_lstms(network: FluxNetwork) -> list[keras.Layer]:
    return [layer for layer in network.recurrent if isinstance(layer, keras.layers.LSTM)]


def _get_constant_weights(layer: keras.Layer) -> list[Any]:
    with tf.init_scope():
        return list(layer.get_weights())
