"""What walls do to a step: absorption on the way, reflection along the conormal, and singular walls."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from fpsolve.arrays import Array, Mask
from fpsolve.errors import InputError
from fpsolve.formula.functions import TRIAL_TIMES
from fpsolve.model.diffusion import trial_law
from fpsolve.model.problem import Problem
from fpsolve.particles.coefficients import Coefficients
from fpsolve.space.grid import SIDES, Domain, lengths, scattered
from fpsolve.terms.energy import form_of

DEPTHS = 1e-6, 1e-8  # of the box: the distances from a wall between which the power of the diffusion is read
LEAST_POWER = 0.01  # a smaller one is a slope
PLACES = 15  # along the wall, at which it is read
CLOSEST = 1e-30, 1e-11  # of the box, and of the wall's coordinate: particles keep this far from a singular wall
BOUNCES = 8  # along the conormal in a corner, after which a particle is mirrored
UNREACHED = 40.0  # a bridge whose chance to touch a wall is below e⁻⁴⁰ does not


class Wall(NamedTuple):
    """One end of an axis. At a distance s from it, the diffusion across it is in proportion to s^`power`."""

    axis: int
    place: float
    inward: float  # 1 or −1
    absorbs: bool
    reach: float  # half the length of the axis
    power: float = 0.0
    closest: float = 0.0  # that particles come to a singular wall

    @property
    def is_singular(self) -> bool:
        """Whether the diffusion across it vanishes or is unbounded, or the drift has a pole like 1/s."""
        return self.closest > 0

    def distance(self, x: Array) -> Array:
        return np.asarray(self.inward * (x[self.axis] - self.place))

    @property
    def exponent(self) -> float:
        """The q for which the diffusion of z = s^q is linear in z, or vanishes faster."""
        return max(2 - self.power, 1.0)

    def as_bessel(self, s: Array, drift: Array, variance: Array) -> tuple[Array, Array, Array]:
        """Return z = s^q, β and γ of dz = β dt + √(2γz) dW, by Itô's formula, from a and σ² along the axis."""
        q, a, ratio = self.exponent, self.inward * drift, variance / (2 * s)
        if q == 1:
            return s, a, ratio
        slope = q * s ** (q - 1)
        return s**q, slope * (a + (q - 1) * ratio), q * slope * ratio

    def bessel_step(
        self, s: Array, drift: Array, variance: Array, dt: float, normal: Array, rng: Generator
    ) -> tuple[Array, Mask]:
        """Return the distances after a step that is exact for constant β and γ, and which paths touched the wall.

        In units of γ dt/2, z is a squared Bessel process of dimension δ = 2β/γ. With G ~ Gamma(1 − δ/2), or 0 for
        δ ≥ 2, it touches zero at the share z/2G of the step, and starts afresh from there. If that share exceeds
        one, it ends at (√(z − 2G) + ξ)² + χ²(max(δ − 1, 1)).
        """
        z, beta, gamma = self.as_bessel(s, drift, variance)
        unit, half = gamma * dt / 2, beta / gamma
        is_noisy = np.isfinite(half + z / unit)
        half = np.where(is_noisy, half, 1.0)
        barrier = 2 * unit * rng.standard_gamma(np.maximum(1 - half, 0))
        end = np.square(np.sqrt(z - barrier) + np.sqrt(unit) * self.inward * normal)
        end += 2 * unit * rng.standard_gamma(np.maximum(half - 0.5, 0.5))
        hit = np.flatnonzero(touched := barrier > z)
        end[hit] = 2 * unit[hit] * (1 - z[hit] / barrier[hit]) * rng.standard_gamma(np.maximum(half[hit], 0))
        end = np.where(is_noisy, end, z + beta * dt)
        return np.maximum(end, 0) ** (1 / self.exponent), touched | (end < 0)

    def bridge(self, x: Array, end: Array, variance: Array, dt: float) -> Array:
        """Return the chance 1 − exp(−2s₀s₁/σ²dt) that a Brownian path from x to `end` does not touch the wall."""
        exponent = 2 * self.distance(x) * self.distance(end) / (variance * dt)
        near, chance = np.flatnonzero(~(exponent > UNREACHED)), np.ones(len(exponent))
        chance[near] = -np.expm1(-np.fmax(exponent[near], 0))
        return chance


@np.errstate(all="ignore")
def walls_of(problem: Problem, domain: Domain) -> list[Wall]:
    """Return the walls, with the powers that the diffusion has at them."""
    box, walls = domain.completed(domain.centre[:, None] + SIDES), []
    for axis, end in np.ndindex(domain.dimension, 2):
        if not (boundary := domain.boundaries[axis][end]).is_wall:
            continue
        place, length = float(box[axis, end]), float(lengths(box)[axis])
        wall = Wall(axis, place, 1.0 - 2 * end, boundary.absorbs, float(lengths(domain.walls)[axis]) / 2)
        powers, pole = _near(problem, domain, wall, box)
        if (np.delete(powers, axis) < -LEAST_POWER).any():
            raise InputError(
                f"particles need a diffusion that is bounded along the wall at {place:g} of axis {axis + 1}; use solve"
            )
        if abs(powers[axis]) > LEAST_POWER or abs(pole + 1) < LEAST_POWER:
            closest = max(CLOSEST[0] * length, CLOSEST[1] * abs(place))
            wall = wall._replace(power=round(float(powers[axis]), 3), closest=closest)
        walls.append(wall)
    return walls


def _near(problem: Problem, domain: Domain, wall: Wall, box: Array) -> tuple[Array, float]:
    """Return the powers of the distance that the diffusion along each axis, and b − ∇V across a wall, have at it."""
    x = box[:, :1] + lengths(box)[:, None] * scattered(len(box), PLACES + 1)[:, 1:]
    law = trial_law(domain)
    views = [problem.at(t).given(law) for t in (TRIAL_TIMES if problem.timed else [0.0])]

    def sizes(view: Problem, depth: float) -> Array:
        x[wall.axis] = wall.place + wall.inward * depth * lengths(box)[wall.axis]
        matrix, force = Coefficients(view).diffusion(x), view.drift[wall.axis](*x) if view.drift else np.zeros(PLACES)
        for weight, V in form_of(view.energy.terms()).potentials:
            force -= weight * V.gradient(*x)[wall.axis]
        return np.vstack([np.broadcast_to(matrix if matrix.ndim == 2 else matrix.diagonal().T, x.shape), abs(force)])

    far, near = (np.hstack([sizes(view, depth) for view in views]) for depth in DEPTHS)
    slopes = np.log(far / near) / np.log(DEPTHS[0] / DEPTHS[1])
    powers = np.array([np.median(known) if len(known := row[np.isfinite(row)]) else 0.0 for row in slopes])
    return powers[:-1], float(powers[-1])


def reflect_obliquely(x: Array, walls: list[Wall], box: Array, coefficients: Coefficients) -> None:
    """Mirror, in place, the points beyond a reflecting wall along its conormal Σn, as no flux through it demands.

    Σ is taken where that line meets the wall. At the start of the step it would leave a bias O(√dt).
    """
    for _ in range(BOUNCES):
        bounced = False
        for wall in walls:
            out = np.flatnonzero((depth := -wall.distance(x)) > 0)
            if wall.absorbs or wall.is_singular or not len(out):
                continue
            way, bounced = np.zeros((len(x), 1)), True
            for _ in range(2):  # from the foot of the normal, then from that of the conormal
                foot = np.clip(x[:, out] + wall.inward * depth[out] * way, box[:, :1], box[:, 1:])
                column = coefficients.diffusion(foot)[wall.axis]
                way = np.nan_to_num(column / column[wall.axis], posinf=0.0, neginf=0.0)
                way[wall.axis] = 1.0
            x[:, out] += 2 * wall.inward * depth[out] * way
        if not bounced:
            return
