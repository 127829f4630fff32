import numpy as np

from host.training import quantization
from host.training.dataset import Segment
from host.training.presets.paper_preset import build_paper_network
from host.training.tflite_export import export_tflite
from tests.support.random_networks import HIT_INPUTS, INPUT_COUNT, SCALING, randomise_weights

SEGMENTS = [Segment(run_index=0, time_s=np.arange(70.0), inputs=HIT_INPUTS, bands=HIT_INPUTS, labels=np.zeros(70))]


def make_network(width=0.012):
    return randomise_weights(build_paper_network(INPUT_COUNT, window=5, width=width))


def test_acceptable_loss_gives_int8_weights():
    exported = quantization.export_network(make_network(), SCALING, SEGMENTS)
    assert exported.weights == "int8" and exported.loss_w_cm2 > 0


def test_excessive_loss_gives_float32_weights(monkeypatch):
    monkeypatch.setattr(quantization, "MAX_LOSS_FRACTION", 1e-6)
    network = make_network()
    exported = quantization.export_network(network, SCALING, SEGMENTS)
    assert exported.weights == "float32" and exported.tflite == export_tflite(network, SCALING, int8=False)


def test_network_too_small_to_quantize_is_reported_as_float32():
    assert quantization.export_network(make_network(width=0.004), SCALING, SEGMENTS).weights == "float32"
