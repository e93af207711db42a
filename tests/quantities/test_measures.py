"""The measures of a flow, against closed forms and plain quadrature."""

import numpy as np
import pytest
from scipy import stats
from scipy.integrate import cumulative_trapezoid, solve_ivp
from scipy.linalg import sqrtm
from scipy.optimize import minimize_scalar
from scipy.sparse import diags
from scipy.special import exprel, iv

import fpsolve as fp
from fpsolve.space.derivatives import LONG, SHORT, derivative, difference_weights
from fpsolve.space.grid import Grid
from tests.bars import assert_holds
from validation.closed_forms import OrnsteinUhlenbeck


def mean_field(alpha, mean, variance, times, D=1.0, **options):
    names = "xyz"[: np.size(mean)]
    outer = "a/2*(" + "+".join(f"u{k + 1}^2" for k in range(len(names))) + ")"
    energy = fp.Potential("r^2/2") + fp.Moments(list(names), outer, a=alpha)
    flow = fp.solve(fp.Problem(energy, diffusion=D), fp.Gaussian(mean, variance), times, **options)
    return flow, OrnsteinUhlenbeck(mean, variance, alpha=alpha, diffusion=D)


def gaussian_measures(exact, t):
    law, a, D = exact.at(t), exact.alpha, exact.diffusion
    shift, e = law.mean @ law.mean, np.linalg.eigvalsh(law.excess) / D
    shape = np.where(abs(e) < 1e-5, e**2 / 2 - e**3 / 3, e - np.log1p(e)).sum() / 2
    bend, gap = (e**2 / (1 + e)).sum() / D, D * shape + (1 + a) * shift / 2
    return {
        "entropy": shape + shift / (2 * D),
        "free_energy_gap": gap,
        "free_energy": gap - len(e) * D / 2 * np.log(2 * np.pi * D),
        "gibbs_entropy": shape + (1 + a) ** 2 * shift / (2 * D),
        "fisher": bend + shift / D**2,
        "dissipation": D**2 * bend + (1 + a) ** 2 * shift,
        "w2": np.sqrt(shift + D * ((e / (1 + np.sqrt(1 + e))) ** 2).sum()),
        "tail": stats.norm.sf(np.array([-0.5, 2]) / np.sqrt(law.covariance[0, 0])),
    }


NAMES = ["entropy", "free_energy_gap", "free_energy", "gibbs_entropy", "fisher", "dissipation"]


@pytest.mark.parametrize(
    ("mean", "variance", "times", "rtol"),
    [
        (1.0, 0.9, [0, 0.4, 3, 75], 1e-5),
        ([1, -0.5], [[0.8, 0.2], [0.2, 0.6]], [0, 0.4, 3], 1e-4),
        ([0.5, 0, -0.3], 0.6, [0.5], 1e-2),
    ],
)
def test_gaussians(mean, variance, times, rtol):
    flow, exact = mean_field(0.5, mean, variance, times, D=0.7, rtol=min(rtol / 10, 1e-3))
    rows = [gaussian_measures(exact, t) for t in times]
    truth = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    for name in NAMES:
        assert_holds(getattr(flow, name)(), truth[name], rtol)
    assert_holds(flow.tail("x", [-0.5, 2]), truth["tail"], max(rtol, 1e-3 * (np.size(mean) > 1)))
    assert_holds(flow.wasserstein(2), truth["w2"], 0.03 if np.size(mean) > 1 else rtol)
    if np.size(mean) == 3:
        return
    assert_holds(flow.rate_of("free_energy"), -truth["dissipation"], rtol)
    p, step = [-1, 0, 2], 1e-5
    before, after = (exact.log_norm(np.add(times, s), p) for s in (-step, step))
    growth = (after - before) / (2 * step)
    assert_holds(flow.lp_growth(p), growth, rtol, 1e-8 * abs(growth))
    if np.size(mean) == 1:
        assert_holds(flow.rate_of("log_norm", p), growth, rtol, 1e-8 * abs(growth))
        laws = [exact.at(t) for t in times[:3]]
        spreads = [abs(np.sqrt(law.covariance[0, 0]) - np.sqrt(0.7)) for law in laws]
        w1 = [stats.foldnorm.mean(law.mean[0] / s, scale=s) for law, s in zip(laws, spreads, strict=True)]
        assert_holds(flow.wasserstein(1), [*w1, exact.at(75).mean[0]], rtol)


@pytest.mark.parametrize("q0", [-0.5, 0.5, 1.5, 3])
def test_sharp_exponents(q0):
    flow, _ = mean_field(0.5, 1.0, 1.0, [0.2, 0.5, 1])
    q = flow.hypercontractivity(q0)
    assert_holds(fp.Estimate(q.value - 1, q.error), (q0 - 1) * np.exp(3 * flow.times), 1e-5)


@pytest.mark.parametrize(
    ("alpha", "mean", "variance", "rate"), [(0.5, 1, 1.3, 3), (0.9, 1, 0.5, 3.8), (0.5, 0, 1.5, 4)]
)
def test_decay_rate(alpha, mean, variance, rate):
    assert_holds(mean_field(alpha, mean, variance, [0.1])[0].decay_rate([-1, 2]), rate, 1e-5)


@pytest.mark.parametrize(("alpha", "mean", "variance", "rate"), [(2, 1, 1, 6), (0.9, 1e-9, 1.5, 3.8)])
def test_a_rate_that_is_hidden_has_a_bar_that_says_so(alpha, mean, variance, rate):
    assert_holds(mean_field(alpha, mean, variance, [0.1])[0].decay_rate(2), rate, 0.5)


def test_in_a_steep_well_every_exponent_soon_meets_the_bound():
    """The reference solves ∂ₜh = h″ − V′h′ on stretched nodes up to |x| = 200. The second axis stays at rest."""
    times, x = [0.5, 1.0], np.sinh(np.linspace(-6, 6, 1201))
    V, gaps, widths = (1 + x**2) ** 2 / 4, np.diff(x), np.gradient(x)
    up, down = (1 / exprel(np.minimum(side * np.diff(V), 700)) / gaps for side in (1, -1))
    rates = (diags(1 / widths) @ diags([down, -np.append(up, 0) - np.append(0, down), up], [-1, 0, 1])).tocsc()
    mass, h = np.exp(-V) * widths / (np.exp(-V) @ widths), np.exp(1.5 * np.sin(x))
    later = solve_ivp(lambda _, y: rates @ y, (0, 1), h, "BDF", times, jac=rates, rtol=1e-5).y
    assert (later.max(axis=0) < np.sqrt(mass @ h**2)).tolist() == [False, True]
    potential = "(1 + x^2)^2/4 + y^4/4"
    flow = fp.solve(fp.Problem(fp.Potential(potential)), fp.Gibbs(f"{potential} - 1.5*sin(x)"), times, rtol=1e-4)
    first, second = flow.hypercontractivity(2).value
    assert 2 < first < np.inf == second


@pytest.mark.parametrize("rtol", [1e-3, 1e-6])
def test_tails_of_straight_and_curved_sets(rtol):
    flow, exact = mean_field(0.5, [0.8, -0.4], 0.6, [0, 0.3, 1], rtol=rtol)
    laws, r = [exact.at(t) for t in flow.times], np.array([-0.3, 1, 3])
    shifts, variances = np.array([[law.mean @ law.mean, law.covariance[0, 0]] for law in laws]).T[:, :, None]
    for f, square in (("y", 1), ("x - y/2", 1.25)):
        assert_holds(flow.tail(f, r), stats.norm.sf(r / np.sqrt(square * variances)), max(rtol, 1e-4))
    assert_holds(flow.tail("r^2", r), stats.ncx2.sf((r + shifts) / variances + 2, 2, shifts / variances), 1e-3)


def test_the_mean_of_a_coordinate_on_a_circle():
    """Under the heat flow the Fourier mode k of a von Mises law is e^(−k²t) Iₖ(a)/I₀(a)."""
    problem = fp.Problem(fp.Potential("0"), (0, 2 * np.pi), boundary="periodic")
    times, k = np.array([0.1, 0.5, 1.5]), np.arange(1, 60)
    for a, centre, rtol in [(0.65, 0.03, 1e-4), (0.98, 1.52, 3e-3), (1.21, 4.85, 3e-3), (1.27, 0.88, 0.02)]:
        flow = fp.solve(problem, fp.Gibbs(f"-{a}*cos(x - {centre})"), times, rtol)
        modes = iv(k, a) / iv(0, a) * np.exp(-np.outer(times, k**2))
        assert_holds(flow.expect("x"), np.pi - 2 * modes @ (np.sin(k * centre) / k))


def test_differences():
    assert difference_weights(2, (-2, -1, 0, 1, 2)) == pytest.approx(np.array([-1, 16, -30, 16, -1]) / 12)
    assert difference_weights(1, (0, 1, 2)) == pytest.approx([-1.5, 2, -0.5])
    line, circle = (Grid(np.array([[0, 2 * np.pi]]), [24], [period]) for period in (0.0, 2 * np.pi))
    (x,) = line.axes
    for reach, most in ((SHORT, 3e-6), (LONG, 1e-13)):
        assert derivative(line, x**6, 0, reach=reach) == pytest.approx(6 * x**5, abs=1e-8)
        assert derivative(circle, np.sin(x), 0, reach=reach) == pytest.approx(np.cos(x), abs=most)


def test_bounds_on_distances_close_on_a_translation():
    flow, exact = mean_field(0.0, [1, 0.5], 1.0, [0, 1, 23], rtol=1e-3)
    for order in (1, 2):
        assert_holds(flow.wasserstein(order), [np.linalg.norm(exact.at(t).mean) for t in flow.times], 0.02)


def test_bounds_on_distances_hold_for_correlated_laws():
    A, C = np.array([[1, 0.5], [0.5, 1]]), np.array([[1, 0.4], [0.4, 0.7]])
    flow = fp.solve(fp.Problem(fp.Potential("(x^2 + x*y + y^2)/2")), fp.Gaussian([0, 0], C), [0.2], p=0.5)
    law = OrnsteinUhlenbeck([0, 0], C, A).at(0.2)
    root = sqrtm(law.limit)
    squared = np.trace(law.limit + law.covariance - 2 * sqrtm(root @ law.covariance @ root))
    assert_holds(flow.wasserstein(2), [np.sqrt(squared)], 0.9)


def test_a_mixture_against_quadrature():
    """Under Ornstein-Uhlenbeck each Gaussian of a mixture moves by itself."""
    start = fp.Density("0.7*exp(-(x - 1)^2) + 0.3*exp(-(x + 2)^2)")
    flow = fp.solve(fp.Problem(fp.Potential("x^2/2")), start, [0.3])
    x, shrink = np.linspace(-9, 9, 400_001), np.exp(-0.3)
    parts = [(w, stats.norm(c * shrink, np.sqrt(1 - shrink**2 / 2))) for w, c in ((0.7, 1), (0.3, -2))]
    m, F = sum(w * law.pdf(x) for w, law in parts), sum(w * law.cdf(x) for w, law in parts)
    slope = x - sum(w * law.pdf(x) * (x - law.mean()) / law.var() for w, law in parts) / m
    h, edge = m / stats.norm.pdf(x), np.sqrt(np.trapezoid(x * x * m, x) + 1)
    growth = -2 * np.trapezoid(m * h**2 * slope**2, x) / np.trapezoid(m * h**2, x)
    for estimate, integrand in [
        (flow.entropy(), m * np.log(h)),
        (flow.fisher(), m * slope**2),
        (flow.wasserstein(1), abs(F - stats.norm.cdf(x))),
    ]:
        assert_holds(estimate, np.trapezoid(integrand, x), 1e-5, 1e-9)
    w2 = np.sqrt(np.trapezoid(m * (stats.norm.ppf(F.clip(1e-30, 1 - 1e-16)) - x) ** 2, x))
    assert_holds(flow.wasserstein(2), w2, 1e-5, 1e-9)
    assert_holds(flow.tail("x^2", 1), sum(w * (law.sf(edge) + law.cdf(-edge)) for w, law in parts), 1e-5, 1e-10)
    assert_holds(flow.lp_growth(3), growth, 1e-5, 1e-9)
    assert_holds(flow.rate_of("log_norm", 3), growth, 1e-5, 1e-9)
    assert_holds(flow.decay_rate(2), 2, 1e-5)


class Quartic(fp.Energy):
    def value(self, m):
        u = m.weights @ m.points[0]
        return u**4 / 4 + u**2 / 4

    def potential(self, m, x):
        u = m.weights @ m.points[0]
        return (u**3 + u / 2) * x


@pytest.mark.parametrize("term", [fp.Moments(["x"], "u1^4/4 + u1^2/4"), Quartic()])
def test_nonlinear_energies(term):
    """The mean of a shifted Gaussian obeys u′ = −3u/2 − u³."""
    times = np.array([0, 0.5, 6])
    flow = fp.solve(fp.Problem(fp.Potential("x^2/2") + term), fp.Gaussian(1, 1), times)
    u = (5 / 3 * np.exp(3 * times) - 2 / 3) ** -0.5
    assert_holds(flow.free_energy_gap(), 0.75 * u**2 + u**4 / 4, 1e-5)
    assert_holds(flow.gibbs_entropy(), (1.5 * u + u**3) ** 2 / 2, 1e-5)
    assert_holds(flow.dissipation(), (1.5 * u + u**3) ** 2, 1e-5)


@pytest.mark.parametrize("boundary", ["periodic", "reflect"])
def test_heat_on_a_circle_and_between_walls(boundary):
    times, x = np.array([0, 0.2, 30]), np.linspace(0, 2 * np.pi, 100_001)
    problem = fp.Problem(fp.Potential("0"), (0, 2 * np.pi), boundary=boundary)
    s, rows = float(boundary == "periodic"), []
    flow = fp.solve(problem, fp.Density("1 + 0.5*cos(x) + 0.3*cos(2*x + s)", s=s), times)
    for t in times[:2]:
        h = 1 + 0.5 * np.exp(-t) * np.cos(x) + 0.3 * np.exp(-4 * t) * np.cos(2 * x + s)
        m = h / (2 * np.pi)
        G = cumulative_trapezoid(m - 1 / (2 * np.pi), x, initial=0)
        best = minimize_scalar(lambda c, G=G: np.trapezoid(abs(G - c), x), (-0.1, 0.1)).x
        # The monotone map to the uniform law moves x by 2πG, and on a circle by a constant too.
        w2 = 2 * np.pi * np.sqrt(np.trapezoid(m * (G - s * np.trapezoid(m * G, x)) ** 2, x))
        rows.append([np.trapezoid(abs(G - s * best), x), w2, np.trapezoid(np.gradient(m, x) ** 2 / m, x)])
    a = 0.5 * np.exp(-30)
    w1, w2, fisher = np.array([*rows, [2 * a / np.pi, a / np.sqrt(2), a * a / 2]]).T
    for estimate, truth in [(flow.wasserstein(1), w1), (flow.wasserstein(2), w2), (flow.fisher(), fisher)]:
        assert_holds(estimate, truth, 1e-5, 1e-8 * truth)


def test_identities_and_residual_with_an_interaction():
    problem = fp.Problem(fp.Potential("x^4/4 - x^2/2") + fp.Interaction("2*exp(-x^2/2)"), diffusion=0.6)
    flow = fp.solve(problem, fp.Gibbs("(x^4/4 - x^2/2 - x)/0.6"), [0.3, 2])
    rate, dissipation, residual = flow.rate_of("free_energy"), flow.dissipation(), flow.residual()
    assert_holds(rate, -dissipation.value, 1e-5, dissipation.error)
    energy, least = flow.free_energy(), flow.equilibrium.free_energy()
    assert_holds(flow.free_energy_gap(), energy.value - least.value, 1e-5, energy.error + least.error)
    assert (residual.value <= residual.error).all() and residual.error.max() < 1e-4


def test_the_residual_sees_a_wrong_solver(monkeypatch):
    from fpsolve.schemes import march

    right = march.links_on
    monkeypatch.setattr(march, "links_on", lambda *given: right(*given)._replace(rate=1.25 * right(*given).rate))
    flow, _ = mean_field(0.5, 1.0, 1.3, [0.5])
    assert_holds(flow.residual(), 0.2, 1e-3)
    assert flow.rate_of("free_energy").value == pytest.approx(-1.25 * flow.dissipation().value, 1e-5)


def test_what_is_infinite_is_never_finite():
    problem = fp.Problem(fp.Potential("x^2/2"))
    uniform, point = (fp.solve(problem, law, [0, 0.5], rtol=1e-4) for law in (fp.Uniform((-1, 2)), fp.Dirac(1)))
    assert_holds(uniform.free_energy()[0], 0.5 - np.log(3), 1e-4)
    for estimate in (uniform.fisher(), uniform.dissipation(), point.entropy(), point.free_energy_gap()):
        assert estimate.value[0] == np.inf and estimate.reasons[0] and np.isfinite(estimate.value[1])
    assert np.isnan(uniform.rate_of("free_energy").value[0])
    assert_holds(point.wasserstein(2)[0], np.sqrt(2))
    laplace = fp.solve(problem, fp.Gibbs("abs(x)"), [0, 0.5])
    assert_holds(laplace.fisher()[0], 1.0)
    assert np.isnan(laplace.lp_growth(2).value).all() and "infinite" in laplace.decay_rate(2).reason


def test_a_flow_with_no_limit():
    flow = fp.solve(fp.Problem(fp.Potential("0"), dimension=1), fp.Gaussian(0, 1), [0, 1])
    variance = 1 + 2 * flow.times
    assert_holds(flow.free_energy(), -np.log(2 * np.pi * np.e * variance) / 2, 1e-5)
    assert_holds(flow.dissipation(), 1 / variance, 1e-5)
    assert_holds(flow.rate_of("free_energy")[1], -1 / 3, 1e-5)
    for estimate in (flow.entropy(), flow.fisher(), flow.wasserstein(1), flow.decay_rate(2)):
        assert np.isnan(estimate.value).all() and "no equilibrium" in estimate.reason


def test_bad_input():
    flow, _ = mean_field(0.5, 1.0, 1.0, [1])
    for call in (
        lambda: flow.wasserstein(3),
        lambda: flow.rate_of("log_norm"),
        lambda: flow.decay_rate(1),
        lambda: flow.tail("x", []),
    ):
        with pytest.raises(fp.FpsolveError):
            call()
