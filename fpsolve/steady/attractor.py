"""The search for the steady state that a flow ends in. It is the same for every dynamics."""

import math
from typing import Protocol, TypeVar

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.reference import Reference
from fpsolve.errors import NoEquilibriumError
from fpsolve.kernels.vectors import weighted_dot
from fpsolve.schemes.march import Stepping

LOOSE = Stepping(1e-2, 3)
BASIN = 0.15  # in units of the stability margin: a flow this near a stable equilibrium ends in it
DISTINCT = 0.02  # a total variation distance between two limits that the error of a grid does not explain
UNSETTLED = "the flow does not settle in an equilibrium within the work limit"
ON_THE_EDGE = "the start lies too near the edge between two basins to tell which equilibrium the flow ends in"

R = TypeVar("R", bound=Reference)


class Dynamics(Protocol[R]):
    """What the search asks of one flow, which has got to m = m_ref e^φ. It may raise a `NoEquilibriumError`."""

    def step(self, reference: R, phi: Array) -> Array:
        """Return φ at a later time, or raise if the flow has had long enough."""

    def nearby(self, reference: R, phi: Array) -> R | None:
        """Return a steady state that an iteration reaches from m, if it is worth looking and there is one."""

    def limit(self, reference: R, phi: Array) -> R | None:
        """Return the limit, if it is plain by now: as a rule the reference, once that attracts m."""


def attractor(dynamics: Dynamics[R], reference: R, phi: Array) -> R:
    """Step on from m = m_ref e^φ until it is plain which steady state is the limit.

    Each steady state that is twice as near as the reference takes its place.
    """
    renewed = False
    while (limit := dynamics.limit(reference, phi)) is None:
        near = None if renewed else dynamics.nearby(reference, phi)
        if near is not None and _is_nearer(near, reference, phi):
            reference, phi, renewed = near, phi + reference.log_mass - near.log_mass, True
        else:
            phi, renewed = dynamics.step(reference, phi), False
    return limit


def same_limit(one: R, other: R, within: float = DISTINCT) -> R:
    """Return the limit of two flows whose starts differ by no more than their errors, or raise if they part."""
    if one.distance(other) > within:
        raise NoEquilibriumError(ON_THE_EDGE)
    return one


def deviation(values: Array, mass: Array) -> float:
    """Return the standard deviation of some values under masses that add up to one."""
    centred = values - values.dot(mass)
    return math.sqrt(weighted_dot(mass, centred, centred))


def departure(reference: Reference, phi: Array, mass: Array) -> float:
    """Return the larger standard deviation of φ, under m or under m_ref."""
    return max(deviation(phi, mass), deviation(phi, reference.mass))


def diffusion_time(reference: Reference) -> float:
    """Return L²/D for the diagonal L of the box."""
    diffusion = np.median(reference.energy.regularity.diffusivities(reference.grid.box))
    return float(sum((hi - lo) ** 2 for lo, hi in reference.grid.box.tolist()) / diffusion)


def _is_nearer(near: Reference, reference: Reference, phi: Array) -> bool:
    if not reference.is_steady:
        return True
    species, log_mass = len(phi) // reference.grid.size, phi + reference.log_mass
    mass = np.exp(log_mass) / species
    size = max(deviation(phi, mass), deviation(phi, reference.mass / species))
    return deviation(log_mass - near.log_mass, mass) < size / 2
