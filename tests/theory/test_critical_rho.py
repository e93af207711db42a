"""How much the verdicts say: the critical ρ, bounds that cannot be broken, and the ladder of rates."""

import pickle

import numpy as np
import pytest
from scipy.optimize import brentq

import fpsolve as fp
from tests.bars import assert_holds

PLAIN, NEAR = fp.Problem(fp.Potential("x^2/2")), fp.Gaussian(0.3, 1)
WELLS = fp.Problem(fp.Potential("x^4/4 - x^2/2") + fp.Interaction("2*exp(-x^2/2)"))
TILTED = fp.Gibbs("x^4/4 - x^2/2 - 1.5*x")
SHARP = ("energy_decay", "hypercontractivity", "reverse_hypercontractivity", "lp_decay")


@pytest.fixture(scope="module")
def wells():
    return fp.verify(WELLS, TILTED)


@pytest.mark.parametrize(("D", "rho"), [(1, None), (1, 1e-3), (1, 0.7), (0.2, None)])
def test_the_critical_rho_of_a_shifted_gaussian_is_the_true_one(D, rho):
    report = fp.verify(fp.Problem(fp.Potential("x^2/2"), diffusion=D), fp.Gaussian(0.3 * np.sqrt(D), D), rho=rho)
    assert [report[name].critical_rho for name in SHARP] == pytest.approx([0.5 / D] * 4, rel=1e-3)
    assert report["entropy_sandwich"].critical_rho == np.inf  # M = 0
    assert np.isnan(report["dissipation"].critical_rho)


def test_the_critical_rho_of_a_narrow_gaussian():
    t = np.array([0.0, 0.3, 1.0])
    variance = 1 - 0.5 * np.exp(-2 * t)
    entropy = (variance - 1 - np.log(variance)) / 2
    report = fp.verify(PLAIN, fp.Gaussian(0, 0.5), times=t, q0=2)

    def log_norm(p, v):
        return -(np.log(p + (1 - p) * v) - (1 - p) * np.log(v)) / (2 * p)

    q = np.array([brentq(lambda p, v=v: log_norm(p, v) - log_norm(2, 0.5), 2, 1e6) for v in variance[1:2]])
    assert report["energy_decay"].critical_rho == pytest.approx(min(np.log(entropy[0] / entropy[1:]) / t[1:]) / 4, 1e-3)
    assert report["hypercontractivity"].critical_rho == pytest.approx(np.log(q[0] - 1) / (4 * t[1]), rel=1e-3)
    assert report["lp_decay"].critical_rho == pytest.approx(1, rel=1e-3)


def test_concentration_bites_near_equilibrium():
    check = fp.verify(PLAIN, NEAR, rho=0.7)["concentration"]
    assert check.verdict == "violated"
    assert 0.5 < check.critical_rho < 0.7


def test_an_infinite_bound_is_vacuous(wells):
    assert wells["l2_decay"].verdict == "vacuous"
    assert "vacuous" in repr(wells)


def test_a_probability_below_one_is_vacuous():
    report = fp.verify(PLAIN, fp.Gaussian(4, 1), times=[0.01])  # W₁ > r/2 for each r
    assert report["concentration"].verdict == "vacuous"


@pytest.mark.parametrize("name", ["energy_decay", "l2_decay", "concentration", "entropy_sandwich"])
def test_the_verdict_turns_at_the_critical_rho(name):
    times = [0.1, 0.4, 2]
    critical = fp.verify(WELLS, TILTED, times=times)[name].critical_rho
    verdicts = [fp.verify(WELLS, TILTED, share * critical, times=times)[name].verdict for share in (0.97, 1.03)]
    assert verdicts == ["holds", "violated"]


def test_the_observed_rate_is_measured_for_the_exponents_given():
    report = fp.verify(PLAIN, fp.Gaussian(0, 0.5), p=[3, -0.5])
    assert report["lp_decay"].claims[0].at.tolist() == [3, -0.5]
    assert_holds(report.rates["observed"], 4, 1e-3)


def test_critical_values_and_vacuous_points_are_saved(wells, tmp_path):
    wells.save(tmp_path / "report.nc")
    for again in (fp.load(tmp_path / "report.nc"), pickle.loads(pickle.dumps(wells))):
        assert repr(again) == repr(wells)
        assert again["lp_decay"].critical_rho == wells["lp_decay"].critical_rho
        assert again["concentration"].claims[0].ceiling == 1
