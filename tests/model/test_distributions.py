"""Laws of `scipy.stats` as starts. Under V = |x|²/2, E x falls like e⁻ᵗ and E x² − 1 like e⁻²ᵗ."""

import pickle

import numpy as np
import pytest
from scipy import stats

import fpsolve as fp
from fpsolve.runtime.executors import sendable
from tests.bars import assert_holds

OU, TIMES = fp.Problem(fp.Potential("r^2/2")), np.array([0, 0.2])
DATA = np.array([0.0, 0.5, 0.75, 2.0])


def newer(make):
    return pytest.param(make, marks=pytest.mark.skipif(not hasattr(stats, "Mixture"), reason="needs SciPy 1.15"))


def histogram(counts, edges):
    """Return the law, its mean and its second moment."""
    shares, a, b = np.divide(counts, sum(counts)), np.array(edges[:-1]), np.array(edges[1:])
    return (
        stats.rv_histogram((counts, edges), density=False),
        shares @ (a + b) / 2,
        shares @ (a * a + a * b + b * b) / 3,
    )


def with_spike(place):
    law = stats.Mixture([stats.Normal(), stats.Normal(mu=place, sigma=1e-4)], weights=[0.99, 0.01])
    return law, 0.01 * place, 0.99 + 0.01 * (place**2 + 1e-8)


@pytest.mark.parametrize(
    "make",
    [
        newer(lambda: (stats.Normal(mu=1, sigma=0.5), 1, 1.25)),
        newer(lambda: (2 * stats.Uniform(a=0, b=1) + 1, 2, 13 / 3)),
        newer(lambda: (stats.truncate(stats.Normal(), 0), np.sqrt(2 / np.pi), 1)),
        newer(lambda: (stats.make_distribution(stats.gamma)(a=3), 3, 12)),
        newer(lambda: with_spike(1.2345)),
        newer(lambda: with_spike(9)),
        newer(
            lambda: (
                stats.Mixture([stats.Uniform(a=0, b=1), stats.Uniform(a=3, b=3 + 1e-5)]),
                1.7500025,
                14 / 3 + 1.5e-5 + 1e-10 / 6,
            )
        ),
        lambda: histogram([1, 4, 0, 2], [-1, 0, 0.7, 1, 2]),
        lambda: histogram([50, 0, 1], [0, 1, 12, 12.0001]),
        lambda: histogram(1 + np.arange(150) % 7, np.linspace(-1, 2, 151)),
        lambda: (histogram([1, 3], [0, 1, 2])[0](loc=1, scale=2), 3.5, 40 / 3),
        lambda: (stats.expon, 1, 2),
        lambda: (stats.gaussian_kde(DATA, 0.5), DATA.mean(), np.mean(DATA**2) + DATA.var(ddof=1) / 4),
        lambda: (stats.gaussian_kde([DATA, DATA**2], 1), DATA.mean(), np.mean(DATA**2) + DATA.var(ddof=1)),
        lambda: (stats.multivariate_t([1, 0], df=30), 1, 1 + 30 / 28),
    ],
)
def test_grid_and_particles_start_from_the_law(make, tmp_path):
    law, mean, square = make()
    exact = np.column_stack([mean * np.exp(-TIMES), 1 + (square - 1) * np.exp(-2 * TIMES)])
    flow = fp.solve(OU, law, TIMES, 1e-3, p=1)
    found = pickle.loads(pickle.dumps(flow)).expect(["x", "x^2"])
    assert (abs(found.value - exact) <= found.error).all() and found.error.max() < 0.02
    sample = fp.sample(OU, law, [0], 2000, 0.1)
    drawn = sample.expect(["x", "x^2"])[0]
    assert (abs(drawn.value - exact[0]) <= 5 * drawn.error).all()
    sample.save(tmp_path / "sample.nc")
    assert np.array_equal(fp.load(tmp_path / "sample.nc").positions, sample.positions)


def test_a_flow_from_a_histogram_is_saved(tmp_path):
    flow = fp.solve(OU, histogram([1, 3], [0, 1, 2])[0], [0.5], 1e-3)
    flow.save(tmp_path / "flow.nc")
    assert np.array_equal(fp.load(tmp_path / "flow.nc").density, flow.density)


REFUSED = {
    "has no density": [
        stats.dirichlet([1, 2, 3]),
        stats.wishart(3, np.eye(2)),
        stats.wishart(3, 1),
        stats.poisson(2),
        stats.multinomial(3, [0.5, 0.5]),
        stats.vonmises_fisher([0, 1], 2),
        stats.matrix_normal(np.zeros((2, 2))),
        stats.ortho_group(2),
        stats.multivariate_normal([0, 0], np.ones((2, 2)), allow_singular=True),
        stats.multivariate_t([0, 0], np.ones((2, 2)), allow_singular=True),
        *([stats.Binomial(n=3, p=0.5)] if hasattr(stats, "Binomial") else []),
    ],
    "arrays for parameters": [stats.norm([0, 1]), *([stats.Normal(mu=[0, 1])] if hasattr(stats, "Normal") else [])],
    "a family of laws": [stats.gamma, stats.multivariate_normal, stats.gaussian_kde],
    "invalid parameters": [stats.gamma(-1)],
}


@pytest.mark.parametrize(("cause", "law"), [(cause, law) for cause, laws in REFUSED.items() for law in laws])
def test_other_laws_are_refused(cause, law):
    with pytest.raises(fp.InputError, match=cause):
        fp.solve(OU, law, [1])
    with pytest.raises(fp.InputError, match=cause):
        fp.sample(OU, law, [1], 10, 0.1)


def test_a_law_that_is_changed_after_the_solve_leaves_the_flow_alone():
    mean = np.array([1.0, 0.0])
    flow = fp.solve(fp.Problem(fp.Potential("r^2/2")), stats.multivariate_normal(mean), [0, 0.5], rtol=1e-3)
    mean[0] = 2
    assert_holds(flow.log_norm(3), np.exp(-2 * flow.times), 1e-2)  # (p − 1)|mean|²/2


@pytest.mark.skipif(not hasattr(stats, "Normal"), reason="SciPy before 1.15 has no Normal")
def test_a_normal_law_keeps_its_parameters_in_a_pickle_and_on_a_worker():
    law, ou = stats.Normal(mu=3.0, sigma=0.5), fp.Problem(fp.Potential("x^2/2"))
    flow = pickle.loads(pickle.dumps(fp.solve(ou, law, [0.5], rtol=1e-3)))
    assert_holds(flow.expect("x^3 - 3*x"), np.exp(-1.5) * (27 + 9 * 0.25 - 9), 1e-2)  # an eigenfunction
    assert sendable(lambda _: float(law.median()), None)(0) == pytest.approx(3)
