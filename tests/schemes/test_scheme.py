"""What the scheme keeps exactly, on random potentials, interactions, grids, boundaries and steps."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fpsolve as fp
from fpsolve.discrete.energy import DiscreteEnergy, applied
from fpsolve.discrete.reference import Reference, find_equilibrium
from fpsolve.discrete.regularity import Regularity
from fpsolve.kernels.field import Matrices
from fpsolve.kernels.flux import slope
from fpsolve.kernels.norms import norm_ratios
from fpsolve.schemes.euler import march_euler
from fpsolve.schemes.march import Stepping, links_of, march, system_of
from fpsolve.space.grid import Grid

few = settings(max_examples=40)
steps = st.floats(-4, 6).map(lambda power: 10.0**power)


class State(NamedTuple):
    reference: Reference
    phi: np.ndarray


@st.composite
def states(draw):
    """An equilibrium on a grid, and a jagged density beside it."""
    d = draw(st.integers(1, 3))
    shape = [draw(st.integers(3, (40, 10, 6)[d - 1])) for _ in range(d)]
    boundary = [draw(st.sampled_from(["free", "reflect", "periodic"])) for _ in range(d)]
    height, phase, coupling = draw(st.floats(-3, 3)), draw(st.floats(0, 6)), draw(st.floats(-0.2, 2))

    def potential(*x):
        wells = sum(s**2 / 2 for s, kind in zip(x, boundary, strict=True) if kind != "periodic")
        return wells + height * np.cos(sum(x) + phase)

    def kernel(*x):
        return coupling * np.exp(sum(np.cos(s) - 1 for s in x))

    box = np.array([(-np.pi, np.pi)] * d)
    problem = fp.Problem(fp.Potential(potential) + fp.Interaction(kernel), box, draw(st.floats(0.3, 3)), boundary)
    domain = problem.domain(None)
    grid = Grid(box, shape, domain.periods)
    reference = find_equilibrium(DiscreteEnergy(Regularity(problem, domain, box), grid), np.zeros(grid.size))
    phi = draw(st.floats(0.01, 4)) * np.random.default_rng(draw(st.integers(0, 99))).normal(size=grid.size)
    return State(reference, phi - np.log(reference.mass @ np.exp(phi)))


@few
@given(states())
def test_fluxes_telescope(state):
    reference, phi = state
    links, mass, rate = links_of(reference), reference.mass * np.exp(phi), np.empty(len(phi))
    shift = reference.energy(mass) - reference.w
    slope(links, phi, shift, rate, np.empty((2, *links.rate.shape)), np.empty((3, len(phi))))
    assert abs(mass @ rate) < 1e-13 * (mass @ abs(rate))


@few
@given(states(), steps)
def test_euler_keeps_mass_and_sign(state, dt):
    reference, phi = state
    times = dt * np.arange(1, 6)
    masses = march_euler(reference, links_of(reference), phi, times, times).masses
    assert abs(masses.sum(axis=1) - 1).max() < 1e-12
    assert masses.min() > 1e-300  # so nothing was clipped at zero
    assert (masses[0] != np.exp(phi + reference.log_mass)).any()


@few
@given(states(), steps)
def test_the_equilibrium_does_not_move(state, dt):
    reference, times, zero = state.reference, np.array([dt]), 0 * state.phi
    assert abs(march_euler(reference, links_of(reference), zero, times, times).phi).max() < 1e-11
    # About a uniform reference the equilibrium is a state like any other, whose fluxes have to cancel.
    flat = Reference(reference.energy, -reference.energy.fixed, is_steady=False)
    system, phi = system_of(flat, links_of(flat), None, ()), reference.log_mass - flat.log_mass
    record = march(flat, system, phi.copy(), np.minimum(times, 10), Stepping(1e-6, 6))
    assert abs(record.snapshots[0] - phi).max() < 1e-9


@few
@given(states(), st.floats(1e-3, 1))
def test_norms_grow_with_the_exponent(state, time):
    reference, phi = state
    system = system_of(reference, links_of(reference), reference.gains, ())
    snapshots = march(reference, system, phi.copy(), np.array([time]), Stepping(1e-3, 4)).snapshots
    p = np.array([-20, -3, -1e-6, 0, 0.5, 0.501, 1, 1.001, 2, 5, 20])
    assert (np.diff((p - 1) * norm_ratios(reference.log_mass, snapshots, np.zeros(len(p), dtype=int), p)) > 0).all()


@pytest.mark.parametrize(
    ("cells", "periods"),
    [
        *[((801,), (0.0,)), ((802,), (4.0,)), ((37,), (0.0,))],
        *[((45, 50), (4.0, 0.0)), ((2, 23), (0.0, 0.0)), ((15, 12), (4.0, 4.0)), ((130, 19), (0.0, 0.0))],
        ((9, 8, 7), (0.0,) * 3),
    ],
)
@pytest.mark.parametrize("kernel", ["exp(-r^2)", "1/sqrt(0.2 + r^2)", "2 + cos(pi*x/2)", "1/(1 + r^2 + x*y)"])
def test_every_way_to_convolve_gives_the_sum_over_pairs(cells, periods, kernel):
    kernel = kernel.replace("y", "y" if len(cells) > 1 else "x")
    box, energy = np.tile([-2.0, 2.0], (len(cells), 1)), fp.Interaction(kernel)
    problem = fp.Problem(energy, box, boundary=["periodic" if period else "reflect" for period in periods])
    grid, regularity = Grid(box, cells, periods), Regularity(problem, problem.domain(), box)
    mass = np.random.default_rng(0).dirichlet(np.ones(grid.size))
    direct = energy.potential(grid.measure(mass), *grid.points).ravel()
    np.testing.assert_allclose(DiscreteEnergy(regularity, grid)(mass), direct, rtol=1e-12)


OUTERS = {
    "sqrt(1 + u1^2)*exp(u2) + log(3 + u1)/(2 + u2^2)": True,
    "sin(u1)*cosh(u2) + tanh(u1*u2) + atan(u2) + abs(u1 - 2)^2.5 + a*u1^3": True,
    "(2 + u2)^(1 + u1^2) + sinh(u1)*cos(u2)": True,
    "erf(u1) + u2^2": False,  # a rare function
    "sin(u1)/u1 + u2": False,  # 0/0 where a symmetric flow has its moment
}


@pytest.mark.parametrize(("outer", "compiled"), OUTERS.items())
def test_nonlinear_moments_change_the_field_as_their_formula_says(outer, compiled):
    terms = 0.7 * fp.Moments(["x", "cos(x)"], outer, a=0.3) + fp.Moments("x^2", "u1^4") + fp.Moments("x", "u1^2")
    box = np.array([[-1.0, 2.0]])
    problem, grid = fp.Problem(terms, box, boundary="reflect"), Grid(box, [23], [0.0])
    energy = DiscreteEnergy(Regularity(problem, problem.domain(), box), grid)
    mass, other = np.random.default_rng(0).dirichlet(np.ones(grid.size), 2)

    def potential(share):
        values = terms.potential(grid.measure(mass + share * (other - mass)), *grid.points)
        return values - values[0]

    def change(share):
        values = applied(energy.about(mass), share * (other - mass))
        return values - values[0]

    assert isinstance(energy.field, Matrices) == compiled
    whole = energy.fixed + energy(mass)
    np.testing.assert_allclose(whole - whole[0], potential(0), atol=1e-13)
    np.testing.assert_allclose(change(0.5), potential(0.5) - potential(0), atol=1e-13)
    tangent = (8 * (potential(1e-3) - potential(-1e-3)) - (potential(2e-3) - potential(-2e-3))) / 12e-3
    np.testing.assert_allclose(change(1e-100) * 1e100, tangent, atol=1e-9)


def test_interpolation_in_time_does_not_overshoot_in_steep_tails():
    problem, box = fp.Problem(fp.Potential("x^2/2 + x^4/20 + 2*cos(x + 1)"), diffusion=0.3), np.array([[-10.0, 10.0]])
    grid = Grid(box, [860], [0.0])
    reference = Reference(DiscreteEnergy(Regularity(problem, problem.domain(), box), grid), np.zeros(grid.size))
    start, times = -3.5 * grid[0] ** 2, np.linspace(0.002, 0.18, 400)
    phi = start - np.log(np.exp(start).sum()) - reference.log_mass
    record = march(
        reference, system_of(reference, links_of(reference), None, ()), phi, times, Stepping(0.02, 3, opening=0.25)
    )
    assert (record.snapshots + reference.log_mass).max() < 0  # no cell holds more than all the mass


def test_a_long_decay_takes_steps_of_about_an_e_fold():
    problem = fp.Problem(fp.Potential("0"), (0, 2 * np.pi), boundary="periodic")
    grid, rate = Grid(problem.domain().box, [16], [2 * np.pi]), (2 * np.sin(np.pi / 16) / (np.pi / 8)) ** 2
    reference = Reference(DiscreteEnergy(Regularity(problem, problem.domain(), grid.box), grid), np.zeros(16))
    phi = 1e-9 * np.cos(grid[0])
    record = march(
        reference, system_of(reference, links_of(reference), None, ()), phi.copy(), np.array([100.0]), Stepping(1e-6, 6)
    )
    np.testing.assert_allclose(record.snapshots[0], phi * np.exp(-100 * rate), rtol=1e-5)
    assert len(record.step_ends) < 120  # plain extrapolation takes over 300


@pytest.mark.parametrize(
    ("kernel", "convex"), [("3*exp(-x^2)", True), ("-0.3*exp(-x^2)", True), ("-3*exp(-x^2)", False), ("3*x^4", False)]
)
def test_only_a_kernel_without_strong_negative_waves_counts_as_convex(kernel, convex):
    box = np.array([[-3.0, 3.0]])
    problem = fp.Problem(fp.Interaction(kernel), box, boundary="reflect")
    assert DiscreteEnergy(Regularity(problem, problem.domain(), box), Grid(box, [30], [0.0])).convex == convex
