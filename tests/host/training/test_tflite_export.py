import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from edge.model.file import load_model
from edge.model.network import Network
from host.training.presets.paper_preset import build_paper_network
from host.training.tflite_export import export_tflite
from tests.support.random_networks import HIT_INPUTS, INPUT_COUNT, SCALING, randomise_weights


def assert_export_equals_keras(network):
    """Compare the float export with Keras, which is given one window for each prediction."""
    end_indices = np.arange(network.window, len(HIT_INPUTS) + 1, 9)
    sequences = (HIT_INPUTS[None, end - network.window : end] for end in end_indices)
    expected = np.array([SCALING.unscale_flux(network(SCALING.scale_inputs(hits)))[0, -1] for hits in sequences])
    predicted = Network(export_tflite(network, SCALING, int8=False)).run(HIT_INPUTS)
    assert np.ptp(expected) > 1
    np.testing.assert_allclose(predicted[end_indices - 1], expected, atol=1e-4 * np.ptp(expected), rtol=0)


def parse_graph(tflite):
    return schema.ModelT.InitFromPackedBuf(tflite, 0)


def get_int8_tensors(graph):
    (subgraph,) = graph.subgraphs
    return [tensor for tensor in subgraph.tensors if tensor.type == schema.TensorType.INT8]


@pytest.mark.parametrize("window", [5, 1])
def test_float_paper_export_equals_keras_on_each_window(window):
    network = randomise_weights(build_paper_network(INPUT_COUNT, window, width=0.01))
    assert_export_equals_keras(network)


def test_int8_weights_have_one_scale_per_tensor(model_path):
    """Fails if the converter ignores the private attribute that disables per-channel quantization."""
    tensors = get_int8_tensors(parse_graph(load_model(model_path).tflite))
    assert {len(tensor.quantization.scale) for tensor in tensors} == {1}


def test_default_model_has_mostly_int8_weights(model_path):
    model = load_model(model_path)
    int8_count = sum(np.prod(tensor.shape) for tensor in get_int8_tensors(parse_graph(model.tflite)))
    assert model.manifest.weights == "int8" and int8_count > 0.8 * model.manifest.parameters


def test_default_model_has_no_variables_and_only_builtin_operators_below_version_12(model_path):
    graph = parse_graph(load_model(model_path).tflite)
    assert not any(tensor.isVariable for tensor in graph.subgraphs[0].tensors)
    assert [code for code in graph.operatorCodes if code.customCode or code.version >= 12] == []
