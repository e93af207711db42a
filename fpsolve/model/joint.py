"""N particles on a line as one point of ℝᴺ: the linear problem (2.12) of Chen, Ren and Wang, and its start."""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.formula.functions import Function
from fpsolve.formula.tokens import substituted
from fpsolve.model.laws import Dirac, Gaussian, Gibbs, Law, Uniform
from fpsolve.model.problem import Problem
from fpsolve.space.extent import Extent
from fpsolve.space.grid import Domain, Measure
from fpsolve.terms.energy import Energy, Interaction, Moments, Potential, Sum, nearest_image


class _NoFormulaError(Exception):
    """Some part is known only as a callable."""


def joint_problem(problem: Problem, line: Domain, count: int) -> Problem:
    """Return the problem in `count` dimensions whose potential is N·F(μₓ), with μₓ = Σ δ_xᵢ / N."""
    terms = [(weight, _joint_potential(term, line, count)) for weight, term in problem.energy.terms()]
    return Problem(
        Sum(terms),
        problem.box if problem.box is None else problem.box[0],
        problem.diffusion,
        line.names[0],
        dimension=count,
    )


def product_law(law: Law, line: Domain, count: int) -> Law:
    """Return the law of `count` independent draws, of the same kind where that tells the solver more."""
    if isinstance(law, Gaussian):
        return Gaussian(law.mean.repeat(count), law.covariance.item())
    if isinstance(law, Dirac):
        return Dirac(law.point.repeat(count))
    if isinstance(law, Uniform):
        return Uniform(law.box.repeat(count, axis=0))
    if isinstance(law, Gibbs):
        with suppress(_NoFormulaError, InputError):
            return Gibbs(_total(law.function, "xyz"[:count]))
    return Product(law, line, count)


class Product(Law):
    """The law of independent draws from one law on a line."""

    def __init__(self, law: Law, line: Domain, count: int) -> None:
        self.law, self.line, self.dimension, self.smooth = law, line, count, law.smooth

    def log_density(self, domain: Domain, *x: Array) -> Array:
        return np.asarray(sum(self.law.log_density(self.line, s) for s in x))

    def extent(self, domain: Domain, depth: float) -> Extent:
        one = self.law.extent(self.line, depth)
        return one._replace(box=one.box.repeat(domain.dimension, axis=0), mode=one.mode.repeat(domain.dimension))

    def __repr__(self) -> str:
        return f"{self.dimension} draws of {self.law!r}"


def _joint_potential(term: Energy, line: Domain, count: int) -> Potential:
    with suppress(_NoFormulaError, InputError):  # a formula can outgrow the limits of the grammar
        return Potential(_formula(term, "xyz"[:count], line.periods[0]))
    return Potential(partial(_values, term, line.periods[0]))


def _formula(term: Energy, axes: str, period: float) -> str:
    n = len(axes)
    if isinstance(term, Potential):
        return _total(term.function, axes)
    if isinstance(term, Interaction) and not period:
        return f"({_total(term.function, [f'{a}-{b}' if a != b else '0' for a in axes for b in axes])})/{2 * n}"
    if isinstance(term, Moments):
        means = {f"u{k + 1}": f"({_total(f, axes)})/{n}" for k, f in enumerate(term.functions)}
        return f"{n}*{_filled(term.outer, means)}"
    raise _NoFormulaError


def _total(f: Function, points: Sequence[str]) -> str:
    """Return the text of the sum of f over the points."""
    return " + ".join(_filled(f, {"x": x, "r": f"abs({x})"}) for x in points)


def _filled(f: Function, variables: dict[str, str]) -> str:
    """Return the text of f, with texts in place of its variables and numbers in place of its constants."""
    if callable(f.source):
        raise _NoFormulaError
    words = variables | {name: repr(value) for name, value in f.constants.items()}
    return f"({substituted(str(f.source), words)})"


def _values(term: Energy, period: float, *x: Array) -> Array:
    """Return N·F(μₓ) at each point. An energy of the user's own is asked one point at a time."""
    n = len(x)
    if isinstance(term, Potential):
        return np.asarray(sum(map(term.function, x)))
    if isinstance(term, Interaction):
        offsets = (nearest_image(a - b, period) for a, b in itertools.product(x, x))
        return np.asarray(sum(map(term.function, offsets)) / (2 * n))
    if isinstance(term, Moments):
        return n * term.outer(*(np.asarray(sum(map(f, x))) / n for f in term.functions))
    points, weights = np.stack(x, axis=-1), np.full(n, 1 / n)
    values = [term.value(Measure((point,), weights, (period,))) for point in points.reshape(-1, n)]
    return np.array([n * value for value in values]).reshape(points.shape[:-1])
