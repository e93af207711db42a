"""The errors and the warning that fpsolve raises on purpose."""


class FpsolveError(Exception):
    """Base of every error raised on purpose. The message names the cause and the remedy."""


class InputError(FpsolveError, ValueError):
    """An argument that does not describe a valid problem."""


class ConvergenceError(FpsolveError):
    """An iteration or a time integration that did not reach an answer."""


class NoEquilibriumError(FpsolveError):
    """The problem has no equilibrium, or the flow does not tend to one."""


class AccuracyWarning(UserWarning):
    """The tolerance was out of reach. The error bars say what was reached."""
