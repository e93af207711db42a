"""States, transitions and slow modes that lie away from the bulk, set against quadrature and closed forms."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import i0e, i1e

import fpsolve as fp

X = np.linspace(-8, 8, 8001)
TILTED = "x^4/4 - x^2/2 + 0.3*x"


def springs(V, D, k=1.0):
    return fp.Problem(fp.Potential(V) + k * fp.Interaction("r^2/2"), diffusion=D)


def circle(W, D=1.0, length=2 * np.pi, **constants):
    return fp.Problem(fp.Interaction(W, **constants), (0, length), D, "periodic")


def legendre(a, tilt=0.0):
    return fp.Problem(fp.Moments("(3*x^2 - 1)/2", "-a*u1^2/2 - h*u1", a=a, h=tilt), (0, 1), 1, "reflect")


def check(estimate, expected, rounding=1e-13, rtol=1e-6):
    assert abs(estimate.value - expected) <= estimate.error + rounding, estimate
    assert estimate.error <= rtol * max(abs(expected), 1e-2)


def gibbs_moments(potential, feature):
    """Return the mean and the variance of a feature under exp(−potential), for both on even points."""
    weights = np.exp(potential.min() - potential)
    mean = np.average(feature, weights=weights)
    return mean, np.average((feature - mean) ** 2, weights=weights)


def self_consistent_means(V, D, k):
    """With springs, m∞ ∝ exp(−(V + k(x − u)²/2)/D) has the mean u."""
    table = fp.Potential(V).function(X)

    def miss(u):
        return gibbs_moments((table + k * (X - u) ** 2 / 2) / D, X)[0] - u

    trials = np.linspace(-5, 5, 201) + 0.01
    turns = np.flatnonzero(np.diff(np.sign([miss(u) for u in trials])))
    return [brentq(miss, trials[j], trials[j + 1], xtol=1e-14) for j in turns]


@pytest.mark.parametrize(
    ("V", "D", "k", "count"),
    [
        (TILTED, 0.02, 1, 3),
        (TILTED, 1e-4, 1, 3),
        ("x^2*(x^2 - 4)^2/20 + 0.2*x", 0.01, 2, 5),
        ("x^2/4 - 3.5*exp(-3*(x - 3.2)^2)", 0.045, 4, 3),
    ],
)
def test_states_of_high_free_energy_are_found(V, D, k, count):
    expected = self_consistent_means(V, D, k)
    states = sorted(fp.equilibria(springs(V, D, k)), key=lambda state: float(state.expect("x")))
    assert len(expected) == count and [state.stable for state in states] == [j % 2 == 0 for j in range(count)]
    for state, mean in zip(states, expected, strict=True):
        check(state.expect("x"), mean, 1e-12)


def test_high_states_are_found_in_the_plane():
    states = fp.equilibria(springs(f"{TILTED} + y^2/2", 0.02))
    means = sorted((state.expect("x") for state in states), key=float)
    for found, expected in zip(means, self_consistent_means(TILTED, 0.02, 1), strict=True):
        check(found, expected)


def test_a_well_behind_a_ridge_is_found():
    states = fp.equilibria(springs("min(x^2 + y^2, (x - 8)^2 + (y - 5)^2 + 5)", 0.05), rtol=1e-3)
    assert [state.stable for state in states] == [True, True, False]
    check(states[1].expect("y"), 5.0, rtol=1e-3)


def test_a_mean_field_holds_mass_where_the_potential_has_no_well():
    """The state is N(u, D), where u + g′(u) = 0."""
    problem = fp.Problem(fp.Potential("x^2/2") + fp.Moments("x", "-20*exp(-(u1 - 5)^2)"), diffusion=0.1)
    means = sorted((state.expect("x") for state in fp.equilibria(problem)), key=float)
    for found, bracket in zip(means, [(-1, 1), (2, 4), (4, 5)], strict=True):
        check(found, brentq(lambda u: u + 40 * (u - 5) * np.exp(-((u - 5) ** 2)), *bracket, xtol=1e-14))


def test_wells_too_far_apart_for_one_grid_are_searched_one_by_one():
    with pytest.warns(fp.AccuracyWarning, match="too far apart"):
        low, high = fp.equilibria(springs("min(x^2, (x - 2000)^2 + 30)", 0.002))
    check(low.expect("x"), 0.0)
    check(high.expect("x"), 2000.0)


def order_parameter(D):
    """Solve r = I₁(r/D) / I₀(r/D)."""
    return brentq(lambda r: i1e(r / D) / i0e(r / D) - r, 0.1, 1, xtol=1e-15)


def test_the_rotations_of_a_narrow_cluster_are_one_state():
    cluster, _ = fp.equilibria(circle("-cos(x)", 0.001))
    wave = cluster.expect(["cos(x)", "sin(x)"])
    check(fp.Estimate(np.hypot(*wave.value), np.hypot(*wave.error)), order_parameter(0.001))


def test_a_flow_ends_in_a_narrow_cluster():
    flow = fp.solve(circle("-cos(x)", 0.01), fp.Density("1 + 0.1*cos(x - 1)"), [1000], rtol=1e-4)
    check(flow.equilibrium.expect("cos(x - 1)"), order_parameter(0.01), rtol=1e-4)


def test_a_kinked_kernel_has_one_cluster_and_a_flow_ends_in_it():
    problem = circle("min(abs(x), 0.2)^2/2", 0.0036, 1)
    # The Gibbs map by Fourier series, from the coefficients of the kernel in closed form
    x, waves = np.arange(256) / 256, 2 * np.pi * np.arange(1, 129)
    kernel = np.append(0, 2 * (0.2 * waves * np.cos(0.2 * waves) - np.sin(0.2 * waves)) / waves**3)
    m = 1 + np.cos(2 * np.pi * x)
    for _ in range(300):
        m = np.exp(-np.fft.irfft(kernel * np.fft.rfft(m / m.mean())) / 0.0036)
    flow = fp.solve(problem, fp.Density("1 + 0.1*cos(2*pi*x - 1)"), [1000], rtol=1e-4)
    check(flow.equilibrium.expect("cos(2*pi*x - 1)"), np.average(np.cos(2 * np.pi * x), weights=m), rtol=1e-4)
    check(flow.log_norm(2)[0], 0.0, 0.0, 1e-16)
    assert [state.stable for state in fp.equilibria(problem, rtol=1e-3)] == [True, False]


def fold_of_the_tilted_well(D, h):
    """With s = E[x] − h, m∞ ∝ exp((sx − x⁴/4)/D). Return E[x] − s − h at the s where the variance is D."""
    s = brentq(lambda s: gibbs_moments((X**4 / 4 - s * X) / D, X)[1] - D, 0, 1, xtol=1e-15)
    return gibbs_moments((X**4 / 4 - s * X) / D, X)[0] - s - h


def test_the_fold_of_a_high_branch():
    (critical,) = fp.continuation(lambda D: springs(TILTED, D), (0.01, 0.5)).critical
    check(critical, brentq(fold_of_the_tilted_well, 0.02, 0.1, (0.3,), xtol=1e-15))


def test_a_closed_branch():
    diagram = fp.continuation(lambda p: springs(f"x^4/4 - x^2/2 + {0.2 + 5 * (p - 0.3) ** 2}*x", 0.05), (-0.5, 1))
    for found, sign in zip(diagram.critical, (-1, 1), strict=True):
        check(found, 0.3 + sign * np.sqrt(fold_of_the_tilted_well(0.05, 0.2) / 5))


@pytest.mark.parametrize("interval", [(0.01, 10), (0.001, 100)])
def test_wide_intervals(interval):
    (critical,) = fp.continuation(lambda D: springs("x^4/4 - x^2/2", D), interval).critical
    check(critical, brentq(lambda D: gibbs_moments(X**4 / 4 / D, X)[1] - D, 0.1, 1, xtol=1e-15))


def test_a_crossing_that_the_grid_parts():
    """The uniform state is an equilibrium for every a, and gives the feature the variance 1/5."""
    (critical,) = fp.continuation(legendre, (4.6, 5.3)).critical
    check(critical, 5.0)


def test_two_folds_that_the_grid_does_not_show():
    """For m∞ ∝ exp(sφ) with s = au + h, a fold has a = 1/Var φ."""
    x, weights = np.polynomial.legendre.leggauss(40)
    feature = (3 * x**2 - 1) / 2

    def moments(s):
        return gibbs_moments(-s * feature - np.log(weights), feature)

    ends = [brentq(lambda s: moments(s)[0] / moments(s)[1] + 1e-6 - s, 0, end, xtol=1e-15) for end in (0.1, -0.1)]
    for found, s in zip(fp.continuation(lambda a: legendre(a, 1e-6), (4.6, 5.3)).critical, ends, strict=True):
        check(found, 1 / moments(s)[1], 1e-11)
    assert not fp.continuation(lambda a: legendre(a, -1e-6), (4.6, 5.3)).critical


def test_a_crossing_is_listed_once_and_in_order():
    """The states are N(u, 1) with u(1 − a − u + u²) = 0."""

    def problem(a):
        return fp.Problem(fp.Potential("x^2/2") + fp.Moments("x", "-a*u1^2/2 - u1^3/3 + u1^4/4", a=a))

    for found, expected in zip(fp.continuation(problem, (0.3, 2)).critical, (0.75, 1.0), strict=True):
        check(found, expected)


@pytest.mark.parametrize(
    ("W", "interval", "expected"),
    [("K*abs(sin(x))", (3, 7), 1.5 * np.pi), ("K*abs(x)", (0.5, 5), np.pi / 2), ("K*abs(x)", (1.57, 1.571), np.pi / 2)],
)
def test_kinked_kernels(W, interval, expected):
    """The uniform state loses its stability where a coefficient of the cosine series of W is −2."""
    (critical,) = fp.continuation(lambda K: circle(W, K=K), interval).critical
    check(critical, expected)


def test_a_slow_mode_that_turns_fast_in_a_far_well():
    """A mode e^(ikx) g(y) solves (−D∂² + V′²/4D − V″/2 + Dk² + ik b(y)) g = λg, here by sinc collocation."""
    D, y = 0.5, np.linspace(-2, 2, 161)
    lags = np.subtract.outer(np.arange(len(y)), np.arange(len(y)))
    second = np.where(lags == 0, np.pi**2 / 3, 2 * (-1.0) ** lags / np.maximum(lags**2, 1)) / (y[1] - y[0]) ** 2
    well = (24 * y * (y**2 - 1) + 3) ** 2 / (4 * D) - (72 * y**2 - 24) / 2
    rates = np.linalg.eigvals(D * second + np.diag(well + D + 20j * (1 + np.tanh(6 * y))))
    fast = rates[np.argsort(rates.real)[1]]
    V, drift = fp.Potential("6*(y^2 - 1)^2 + 3*y"), ["20*(1 + tanh(6*y))", "0"]
    problem = fp.Problem(V, [(0, 2 * np.pi), (-2, 2)], D, ["periodic", "free"], drift=drift)
    found = fp.equilibrium(problem, rtol=1e-3).spectrum(5)
    assert fast.imag > 39
    check(found[3], fast.conj(), rtol=1e-3)
    check(found[4], fast, rtol=1e-3)


def test_an_unstable_mode_that_turns_fast():
    """About the uniform state, mode k has the rate k²(1 − K/2) ± 50ik if the kernel has it, and k² ± 50ik if not."""
    problem = fp.Problem(fp.Interaction("-3*cos(7*x)"), (0, 2 * np.pi), 1, "periodic", drift="50")
    state = fp.equilibrium(problem, fp.Density("1 + 0*x"), rtol=1e-4)
    check(state.spectrum(2)[1], -24.5 + 350j, rtol=1e-4)
    assert not state.stable
