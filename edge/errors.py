"""The exception type that commands report without a traceback."""


class UserError(Exception):
    """An expected failure. Its message names the cause and the remedy."""
