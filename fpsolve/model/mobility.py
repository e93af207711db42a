"""The size of a mobility at some points, and the power with which it vanishes at a wall."""

from collections.abc import Callable
from itertools import product

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.model.problem import Problem
from fpsolve.space.grid import SIDES, Domain, lengths

SHARES = (0.0, 0.11, 0.5, 0.83, 1.0)  # of each axis: those of the points that lie on a wall are looked at
NEAR = np.array([1e-5, 1e-7])  # of the box: the distances from a wall between which a power is read
WHOLE = 0.01  # a power this near to a whole number is one
REMOTE_POWER = 1.9  # from 2 on ∫dx/√A diverges at the wall; logarithmic factors come this near
AS_DIFFUSION = 'state the same equation by the diffusion AD with convention="fick", and the drift b − A∇U'
REMOTE = "the mobility vanishes so fast at a wall that mass never reaches it, and no grid resolves what happens there"


def varies(problem: Problem) -> bool:
    """Return whether there is a mobility that depends on position."""
    return problem.mobility is not None and problem.mobility.varies_in_space


@np.errstate(all="ignore")
def on_axes(problem: Problem, *x: Array) -> Array:
    """Return the diagonal of the mobility, in shape (axes, *points). Without one it is one."""
    values = np.ones((len(x), *np.broadcast(*x).shape))
    for k in range(len(x)):
        if problem.mobility and (f := problem.mobility.entry(k, k)):
            values[k] = f(*x)
    return values


@np.errstate(all="ignore")
def wall_powers(problem: Problem, domain: Domain, box: Array) -> Array:
    """Return the powers α of A ≈ distanceᵅ, for each entry, at some points of the walls and at their corners."""
    if not (varies(problem) and domain.has_walls):
        return np.zeros(1)
    return powers_at_walls(lambda *x: np.log(on_axes(problem, *x)), domain, box, corners=True)


@np.errstate(all="ignore")
def powers_at_walls(logs: Callable[..., Array], domain: Domain, box: Array, corners: bool) -> Array:
    """Return the same for any functions, whose logarithms are the rows of `logs`."""
    shares = np.array(list(product(SHARES, repeat=len(box))))
    is_wall = ~domain.is_free & ~np.array(domain.periods, dtype=bool)[:, None]
    inwards = 1.0 * ((shares == 0) & is_wall[:, 0]) - ((shares == 1) & is_wall[:, 1])
    walls = abs(inwards).sum(axis=1)
    points = (
        box[:, 0] + lengths(box) * (shares + NEAR[:, None, None] * inwards)[:, (walls == 1) | ((walls > 1) & corners)]
    )
    far, near = logs(*np.moveaxis(points, -1, 0)).swapaxes(0, 1)
    powers = np.nan_to_num((far - near) / np.log(NEAR[0] / NEAR[1]), nan=np.inf, posinf=np.inf).ravel()
    return np.asarray(np.where(abs(powers - powers.round()) < WHOLE, powers.round(), powers))


def require_mobile(problem: Problem, domain: Domain) -> None:
    """Refuse what grids do not solve together with a diagonal mobility."""
    if not (problem.mobility and problem.mobility.is_diagonal):
        return
    if not on_axes(problem, *domain.centre[:, None]).all() and not varies(problem):
        raise InputError("the mobility is zero on an axis, so the flow never reaches m∞; make it positive")
    box = domain.completed(domain.centre[:, None] + SIDES)
    if not problem.conserves_mass and (domain.free or wall_powers(problem, domain, box).any()):
        raise InputError(f"where mass is lost, a mobility must be positive and finite on a bounded box; {AS_DIFFUSION}")
    if (problem.drift or problem.feels_law) and problem.driven and wall_powers(problem, domain, box).any():
        raise InputError(f"with a drift, a mobility may not vanish or be infinite at a wall; {AS_DIFFUSION}")


def has_remote_wall(problem: Problem, domain: Domain, box: Array) -> bool:
    """Return whether a wall is infinitely far in the metric 1/A. It then acts as a free end does, unseen by grids."""
    return bool(wall_powers(problem, domain, box).max() > REMOTE_POWER)
