"""`well1d` by scipy_ivp to 1e-6, as a user's own script would do it: with NumPy functions, and without SymPy."""

import numpy as np

from validation.cases import Array, Case
from validation.peers.settings import tuned_settings
from validation.peers.with_scipy import scipy_ivp


def solve_well(diffusion: float = 1.0) -> Array:
    case = Case(
        potential=lambda x: x**4 / 4 - x**2 / 2,
        interaction=lambda x: 2 * np.exp(-(x**2) / 2),
        start=("Gibbs", lambda x: x**4 / 4 - x**2 / 2 - 1.5 * x),
        times=(0.5, 1, 2),
        p=(-2, 0, 2, 4),
        diffusion=diffusion,
        box=((-5, 5),),
    )
    return scipy_ivp(case, **tuned_settings("well1d", "scipy_ivp")[1e-6].options)
