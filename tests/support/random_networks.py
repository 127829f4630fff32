"""Inputs, a scaling and random weights for tests of the TFLite export."""

import numpy as np

from host.training.network import Scaling

INPUT_COUNT = 40
SCALING = Scaling(
    input_offset=np.full(INPUT_COUNT, 0.3, np.float32),
    input_scale=np.array([2], np.float32),
    flux_offset=90.0,
    flux_scale=50.0,
)
HIT_INPUTS = np.random.default_rng(0).normal(0, 2, (70, INPUT_COUNT)).astype(np.float32)


def randomise_weights(network):
    """Give `network` seeded random weights, and return it."""
    rng = np.random.default_rng(1)
    network.set_weights([rng.normal(0, 1.5 / len(array) ** 0.5, array.shape) for array in network.get_weights()])
    return network
