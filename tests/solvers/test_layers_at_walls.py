"""A layer at a wall, in a formula, is felt at every width."""

import numpy as np
import pytest
from scipy.integrate import quad

import fpsolve as fp
from tests.bars import assert_holds

pytestmark = pytest.mark.filterwarnings("ignore::fpsolve.AccuracyWarning")  # the bars must hold, however wide
WIDTHS = [2e-3, 2e-5, 1e-6]
SHAPES = {"exp(-s)": lambda s: np.exp(-s), "exp(-s^2)": lambda s: np.exp(-s * s)}


def well(formula, **more):
    return fp.Problem(fp.Potential(formula), box=(0, 1), boundary="reflect", **more)


def surplus(height, shape, width):
    """The mass that the layer adds to the uniform density."""
    return width * quad(lambda s: np.expm1(-height * SHAPES[shape](s)), 0, 50, epsabs=1e-13, limit=200)[0]


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("distance", ["x", "(1 - x)"])
def test_a_layer_of_the_start_keeps_its_mass(width, distance):
    problem = fp.Problem(None, box=(0, 1), boundary="reflect")
    flow = fp.solve(problem, fp.Density(f"1 + exp(-{distance}/{width})/{width}"), [0.1], rtol=1e-4)
    assert_holds(flow.expect(f"cos(pi*{distance})"), np.exp(-(np.pi**2) * 0.1) / (2 + 2 * (np.pi * width) ** 2))


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("height", [3, -12, -40])
def test_a_layer_of_the_potential_counts_at_equilibrium(height, shape, width):
    state = fp.equilibrium(well(f"{height}*{shape.replace('s', f'(x/{width})')}"))
    assert_holds(state.free_energy(), -np.log1p(surplus(height, shape, width)))


@pytest.mark.parametrize(("width", "dimension"), [(2e-3, 1), (2e-3, 2), (5e-4, 1)])
def test_a_flow_feels_a_layer_or_says_that_it_cannot(width, dimension):
    problem = well(f"3*exp(-x/{width})", dimension=dimension)
    mean = fp.solve(problem, fp.Density("1"), [5], rtol=1e-4).expect("cos(pi*x)")
    lost = width * quad(lambda s: np.expm1(-3 * np.exp(-s)) * np.cos(np.pi * width * s), 0, 50)[0]
    assert dimension == 2 and mean.reason or abs(mean.value - lost / (1 + surplus(3, "exp(-s)", width))) <= mean.error


@pytest.mark.parametrize("width", [1e-3, 1e-6])
@pytest.mark.parametrize("dimension", [1, 2])
def test_the_chance_of_a_thin_strip_at_a_wall_feels_the_slope_of_the_law(dimension, width):
    chance = fp.equilibrium(well("x", dimension=dimension)).expect(f"x < {width}")
    assert_holds(chance, np.expm1(-width) / np.expm1(-1), 1e-2)


def test_so_does_that_of_a_strip_about_a_kink(width=1e-5):
    start = fp.solve(fp.Problem(fp.Potential("x^2")), fp.Gibbs("abs(x)"), [0])
    assert_holds(start.expect(f"abs(x) < {width}"), -np.expm1(-width), 1e-2)
    assert_holds(
        fp.equilibrium(fp.Problem(fp.Potential("abs(x)"))).expect(f"abs(x) < {width}"), -np.expm1(-width), 1e-2
    )


@pytest.mark.parametrize("distance", ["x", "(1 - x)"])
@pytest.mark.parametrize("width", [2e-4, 2e-5])
def test_a_layer_of_an_observable_or_a_drift_counts_at_either_wall(width, distance):
    mean = fp.equilibrium(well(distance)).expect(f"1 + exp(-{distance}/{width})")
    assert_holds(mean, 1 + width / (1 + width) / -np.expm1(-1), 1e-6)
    drift = f"{3 if distance == 'x' else -3}*exp(-{distance}/{width})/{width}"
    chance = fp.equilibrium(fp.Problem(None, drift=drift, box=(0, 1), boundary="reflect")).expect(f"{distance} > 0.5")
    assert chance.reason or abs(chance.value - 0.5 / (1 + surplus(3, "exp(-s)", width))) <= chance.error
