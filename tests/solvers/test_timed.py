"""Formulas in t, run compiled. For a force −x + f(t) the mean obeys μ′ = −μ + f, and the variance v′ = 2D − 2v."""

import numpy as np
import pytest
from scipy.integrate import quad

import fpsolve as fp
from fpsolve.discrete.forcing import DrivenRegularity
from fpsolve.discrete.timetable import timetable_of
from fpsolve.solvers.timed import Changing
from fpsolve.space.grid import Grid


def timetable(problem, box):
    return timetable_of(DrivenRegularity(problem, problem.domain(), box, np.array([0.0, 0.7, 2.0])))


@pytest.mark.parametrize(
    ("text", "exact"),
    [
        ("(x - sin(t))^4/(2 + cos(t*x))", lambda x, t: (x - np.sin(t)) ** 4 / (2 + np.cos(t * x))),
        ("tanh(x - t) + atan(t*x) + (2 + x^2)^t", lambda x, t: np.tanh(x - t) + np.arctan(t * x) + (2 + x**2) ** t),
        ("sinh(t)*log(3 + x + t) + cosh(x*t)", lambda x, t: np.sinh(t) * np.log(3 + x + t) + np.cosh(x * t)),
        ("x*(min(t, 1) + 2*max(t, 1) + abs(t - 1))", lambda x, t: x * (min(t, 1) + 2 * max(t, 1) + abs(t - 1))),
        ("x*(t > 1)*sqrt(t - 1) + x^2*floor(2*t)", lambda x, t: x * np.sqrt(max(t - 1, 0)) + x**2 * np.floor(2 * t)),
    ],
)
def test_instructions_give_the_values_of_a_formula(text, exact):
    box = np.array([[-2.0, 2.0]])
    grid = Grid(box, [9], [0.0])
    formulas = timetable(fp.Problem(fp.Potential(text), diffusion=2), box).on(grid)
    for t in (0.6, 1.9):
        assert np.allclose(2 * formulas.at(t)[1], exact(grid.axes[0], t), rtol=1e-12)


def test_a_kink_is_compiled_only_if_it_stays_in_place():
    box = np.array([[-3.0, 3.0]])
    assert timetable(fp.Problem(fp.Potential("abs(x)*(2 + sin(t))")), box)
    assert not timetable(fp.Problem(fp.Potential("abs(x - t)")), box)


@pytest.mark.parametrize(("potential", "drift"), [("x^2/2 - x*sin(3*t)", None), ("x^2/2", "sin(3*t)")])
def test_a_force_and_a_diffusion_that_change_need_no_python(potential, drift, monkeypatch):
    monkeypatch.setattr(Changing, "rate", None)
    flow = fp.solve(fp.Problem(fp.Potential(potential), diffusion="1 + t", drift=drift), fp.Gaussian(1, 0.5), [2])
    mean = np.exp(-2) + quad(lambda s: np.exp(s - 2) * np.sin(3 * s), 0, 2)[0]
    variance = 0.5 * np.exp(-4) + quad(lambda s: 2 * (1 + s) * np.exp(2 * s - 4), 0, 2)[0]
    found = flow.expect(["x", "x^2"])
    assert (abs(found.value - [mean, mean**2 + variance]) <= found.error).all()
    assert found.error.max() < 1e-5


def test_a_value_that_only_a_limit_gives_is_left_to_python():
    flow = fp.solve(
        fp.Problem(fp.Potential("x^2/2 - x*sin(t - 1)/(t - 1)")), fp.Gaussian(0, 1), [1, 2], rtol=1e-3
    ).expect("x")
    exact = quad(lambda s: np.exp(s - 2) * np.sinc((s - 1) / np.pi), 0, 2)[0]
    assert abs(flow.value[1] - exact) <= flow.error[1] < 3e-3
