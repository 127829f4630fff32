import random

import numpy as np

from host.training.framework import keras, seed_keras


def create_kernel(*, seed, interfering_draw_count):
    """Return a layer's initial kernel, created after other code has drawn from the global generator."""
    seed_keras(seed)
    for _ in range(interfering_draw_count):
        random.random()
    return keras.initializers.GlorotUniform()((3, 3)).numpy()


def test_initial_weights_are_independent_of_the_global_generator():
    expected = create_kernel(seed=1, interfering_draw_count=0)
    np.testing.assert_array_equal(create_kernel(seed=1, interfering_draw_count=5), expected)


def test_initial_weights_depend_on_the_seed():
    first, second = (create_kernel(seed=seed, interfering_draw_count=0) for seed in (1, 2))
    assert not np.array_equal(first, second)
