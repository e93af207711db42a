"""Awkward starts: distant lumps, whose callable underflows between and beyond them, and a thin ridge."""

import numpy as np
import pytest

import fpsolve as fp


@pytest.mark.filterwarnings("ignore::fpsolve.AccuracyWarning")  # the norm may be undecided; the mean is not
@pytest.mark.parametrize(("place", "traced"), [((20,), False), ((20, 7), False), ((20, 7), True)])
def test_the_mean_decays_from_that_of_both_lumps(place, traced):
    def lumps(*x):
        x = x if traced else [np.asarray(s, float) for s in x]
        near, far = sum(s**2 for s in x), sum((s - c) ** 2 for s, c in zip(x, place, strict=True))
        return np.exp(-near / 0.4) + np.exp(-far / 0.4) / 2

    problem = fp.Problem(fp.Potential("r^2/2"), dimension=len(place))
    mean = fp.solve(problem, fp.Density(lumps), [1], 1e-3).expect("x")
    assert abs(mean.value - 20 / 3 / np.e) <= mean.error < 0.01


def test_particles_refuse_a_ridge_that_floats_cannot_hold():
    problem = fp.Problem(fp.Potential("r^2/2"), dimension=5)
    with pytest.raises(fp.InputError, match="too thin|could not be located"):
        fp.sample(problem, fp.Gibbs("r^2 + 1e18*(x - y)^2"), [0], 10, 0.1)
