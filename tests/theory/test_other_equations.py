"""The theorems say nothing of an equation that is not the paper's."""

import pytest

import fpsolve as fp

WELL, START = fp.Potential("x^2/2"), fp.Gaussian(1, 0.5)
OTHERS = {
    "has a drift": fp.Problem(WELL, drift="1"),
    "depends on time": fp.Problem(WELL, diffusion="1 + t"),
    "not one number": fp.Problem(WELL, diffusion="1 + x^2", convention="ito"),
    "no mobility": fp.Problem(WELL, mobility="1 + x^2"),
    "does not conserve mass": fp.Problem(WELL, growth="-x^2"),
    "absorbing walls": fp.Problem(WELL, (-3, 3), boundary="absorb"),
    "Local": fp.Problem(WELL + fp.Local("m^2")),
    "have no energy": fp.Problem(WELL, drift="E[x]/2"),
    "PairForce": fp.Problem(WELL, drift=fp.PairForce("sin(x + 1)")),
}


@pytest.mark.parametrize("reason", [*OTHERS, "kinetic"])
def test_verify_says_not_applicable_and_why(reason):
    report = fp.verify(OTHERS.get(reason) or fp.KineticProblem(WELL), START, rho=0.5)
    assert len(report) > 10
    assert all(check.verdict == "not applicable" and reason in check.reason for check in report.values())


@pytest.mark.parametrize("reason", OTHERS)
def test_the_rest_of_the_theory_gives_no_number(reason):
    problem = OTHERS[reason]
    for ask in (
        lambda: fp.constants(problem),
        lambda: fp.verify_chaos(problem, START),
        lambda: fp.couple(problem, START, [1], [8, 16], 0.1),
        lambda: fp.solve_joint(problem, START, [1], particles=2),
    ):
        with pytest.raises(fp.InputError, match=reason):
            ask()
