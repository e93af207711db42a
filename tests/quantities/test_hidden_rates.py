"""Rates that a plain search or a plain extrapolation gets wrong."""

import numpy as np
import pytest

import fpsolve as fp
from fpsolve.quantities import kinetic_spectrum
from tests.bars import assert_holds


@pytest.mark.filterwarnings("ignore::fpsolve.AccuracyWarning")
def test_escape_from_a_well_that_holds_next_to_no_mass(monkeypatch):
    monkeypatch.setattr(kinetic_spectrum, "DEGREES", kinetic_spectrum.DEGREES[:5])  # for speed
    well = fp.Potential("x^4/4 - x^2/2 + 0.3*x")
    rate = fp.equilibrium(fp.KineticProblem(well, diffusion=0.005)).spectrum(1)[0]
    # Kramers: inertia scales the overdamped rate by λ/κ, where λ(λ + 1) = κ = |U″| on the barrier, up to O(D/height).
    bend = 1 - 3 * np.sort(np.roots([1, 0, -1, 0.3]))[1] ** 2
    overdamped = fp.equilibrium(fp.Problem(well, diffusion=0.005)).spectrum(1).value[0]
    assert rate.value == pytest.approx(overdamped * (np.sqrt(0.25 + bend) - 0.5) / bend, rel=0.04)
    assert rate.error < 0.01 * abs(rate.value)


@pytest.mark.parametrize("rtol", [1e-2, 1e-4])
@pytest.mark.parametrize("tilt", [0.1895, 0.19, 0.1905])
def test_two_rates_that_are_about_to_meet(tilt, rtol):
    x, waves = np.arange(256) * np.pi / 128, np.arange(-60, 61)
    drift = np.fft.fft(tilt - 1.4 * np.sin(x) + 1.3 * np.cos(2 * x), norm="forward")
    fourier = np.diag(0.14 * waves**2) + 1j * waves[:, None] * drift[waves[:, None] - waves]
    exact = np.linalg.eigvals(fourier)
    exact = exact[np.lexsort((exact.imag, exact.real.round(5)))][1:5]
    force = f"{tilt} - 1.4*sin(x) + 1.3*cos(2*x)"
    problem = fp.Problem(None, (0, 2 * np.pi), boundary="periodic", drift=force, diffusion=0.14)
    rates = fp.equilibrium(problem, rtol=rtol).spectrum(4)
    assert (abs(rates.value - exact) <= rates.error + 1e-8).all()
    assert (rates.error <= rtol * abs(exact)).all()


@pytest.mark.filterwarnings("ignore::fpsolve.AccuracyWarning")
@pytest.mark.parametrize("strength", [0.25, 0.5])
def test_slow_convergence_at_a_pole_is_not_taken_for_round_off(strength):
    rates = fp.equilibrium(fp.Problem(None, (0, 10), boundary="reflect", drift=f"{strength}/x - x")).spectrum(3)
    assert (abs(rates.value - [2, 4, 6]) <= rates.error).all()  # Laguerre polynomials in x²
    assert (rates.error < 1e-4).all()


@pytest.mark.parametrize("strength", [30, 300])
def test_a_fast_growth_under_a_drift_is_the_first_rate(strength):
    problem = fp.Problem(fp.Moments("x", "-a*u1^2/2", a=strength), drift="-x")
    state = fp.equilibrium(problem, fp.Gaussian(0, 1), rtol=1e-3)
    assert not state.stable
    assert_holds(state.spectrum(2), [1 - strength, 2], 1e-2)


@pytest.mark.parametrize(("strength", "speed"), [(300, 1), (600, 10)])
def test_a_fast_growth_that_turns_is_found(strength, speed):
    pairs = fp.Interaction("-a*cos(x)", a=strength)
    problem = fp.Problem(pairs, box=(0, 2 * np.pi), boundary="periodic", drift=str(speed))
    state = fp.equilibrium(problem, fp.Gibbs("0*x"), rtol=1e-3)
    assert not state.stable
    assert_holds(state.spectrum(2), 1 - strength / 2 + speed * np.array([-1j, 1j]), 1e-2)
