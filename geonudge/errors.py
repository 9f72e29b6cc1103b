"""The errors that geonudge raises on purpose."""


class GeonudgeError(Exception):
    """A failure whose message is complete for the user, with no need of a traceback."""


class InputError(GeonudgeError, ValueError):
    """Bad input. The message names the file, the value and the remedy."""


class ConvergenceError(GeonudgeError, RuntimeError):
    """A solver stopped short of its tolerance. The message gives the residual."""
