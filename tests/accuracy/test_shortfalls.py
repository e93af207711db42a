"""A bar that misses rtol comes with a warning, even if round-off is the cause."""

import numpy as np
import pytest

import fpsolve as fp

OU, START = fp.Problem(fp.Potential("x^2/2")), fp.Gaussian(1, 0.5)


def short():
    return pytest.warns(fp.AccuracyWarning, match="rtol = 1e-15 is out of reach")


def test_a_flow_and_its_later_questions_warn():
    with short():
        flow = fp.solve(OU, START, [0], 1e-15)
    for ask in (lambda: flow.expect("x"), lambda: flow.log_norm(0.5), flow.entropy, flow.fisher, flow.free_energy):
        with short():
            ask()


@pytest.mark.parametrize("problem", [OU, fp.KineticProblem(OU.energy)])
def test_an_equilibrium_and_its_later_questions_warn(problem):
    with short():
        state = fp.equilibrium(problem, rtol=1e-15)
    for ask in (lambda: state.expect("x^2"), lambda: state.spectrum(1), state.free_energy):
        with short():
            ask()


@pytest.mark.parametrize("rtol", [1e-6, 1e-9])
def test_a_zero_does_not_warn(rtol):
    flow = fp.solve(OU, fp.Gaussian(0, 1), [0, 1], rtol)
    for zero in (flow.log_norm([2, 3]), flow.entropy(), flow.fisher(), flow.expect(["x", "x^3"])):
        assert (abs(zero.value) <= zero.error).all()
    one = flow.expect("1")
    assert (abs(one.value - 1) <= one.error).all()
    circle = fp.Problem(fp.Interaction("-4*cos(x)"), box=(0, 2 * np.pi), boundary="periodic")
    assert fp.solve(circle, fp.Gibbs("-cos(x - 1)"), [10, 30]).log_norm(2).value.max() < 1e-12
    rotation = fp.equilibrium(circle, fp.Gibbs("-3*cos(x)"), rtol).spectrum(1)
    assert abs(rotation.value) <= rotation.error
