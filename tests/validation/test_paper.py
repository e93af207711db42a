"""The paper's examples give the values that they print as expected."""

import numpy as np
import pytest

import fpsolve as fp
from validation.paper import coulomb, heavy_tails, nelson, ornstein_uhlenbeck, rescaling
from validation.paper.table import show


@pytest.mark.parametrize(
    ("example", "rtol"),
    [(nelson, 1e-5), (rescaling, 1e-5), (heavy_tails, 1e-5), (ornstein_uhlenbeck, 1e-5), (coulomb, 1e-4)],
)
def test_example(example, rtol, capsys):
    rows = example.rows()
    for name, measured, expected in rows:
        np.testing.assert_allclose(measured.value, expected, rtol=rtol, err_msg=name)
    show(rows)
    assert capsys.readouterr().out.count("expected") == sum(np.size(row.measured.value) for row in rows)


@pytest.mark.parametrize(("r0", "trap"), [(1, 1), (0.5, 1), (0.02, 3), (10, 0.01), (1, 1e-4), (1, 1e4)])
def test_coulomb_constants_are_at_least_as_good_as_the_papers(r0, trap):
    found = fp.constants(coulomb.gas(r0, trap))
    assert found.convex and found.bounded_hessian
    assert coulomb.papers_rho(r0, trap) * (1 - 1e-11) <= found.rho < trap / 2
    # W = (1 - r²/3r0² + ...) / 2π²r0, and its Hessian is largest at the origin.
    assert 1 <= found.lipschitz * 3 * np.pi**2 * r0**3 < 1.02
