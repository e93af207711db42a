"""Verdicts, and that every check of `verify` can hold, fail and not apply."""

import numpy as np
import pytest
from scipy.stats import norm

import fpsolve as fp
from fpsolve.theory.report import Check, Claim, through
from tests.bars import assert_holds
from validation.theory.convex_problems import draw

PLAIN, SHIFTED = fp.Problem(fp.Potential("x^2/2")), fp.Gaussian(1, 1)
IDENTITIES = {"dissipation", "lp_growth", "entropy_growth"}


def mean_field(alpha, D=1):
    return fp.Problem(fp.Potential("x^2/2") + fp.Moments(["x"], f"{alpha}*u1^2/2"), diffusion=D)


def named(report, verdict):
    return {name for name, check in report.items() if check.verdict == verdict}


def assert_inside(estimate, truth):
    assert_holds(estimate, truth, 0.1, 1e-9 * np.abs(truth))


def claim(measured, error, relation="<=", bound=1.0):
    return Claim("", np.zeros(1), fp.Estimate([measured], error), relation, fp.Estimate([bound], 0))


@pytest.mark.parametrize(
    ("arguments", "verdict"),
    [
        ((0.5, 0.4), "holds"),
        ((1.5, 0.4), "violated"),
        ((1.5, 0.4, ">="), "holds"),
        ((0.5, 0.4, "=="), "violated"),
        ((1 + 2e-6, 1e-6), "violated"),
        ((1 + 5e-5, 9e-5), "holds"),
        ((1 - 5e-5, 9e-5, "=="), "holds"),
        ((1 - 5e-5, 2e-4), "undecided"),
        ((np.nan, np.nan), "undecided"),
        ((np.inf, 0), "violated"),
        ((5, 1, "<=", np.inf), "vacuous"),
        ((np.inf, 0, "<=", np.inf), "undecided"),
        ((5, 1, ">=", -np.inf), "vacuous"),
        ((5e-13, 1e-13), "vacuous"),
        ((5e-13, 1e-12), "holds"),
        ((5, 1, ">=", 1e-13), "vacuous"),
        ((5, 1, ">=", 0), "holds"),
        ((5, 1, "<=", 1e-13), "violated"),
        ((5e-13, 1e-13, "=="), "violated"),
    ],
)
def test_the_verdict_rules(arguments, verdict):
    assert claim(*arguments).verdicts == [verdict]


def test_the_gravest_point_decides():
    claims = [claim(0.1, 0), claim(0.9, 0), claim(np.nan, 0), claim(2, 0)]
    assert [Check("", "", claims[:k]).verdict for k in (2, 3, 4)] == ["holds", "undecided", "violated"]
    assert Check("", "", claims[:2]).margin.value == pytest.approx(0.1)


def test_a_check_is_vacuous_only_if_every_point_is():
    certain = Claim("", np.zeros(1), fp.Estimate([0.5], 0), "<=", fp.Estimate([1.0], 0), ceiling=1.0)
    assert Check("", "", [certain, claim(1e-13, 0)]).verdict == "vacuous"
    assert Check("", "", [certain, claim(0.1, 0)]).verdict == "holds"


def test_bars_pass_through_a_function():
    found = through(lambda a, b: a / b, fp.Estimate(3, 1), fp.Estimate(3, 1))
    assert (found.value - found.error, found.value + found.error) == pytest.approx((0.5, 2))


def test_nelsons_case_holds_with_no_room():
    report = fp.verify(PLAIN, SHIFTED)
    assert len(named(report, "holds")) == len(report)
    assert all(abs(report[name].margin.value) < 1e-4 for name in ("energy_decay", "hypercontractivity", "lp_decay"))
    assert len(report.rates) == 5
    for rate in report.rates.values():
        assert_inside(rate, 2)
    assert "Hessian" not in repr(report)
    assert all(ax.lines or ax.patches for ax in report.plot())


def test_both_sides_match_closed_forms_for_any_diffusion():
    alpha, D, t = 0.5, 2, np.array([0.2, 0.6])
    report = fp.verify(mean_field(alpha, D), fp.Gaussian(1, D), times=t, q0=[3, -1])
    rho, M, mean = 1 / (2 * D), alpha / D, np.exp(-(1 + alpha) * t)
    K = 1 + M / rho + M**2 / (2 * rho**2)
    assert report.constants == pytest.approx({"rho": rho, "lipschitz": M})
    assert not named(report, "violated")
    assert_inside(report["energy_decay"].claims[0].bound, (1 + alpha) / 2 * np.exp(-2 * t))
    assert_inside(report["entropy_sandwich"].claims[2].bound[1:], K * mean**2 / (2 * D))

    weaker = rho * np.array([[0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99]]).T
    delta = M**2 / (rho - weaker) * K / (2 * D)
    C = np.exp(delta / (4 * rho)) * (np.expm1(1 / D) + delta / (4 * (rho - weaker)))
    assert_inside(report["l2_decay"].claims[0].bound, (C * np.exp(-4 * weaker * D * t)).min(axis=0))

    for name, q0 in (("hypercontractivity", 3), ("reverse_hypercontractivity", -1)):
        half = report[name].claims[2]  # ε = ½, so q − 1 grows like eᵗ and δ falls like e⁻²ᵗ
        assert_inside(half.measured, (q0 - 1) * np.exp(t) * mean**2 / (2 * D))
        assert_inside(half.bound, (q0 - 1) * (1 / (2 * D) - D * M**2 / 2 * np.expm1(-2 * t) / 2))

    tail = report["concentration"].claims[0]
    r, p = float(tail.label.split("r = ")[1]), np.array([[2, 2], [4, 8]])  # the largest p with p²H ≤ 6
    bounds = np.exp((p - 1) * mean**2 / (2 * D) - (1 - 1 / p) * rho * (r**2 - 2 * r * mean))
    assert tail.measured.value == pytest.approx(norm.sf(r / np.sqrt(D)), rel=2e-2)
    assert tail.bound.value == pytest.approx(np.minimum(bounds.min(axis=0), 1), rel=1e-2)


def test_six_percent_too_much_is_seen():
    violated = named(fp.verify(PLAIN, SHIFTED, rho=0.53), "violated")
    assert violated >= {"energy_decay", "hypercontractivity", "reverse_hypercontractivity", "lp_decay"}
    assert fp.verify(PLAIN, fp.Gaussian(0.2, 1), rho=0.53)["l2_decay"].verdict == "violated"


def test_false_constants_break_concentration_and_the_sandwich():
    report = fp.verify(mean_field(0.5), SHIFTED, rho=5, lipschitz=0, times=[0.01, 2])
    assert named(report, "violated") >= {"concentration", "entropy_sandwich"}


def test_a_flow_with_a_fast_clock_breaks_the_identities(monkeypatch):
    honest = fp.Flow.rate_of
    monkeypatch.setattr(fp.Flow, "rate_of", lambda *args: 1.001 * honest(*args))
    assert named(fp.verify(PLAIN, SHIFTED), "violated") == IDENTITIES


def test_the_theorems_do_not_apply_without_convexity():
    report = fp.verify(fp.Problem(fp.Potential("x^4/4 - x^2/2") + fp.Interaction("x^2/2")), fp.Gaussian(0.5, 0.3))
    assert named(report, "holds") == IDENTITIES | {"poincare", "talagrand_t2"}  # which need only ρ
    assert all("not convex" in report[name].reason for name in named(report, "not applicable"))
    assert len(report.plot()) == report.panel_count == len(report) - len(named(report, "not applicable")) == 5


def test_a_laplace_start_is_in_no_lp():
    report = fp.verify(PLAIN, fp.Gibbs("abs(x)"))
    needing = {"l2_decay", "hypercontractivity", "lp_decay", "lp_envelope", "concentration"}
    assert named(report, "not applicable") == needing
    assert len(named(report, "holds")) == 8
    assert "no L^p" in report["lp_decay"].reason


@pytest.mark.parametrize("start", [fp.Gaussian(0.5, 0.5), fp.Dirac(0.5)], ids=repr)
def test_a_check_starts_when_its_norm_is_finite(start):
    report = fp.verify(fp.Problem(fp.Potential("x^4/4 + x^2/2")), start)
    assert len(named(report, "holds")) == len(report)
    assert "from t = 0," not in report["hypercontractivity"].where
    assert any("Hessian" in note for note in report.notes)


@pytest.mark.parametrize("index", range(4))
def test_random_convex_problems(index):
    assert {check.verdict for check in fp.verify(*draw(0, index)).values()} <= {"holds", "vacuous"}


@pytest.mark.parametrize(
    "options",
    [
        {"rho": 0},
        {"rho": "measure"},
        {"lipschitz": -1},
        {"lipschitz": [1]},
        {"q0": 1},
        {"q0": [2, 3]},
        {"times": [0]},
        {"p": [2, 1]},
        {"p": []},
    ],
    ids=str,
)
def test_bad_input_is_refused(options):
    with pytest.raises(fp.InputError):
        fp.verify(PLAIN, SHIFTED, **options)
