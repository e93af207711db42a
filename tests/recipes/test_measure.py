"""The measure of the recipe gets error bars and reasons, with no change to the package."""

import numpy as np
import pytest

import fpsolve as fp
from fpsolve.model.equation import Need
from tests.bars import assert_holds
from tests.recipes.measure import Hellinger

SPRING = fp.Problem(fp.Potential("x^2/2"))
TIMES = np.array([0, 0.5, 8])


def hellinger(mean, variance):
    """From N(0, 1), by the Bhattacharyya coefficient."""
    return -np.expm1(-(mean**2) / (4 * (1 + variance)) - np.log1p((variance - 1) ** 2 / (4 * variance)) / 4)


def test_on_a_gradient_flow_and_after_load(tmp_path):
    flow = fp.solve(SPRING, fp.Gaussian(1, 0.5), TIMES)
    truth = hellinger(np.exp(-TIMES), 1 - 0.5 * np.exp(-2 * TIMES))
    assert_holds(flow.measure(Hellinger), truth, 1e-6)
    flow.save(tmp_path / "flow.nc")
    assert_holds(fp.load(tmp_path / "flow.nc").measure(Hellinger), truth, 1e-6)


def test_on_a_driven_flow():
    flow = fp.solve(fp.Problem(None, drift=["-x - y", "x - y"]), fp.Gaussian([1, 0], 1), [0.5, 1], rtol=1e-3)
    assert_holds(flow.measure(Hellinger), hellinger(np.exp(-flow.times), 1), 1e-3)


def test_its_rule_settles_entries_without_a_grid():
    flow = fp.solve(SPRING, fp.Dirac(1), [0, 1], rtol=1e-4)
    assert_holds(flow.measure(Hellinger), [1, hellinger(np.exp(-1), 1 - np.exp(-2))], 1e-4)
    moving = fp.solve(fp.Problem(fp.Potential("(x - t)^2/2")), fp.Gaussian(0, 1), [1], rtol=1e-2)
    assert "depends on time" in moving.measure(Hellinger).reason


def test_it_is_refused_for_what_it_needs():
    class Needy(Hellinger):
        name, needs = "hellinger", (Need.FREE_ENERGY,)

    flow = fp.solve(fp.Problem(None, drift="1 - x"), fp.Gaussian(0, 1), [1], rtol=1e-2)
    with pytest.raises(fp.InputError, match="hellinger needs a free energy"):
        flow.measure(Needy)
    with pytest.raises(fp.InputError, match="subclass"):
        flow.measure("x")
