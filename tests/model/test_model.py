"""Energies, laws and problems against closed forms, and the refusal of bad input."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import fpsolve as fp
from fpsolve.space.grid import Grid, Measure

WEIGHTS = np.array([0.2, 0.3, 0.5])
PAIRS = Measure((np.array([-1.0, 0.5, 2.0]), np.array([0.3, -0.7, 1.0])), WEIGHTS, (0.0, 0.0))
LINE = Measure(PAIRS.points[:1], WEIGHTS, (0.0,))
MEAN, SQUARE = 0.95, 2.275  # of LINE
X = np.linspace(-2, 2, 9)
SPRING, START = fp.Problem(fp.Potential("x^2/2")), fp.Gaussian(1, 1)


class MeanSquared(fp.Energy):
    def value(self, m):
        return m.expect("x") ** 2 / 2

    def potential(self, m, *x):
        return m.expect("x") * x[0]


@pytest.mark.parametrize(
    ("energy", "value", "potential", "gradient"),
    [
        (fp.Potential("a*x^2", a=3), 3 * SQUARE, 3 * X**2, 6 * X),
        (fp.Potential(lambda x: x**2), SQUARE, X**2, 2 * X),
        (fp.Interaction("x^2 + x^3"), SQUARE - MEAN**2, X**2 - 2 * MEAN * X + SQUARE, 2 * (X - MEAN)),
        (fp.Moments(["x", "x^2"], "u1*u2"), MEAN * SQUARE, SQUARE * X + MEAN * X**2, SQUARE + 2 * MEAN * X),
        (MeanSquared(), MEAN**2 / 2, MEAN * X, MEAN),
        (2 * MeanSquared() - fp.Potential("x") * 3, MEAN**2 - 3 * MEAN, (2 * MEAN - 3) * X, 2 * MEAN - 3),
        (sum([fp.Potential("x"), -fp.Potential("x^2")]), MEAN - SQUARE, X - X**2, 1 - 2 * X),
    ],
)
def test_energies_match_their_formulas(energy, value, potential, gradient):
    assert energy.value(LINE) == pytest.approx(value)
    np.testing.assert_allclose(energy.potential(LINE, X), potential, atol=1e-12)
    np.testing.assert_allclose(energy.gradient(LINE, X)[0], gradient, atol=1e-7)


@pytest.mark.parametrize(
    "energy",
    [
        fp.Potential("sin(x)*y"),
        fp.Interaction("exp(-r^2) + x*y + x"),
        fp.Moments(["x*y", "cos(y)"], "exp(u1)*u2"),
    ],
)
def test_the_potential_and_the_force_are_derivatives_of_the_value(energy):
    def slope(shift, gain):
        ends = [Measure(tuple(PAIRS.points + h * shift), WEIGHTS + h * gain, (0, 0)) for h in (1e-6, -1e-6)]
        return (energy.value(ends[0]) - energy.value(ends[1])) / 2e-6

    shift, gain = np.array([[1, -2, 0.5], [0.3, 1, -1]]), np.array([1, -3, 2])
    assert slope(0 * shift, gain) == pytest.approx(gain @ energy.potential(PAIRS, *PAIRS.points))
    assert slope(shift, 0) == pytest.approx(np.sum(WEIGHTS * shift * energy.gradient(PAIRS, *PAIRS.points)))


def test_an_interaction_on_a_circle_takes_the_nearest_image():
    point = Measure((np.array([0.9]),), np.ones(1), (1.0,))
    assert fp.Interaction("x^2").potential(point, np.array([0.1])) == pytest.approx(0.04)


def test_a_users_energy_drives_the_grid():
    flow = fp.solve(fp.Problem(SPRING.energy + MeanSquared()), START, [0.5], rtol=1e-4)
    assert flow.expect("x").value == pytest.approx(np.exp(-1), rel=1e-4)


@pytest.mark.parametrize(
    ("law", "exact"),
    [
        (fp.Gaussian(1, 4), stats.norm(1, 2)),
        (fp.Gibbs("a*abs(x)", a=2), stats.laplace(0, 0.5)),
        (fp.Density("1/(1+x^2)"), stats.cauchy()),
        (fp.Density("exp(-500*x^2)"), stats.norm(0, 1000**-0.5)),  # the density itself underflows
        (fp.Uniform((-1.2, 0.7)), stats.uniform(-1.2, 1.9)),
        (fp.Gaussian([1, 0], [[2, 1], [1, 3]]), stats.multivariate_normal([1, 0], [[2, 1], [1, 3]])),
    ],
)
def test_laws_have_their_log_densities(law, exact):
    d = getattr(exact, "dim", 1)
    domain, points = fp.Problem(fp.Potential(0), dimension=d).domain(law), [X, X**2][:d]
    ours, theirs = law.log_density(domain, *points), exact.logpdf(np.column_stack(points)).ravel()
    np.testing.assert_allclose(ours - ours[4], theirs - theirs[4], atol=1e-12)


def test_a_gaussian_wraps_around_a_circle():
    domain = fp.Problem(fp.Potential(0), (-2, 2), boundary="periodic").domain()
    images = stats.norm.pdf(X[:, None] + 4 * np.arange(-9, 10), 7, 1.5).sum(axis=1)
    assert np.ptp(fp.Gaussian(7, 2.25).log_density(domain, X) - np.log(images)) < 1e-12


@pytest.mark.parametrize(("centre", "width"), [(0, 1), (1000, 1e-3), (-3e-9, 1e-9), (0, 1e9)])
def test_a_law_is_found_at_any_scale(centre, width):
    law = fp.Gibbs("((x - c)/w)^2/2", c=centre, w=width)
    box = law.extent(SPRING.domain(law), 8.0).box
    np.testing.assert_allclose((box - centre) / width, [[-4, 4]], rtol=0.01)


@pytest.mark.parametrize(
    ("potential", "settings", "law", "dimension"),
    [
        ("x^2", {}, None, 1),
        ("x^2 + z^2", {}, None, 3),
        ("r^2", {}, fp.Gaussian([0, 0], 1), 2),
        ("r^2", {"box": [(0, 1)] * 3}, None, 3),
        ("r^2", {"box": (0, 1), "boundary": ["free", "reflect"]}, None, 2),
        ("r^2", {"dimension": 5}, fp.Uniform((0, 1)), 5),
        (lambda x, y: x * y, {}, None, 2),
    ],
)
def test_the_dimension_is_inferred(potential, settings, law, dimension):
    assert fp.Problem(fp.Potential(potential), **settings).domain(law).dimension == dimension


def test_a_grid_has_its_cell_centres():
    grid = Grid(np.array([[0.0, 1.0], [-3.0, 3.0]]), (2, 3), (0, 0))
    assert [axis.tolist() for axis in grid] == [[0.25, 0.75], [-2, 0, 2]]
    assert grid.cell_volume == 1


def assert_refused(call, message):
    with pytest.raises(fp.FpsolveError, match=message) as caught:
        call()
    assert "\n" not in str(caught.value)


BAD_PARTS = {
    "unknown symbol": (lambda: fp.Potential("alpha*x^2"), "alpha"),
    "unknown function": (lambda: fp.Interaction("wiggle(x)"), "wiggle"),
    "bad symbol": (lambda: fp.Gibbs("x $ 2"), r"\$"),
    "unknown moment": (lambda: fp.Moments("x", "u2"), "u2"),
    "no features": (lambda: fp.Moments([], "1"), "at least one"),
    "infinite constant": (lambda: fp.Potential("a*x", a=np.inf), "finite"),
    "infinite factor": (lambda: np.inf * SPRING.energy, "finite"),
    "NaN mean": (lambda: fp.Gaussian(np.nan, 1), "mean must be finite"),
    "NaN point": (lambda: fp.Dirac(np.nan), "point must be finite"),
    "negative variance": (lambda: fp.Gaussian(0, -1), "variance must be positive"),
    "no variance": (lambda: fp.Gaussian(0, 0), "use Dirac"),
    "indefinite variance": (lambda: fp.Gaussian([0, 0], [[1, 2], [2, 1]]), "variance must be positive"),
    "lopsided variance": (lambda: fp.Gaussian([0, 0], [[1, 0.5], [0, 1]]), "symmetric"),
    "variance of another size": (lambda: fp.Gaussian([0, 0], np.eye(3)), "disagree"),
    "empty box": (lambda: fp.Uniform((1, 1)), "lo < hi"),
    "no energy": (lambda: fp.Problem("x^2"), "must be an Energy"),
}


@pytest.mark.parametrize(("call", "message"), BAD_PARTS.values(), ids=BAD_PARTS)
def test_a_bad_part_is_refused(call, message):
    assert_refused(call, message)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"diffusion": -1}, "diffusion must be one positive"),
        ({"diffusion": 0}, "diffusion must be one positive"),
        ({"diffusion": np.nan}, "diffusion must be finite"),
        ({"box": (0, np.inf)}, "half-line.*needs a wall"),
        ({"box": (1, 0)}, "lo < hi"),
        ({"box": [(0, 1), (0,)]}, "box must be"),
        ({"box": [(0, 1)]}, "dimensions disagree"),
        ({"box": [(0, 1)] * 2, "boundary": ["free"] * 3}, "dimensions disagree"),
        ({"dimension": 1}, "dimensions disagree"),
        ({"dimension": 2.5}, "whole number"),
        ({"boundary": "sticky"}, "one of"),
        ({"boundary": "reflect"}, "needs a box"),
        ({"box": (0, 1), "boundary": "periodic"}, "not periodic.*drift"),
    ],
)
def test_a_bad_problem_is_refused(settings, message):
    assert_refused(lambda: fp.Problem(fp.Potential("x^2 + y^2"), **settings), message)


def walled(energy):
    return fp.Problem(energy, (-1, 1), boundary="reflect")


SOLVERS = {
    "solve": lambda problem=SPRING, start=START, **rest: fp.solve(problem, start, [1], **rest),
    "equilibrium": lambda problem=SPRING, start=START, **rest: fp.equilibrium(problem, start, **rest),
}
BAD_SOLVES = {
    "no problem": ({"problem": SPRING.energy}, "must be a Problem"),
    "no law": ({"start": "x^2"}, "the start must be"),
    "NaN potential": ({"problem": walled(fp.Potential("sqrt(x)"))}, "finite"),
    "NaN potential, free": ({"problem": fp.Problem(fp.Potential("x^2 + sqrt(x)"))}, "finite"),
    "NaN callable": ({"problem": walled(fp.Potential(lambda x: x * np.nan))}, "finite"),
    "NaN callable, free": ({"problem": fp.Problem(fp.Potential(lambda x: x * np.nan))}, "finite"),
    "NaN start": ({"start": fp.Gibbs("x^2 + sqrt(x)")}, "start .* is not finite"),
    "NaN interaction": ({"problem": walled(fp.Interaction("sqrt(x - 1)"))}, "finite"),
    "NaN feature": ({"problem": walled(fp.Moments("log(x)", "u1^2"))}, "finite"),
    "NaN outer function": ({"problem": walled(fp.Moments("x", "sqrt(u1 - 5)"))}, "finite"),
    "negative start": ({"start": fp.Density("x*exp(-x^2)")}, "start"),
    "endless start": ({"start": fp.Gibbs("-x^2")}, "decays"),
    "invalid scipy law": ({"start": stats.norm(0, -1)}, "invalid parameters"),
    "start outside": ({"problem": walled(SPRING.energy), "start": fp.Dirac(3)}, "outside"),
    "start of two axes": ({"start": fp.Gaussian([0, 0], 1)}, "dimensions disagree"),
    "start of one axis": ({"problem": fp.Problem(fp.Potential("x^2 + y^2"))}, "dimensions disagree"),
    "no dimension": ({"problem": fp.Problem(fp.Potential("r^2")), "start": fp.Gibbs("r^2")}, "dimension=d"),
    "four axes": ({"problem": fp.Problem(fp.Potential("r^2")), "start": fp.Dirac([0] * 4)}, "use sample"),
    "negative rtol": ({"rtol": -1}, "rtol"),
    "cells for two axes": ({"cells": (8, 8)}, "cells"),
    "huge grid": ({"cells": 10**10}, "too large for memory"),
    "huge grid in a box": ({"problem": walled(SPRING.energy), "cells": 1e30}, "too large for memory"),
}


@pytest.mark.parametrize("solver", SOLVERS.values(), ids=SOLVERS)
@pytest.mark.parametrize(("settings", "message"), BAD_SOLVES.values(), ids=BAD_SOLVES)
def test_both_solvers_refuse(solver, settings, message):
    assert_refused(lambda: solver(**settings), message)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"times": [-1, 1]}, "must not be negative"),
        ({"times": [1, np.inf]}, "times must be finite"),
        ({"times": [2, 1]}, "must increase"),
        ({"times": []}, "at least one"),
        ({"p": np.nan}, "p must be finite"),
        ({"dt": -0.1}, "dt must be one positive"),
        ({"method": "leapfrog"}, "method"),
    ],
)
def test_solve_refuses(settings, message):
    assert_refused(lambda: fp.solve(**{"problem": SPRING, "initial": START, "times": [1]} | settings), message)


def test_a_grid_remembers_formulas_but_not_masses():
    grid = Grid(np.array([[0.0, 2.0]]), [2], [0.0])
    for share in (0.25, 1.0):
        m, powers = grid.measure(np.array([1 - share, share])), range(20)
        assert [m.expect(f"x^{n}") for n in powers] == pytest.approx(
            [(1 - share) / 2**n + share * 1.5**n for n in powers]
        )
    assert replace(m, points=(np.array([5.0, 7.0]),)).expect("x^1") == 7
