"""How much the verdicts say: the critical ρ, bounds that cannot be broken, and the ladder of rates."""

import pickle

import numpy as np
import pytest
from scipy.integrate import solve_ivp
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


@pytest.mark.parametrize("name", ["energy_decay", "concentration"])
def test_the_verdict_turns_at_the_critical_rho(name):
    problem, times = fp.Problem(fp.Potential("x^2/2") + fp.Interaction("exp(-x^2)")), [0.1, 0.4, 2]
    critical = fp.verify(problem, NEAR, times=times)[name].critical_rho
    verdicts = [fp.verify(problem, NEAR, share * critical, times=times)[name].verdict for share in (0.97, 1.03)]
    assert verdicts == ["holds", "violated"]


def test_the_observed_rate_is_measured_for_the_exponents_given():
    report = fp.verify(PLAIN, fp.Gaussian(0, 0.5), p=[3, -0.5])
    assert report["lp_decay"].claims[0].at.tolist() == [3, -0.5]
    assert_holds(report.rates["observed"], 4, 1e-3)


def test_the_least_rho_lies_between_the_times():
    """Every Gibbs map is Gaussian, of stiffness k = 1 + u. The mean passes 0 on its way, so u = E x² dips."""

    def moments(_, y):
        mean, u = y
        return [3 - (1 + u) * mean, 6 * mean + 2 - 2 * (1 + u) * u]

    u = solve_ivp(moments, (0, 20), [-1, 1.1], rtol=1e-10, atol=1e-12, t_eval=np.linspace(0, 20, 200001)).y[1]
    problem = fp.Problem(fp.Potential("(x - 3)^2/2") + fp.Moments(["x^2"], "u1^2/4"))
    report = fp.verify(problem, fp.Gaussian(-1, 0.1), rho="measured", times=[1, 2])
    assert u.min() < 0.5 * min(u[0], u[10000:].min())
    assert 0.99 * (1 + u.min()) / 2 < report.constants["rho"] <= (1 + u.min()) / 2
    assert_holds(report.rates["least rho along the flow, 4 rho D"], 2 * (1 + u.min()), 1e-2)
    assert_holds(report.rates["rho at equilibrium, 4 rho D"], 2 * (1 + u[-1]), 1e-2)
    assert report["energy_decay"].verdict == "holds"


def test_the_rates_rise_from_the_derived_one_to_the_observed(wells):
    rates = [float(rate) for rate in wells.rates.values()]
    assert rates[:4] == sorted(rates[:4])
    assert rates == pytest.approx([0.188, 1.28, 1.28, 2.07, 2.07], rel=0.01)


def test_no_rho_is_measured_where_the_tails_allow_none():
    report = fp.verify(fp.Problem(fp.Potential("sqrt(1 + x^2)")), NEAR, rho="measured")
    assert report["energy_decay"].verdict == "not applicable"
    assert "measured" in report["energy_decay"].reason


def test_a_pickled_check_leaves_its_flow_behind():
    again = pickle.loads(pickle.dumps(fp.verify(PLAIN, NEAR)["energy_decay"]))
    assert again.critical == pytest.approx(0.5, rel=1e-3)


def test_critical_values_and_vacuous_points_are_saved(wells, tmp_path):
    wells.save(tmp_path / "report.nc")
    for again in (fp.load(tmp_path / "report.nc"), pickle.loads(pickle.dumps(wells))):
        assert repr(again) == repr(wells)
        assert again["lp_decay"].critical_rho == wells["lp_decay"].critical_rho
        assert again["concentration"].claims[0].ceiling == 1
