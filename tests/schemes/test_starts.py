"""Starts that the cells do not resolve: high up a steep wall, or at a point."""

import numpy as np
import pytest
from numpy.polynomial import Polynomial

import fpsolve as fp
from tests.bars import assert_holds
from validation.survey.starts import eigenfunction_log_norm


def test_a_wide_start_in_a_cold_double_well_matches_its_eigenfunctions():
    times, well = [0.2, 1], Polynomial([1, 0, -2, 0, 1])
    flow = fp.solve(fp.Problem(fp.Potential("(x^2 - 1)^2"), diffusion=0.1), fp.Gaussian(0, 1), times)
    assert_holds(flow.log_norm(2), eigenfunction_log_norm(well, 0.1, 0, 1, times, 0), 1e-6, uncertainty=1e-8)


def test_a_point_in_the_plane_needs_few_cells():
    times, k = np.array([0.1, 0.5, 2]), np.array([[1.0], [2.0]])
    flow = fp.solve(fp.Problem(fp.Potential("x^2/2 + y^2")), fp.Dirac([1, 1]), times)
    r = np.exp(-2 * k * times)  # Mehler's formula on the diagonal, at 2t, is the square of the norm
    assert_holds(flow.log_norm(2), (k * r / (1 + r) - np.log(1 - r * r) / 2).sum(axis=0) / 2, 1e-6)
    assert flow.grid.size < 30_000


@pytest.mark.parametrize("variance", [0, 1e-4])
def test_a_point_feels_its_own_mean_field_from_the_first_instant(variance):
    times, start = np.array([0.05, 1]), fp.Gaussian(1, variance) if variance else fp.Dirac(1)
    flow = fp.solve(fp.Problem(fp.Potential("x^2/2") + fp.Interaction("x^2")), start, times)
    spread = 1 / 3 + (variance - 1 / 3) * np.exp(-6 * times)
    assert_holds(flow.expect("x^2"), np.exp(-2 * times) + spread, 1e-6)
    assert flow._solution.estimators[-1].base[0].space.high_order
