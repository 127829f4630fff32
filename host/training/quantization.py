"""Exports a network with int8 weights, unless the quantization loss exceeds `MAX_LOSS_FRACTION`."""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge.model.network import Network
from host.training.dataset import Segment
from host.training.network import FluxNetwork, Scaling
from host.training.tflite_export import MIN_QUANTIZED_WEIGHTS, export_tflite

logger = logging.getLogger(__name__)

MAX_LOSS_FRACTION = 0.01  # RMS difference from the float network, over the range of its outputs
MAX_HIT_PARAMETER_PRODUCT = 20_000 << 20  # 20,000 hits measure the loss well; a large network is given fewer


class ExportedNetwork(NamedTuple):
    """A TFLite flatbuffer, and the data type of its weights."""

    tflite: bytes
    weights: Literal["int8", "float32"]
    loss_w_cm2: float  # RMS difference between int8 and float, whichever was exported


def export_network(network: FluxNetwork, scaling: Scaling, segments: list[Segment]) -> ExportedNetwork:
    """Return `network` with int8 weights if their loss on `segments` is acceptable, and float32 otherwise."""
    export = partial(export_tflite, network, scaling)
    if all(np.prod(weight.shape) < MIN_QUANTIZED_WEIGHTS for weight in network.weights):
        return ExportedNetwork(export(False), "float32", 0.0)
    return export_quantized(export, segments, network.window, network.count_params())


def export_quantized(
    export: Callable[[bool], bytes], segments: list[Segment], window: int, parameter_count: int
) -> ExportedNetwork:
    """Return the flatbuffer `export(int8)`, with int8 weights if their loss on `segments` is acceptable."""
    float_tflite, int8_tflite = export(False), export(True)
    hits_per_segment = max(MAX_HIT_PARAMETER_PRODUCT // max(parameter_count, 1 << 20) // len(segments), 8 * window)
    sampled_segments = [segment[:hits_per_segment] for segment in segments]
    expected = predict_segments(float_tflite, sampled_segments, window)
    loss_w_cm2 = float(np.sqrt(np.mean((predict_segments(int8_tflite, sampled_segments, window) - expected) ** 2)))
    if loss_w_cm2 < MAX_LOSS_FRACTION * np.ptp(expected):
        return ExportedNetwork(int8_tflite, "int8", loss_w_cm2)
    return ExportedNetwork(float_tflite, "float32", loss_w_cm2)


def log_float32_fallback(exported: ExportedNetwork) -> None:
    """Log a notice if `exported` has float32 weights because of its quantization loss."""
    if exported.weights != "int8" and exported.loss_w_cm2:
        logger.info(
            f"int8 weights would change predictions by {exported.loss_w_cm2:.2f} W/cm² RMS, so they stay in float32."
        )


def predict_segments(tflite: bytes, segments: Iterable[Segment], window: int) -> NDArray[np.float64]:
    """Return the heat flux, in W/cm², that `tflite` predicts at each hit of `segments` that completes a `window`."""
    network = Network(tflite)
    return np.concatenate([network.run(segment.inputs)[window - 1 :] for segment in segments])
