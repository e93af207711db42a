"""N particles on a line as one point of ℝᴺ: the linear problem (2.12) of Chen, Ren and Wang, and its start."""

from contextlib import suppress
from functools import partial

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.model.laws import Dirac, Gaussian, Gibbs, Law, Uniform
from fpsolve.model.problem import Problem
from fpsolve.space.extent import Extent
from fpsolve.space.grid import Domain
from fpsolve.terms.energy import Energy, Sum
from fpsolve.terms.potential import Potential
from fpsolve.terms.texts import NoFormulaError, summed_text


def joint_problem(problem: Problem, line: Domain, count: int) -> Problem:
    """Return the problem in `count` dimensions whose potential is N·F(μₓ), with μₓ = Σ δ_xᵢ / N."""
    terms = [(weight, _joint_potential(term, line, count)) for weight, term in problem.energy.terms()]
    return Problem(
        Sum(terms),
        problem.box if problem.box is None else problem.box[0],
        problem.diffusion,
        line.names * count,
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
        with suppress(NoFormulaError, InputError):
            return Gibbs(summed_text(law.function, "xyz"[:count]))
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
    with suppress(NoFormulaError, InputError):  # a formula can outgrow the limits of the grammar
        return Potential(term.n_particle_formula("xyz"[:count], line.periods[0]))
    return Potential(partial(term.n_particle_values, line.periods[0]))
