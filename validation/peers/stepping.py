"""Time integration for the peers: fixed implicit steps, and SciPy's adaptive methods."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.integrate import ode, odeint, solve_ivp

from validation.cases import Array
from validation.peers.discrete import Discrete

# (old mass, mass that sets the mean field, step) -> new mass
BackwardEuler = Callable[[Array, Array, float], Array]


def fixed_steps(grid: Discrete, steps: int, backward_euler: BackwardEuler, scheme: str) -> Array:
    """Return the log norms after `steps` steps per unit time of "euler", "cn" or "bdf2".

    Crank-Nicolson and BDF2 are each one backward Euler solve, with the mean field extrapolated.
    """
    mass = previous = np.exp(grid.log_start).ravel()
    dt, taken, masses = 1 / steps, 0, []
    for t in grid.case.times:
        goal = round(t * steps)
        if abs(goal - t * steps) > 1e-9:
            raise ValueError(f"t = {t} is not a whole number of steps")
        for step in range(taken, goal):
            if scheme == "euler":
                new = backward_euler(mass, mass, dt)
            elif step == 0:  # two half steps damp the stiff tails
                half = backward_euler(mass, mass, dt / 2)
                new = backward_euler(half, half, dt / 2)
            elif scheme == "cn":
                new = 2 * backward_euler(mass, 1.5 * mass - 0.5 * previous, dt / 2) - mass
            else:
                new = backward_euler((4 * mass - previous) / 3, 2 * mass - previous, 2 * dt / 3)
            previous, mass = mass, new
        taken = goal
        masses.append(mass)
    return grid.norms(masses)


def adaptive_steps(
    rate: Callable[[float, Array], Array],
    start: Array,
    times: tuple[float, ...],
    method: str,
    rtol: float,
    atol: Array,
    jacobian: Callable[[float, Array], Any] | None = None,
    band: int | None = None,
) -> Array:
    """Return the state at each time.

    "odeint" (LSODA) and "adams" (VODE, with no Jacobian) do without the Python loop of `solve_ivp`.
    """
    if method == "adams":
        solver = ode(rate).set_integrator("vode", rtol=rtol, atol=atol, nsteps=10**5).set_initial_value(start)
        return np.array([solver.integrate(t).copy() for t in times])
    if method == "odeint":
        options = {"Dfun": jacobian, "ml": band, "mu": band, "tfirst": True, "mxstep": 10**5}
        return odeint(rate, start, [0, *times], rtol=rtol, atol=atol, **options)[1:]
    options = {"jac": jacobian} if method in ("BDF", "Radau", "LSODA") else {}
    if method == "LSODA":
        options |= {"lband": band, "uband": band}
    solution = solve_ivp(rate, (0, times[-1]), start, method, times, rtol=rtol, atol=atol, **options)
    if not solution.success:
        raise RuntimeError(solution.message)
    return solution.y.T
