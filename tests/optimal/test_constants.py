"""Poincaré's and the log-Sobolev constant, against closed forms and an independent optimiser."""

import pickle

import numpy as np
import pytest
from scipy.integrate import quad

import fpsolve as fp
from validation.sharp_constants import OWN_ERROR, independent

PI = np.pi
WELL, TILTED = "x^4/4 - x^2/2", "x^4/4 - x^2/2 + x/2"
TABULATED = 2e-9  # relative: the rounding of the reference values


def state_of(potential, **options):
    return fp.equilibrium(fp.Problem(fp.Potential(potential), **options))


def walls(*box):
    return {"box": box, "boundary": "reflect"}


def assert_near(estimate, truth, rtol=1e-6, slack=TABULATED):
    assert np.all(abs(estimate.value - truth) <= estimate.error + slack * np.abs(truth)), estimate
    assert np.all(estimate.error <= rtol * np.abs(truth)), estimate


@pytest.mark.parametrize(
    ("potential", "options", "gap", "rho"),
    [
        ("(x - 3)^2/2", {"diffusion": 9}, 1 / 9, 1 / 18),
        ("0*x", walls(0, PI), 1, 0.5),
        ("0*x", {"box": (0, 2 * PI), "boundary": "periodic"}, 1, 0.5),
        (WELL, {}, 0.792088427, 0.396044213),
        (TILTED, {}, 0.853326220, 0.400446699),
        ("3*x", walls(0, 1), PI**2 + 9 / 4, 5.09447195),
        ("abs(x)", {}, 0.25, 0),
        ("abs(x) + x/2", {}, 1 / 16, 0),
        ("4*log(cosh(x))", {}, 3, 0),  # Pöschl and Teller's eigenvalue, below the edge at 4
        ("abs(x)^0.9", {}, 0, 0),
        ("x^2/2", walls(0, np.inf), 2, 0.5),  # the slowest even mode is x² − 1; ρ is at infinity
        ("x^2/2 - 2*log(-x)", walls(-np.inf, 0), 2, 0.5),
        ("x", walls(3, np.inf), 0.25, 0),
        ("x^2/2 + abs(x)", {}, 2, 0.5),  # the odd mode is x² + 2x with the sign of x; ρ is at infinity
    ],
)
def test_the_table_on_a_line(potential, options, gap, rho):
    state = state_of(potential, **options)
    assert_near(state.poincare(), gap)
    assert_near(state.log_sobolev(), rho)


@pytest.mark.parametrize(
    ("potential", "options", "gap", "rho"),
    [
        (f"{TILTED} + y^2/2", {}, 0.853326220, 0.400446699),
        ("(x + y)^4/16 - (x + y)^2/4 + (x + y)/sqrt(8) + (x - y)^2/2", {}, 0.853326220, 0.400446699),
        ("3*x + 3*y", walls((0, 1), (0, 1)), PI**2 + 9 / 4, 5.09447195),
        ("3*x + y^2/2", {"box": [(0, 1), (-5, 5)], "boundary": ["reflect", "free"]}, 1, 0.5),
        ("x^2/2 + abs(x) + y^4", {}, 2, 0.5),
        ("x^2/2 + y^4", walls((0, np.inf), (-np.inf, 0)), 2, 0.5),
    ],
)
def test_a_product_has_the_least_constant_of_its_factors(potential, options, gap, rho):
    state = state_of(potential, **options)
    assert_near(state.poincare(), gap, 1e-4)
    assert_near(state.log_sobolev(), rho, 1e-4)


def test_one_shallow_direction_decides_in_the_plane():
    state = state_of("abs(x) + y^2/2")
    assert_near(state.poincare(), 0.25, 2e-3)
    assert_near(state.log_sobolev(), 0)


def test_a_slight_bump_beyond_the_box_lowers_the_constant():
    _, truth = independent(lambda x: x**2 / 2 - 0.02 * np.exp(-((x - 9) ** 2)))
    assert truth < 0.4995
    assert_near(state_of("x^2/2 - 0.02*exp(-(x - 9)^2)").log_sobolev(), truth, slack=OWN_ERROR)


def test_a_minimiser_against_a_far_wall():
    assert_near(state_of("x^2/2", **walls(0, 20)).log_sobolev(), 0.502442085)  # by Legendre polynomials


@pytest.mark.parametrize("tilt", [0.0, 0.1])
def test_cold_wells_are_two_points(tilt):
    # With masses p and q and the capacity c: λ = c/pq, and ρ = λ(p − q)/(log p − log q) (Diaconis and Saloff-Coste).
    top = np.sort(np.roots([1, 0, -1, tilt]))[1]

    def integral(sign, lo, hi):
        return quad(lambda x: np.exp(sign * (x**4 / 4 - x**2 / 2 + tilt * x) / 0.004), lo, hi, epsabs=0, epsrel=1e-12)[
            0
        ]

    left, right = integral(-1, -2, top), integral(-1, top, 2)
    p, q = left / (left + right), right / (left + right)
    gap = 1 / (left + right) / integral(1, -0.9, 0.9) / (p * q)
    state = state_of(f"{WELL} + {tilt}*x", diffusion=0.004)
    assert_near(state.poincare(), gap)
    assert_near(state.log_sobolev(), gap * ((p - q) / np.log(p / q) if tilt else 0.5))


@pytest.mark.parametrize(
    ("potential", "options", "reason"),
    [
        ("abs(x) + 0.5*sin(x)", {}, "no limit far out"),
        ("x^2/2 - 1e5*exp(-((x - 3000)/10)^2)", {}, "beyond any grid"),
        (WELL, {"diffusion": 2e-4}, "range of floats"),
    ],
)
def test_what_cannot_be_known_is_nan(potential, options, reason):
    gap = state_of(potential, **options).poincare()
    assert np.isnan(gap.value) and reason in gap.reason


def test_the_mean_field_is_frozen():
    state = fp.equilibrium(fp.Problem(fp.Potential("x^2/2") + fp.Interaction("x^2/2")))
    assert_near(state.poincare(), 2)  # the flow itself has the rate 1


def test_the_limit_at_infinity_follows_a_moment():
    # U = (1 + E x²) x²/2 + |x|, whose ρ is half its curvature.
    problem = fp.Problem(fp.Potential("x^2/2 + abs(x)") + fp.Moments("x^2", "u1^2/4"))
    assert_near(fp.solve(problem, fp.Gaussian(1, 0.5), [0, 0.1]).log_sobolev()[0], (1 + 1.5) / 2)


def test_the_gibbs_map_along_a_flow():
    # U = (1 + v)x²/2 for the second moment v, which obeys v′ = 2 − 2v − 2v².
    problem, times = fp.Problem(fp.Potential("x^2/2") + fp.Moments("x^2", "u1^2/4")), np.array([0, 0.1, 1])
    v = (5**0.5 * np.tanh(5**0.5 * times + np.arctanh(1.4 / 5**0.5)) - 1) / 2
    assert_near(fp.solve(problem, fp.Gaussian(0, 0.2), times).log_sobolev(), (1 + v) / 2, 2e-6)


def test_without_a_mean_field_a_flow_has_one_constant():
    flow = fp.solve(fp.Problem(fp.Potential(TILTED)), fp.Dirac(1), [0, 1])
    assert_near(flow.log_sobolev(), [0.400446699] * 2)


def test_a_kinetic_state_is_a_product_with_a_gaussian():
    state = fp.equilibrium(fp.KineticProblem(fp.Potential("2*x^2"), friction=2))
    assert_near(state.log_sobolev(), 1, 1e-4)  # that of v, at the temperature ½


def test_a_drift_is_refused():
    with pytest.raises(fp.InputError, match="needs a free energy"):
        state_of("x^2/2", drift="sin(x)").log_sobolev()


def test_the_extremals_attain_the_constants_after_saving(tmp_path):
    problem = fp.Problem(fp.Potential(TILTED))
    fp.equilibrium(problem).save(tmp_path / "state.nc")
    state = fp.load(tmp_path / "state.nc")
    assert_near(state.log_sobolev(), 0.400446699)
    state.extremal("log_sobolev").save(tmp_path / "law.nc")
    flow = fp.solve(problem, fp.load(tmp_path / "law.nc"), [0])
    assert (flow.fisher() / flow.entropy()).value == pytest.approx(4 * 0.400446699, rel=1e-6)
    flow = fp.solve(problem, pickle.loads(pickle.dumps(state.extremal("poincare"))), [0, 1])
    variances = np.expm1(2 * flow.log_norm(2).value)
    assert np.log(variances[0] / variances[1]) == pytest.approx(2 * 0.853326220, rel=1e-5)


def test_an_unknown_kind_is_refused():
    with pytest.raises(fp.InputError, match="poincare"):
        state_of(WELL).extremal("sobolev")


def test_an_equilibrium_is_pickled_with_its_constants():
    state = state_of(TILTED)
    state.log_sobolev()
    assert_near(pickle.loads(pickle.dumps(state)).log_sobolev(), 0.400446699)


def test_the_bar_covers_a_far_bump_that_the_cells_of_the_plane_hide():
    rho = state_of("x^2/2 + y^2 - 0.1*exp(-(x - 8)^2)").log_sobolev()
    assert_near(rho, independent(lambda x: x**2 / 2 - 0.1 * np.exp(-((x - 8) ** 2)))[1], 0.05)
