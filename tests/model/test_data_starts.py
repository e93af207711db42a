"""Starts that are given by data: an array of pixels, and many samples."""

import copy
import pickle

import numpy as np
import pytest
from scipy.special import logsumexp

import fpsolve as fp
from fpsolve.particles.draw import drawer
from fpsolve.space.grid import open_mesh
from tests.bars import assert_density_holds, assert_holds

VALUES = np.random.default_rng(0).random((7, 5)) * (np.arange(5) != 1)


def heated(edges, x, spread):
    """Return the heat flow between walls at 0 and 2 from each pixel of an axis, by its cosine series."""
    k = np.pi / 2 * np.arange(1, 60)[:, None]
    return (np.cos(k * x) * np.exp(-k * k * spread) / k).T @ np.diff(np.sin(k * edges)) + np.diff(edges) / 2


def test_heat_flows_from_pixels_and_is_saved(tmp_path):
    start = fp.Density(VALUES, box=[(0, 2), (0.5, 1.5)])
    flow = fp.solve(fp.Problem(None, [(0, 2), (0, 2)], 0.1, "reflect"), start, [1], rtol=1e-4)
    (x, y), mass = flow.grid.axes, 2 * VALUES.mean()
    truth = heated(np.linspace(0, 2, 8), x, 0.1) @ VALUES @ heated(np.linspace(0.5, 1.5, 6), y, 0.1).T / mass
    assert_density_holds(flow, truth, 1e-4)
    flow.save(tmp_path / "flow.nc")
    assert (fp.load(tmp_path / "flow.nc").initial.values == VALUES).all()


def test_pixels_wrap_round_a_circle_and_are_drawn_from():
    start, problem = fp.Density([1, 0, 3], box=(2, 5)), fp.Problem(None, (-np.pi, np.pi), boundary="periodic")
    mean = np.diff(np.sin([2, 3, 4, 5])) @ [0.25, 0, 0.75]
    flow = fp.solve(problem, copy.deepcopy(pickle.loads(pickle.dumps(start))), [0, 0.5])
    assert_holds(flow.expect("cos(x)"), mean * np.exp([0, -0.5]), 1e-5)
    assert flow.log_norm(-1).value[0] == -np.inf
    draws = drawer(start, problem.domain(start))(np.random.default_rng(0), 40_000)
    assert np.cos(draws).mean() == pytest.approx(mean, abs=0.01)


@pytest.mark.parametrize(
    ("values", "options"),
    [([1, 2], {}), ([1, -1], {"box": (0, 1)}), ([0, 0], {"box": (0, 1)}), ([1, 2], {"box": [(0, 1), (0, 1)]})],
)
def test_an_array_that_is_no_density_is_refused(values, options):
    with pytest.raises(fp.InputError):
        fp.Density(values, **options)


@pytest.mark.parametrize("boundary", ["free", "periodic"])
@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_samples_sum_their_kernels_in_gaps_and_far_out(dimension, boundary):
    rng, period = np.random.default_rng(1), 9.0 * (boundary == "periodic")
    points = np.vstack([rng.uniform(-1, 0, (60, dimension)), rng.normal(3, 0.3, (20, dimension))])
    start = fp.Samples(points, 0.05)
    domain = fp.Problem(None, (-4, 5) if period else None, boundary=boundary).domain(start)
    mesh = open_mesh([np.append(np.linspace(-4, 5, [0, 500, 20, 5][dimension] + k), 40) for k in range(dimension)])
    z = [x[..., None] - u for x, u in zip(mesh, points.T, strict=True)]
    shifts = period * np.arange(-6, 7) if period else [0]
    truth = logsumexp(sum(logsumexp([-200 * (s + k) ** 2 for k in shifts], axis=0) for s in z), axis=-1)
    for targets in (mesh, np.broadcast_arrays(*mesh)):
        np.testing.assert_allclose(start.log_density(domain, *targets), truth, rtol=1e-12, atol=1e-12)


def test_ten_thousand_samples_keep_their_moments():
    points, times = np.random.default_rng(0).normal(1, 0.5, 10_000), np.array([0.5, 2])
    flow = fp.solve(fp.Problem(fp.Potential("x^2/2")), fp.Samples(points, 0.08), times)
    assert_holds(flow.expect("x^2"), 1 + (np.mean(points**2) + 0.08**2 - 1) * np.exp(-2 * times), 1e-6)
