"""The deferred correction: its order, and what happens where it does not apply or does not converge."""

import numpy as np
import pytest

import fpsolve as fp
from fpsolve.discrete.energy import DiscreteEnergy
from fpsolve.discrete.regularity import Regularity
from fpsolve.kernels.deferred import Correction, corrected_slope, correction_for
from fpsolve.schemes.discretisation import Corrected
from fpsolve.schemes.march import links_on
from fpsolve.space.grid import Grid
from tests.bars import assert_holds
from validation.cases import load_flows, problem_and_start
from validation.closed_forms import OrnsteinUhlenbeck


def corrected_rate(shape, boundary, potential, phi, shift):
    box = np.tile([-np.pi, np.pi], (len(shape), 1))
    problem = fp.Problem(fp.Potential("0"), box, 0.7, boundary)
    grid = Grid(box, shape, problem.domain().periods)
    potential, phi, shift = ((f(*grid.points) + np.zeros(shape)).ravel() for f in (potential, phi, shift))
    links = links_on(DiscreteEnergy(Regularity(problem, problem.domain(), box), grid), potential)
    terms, out = Correction(*correction_for(links.layout, potential)), np.empty(grid.size)
    corrected_slope(
        links.layout, links.rate, terms, phi, shift, out, np.empty((0, 0, 0)), np.empty((4, 17 * grid.size))
    )
    return grid.points, out.reshape(shape)


def test_the_corrected_scheme_has_order_sixteen():
    errors = []
    for cells in (64, 72):
        (x,), rate = corrected_rate([cells], "periodic", lambda x: 3 * np.cos(x), lambda x: np.sin(4 * x), np.sin)
        mu, bend = 4 * np.cos(4 * x) + np.cos(x), -16 * np.sin(4 * x) - np.sin(x)
        errors.append(abs(rate - 0.7 * (bend + (4 * np.cos(4 * x) + 3 * np.sin(x)) * mu)).max())
    assert np.log(errors[0] / errors[1]) / np.log(72 / 64) == pytest.approx(16, abs=0.5)


def test_quartics_are_exact_up_to_the_edge_on_every_axis():
    (x, y, z), rate = corrected_rate(
        [9, 12, 7], "free", lambda x, y, z: x**4 + y * z, lambda x, y, z: x * y**3 + z**4, lambda x, y, z: x * z
    )
    drifts = (y**3 - 4 * x**3, 3 * x * y**2 - z, 4 * z**3 - y)
    slopes = (y**3 + z, 3 * x * y**2, 4 * z**3 + x)
    exact = 0.7 * (6 * x * y + 12 * z**2 + sum(a * b for a, b in zip(drifts, slopes, strict=True)))
    np.testing.assert_allclose(rate, exact, atol=1e-10 * abs(exact).max())


def stored(name, **options):
    case, truth = load_flows()[name]
    flow = fp.solve(*problem_and_start(case), case.times, p=case.p, **options)
    norms = flow.log_norm(case.p)
    assert (abs(norms.value - truth.value) <= norms.error + truth.uncertainty).all()
    assert (norms.error <= options.get("rtol", 1e-6) * abs(norms.value)).all()
    return flow._solution.estimators[-1].base[0].stepping.space.high_order


@pytest.mark.parametrize(("name", "corrected"), [("well1d", True), ("cylinder2d", True), ("walls1d", False)])
def test_smooth_flows_are_corrected_and_those_with_walls_are_not(name, corrected):
    assert stored(name) == corrected


def test_the_plain_scheme_takes_over_from_corrected_grids_that_do_not_agree(monkeypatch):
    monkeypatch.setitem(Corrected.DENSITY, 1, 0.7)
    monkeypatch.setattr(Corrected, "last_level", 2)
    assert not stored("well1d")


@pytest.mark.parametrize("rtol", [1e-3, 1e-6])
def test_a_faint_slow_mode_is_followed_when_it_takes_over(rtol):
    # Steps take the decay of the variance exactly, while the mean, which decays half as fast, is still hidden.
    times, p = [5, 15, 40], [0, 2]
    norms = fp.solve(fp.Problem(fp.Potential("x^2/2")), fp.Gaussian(1e-7, 0.6), times, rtol, p).log_norm(p)
    truth = OrnsteinUhlenbeck(1e-7, 0.6, 1, 0, 1).log_norm(times, p)
    assert (abs(norms.value - truth) <= norms.error).all()
    assert (norms.error <= rtol * abs(truth)).all()


def test_mass_far_up_a_slope_needs_few_cells():
    times = np.array([0.5, 1, 3])
    flow = fp.solve(fp.Problem(fp.Potential("x^2/2"), diffusion=1e-3), fp.Gaussian(3, 0.01), times)
    mean = flow.expect("x")
    assert_holds(mean, 3 * np.exp(-times), 1e-5)
    assert flow.grid.size < 1000  # the plain scheme takes ten thousand


def test_a_box_that_grows_on_one_side_is_not_taken_for_a_runaway():
    well = "(1 + x^2)^1.15/2.3"
    flow = fp.solve(
        fp.Problem(fp.Potential(well)), fp.Gibbs(f"{well} - 1.5*sin(x) - 0.2*x"), [0.2, 0.5, 1, 1.5, 2, 3, 5], 1e-4
    )
    exponents = flow.hypercontractivity(2).value
    assert 2 < exponents[0] < exponents[1]
