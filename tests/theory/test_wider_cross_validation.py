"""Grid and particles agree on the wider equations, and a wrong convention or loss rate shows."""

import numpy as np
import pytest

import fpsolve as fp

START, TIMES = fp.Gaussian(1, 0.1), [0.25, 0.5]


def check(problem, other):
    run = fp.sample(other, START, TIMES, 1000, 0.025, order=2)
    return fp.cross_validate(problem, START, TIMES, sample=run)


def test_its_own_particles_agree_on_the_survival(tmp_path):
    problem = fp.Problem(fp.Potential("x^2/2"), (0, np.inf), boundary="absorb", growth="-x")
    found = fp.cross_validate(problem, START, [0.5])
    assert found.agrees, found
    assert max(row.limit for row in found.comparisons) < 0.015
    found.save(tmp_path / "check.nc")
    again = fp.load(tmp_path / "check.nc")
    assert again.comparisons[-1].function == "log survival"
    assert again.sample.survival().value == found.sample.survival().value


@pytest.mark.parametrize(("growth", "other"), [(-1, -1.01), (None, -0.01), (-0.01, None)])
def test_another_loss_rate_differs_in_the_survival_alone(growth, other):
    problem, wrong = (fp.Problem(fp.Potential("x^2/2"), growth=r) for r in (growth, other))
    assert {row.function for row in check(problem, wrong).comparisons if row.differs} == {"log survival"}


def test_another_convention_differs():
    ito, stratonovich = (
        fp.Problem(None, (-2, 3), "1.5 + sin(x)", "reflect", convention=c) for c in ("ito", "stratonovich")
    )
    assert check(ito, ito).agrees
    assert any(row.differs for row in check(ito, stratonovich).comparisons)
