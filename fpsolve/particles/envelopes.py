"""Laws that are easy to draw from and lie close to a given density, as proposals for rejection."""

import itertools
from typing import Any, Protocol

import numpy as np
from numpy.random import Generator

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.model.laws import Law
from fpsolve.space.grid import Domain

FIRST_BOXES = {1: 8192, 2: 96, 3: 20}  # per axis
SLACK = {1: 1e-7, 2: 1e-5, 3: 1e-4}  # the share of the mass by which one box may be uncertain
MAX_BOXES = 400_000
TAIL = 1e-8  # the share of the mass that may be cut off
DEPTH = 40.0  # below the peak of log m₀, where the first boxes end
MARGIN = 0.1  # in u: it takes in a jump that the extent placed only roughly
FARTHEST = 200  # in u: the ends are doubled, and sinh overflows at 710
SCALES = np.logspace(-24, 0, 97)  # of the extent, four to a decade, among which the width of the peak is sought
MOST_HALVINGS, THINNEST = 60, 1e-14  # of a box on each axis, and its width in u: there its corners run out of digits
LARGEST_LOG = 50  # of a box's upper share of the mass, which need only be seen to be large
HIDDEN = 0.01  # the share of the proposals that is spread evenly, since mass may hide between the probes
INSIDE = 1e-9  # of a box: its outer probes stand this far in, clear of a jump on its face


class Envelope(Protocol):
    def propose(self, rng: Generator, count: int) -> tuple[Array, Array]:
        """Return points of shape (d, count), and the log of their density up to a constant."""


def envelope_of(law: Law, domain: Domain, rng: Generator) -> Envelope:
    """Return a proposal for the law cut to the domain."""
    return Boxes(law, domain) if domain.dimension in FIRST_BOXES else Student(law, domain, rng)


def walls(domain: Domain) -> Array:
    """Return the ends of each axis, infinite on a free one."""
    return domain.clip(np.tile([-np.inf, np.inf], (domain.dimension, 1)))


def log_density(law: Law, domain: Domain, x: Array) -> Array:
    """Return log m₀ at points of shape (d, ...). Poles, NaN and points outside the domain have no mass."""
    inside = np.array([np.clip(s, lo, hi) for s, (lo, hi) in zip(x, walls(domain), strict=True)])
    values = law.log_density(domain, *inside)
    return np.where(np.isfinite(values) & (inside == x).all(axis=0), values, -np.inf)


class Boxes:
    """A density that is constant on boxes in u, where x = mode + scale · sinh(u).

    The map turns tails that fall as a power into exponential ones. Boxes are halved where the density is
    uncertain, which resolves peaks, ridges, jumps and poles.
    """

    def __init__(self, law: Law, domain: Domain) -> None:
        self.law, self.domain = law, domain
        box, self.mode = law.extent(domain, DEPTH)
        self.scale = np.array([self._scale(axis, hi - lo) for axis, (lo, hi) in enumerate(box)])
        limits = np.arcsinh((walls(domain) - self.mode[:, None]) / self.scale[:, None])
        ends = np.arcsinh((box - self.mode[:, None]) / self.scale[:, None]) + [-MARGIN, MARGIN]
        while abs(ends).max() < FARTHEST:
            ends = np.clip(ends, limits[:, :1], limits[:, 1:])
            self._fit(ends)
            open_ends = (self._mass_on_faces(ends) > TAIL) & (ends != limits)
            if not open_ends.any():
                return
            ends = np.where(open_ends, 2 * ends, ends)
        raise InputError(f"the start {law!r} decays too slowly to draw from; give it a lighter tail")

    def propose(self, rng: Generator, count: int) -> tuple[Array, Array]:
        chosen = np.searchsorted(self.cumulative, rng.random(count) * self.cumulative[-1])
        u = self.corner[:, chosen] + self.width[:, chosen] * rng.random((len(self.mode), count))
        x, log_jacobian = self._map(u)
        return x, self.height[chosen] - log_jacobian

    def _map(self, u: Array) -> tuple[Array, Array]:
        """Return x, and log |dx/du| up to a constant."""
        return (self.mode + self.scale * np.sinh(u).T).T, np.log(np.cosh(u)).sum(axis=0)

    def _scale(self, axis: int, width: float) -> float:
        """Return the distance r from the mode, along an axis, at which r · m₀ is largest."""
        offsets = width * np.outer([-1, 1], SCALES).ravel()
        x = np.repeat(self.mode[:, None], offsets.size, axis=1)
        x[axis] += offsets
        return float(abs(offsets[np.argmax(log_density(self.law, self.domain, x) + np.log(abs(offsets)))]))

    def _fit(self, ends: Array) -> None:
        d = len(ends)
        side = (ends[:, 1:] - ends[:, :1]) / FIRST_BOXES[d]
        corner = ends[:, :1] + side * np.indices((FIRST_BOXES[d],) * d).reshape(d, -1)
        width = np.broadcast_to(side, corner.shape)
        upper, middle, lower, roughest = self._probe(corner, width)
        if middle.max() == -np.inf:
            raise InputError(f"the start {self.law!r} is too narrow to draw from; widen it, or use Dirac")
        floor = np.full(upper.size, -np.inf)  # what a box's ancestors saw, in case its own probes miss it
        for _ in range(MOST_HALVINGS * d):
            log_volume = np.log(width).sum(axis=0)
            log_share = log_volume - np.logaddexp.reduce(middle + log_volume)
            slack = np.exp(np.minimum(upper + log_share, LARGEST_LOG)) - np.exp(lower + log_share)
            split = (slack > SLACK[d]) & (width.min(axis=0) > THINNEST)
            if not split.any() or split.size + split.sum() > MAX_BOXES:
                break
            shift = np.where(np.arange(d)[:, None] == roughest[split], width[:, split] / 2, 0.0)
            corners = np.hstack([corner[:, split], corner[:, split] + shift])
            widths = np.tile(width[:, split] - shift, 2)
            floors = np.tile(np.maximum(floor[split], middle[split]) - 1, 2)
            old = (corner, width, floor, upper, middle, lower, roughest)
            new = (corners, widths, floors, *self._probe(corners, widths))
            corner, width, floor, upper, middle, lower, roughest = (
                np.concatenate([kept[..., ~split], added], axis=-1) for kept, added in zip(old, new, strict=True)
            )
        log_volume = np.log(width).sum(axis=0)
        log_mass = np.logaddexp.reduce(middle + log_volume)
        floor = np.maximum(floor, log_mass - np.log(np.ptp(ends, axis=1).prod() / HIDDEN))
        self.corner, self.width, self.height = corner, width, np.maximum(upper, floor)
        self.share = np.exp(middle + log_volume - log_mass)
        self.cumulative = np.cumsum(np.exp(self.height + log_volume - (self.height + log_volume).max()))

    def _probe(self, corner: Array, width: Array) -> tuple[Array, Array, Array, Any]:
        """Return each box's upper, mean and lower log density in u, and the axis where it varies most.

        They come from 3ᵈ probes. A parabola rises above its probes by at most 1/8 of their second
        difference; twice that is allowed for.
        """
        d, count = corner.shape
        lattice = np.array(list(itertools.product([INSIDE, 0.5, 1 - INSIDE], repeat=d))).T
        x, log_jacobian = self._map(corner[:, None] + width[:, None] * lattice[..., None])
        values = log_density(self.law, self.domain, x) + log_jacobian
        top, cube = values.max(axis=0), values.reshape((3,) * d + (count,))
        bulge, change = np.zeros(count), np.empty((d, count))
        for axis in range(d):
            left, centre, right = np.moveaxis(cube, axis, 0).reshape(3, -1, count)
            bulge += np.nan_to_num(2 * centre - left - right, posinf=0, neginf=0).max(axis=0).clip(0) / 4
            jumps = np.nan_to_num(abs(centre - left), posinf=2) + np.nan_to_num(abs(right - centre), posinf=2)
            change[axis] = jumps.mean(axis=0)
        mean = top + np.log(np.nan_to_num(np.exp(values - top)).mean(axis=0))
        return top + bulge, mean, values.min(axis=0), change.argmax(axis=0)

    def _mass_on_faces(self, ends: Array) -> Array:
        """Return the marginal density of u at each end of each axis."""
        first = self.corner < ends[:, :1] + self.width / 2
        last = self.corner + self.width > ends[:, 1:] - self.width / 2
        return np.column_stack([(face * self.share / self.width).sum(axis=1) for face in (first, last)])


class Student:
    """A multivariate Student law with the mean and shape of the density, for dimensions beyond a grid's.

    It is fitted by importance sampling, with weights wᵝ tempered so that enough points count.
    """

    FREEDOM = 3
    POINTS = 20_000
    LEAST_INSIDE, LEAST_EFFECTIVE = 200, 100  # points with any mass, and their effective number, for a covariance
    MOST_ROUNDS = 200  # of fitting, and of tempering; it only stops a fit that cannot succeed
    SETTLED = 5  # rounds that needed no tempering, after which the fit is taken

    def __init__(self, law: Law, domain: Domain, rng: Generator) -> None:
        hint = law.hint()
        box = domain.clip(domain.completed(domain.centre[:, None]) if hint is None else hint)
        self.mean, self.factor = box.mean(axis=1), np.diag(np.ptp(box, axis=1) / 4)
        self.factor += np.diag(self.factor.diagonal() == 0)
        settled = 0
        for _ in range(self.MOST_ROUNDS):
            x, log_proposal = self.propose(rng, self.POINTS)
            log_weights = log_density(law, domain, x) - log_proposal
            if np.isfinite(log_weights).sum() < self.LEAST_INSIDE:
                break
            for halvings in range(self.MOST_ROUNDS):
                weights = np.exp((log_weights - log_weights.max()) * 0.5**halvings)
                if weights.sum() ** 2 > np.square(weights).sum() * self.LEAST_EFFECTIVE:
                    break
            # The factor (ν + d)/(ν + distance²) of the EM fit keeps far points from taking over.
            weights *= np.exp(2 * log_proposal / (self.FREEDOM + len(x)))
            self.mean = np.average(x, axis=1, weights=weights)
            try:
                self.factor = np.linalg.cholesky(np.cov(x, aweights=weights))
            except np.linalg.LinAlgError:
                raise InputError(f"the start {law!r} is too thin in some direction to draw from; widen it") from None
            settled += halvings == 0
            if settled == self.SETTLED:
                return
        raise InputError(
            f"the start {law!r} could not be located in {domain.dimension} dimensions; "
            "check that it decays, and give a box around it"
        )

    def propose(self, rng: Generator, count: int) -> tuple[Array, Array]:
        d, freedom = len(self.mean), self.FREEDOM
        z = rng.standard_normal((d, count)) / np.sqrt(rng.chisquare(freedom, count) / freedom)
        log_proposal = -(freedom + d) / 2 * np.log1p(np.square(z).sum(axis=0) / freedom)
        return self.mean[:, None] + self.factor @ z, log_proposal
