"""The error that an operator can mend."""


class StartupError(Exception):
    """The process cannot start. The message tells the operator why, so no traceback is shown."""
