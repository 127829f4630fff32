"""Verifies that TensorFlow imports, so that a command fails before it loads data."""

import os
import warnings
from importlib import import_module, metadata

from edge.errors import UserError
from edge.model.network import suppress_native_stderr


def require_tensorflow() -> None:
    """Import TensorFlow and Keras without logging. No device is initialized, so thread and GPU settings can change.

    Raises ModuleNotFoundError if either is absent, and UserError if either is installed but its import fails.
    """
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    for module_name in ("tensorflow", "keras"):
        try:
            with suppress_native_stderr(), warnings.catch_warnings(action="ignore"):
                import_module(module_name)
        except Exception as error:  # an incompatible dependency can raise any type
            if isinstance(error, ModuleNotFoundError) and error.name == module_name:
                raise
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            raise UserError(
                f"{module_name} is installed, but importing it with numpy {metadata.version('numpy')} failed: {cause}\n"
                "Install the tested versions. In the project's directory, with the Python in .python-version, run: "
                'pip install --force-reinstall --constraint constraints.txt ".[host]"'
            ) from error
