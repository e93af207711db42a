"""P populations of N particles in d dimensions, run as one cloud of N points in P·d dimensions."""

from copy import copy
from functools import partial
from typing import Any

import numpy as np

from fpsolve.arrays import Array
from fpsolve.model.populations import Populations
from fpsolve.model.problem import Problem
from fpsolve.particles.draw import Draw, drawer
from fpsolve.particles.forces import Forces, subtract_gradients
from fpsolve.runtime.caching import cached_property
from fpsolve.space.grid import Domain, Measure, Points
from fpsolve.terms.energy import Energy


class SideBySide(Energy):
    """Gives block k of the coordinates the force of population k, from the blocks' own empirical measures."""

    def __init__(self, populations: Populations, domain: Domain) -> None:
        self.populations, self.periods = populations, domain.periods
        self.parts, self.t = [populations.split(k) for k in range(len(populations))], 0.0

    def at(self, t: float) -> Energy:
        self._forces  # noqa: B018 - made once, for all the copies
        frozen = copy(self)
        frozen.t = t
        return frozen

    def gradient(self, m: Measure, *x: Array) -> Points:
        clouds = np.array(x).reshape(len(self.parts), len(self.periods), -1)
        measures = self.populations.together([Measure(tuple(cloud), m.weights, self.periods) for cloud in clouds])
        force = np.array([forces(cloud, self.t) for forces, cloud in zip(self._forces, clouds, strict=True)])
        for rows, (_, shared), own in zip(force, self.parts, measures, strict=True):
            subtract_gradients(shared.at(self.t).terms(), own, rows)
        return tuple(-force.reshape(len(x), -1))

    def energies_side_by_side(self) -> tuple[Energy, ...]:
        return self.populations.energies

    @cached_property
    def _forces(self) -> list[Forces]:
        return [Forces(solitary, self.periods, False) for solitary, _ in self.parts]


def side_by_side(populations: Populations, initial: Any) -> tuple[Problem, Domain, Draw]:
    """Return the problem of the joint cloud, its domain, and the function that draws its start."""
    laws, count = populations.laws(initial), len(populations)
    domain = populations.domain(laws)
    joint = Domain(domain.boundaries * count, np.tile(domain.box, (count, 1)))
    box = None if populations.box is None else np.where(np.isnan(joint.box), joint.walls, joint.box)
    problem = Problem(SideBySide(populations, domain), box, populations.diffusion, joint.names)
    return problem, joint, partial(_draw_all, [drawer(law, domain) for law in laws])


def _draw_all(draws: list[Draw], rng: np.random.Generator, count: int) -> Array:
    return np.vstack([draw(rng, count) for draw in draws])
