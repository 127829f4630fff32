"""Imports TensorFlow and Keras with their logging suppressed, and enables deterministic operations."""

import random
import warnings

from edge.model.network import suppress_native_stderr
from host.training.preflight import require_tensorflow

require_tensorflow()
with suppress_native_stderr(), warnings.catch_warnings(action="ignore"):
    import keras
    import tensorflow as tf
    from keras.src.random import seed_generator

    tf.get_logger().setLevel("ERROR")
    tf.config.experimental.enable_op_determinism()
    tf.config.list_logical_devices()

__all__ = ["keras", "seed_keras", "tf"]


def seed_keras(seed: int) -> None:
    """Seed Keras with `seed`, independently of other threads that use the `random` module."""
    keras.utils.set_random_seed(seed)
    # Layers draw their seeds from Python's global generator, which other threads, such as a Dask worker's, also use.
    # Keras has no public way to replace it. test_framework.py fails if this assignment has no effect.
    seed_generator.python_random = random.Random(seed)
