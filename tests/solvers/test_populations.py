"""Coupled populations against closed forms, and against the same dynamics stated as one problem."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import fpsolve as fp
from tests.bars import assert_density_holds

V = fp.Potential("x^2/2")
STARTS = [fp.Gaussian(1, 1), fp.Gaussian(0, 1)]
LABELS, WEIGHTS, ALPHA = np.array([-1.0, 0.5, 2.0]), np.array([0.2, 0.3, 0.5]), 0.5


def game(k, against=None, **setting):
    other = -k if against is None else against
    return fp.Populations(
        [V + k * fp.CrossMoment("x", "x", of=1), V + other * fp.CrossMoment("x", "x", of=0)], **setting
    )


def environment():
    energies = [fp.Potential("(x - a)^2/2", a=a) + ALPHA * fp.CrossMoment("x", "x") for a in LABELS]
    return fp.Populations(energies, 10 * WEIGHTS)


def matches(estimate, exact, tolerance):
    wrong = abs(estimate.value - exact)
    return np.all(wrong <= estimate.error + 1e-13) and np.all(estimate.error <= tolerance)


class Chase(fp.Energy):
    """U = x tanh E[Y], where Y is the other of two populations."""

    def __init__(self):
        self.seen = []

    def potential(self, m, x):
        self.seen.append(m.populations)
        return x * np.tanh(m.populations[1 - m.index].expect("x"))


def test_the_means_of_the_game_spiral_in_at_complex_rates():
    times = np.array([0, 0.5, 1, 3])
    flows, z = fp.solve(game(2), STARTS, times, rtol=1e-5), np.exp(-(1 - 2j) * times)
    for flow, mean in zip(flows, (z.real, z.imag), strict=True):
        assert matches(flow.expect("x"), mean, 1e-5)
        assert matches(flow.log_norm(2), mean**2 / 2, 1e-5)
        assert matches(flow.equilibrium.expect(["x", "x^2"]), [0, 1], 2e-5)
        exact = np.exp(-((flow.grid[0] - mean[:, None]) ** 2) / 2) / np.sqrt(2 * np.pi)
        assert_density_holds(flow, exact, 1e-5)


def test_the_rates_of_a_game():
    state = fp.equilibrium(game(2))[0]
    assert matches(state.spectrum(4), [1 - 2j, 1 + 2j, 2, 2], 1e-5)
    assert state.stable
    saddle = fp.equilibrium(game(2, 2), STARTS[1], rtol=1e-4)[1]
    assert matches(saddle.spectrum(1), -1, 1e-3)
    assert not saddle.stable


def test_the_particles_of_the_game_spiral_too():
    z = np.exp(-(1 - 2j) * np.array([0.5, 1]))
    for run, mean in zip(fp.sample(game(2), STARTS, [0.5, 1], 500, 0.01, replicas=8), (z.real, z.imag), strict=True):
        found = run.expect("x")
        assert (abs(found.value - mean) < 4 * found.error + 0.01).all()  # the step's bias is below 0.01
        assert (found.error < 0.03).all()


def test_the_environment_has_its_conditional_means():
    exact = LABELS - ALPHA * (WEIGHTS @ LABELS) / (1 + ALPHA)
    states, runs = fp.equilibrium(environment()), fp.sample(environment(), STARTS[1], [8], 500, 0.1, replicas=8)
    for state, run, mean in zip(states, runs, exact, strict=True):
        assert matches(state.expect("x"), mean, 1e-5)
        found = run.expect("x")[0]
        assert abs(found.value - mean) < 4 * found.error < 0.1


def test_an_own_energy_sees_the_others_through_one_tuple():
    chase = Chase()
    pair = fp.Populations([V + chase, V - chase])
    exact = solve_ivp(lambda t, u: -u + np.tanh(u[::-1]) * (-1, 1), (0, 1), [1, 0], rtol=1e-11, atol=1e-12).y[:, -1]
    for flow, mean in zip(fp.solve(pair, STARTS, [1], rtol=1e-3), exact, strict=True):
        assert matches(flow.expect("x"), mean, 1e-3)
        assert np.isnan(flow.norm(2).value).all()
        assert "may change the tails" in str(flow.norm(2).reasons[0])
    chase.seen.clear()
    fp.sample(pair, STARTS, [0], 4, 0.1, replicas=1)
    assert len({id(everyone) for everyone in chase.seen}) == 1


def test_the_odd_part_of_a_kernel_counts():
    """W = (x − y − 1)²/2 draws the follower to one beyond the leader's mean."""
    pair = fp.Populations([fp.Potential("(x - 2)^2/2"), fp.CrossInteraction("(x - 1)^2/2", of=0)])
    assert matches(fp.equilibrium(pair)[1].expect("x"), 3, 1e-5)
    found = fp.sample(pair, fp.Gaussian(2, 1), [6], 100, 0.2, replicas=8)[1].expect("x")[0]
    assert abs(found.value - 3) < 4 * found.error < 0.3


def test_a_mixture_of_like_populations_is_one_population():
    setting = {"box": (0, 2 * np.pi), "boundary": "periodic"}
    well, start = fp.Potential("sin(x)"), fp.Gaussian(1, 0.5)
    alone = fp.solve(fp.Problem(well + fp.Interaction("-cos(x)"), **setting), start, [1]).log_norm(2)
    pair = fp.Populations([well + fp.CrossInteraction("-cos(x)")] * 2, [1, 3], **setting)
    assert matches(fp.solve(pair, start, [1], rtol=1e-4)[1].log_norm(2), alone.value, 1e-4)


def test_the_limit_is_the_equilibrium_that_the_flow_ends_in():
    well, pull = fp.Potential("x^4/4 - x^2/2"), fp.CrossInteraction("x^2/2")
    alone = fp.Problem(well + fp.Interaction("x^2/2"), diffusion=0.2)
    pair = fp.Populations([well + pull] * 2, diffusion=0.2)
    exact = fp.equilibrium(alone, fp.Gaussian(-1, 0.1)).expect("x").value
    assert exact < -0.5
    flow = fp.solve(pair, fp.Gaussian(-0.05, 0.1), [0.2], rtol=1e-3)[1]
    assert matches(flow.equilibrium.expect("x"), exact, 1e-3)
    assert abs(fp.equilibrium(pair, rtol=1e-3)[0].expect("x").value) == pytest.approx(-exact, abs=1e-3)


def test_without_a_limit_the_norms_say_so_and_the_means_work():
    flows = fp.solve(game(2, 2), STARTS, [1], rtol=1e-3)
    for flow, mean in zip(flows, expm(-np.array([[1, 2], [2, 1]]))[:, 0], strict=True):
        assert matches(flow.expect("x"), mean, 1e-3)
        assert np.isnan(flow.norm(2).value).all()
    with pytest.raises(fp.NoEquilibriumError):
        _ = flows[0].equilibrium


def test_a_family_of_equilibria_is_not_mistaken_for_a_limit():
    pair = fp.Populations([fp.CrossInteraction("x^2/2", of=1), fp.CrossInteraction("x^2/2", of=0)])
    flow = fp.solve(pair, STARTS, [1], rtol=1e-4)[0]
    assert matches(flow.expect("x"), (1 + np.exp(-2)) / 2, 1e-4)
    assert "family" in str(flow.norm(2).reasons[0])


def test_monotonicity():
    assert fp.monotonicity(game(3)).holds
    assert fp.monotonicity(environment()).holds
    assert fp.monotonicity(game(0.1, 0.1)).holds is False
    assert fp.monotonicity(game(3, weights=[1, 2])).holds is False
    assert fp.monotonicity(game(2, -1, weights=[1, 2])).holds
    assert fp.monotonicity(fp.Populations([V + Chase(), V - Chase()], box=(-3, 3))).holds is False
    assert fp.monotonicity(fp.Populations([V + fp.Moments("x", "cosh(u1)")])).holds is None


def test_cross_validation_tells_the_right_game_from_a_wrong_one():
    for k in (2, 1.5):
        runs = fp.sample(game(k), STARTS, [0.5], 2000, 0.05, replicas=8)
        assert fp.cross_validate(game(2), STARTS, [0.5], sample=runs).agrees == (k == 2)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: fp.Populations(V), "list"),
        (lambda: fp.Populations([V, V], [1, 0]), "positive"),
        (lambda: fp.Populations([V + fp.CrossMoment("x", "x", of=1)]), "names no population"),
        (lambda: fp.Populations([fp.Potential("(x - t)^2")]), "time"),
        (lambda: fp.solve(game(1), STARTS * 2, [1]), "4 laws"),
        (lambda: fp.solve(game(1), STARTS, [1], method="euler"), "leave out"),
        (lambda: fp.solve(game(1), fp.Density("1/(1 + x^2)"), [1]), "heavy"),
        (lambda: fp.solve(fp.Problem(V + fp.CrossMoment("x", "x")), STARTS[0], [1]), "Populations"),
        (lambda: fp.equilibrium(game(1))[0].free_energy(), "free energy"),
        (lambda: fp.solve(game(1), STARTS, [0.1], rtol=1e-2)[0].free_energy(), "free energy"),
    ],
)
def test_bad_input_is_refused(call, words):
    with pytest.raises(fp.InputError, match=words):
        call()
