"""The Raspberry Pi runtime, and the code that it shares with the host. It does not require TensorFlow."""

__version__ = "0.1.0"
