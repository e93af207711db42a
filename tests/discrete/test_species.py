"""The field of several species, against sums over pairs of cells."""

import numpy as np
import pytest

import fpsolve as fp
from fpsolve.discrete.energy import applied
from fpsolve.discrete.species import SpeciesEnergy, SpeciesRegularity
from fpsolve.kernels.field import Matrices
from fpsolve.space.grid import Grid
from tests.bars import assert_holds


@pytest.mark.parametrize(
    ("cells", "boundary", "kernel", "compiled"),
    [
        ((37,), "reflect", "exp(-(x - 0.3)^2)", True),
        ((37,), "periodic", "exp(sin(pi*x/2))", True),
        ((801,), "reflect", "exp(-(x - 0.3)^2)", False),
        ((9, 7), "reflect", "x*exp(-r^2) + y^3", True),
        ((70, 5), "reflect", "exp(-(x - 0.3)^2 - y^2)", True),
        ((15, 13), "periodic", "1/(2 + cos(pi*x/2) * cos(pi*y/2))", True),
        ((15, 13), "reflect", "y/sqrt(0.2 + r^2)", True),
        ((25, 23), "reflect", "1/sqrt(0.2 + (x - 0.3)^2 + (y + x)^2)", False),
    ],
)
def test_the_field_is_that_of_the_terms(cells, boundary, kernel, compiled):
    wave, d = "cos(pi*x/2)", len(cells)
    energies = [
        fp.Interaction(f"exp({wave})") + fp.Moments(wave, "u1^4") + 2 * fp.CrossInteraction(kernel, of=1),
        fp.Moments(wave, "exp(u1)") - fp.CrossInteraction(kernel) + fp.CrossMoment("sin(pi*x/2)", wave, of=0),
    ]
    populations = fp.Populations(energies, [1, 3], [(-2, 2)] * d, 0.5, boundary)
    domain = populations.domain()
    grid = Grid(domain.box, cells, domain.periods)
    energy = SpeciesEnergy(SpeciesRegularity(populations, domain, domain.box), grid)
    mass, other = np.random.default_rng(0).dirichlet(np.ones(grid.size), 4).reshape(2, -1)

    def direct(mass):
        measures = populations.together([grid.measure(row) for row in mass.reshape(2, -1)])
        return np.ravel([one.potential(m, *grid.points) / 0.5 for one, m in zip(energies, measures, strict=True)])

    assert isinstance(energy.about(mass), Matrices) == compiled
    np.testing.assert_allclose(energy(mass), direct(mass), atol=1e-11)
    np.testing.assert_allclose(applied(energy.about(mass), other - mass), direct(other) - direct(mass), atol=1e-11)


@pytest.mark.parametrize("term", [fp.CrossInteraction("x^2/2"), fp.Potential("x^2/2") - fp.CrossMoment("x", "x")])
def test_a_lone_population_with_symmetric_cross_terms_has_a_free_energy(term):
    """Both terms are half the variance. The variance stays ½, and the mean is e⁻ᵗ."""
    (flow,) = fp.solve(fp.Populations([fp.Potential("x^2/2") + term]), fp.Gaussian(1, 0.5), [1.0])
    assert_holds(flow.free_energy_gap(), np.exp(-2) / 2, rtol=1e-5)
