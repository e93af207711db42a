"""Populations whose members are Problems, against the closed form of linear forces."""

import numpy as np
import pytest
from scipy.linalg import expm

import fpsolve as fp

TIMES = np.array([0.4, 1.5])
STARTS = [fp.Gaussian(1, 0.5), fp.Gaussian(-1, 0.3)]
# With the forces A(−x − (x − other mean)/2) + b, the means obey μ′ = b − Mμ.
M, B = np.array([[1.5, -0.5], [-1.0, 3.0]]), np.array([1.0, 0.0])


def pair(**first):
    energies = [fp.Potential("x^2/2") + fp.CrossInteraction("x^2/4", of=1 - k) for k in range(2)]
    return fp.Populations([fp.Problem(energies[0], **first), fp.Problem(energies[1], diffusion=2, mobility=2)])


def assert_holds(estimate, truth):
    assert np.all(abs(estimate.value - truth) <= estimate.error + 1e-13), (estimate, truth)
    assert np.all(estimate.error < 2e-5), estimate


def test_each_has_its_own_diffusion_drift_and_mobility(tmp_path):
    flows = fp.solve(pair(diffusion=0.5, drift="1"), STARTS, TIMES)
    rest = np.linalg.solve(M, B)
    means = np.array([rest + expm(-M * t) @ ([1, -1] - rest) for t in TIMES])
    for k, (D, first) in enumerate([(0.5, 0.5), (2.0, 0.3)]):
        variance = D / 1.5 + (first - D / 1.5) * np.exp(-2 * M[k, k] * TIMES)
        assert_holds(flows[k].expect("x^2"), means[:, k] ** 2 + variance)
        growth, rate = flows[k].lp_growth(0.5), flows[k].rate_of("log_norm", 0.5)
        assert np.all(abs(growth.value - rate.value) <= growth.error + rate.error)
        assert np.all(flows[k].residual().value < 1e-3)
    flows[1].save(tmp_path / "flow.nc")
    assert [one.diffusion for one in fp.load(tmp_path / "flow.nc").problem.members] == [0.5, 2]


def test_equilibrium_and_rates():
    states = fp.equilibrium(pair(diffusion=0.5, drift="1"))
    assert_holds(states[1].expect("x"), np.linalg.solve(M, B)[1])
    assert_holds(states[0].spectrum(2), [np.linalg.eigvals(M).min(), 3.0])


def test_a_diffusion_that_depends_on_position():
    # Under Itô's convention it leaves the means alone.
    flows = fp.solve(pair(diffusion="1 + 0.5*sin(x)", convention="ito"), STARTS, TIMES)
    assert_holds(flows[0].expect("x"), [(expm(-M * t) @ [1, -1])[0] for t in TIMES])


def test_members_share_one_space():
    walled = fp.Problem(fp.Potential("x"), (0, 1), boundary="reflect")
    with pytest.raises(fp.InputError, match="share one space"):
        fp.Populations([walled, fp.Problem(fp.Potential("x"), (0, 2), boundary="reflect")])
    with pytest.raises(fp.InputError, match="own diffusion"):
        fp.Populations([walled, walled], diffusion=2)
    with pytest.raises(fp.InputError, match="cannot depend on time"):
        fp.solve(pair(drift="sin(t)"), STARTS, TIMES)
