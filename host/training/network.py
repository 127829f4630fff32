"""The Keras network that every preset builds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from host.training.framework import keras


class Scaling(NamedTuple):
    """Layers receive (input - input_offset) / input_scale, and output (flux - flux_offset) / flux_scale."""

    input_offset: NDArray[np.float32]
    input_scale: NDArray[np.float32]
    flux_offset: float
    flux_scale: float

    def scale_inputs(self, features: Any) -> Any:
        """Return `features`, an array or a tensor, in the network's input scale."""
        return (features - self.input_offset) * (1 / self.input_scale)

    def scale_labels(self, flux: NDArray[np.float64]) -> NDArray[np.float32]:
        """Return `flux`, in W/cm², in the network's output scale."""
        return ((flux - self.flux_offset) / self.flux_scale).astype(np.float32)

    def unscale_flux(self, outputs: Any) -> Any:
        """Return the network's `outputs` in W/cm²."""
        return outputs * self.flux_scale + self.flux_offset


class FluxNetwork(keras.Model):
    """A dense encoder on each hit, then LSTMs over `window` hits from a zero state, then a head."""

    def __init__(
        self,
        input_count: int,
        window: int,
        encoder: keras.Layer,
        recurrent: Sequence[keras.Layer],
        head: Sequence[keras.Layer],
    ) -> None:
        super().__init__()
        self.input_count, self.window = input_count, window
        self.encoder, self.recurrent, self.head = encoder, list(recurrent), list(head)
        self(np.zeros((1, window, input_count), np.float32))

    def call(self, hits: Any, training: bool = False) -> Any:
        """Map `hits`, of shape (batch, hit, feature), to an output for each hit."""
        outputs = self.encoder(hits)
        for layer in (*self.recurrent, *self.head):
            outputs = layer(outputs, training=training)
        return outputs[..., 0]
