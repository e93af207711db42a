"""Rates of populations with linear forces. The means obey x′ = −Mx, and the n-th cumulants decay at the rate n."""

import numpy as np
import pytest

import fpsolve as fp


def linear(matrix):
    """Return populations on the line whose means have the matrix 1 + `matrix`."""
    well = fp.Potential("x^2/2")
    terms = ([c * fp.CrossMoment("x", "x", of=j) for j, c in enumerate(row) if c] for row in np.array(matrix).tolist())
    return fp.Populations([sum(row, well) for row in terms])


def assert_rates(state, exact, tolerance):
    found = state.spectrum(len(exact))
    assert (abs(found.value - exact) <= found.error).all(), found
    assert (found.error <= tolerance * np.abs(exact)).all(), found


def test_a_game_in_the_plane():
    well, along_x, along_y = "(x^2 + 1.5*y^2)/2", ("x", "x"), ("y", "y")
    energies = [
        fp.Potential(well) + 2 * sign * fp.CrossMoment(*along_x, of=k) + 0.25 * fp.CrossMoment(*along_y, of=k)
        for k, sign in ((1, 1), (0, -1))
    ]
    state = fp.equilibrium(fp.Populations(energies), rtol=1e-3)[0]
    assert_rates(state, [1 - 2j, 1 + 2j, 1.25], 1e-3)


@pytest.mark.parametrize(
    ("matrix", "exact"),
    [
        ([[0, 25], [-25, 0]], [1 - 25j, 1 + 25j, 2]),
        ([[0, 25], [25, 0]], [-24, 2]),
        ([[-9, 20], [-20, -9]], [-8 - 20j, -8 + 20j]),
    ],
)
def test_slow_rates_far_from_zero_are_found(matrix, exact):
    state = fp.equilibrium(linear(matrix), fp.Gaussian(0, 1), rtol=1e-3)[0]
    assert_rates(state, exact, 1e-3)


@pytest.mark.parametrize("number", [8, 12])
def test_like_populations_repeat_a_rate(number):
    crowd = fp.Populations([fp.Potential("x^2/2") - 0.5 * fp.CrossMoment("x", "x")] * number)
    state = fp.equilibrium(crowd, rtol=1e-3)[0]
    assert_rates(state, [0.5, *[1] * (number - 1), 2], 1e-3)
    assert state.stable
