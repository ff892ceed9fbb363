"""The exceptions that users see."""


class GrdpgError(Exception):
    """A failure whose message is meant for the user."""


class InputError(GrdpgError, ValueError):
    """The graph or an option cannot be used as given."""


class ConvergenceError(GrdpgError, RuntimeError):
    """The solver could not reach the accuracy that was asked for."""


class BackendError(GrdpgError, RuntimeError):
    """The backend that was asked for cannot run here."""


class OutOfMemoryError(GrdpgError, MemoryError):
    """The job does not fit in the device's memory."""
