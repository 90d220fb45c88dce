"""The exceptions of the harness."""


class UsageError(Exception):
    """The user's input is invalid. A command prints the message with no traceback, and exits with status 2."""


class CorruptFileError(ValueError):
    """A stored file differs from what was written."""
