"""Linear flows without steps in time, against the exponential of the same finite volumes and against closed forms."""

import numpy as np
import pytest
from scipy.linalg import expm

import fpsolve as fp
from fpsolve.kernels.flux import Links, gibbs_links
from fpsolve.kernels.motion import System
from fpsolve.schemes.exact import NeedsSteps, march_exactly
from fpsolve.schemes.march import NO_MIRRORS
from tests.bars import assert_holds

SHAPE, TIMES = (5, 4), np.array([0.01, 0.7, 6.0])


def lattice():
    """Return a system that wraps along y, and its generator of the masses."""
    U, layout = np.random.default_rng(0).normal(size=20), np.array([[5, 4, 0], [4, 1, 1]])
    generator, cells = np.zeros((20, 20)), np.arange(20).reshape(SHAPE)
    for i, j in [*zip(cells[:-1].flat, cells[1:].flat, strict=True), *enumerate(np.roll(cells, -1, 1).flat)]:
        z = U[j] - U[i]
        generator[j, i], generator[i, j] = z / np.expm1(z), -z / np.expm1(-z)
    mass, links = np.exp(-U) / np.exp(-U).sum(), Links(layout, *gibbs_links(layout, np.ones(2), 1.0, U))
    system = System(links, mass, np.log(mass), np.empty((0, 20)), np.empty(0), NO_MIRRORS)
    return system, generator - np.diag(generator.sum(axis=0))


@pytest.mark.parametrize("growth", [0.0, np.linspace(-1, 0.5, 20)])
def test_each_cell_keeps_its_digits(growth):
    (system, generator), start = lattice(), np.exp(-3.0 * np.arange(20))
    start /= start.sum()
    record = march_exactly(system, np.log(start / system.mass), TIMES, 1e-8, 1e5, growth)
    kept = np.cumprod(1 + record.surpluses)[record.step_ends.searchsorted(TIMES)]
    truth = [expm(t * (generator + growth * np.eye(20))) @ start for t in TIMES]
    assert np.allclose(kept[:, None] * system.mass * np.exp(record.snapshots), truth, rtol=1e-9, atol=0)


def test_too_many_sweeps_are_left_to_steps():
    with pytest.raises(NeedsSteps):
        march_exactly(lattice()[0], np.zeros(20), 1e4 * TIMES, 1e-8, 1e4)


def test_a_cosine_between_walls_keeps_its_digits_as_it_fades():
    times, problem = np.array([0.1, 3.0, 12.0]), fp.Problem(None, (0, np.pi), boundary="reflect")
    flow = fp.solve(problem, fp.Density("1 + cos(x)/2"), times)
    assert_holds(flow.log_norm(2), np.log1p(np.exp(-2 * times) / 8) / 2, 1e-6)
