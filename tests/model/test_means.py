"""E[...] and PairForce, as a problem states them."""

import pickle

import numpy as np
import pytest

from fpsolve import InputError, PairForce, Potential, Problem
from fpsolve.formula.functions import Function
from fpsolve.inputs.builder import build
from fpsolve.inputs.description import describe
from fpsolve.space.grid import Measure

TWO_POINTS = Measure((np.array([1.0, 3.0]),), np.array([0.5, 0.5]), (0.0,))


@pytest.mark.parametrize("copied", [lambda p: p, lambda p: build(describe(p)), lambda p: pickle.loads(pickle.dumps(p))])
def test_means_freeze_at_a_law(copied):
    drift = 2 * PairForce("-sign(x)") + "E[t*x] - x" - "E[(x - E[x])^2]" + PairForce("a*x", a=3)
    problem = copied(Problem(None, drift=drift, diffusion="E[x^2]"))
    frozen, x = problem.at(2.0).given(TWO_POINTS), np.array([4.0])
    assert problem.driven
    assert frozen.drift[0](x) == pytest.approx(4 - 4 - 1)
    assert frozen.diffusion_tensor(x).item() == pytest.approx(5)
    assert sum(force.velocity(TWO_POINTS, x) for force in problem.pair_forces).item() == pytest.approx(-2 + 6)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Potential("E[x]*x"), "only in a drift"),
        (lambda: Problem(None, growth="E[x] - x"), "only in a drift"),
        (lambda: Problem(None, mobility="1 + E[x^2]"), "only in a drift"),
        (lambda: PairForce("E[x]*x"), "only in a drift"),
        (lambda: Problem(None, drift=Function("E[x]", {"E": 2}, of_law=True)), "ambiguous"),
        (lambda: Problem(None, drift="E[x - x"), "unclosed"),
        (lambda: Problem(None, drift="E[y] - x"), "dimensions disagree"),
        (lambda: Problem(None, drift=PairForce("1/x")), "not integrable"),
        (lambda: Problem(None, drift=PairForce(["x/r^3", "y/r^3"])), "not integrable"),
        (lambda: Problem(None, drift=PairForce(["x", "y"]) + "-x"), "dimensions disagree"),
    ],
)
def test_mistakes_are_named(make, cause):
    with pytest.raises(InputError, match=cause):
        make()
