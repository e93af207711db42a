"""The check of the recipe can hold and be violated, and is run only by those who ask for it."""

import numpy as np
import pytest

import fpsolve as fp
from tests.bars import assert_holds
from tests.recipes.check import CHECKS

SPRING, START, TIMES = fp.Problem(fp.Potential("x^2/2")), fp.Gaussian(1, 0.5), np.array([0, 0.5, 1])


def test_it_holds_with_the_true_constant_and_is_saved(tmp_path):
    report = fp.verify(SPRING, START, times=TIMES, checks=CHECKS)
    assert report["talagrand"].verdict == "holds"
    squares = np.exp(-2 * TIMES) + (1 - np.sqrt(1 - 0.5 * np.exp(-2 * TIMES))) ** 2
    assert_holds(report["talagrand"].claims[0].measured, squares / 2)
    report.save(tmp_path / "report.nc")
    assert fp.load(tmp_path / "report.nc")["talagrand"].verdict == "holds"
    assert "talagrand" not in fp.verify(SPRING, START, times=TIMES)


def test_it_is_violated_by_too_large_a_constant():
    assert fp.verify(SPRING, START, rho=0.7, times=TIMES, checks=CHECKS)["talagrand"].verdict == "violated"


@pytest.mark.parametrize("checks", [["talagrand"], {"talagrand": print}, {"lp_decay": CHECKS["talagrand"]}])
def test_what_is_no_new_statement_is_refused(checks):
    with pytest.raises(fp.InputError):
        fp.verify(SPRING, START, checks=checks)
