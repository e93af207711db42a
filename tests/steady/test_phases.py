"""Several equilibria, families of them, and the values at which stability changes."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import pbdv

import fpsolve as fp

X = np.linspace(-4, 4, 4001)


def desai_zwanzig(D, h=0.0):
    return fp.Problem(fp.Potential("x^4/4 - x^2/2 - h*x", h=h) + fp.Interaction("x^2/2"), diffusion=D)


def kuramoto(K):
    return fp.Problem(fp.Interaction("-K*cos(x)", K=K), box=(-np.pi, np.pi), boundary="periodic")


def check(estimate, expected, rounding=0.0):
    assert abs(estimate.value - expected) <= estimate.error + rounding, estimate
    assert estimate.error <= 1e-5 * abs(expected)


def test_both_wells_get_their_mass():
    weights = np.exp(-(X**4 / 4 - X**2 / 2 + 0.01 * X) / 0.005)
    state = fp.equilibrium(fp.Problem(fp.Potential("x^4/4 - x^2/2 + 0.01*x"), diffusion=0.005))
    check(state.expect("(1 + tanh(20*x))/2"), weights[X > 0].sum() / weights.sum(), 1e-12)


@pytest.mark.parametrize(("D", "mean"), [(1 / 3, 0.6373244106), (0.2, 0.8514788572), (0.1, 0.9410911404)])
def test_three_equilibria_below_the_critical_diffusion(D, mean):
    states = fp.equilibria(desai_zwanzig(D))
    assert [state.stable for state in states] == [True, True, False]
    for found, expected in zip(sorted((s.expect("x") for s in states[:2]), key=float), (-mean, mean), strict=True):
        check(found, expected, 5e-11)
    assert abs(states[2].expect("x").value) < 1e-9
    assert states[0].free_energy().value < states[2].free_energy().value
    assert states[2].spectrum(1).value[0] < 0 < states[0].spectrum(1).value[0]
    assert fp.equilibrium(desai_zwanzig(D)).stable


@pytest.mark.parametrize(("D", "count"), [(0.456, 3), (0.458, 1)])
def test_the_count_changes_at_the_critical_diffusion(D, count):
    assert len(fp.equilibria(desai_zwanzig(D))) == count


@pytest.mark.parametrize("D", [0.3, 0.02])
def test_a_guess_reaches_the_unstable_state(D):
    state = fp.equilibrium(desai_zwanzig(D), fp.Gaussian(0.05, 0.1))
    mean = state.expect("x")
    assert abs(mean.value) <= mean.error < 1e-6 and not state.stable


@pytest.mark.parametrize(("K", "order"), [(2.5, 0.5897079878), (3, 0.7241587176), (4, 0.8314620248)])
def test_one_state_stands_for_a_family(K, order):
    bunched, uniform = fp.equilibria(kuramoto(K))
    wave = bunched.expect(["cos(x)", "sin(x)"])
    check(fp.Estimate(np.hypot(*wave.value), np.hypot(*wave.error)), order, 5e-11)
    assert bunched.stable and not uniform.stable
    rates = bunched.spectrum(2)
    assert abs(rates.value[0]) <= rates.error[0] < 1e-7 and rates.value[1] > 0.1
    for rate in uniform.spectrum(2):
        check(rate, 1 - K / 2)


def test_a_pitchfork_and_its_diagram():
    diagram = fp.continuation(desai_zwanzig, (0.1, 1))
    (critical,) = diagram.critical
    check(critical, 2 * (pbdv(-1.5, 0)[0] / pbdv(-0.5, 0)[0]) ** 2 / 4, 1e-15)
    check(critical, 0.4569465810, 5e-11)
    assert "0.45694658" in repr(diagram)
    ends = sorted(mean for b in diagram.branches for mean in b.expect("x")[b.parameter == 0.1])
    np.testing.assert_allclose(ends, [-0.9410911404, 0, 0.9410911404], atol=1e-6)
    ax = diagram.plot()
    assert ax.get_ylabel() == "mean of x"
    assert {line.get_linestyle() for line in ax.lines} == {"-", "--", ":"}


def test_a_family_is_born():
    (critical,) = fp.continuation(kuramoto, (1, 4)).critical
    check(critical, 2.0)


def test_two_folds():
    """With s = h + E[x], m∞ ∝ exp((sx − x⁴/4)/D), and the branch turns where its variance is D."""

    def moments(s):
        weights = np.exp((s * X - X**4 / 4) / 0.2)
        mean = np.average(X, weights=weights)
        return mean, np.average((X - mean) ** 2, weights=weights)

    s = brentq(lambda s: moments(s)[1] - 0.2, 0, 1, xtol=1e-15)
    diagram = fp.continuation(lambda h: desai_zwanzig(0.2, h), (-0.5, 0.5))
    assert len(diagram.branches) == 1
    for found, sign in zip(diagram.critical, (1, -1), strict=True):
        check(found, sign * (s - moments(s)[0]))


def test_a_critical_value_between_walls_is_extrapolated():
    """The uniform state on [−1, 1] has variance 1/3."""
    diagram = fp.continuation(lambda a: fp.Problem(-a * fp.Moments(["x"], "u1^2/2"), (-1, 1), 1, "reflect"), (2, 4))
    (critical,) = diagram.critical
    check(critical, 3.0)


@pytest.mark.parametrize("arguments", [(kuramoto, (1, 1)), (kuramoto, 3), (kuramoto(1), (1, 2)), (float, (1, 2))])
def test_bad_requests_are_refused(arguments):
    with pytest.raises(fp.InputError):
        fp.continuation(*arguments)


def test_a_family_with_a_fold():
    """The uniform state loses each mode where the coefficient of its cosine is 2. The bunched one comes earlier."""
    diagram = fp.continuation(
        lambda K: fp.Problem(fp.Interaction("-K*(cos(x) + 0.9*cos(2*x))", K=K), (0, 2 * np.pi), 1, "periodic"), (1, 3)
    )
    fold, first, *later = diagram.critical
    check(first, 2.0)
    check(min(later, key=lambda value: abs(value.value - 2.2)), 2 / 0.9)
    assert fold.value < 1.9 and fold.error < 1e-8
