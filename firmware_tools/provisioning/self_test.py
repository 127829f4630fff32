"""Loads a small simulated model with the libraries of the Python that runs this module.

An interpreter can import without error and still fail to load a model, as tflite-runtime does under numpy 2.
"""

import sys
from pathlib import Path

import numpy as np

from edge.errors import UserError
from edge.model.file import load_model
from edge.model.network import INTERPRETER

if __name__ == "__main__":
    try:
        load_model(Path(__file__).with_name("self-test.model"))  # also compares the outputs with the stored ones
    except UserError as error:
        sys.exit(str(error))
    print(f"A test model gives its known outputs, with {INTERPRETER} and numpy {np.__version__}.")
