"""Reads the weights of the published network from the HDF5 file that Keras 2 writes."""

from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from edge.errors import UserError

MAX_PARAMETERS = 200_000_000
# The array count of each layer that has weights: 2 for a dense layer, and 3 for an LSTM.
_ARRAYS_PER_LAYER = [2, 3, 3, 3, 2, 2, 2, 2]


def read_weights(path: Path) -> list[NDArray[np.float32]]:
    """Return the arrays of the weights file or full model file `path`, in layer order. No code in it is run."""
    if not path.is_file():
        raise UserError(f"There is no file {path}. Check the name.")
    try:
        with h5py.File(path, "r") as file:
            root = file.get("model_weights", file)
            # Layer names contain arbitrary counters, so layers are identified by their order in the file.
            groups = [root[name] for name in root.attrs["layer_names"]]
            layers = [
                datasets for group in groups if (datasets := [group[name] for name in group.attrs["weight_names"]])
            ]
            if [len(layer) for layer in layers] != _ARRAYS_PER_LAYER:
                raise UserError(
                    f"{path} has a different architecture. The published network has 1 dense layer, 3 LSTMs and "
                    "4 dense layers. Give its weights, or train with `hit2flux train`."
                )
            if sum(array.size for layer in layers for array in layer) > MAX_PARAMETERS:
                raise UserError(f"{path} exceeds the limit of {MAX_PARAMETERS:,} parameters. Give a smaller network.")
            arrays = [np.asarray(array, np.float32) for layer in layers for array in layer]
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise UserError(
            f"{path} is not a valid file of Keras 2 weights. Download it again, or write it with Keras 2's "
            "model.save_weights('name.h5')."
        ) from error
    if not all(np.isfinite(array).all() for array in arrays):
        raise UserError(f"{path} holds weights that are not finite numbers. Download it again.")
    return arrays
