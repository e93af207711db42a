"""Dynamics that reduce to a gradient flow are solved as one, and a refusal says what a measure needs."""

import numpy as np
import pytest

import fpsolve as fp
from tests.bars import assert_holds

ENERGY, START, TIMES = fp.Potential("x^2/2"), fp.Gaussian(1, 1), np.array([0.5, 1.0])


@pytest.mark.parametrize(
    "flow_of",
    [
        lambda: fp.solve(fp.Problem(ENERGY, drift="0"), START, TIMES),
        lambda: fp.solve(fp.Problem(ENERGY, drift="0*sin(x)"), START, TIMES),
        lambda: fp.solve(fp.Problem(ENERGY, drift=lambda x: np.zeros_like(x)), START, TIMES),
        lambda: fp.solve(fp.Populations([ENERGY]), START, TIMES)[0],
    ],
)
def test_a_zero_drift_and_a_lone_population_have_the_measures_of_the_gradient_flow(flow_of, tmp_path):
    flow, squares = flow_of(), np.exp(-2 * TIMES)  # of the mean
    assert_holds(flow.free_energy_gap(), squares / 2, 1e-5)
    assert_holds(flow.fisher(), squares, 1e-5)
    assert_holds(flow.equilibrium.spectrum(2), [1, 2], 1e-5)
    flow.save(tmp_path / "flow.nc")
    assert_holds(fp.load(tmp_path / "flow.nc").dissipation(), squares, 1e-5)


@pytest.mark.parametrize(
    ("problem", "cause"),
    [
        (fp.Problem(ENERGY, drift="1"), "has a drift"),
        (fp.Problem(fp.Potential("(x - sin(t))^2/2")), "depends on time"),
    ],
)
def test_a_refusal_names_the_need_and_the_obstacle(problem, cause):
    with pytest.raises(fp.InputError, match=f"needs a free energy.*{cause}"):
        fp.solve(problem, START, TIMES, rtol=1e-2).free_energy()
