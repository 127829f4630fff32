"""Runs a .tflite network, one hit at a time, with its recurrent state as an explicit input and output."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from numpy.typing import NDArray

# 32-bit Pi OS has only the interpreter's older name.
INTERPRETER = "ai_edge_litert" if find_spec("ai_edge_litert") else "tflite_runtime"


_redirect_lock = threading.Lock()
_saved_descriptors: list[int] = []  # one for each active redirection; the first is the original standard error


@contextmanager
def suppress_native_stderr() -> Iterator[None]:
    """Redirect file descriptor 2 to the null device, for native logging that cannot be disabled.

    This affects every thread. Blocks may nest or overlap across threads: the last to exit restores the descriptor.
    """
    with _redirect_lock, open(os.devnull, "wb") as null_device:
        sys.stderr.flush()
        _saved_descriptors.append(os.dup(2))
        os.dup2(null_device.fileno(), 2)
    try:
        yield
    finally:
        with _redirect_lock:
            descriptor = _saved_descriptors.pop()
            os.dup2(descriptor, 2)
            os.close(descriptor)


class Network:
    """The flatbuffer `tflite` as a map from (features, state) to (flux, state). The initial state is zeros."""

    def __init__(self, tflite: bytes) -> None:
        # The interpreter logs one XNNPACK line per process, and is over twice as slow without that delegate.
        # The line is suppressed only if there is no other thread whose output would be discarded with it.
        with suppress_native_stderr() if threading.active_count() == 1 else nullcontext():
            self._interpreter = import_module(f"{INTERPRETER}.interpreter").Interpreter(
                model_content=tflite, num_threads=1
            )
            self._interpreter.allocate_tensors()
        signature = self._interpreter.get_signature_runner()
        inputs, outputs = signature.get_input_details(), signature.get_output_details()
        del signature  # the interpreter will not run while a runner refers to it
        self._features_index, self._state_index = inputs["features"]["index"], inputs["state"]["index"]
        self._flux_index, self._next_state_index = outputs["flux"]["index"], outputs["next_state"]["index"]
        self._optional_indices = {name: outputs[name]["index"] for name in outputs.keys() & {"diagnostics", "chf_risk"}}
        self._initial_state = np.zeros(inputs["state"]["shape"], np.float32)
        self.reset()

    def reset(self) -> None:
        """Restore the initial state."""
        self._state = self._initial_state

    def step(self, features: NDArray[np.float32]) -> float:
        """Advance the state by one hit's `features`, and return the flux in W/cm²."""
        interpreter = self._interpreter
        interpreter.set_tensor(self._features_index, features)
        interpreter.set_tensor(self._state_index, self._state)
        interpreter.invoke()
        self._state = interpreter.get_tensor(self._next_state_index)
        return interpreter.get_tensor(self._flux_index).item()

    def get_diagnostics(self) -> list[float]:
        """Return the last step's squared distance, coupling in dB, and estimated under-reading in W/cm²."""
        return self._interpreter.get_tensor(self._optional_indices["diagnostics"]).tolist()

    def get_chf_risk(self) -> float:
        """Return the last step's `chf_risk` output, from 0 to 1."""
        return self._interpreter.get_tensor(self._optional_indices["chf_risk"]).item()

    def run(self, sequence: NDArray[np.float32]) -> NDArray[np.float64]:
        """Reset the state, and return the flux in W/cm² after each row of features in `sequence`."""
        self.reset()
        return np.array([self.step(features) for features in sequence])
