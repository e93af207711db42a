"""Tails that no straight ray shows: curved valleys, and laws that change far out."""

import numpy as np
import pytest

import fpsolve as fp
from tests.bars import assert_holds

pytestmark = pytest.mark.filterwarnings("ignore::fpsolve.errors.AccuracyWarning")

SPRING = fp.Problem(fp.Potential("r^2/2"))
BANANA = fp.Gibbs("x^2/2 + (y - 0.1*x^2)^2/2")
U, V = "(0.8*x + 0.6*y)", "(0.8*y - 0.6*x)"
# Along each valley, −log m₀ grows no faster than the distance.
VALLEYS = {
    "parabolic": BANANA,
    "slight": fp.Gibbs("x^2/2 + (y - 0.001*x^2)^2/2"),
    "very slight": fp.Gibbs("x^2/2 + (y - 1e-10*x^2)^2/2"),
    "cubic": fp.Gibbs("x^2 + (y - 0.01*x^3)^2"),
    "rotated": fp.Gibbs(f"{U}^2 + ({V} - 0.05*{U}^2)^2"),
    "shifted": fp.Gibbs("(x - 1)^2 + (y - 0.5 + 0.1*(x - 1)^2)^2"),
    "multiplied out": fp.Gibbs(f"{U}^2 + {V}^2 - 0.2*{U}^2*{V} + 0.01*{U}^4"),
    "in a mixture": fp.Density("exp(-r^2) + 0.01*exp(-x^2 - (y - 0.1*x^2)^2)"),
    "in space": fp.Gibbs("x^2 + y^2 + (z - 0.02*x*y)^2"),
}


@pytest.mark.parametrize("law", VALLEYS.values(), ids=VALLEYS)
def test_a_start_with_a_curved_valley_never_has_a_finite_norm_in_a_parabola(law):
    assert_holds(fp.solve(SPRING, law, [0, 1], 1e-2).log_norm([1.1, 2]), np.inf)


def test_what_a_valley_leaves_finite():
    """With y = x²/10 + z for independent normal x and z, E exp(sy) = exp(s²/2)/√(1 − s/5), up to s = 5."""
    flow = fp.solve(SPRING, BANANA, [0], 1e-4)
    assert_holds(flow.log_norm(0), -3 / 200, 1e-4)
    means = flow.expect(["exp(y)", "exp(5.5*y)", "exp(0.01*y^2)"])[0]
    assert_holds(means[0], np.exp(0.5) / np.sqrt(0.8), 1e-4)
    assert np.isnan(means.value[1:]).all()


@pytest.mark.parametrize("bend", [0.5, 0.001])
def test_a_gaussian_is_too_light_for_a_valley_of_the_potential(bend):
    """Along it m∞ falls exponentially, and the drift is too weak to carry mass there."""
    problem = fp.Problem(fp.Potential(f"x^2/2 + 2*(y - {bend}*x^2)^2"))
    norms = fp.solve(problem, fp.Gaussian([0, 0], 0.2), [0.5], 1e-2).log_norm([-0.2, 2])[0]
    assert norms.value[0] == -np.inf
    assert 0 < norms.error[1] < 0.01 * norms.value[1]


def test_a_start_in_the_valley_of_its_potential():
    """For m₀ ∝ m∞², ∫h² dm∞ = Z₃Z₁/Z₂², where Z_k = ∫m∞ᵏ is proportional to 1/k. It never grows."""
    well = "x^2/2 + (y - 0.1*x^2)^2"
    norms = fp.solve(fp.Problem(fp.Potential(well)), fp.Gibbs(f"2*({well})"), [0, 0.3], 1e-3).log_norm(2)
    assert_holds(norms[0], np.log(4 / 3) / 2, 1e-3)
    assert 0 < norms.value[1] < norms.value[0]


def test_a_valley_in_which_the_potential_falls_confines_nothing():
    with pytest.raises(fp.NoEquilibriumError, match="confines"):
        fp.equilibrium(fp.Problem(fp.Potential("x^2 + (y - 0.01*x^2)^2 - 0.001*y^2")), rtol=1e-2)


def test_a_valley_that_ends_far_out_gives_no_small_norm():
    """Near y = 10⁴ in the valley, log(m₀²/m∞) is about 5·10⁷."""
    law = fp.Gibbs("x^2/2 + (y - 0.001*x^2)^2/2 + 1e-10*r^4")
    assert np.isnan(fp.solve(SPRING, law, [0], 1e-2).log_norm(2).value).all()


def test_valleys_under_other_dynamics():
    turning = fp.Problem(fp.Potential("r^2/2"), drift=["-y", "x"])
    assert_holds(fp.solve(turning, BANANA, [0, 1], 1e-2).log_norm(2), np.inf)
    kinetic = fp.KineticProblem(fp.Potential("x^2/2"), friction=1)
    assert_holds(fp.solve(kinetic, fp.Gibbs("x^2/2 + (v - 0.1*x^2)^2/2"), [0, 1], 1e-2).log_norm(2), np.inf)
    well = fp.Potential("(x^2 + y^2)/2")
    game = fp.Populations([well + fp.CrossMoment("x", "x", of=1), well - fp.CrossMoment("x", "x", of=0)])
    assert_holds(fp.solve(game, [BANANA, fp.Gaussian([1, 0], 1)], [1], 1e-2)[0].log_norm(2), np.inf)


def test_a_mean_that_diverges_only_between_the_rays():
    means = fp.equilibrium(fp.Problem(fp.Potential("r^2/2"), dimension=2), rtol=1e-3).expect(
        ["exp(0.476*(x + 0.24*y)^2)", "exp(0.2*(x + 0.24*y)^2)"]
    )
    assert "tails" in means.reasons[0]
    assert_holds(means[1], (1 - 0.4 * 1.0576) ** -0.5, 1e-3)


def test_a_tail_that_is_wide_on_a_narrow_part_of_a_bounded_axis():
    problem = fp.Problem(fp.Potential("x^2/2"), [(-5, 5), (0, 1)], boundary=["free", "reflect"])
    assert_holds(fp.solve(problem, fp.Gibbs("x^2*(0.2 + 5*(y - 0.5)^2)"), [0], 1e-2).log_norm(2), np.inf)


@pytest.mark.parametrize("depth", ["min(x^2, 1e9*abs(x))", "min(x^2, 1e25*abs(x))", "x^2/(1 + 1e-12*abs(x))"])
def test_a_start_that_turns_heavy_far_out(depth):
    assert_holds(fp.solve(SPRING, fp.Gibbs(depth), [0, 1], 1e-3).log_norm(2), np.inf)


def test_a_well_that_turns_steep_far_out():
    problem = fp.Problem(fp.Potential("x^2/2 + 1e-20*x^4"))
    variance = 1 - 0.5 * np.exp(-2)
    truth = [np.inf, -np.log(variance * (2 - variance)) / 4]
    assert_holds(fp.solve(problem, fp.Gaussian(0, 0.5), [0, 1], 1e-4).log_norm(2), truth, 1e-4)


def test_a_heavy_stretch_between_light_tails_gives_no_small_norm():
    law = fp.Gibbs("min(x^2, 1e3*abs(x)) + 1e-12*x^4")
    assert np.isnan(fp.solve(SPRING, law, [0, 1], 1e-3).log_norm(2).value).all()
