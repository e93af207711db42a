"""The promise behind an Estimate, as an assertion."""

import numpy as np


def assert_holds(estimate, truth, rtol=None, uncertainty=0.0):
    """Infinite values match, finite ones lie within their bars, and the bars meet `rtol`."""
    truth = np.broadcast_to(np.asarray(truth, dtype=float), estimate.shape)
    value, error, finite = np.asarray(estimate.value), np.asarray(estimate.error), np.isfinite(truth)
    report = f"{estimate} against {truth}"
    assert (value[~finite] == truth[~finite]).all(), report
    slack = (uncertainty + 1e-15 * abs(truth))[finite]
    assert (abs(value[finite] - truth[finite]) <= error[finite] + slack).all(), report
    if rtol is not None:
        assert (error[finite] <= rtol * abs(value[finite])).all(), report


def assert_density_holds(result, truth, rtol):
    """The density lies within its error, which is at most `rtol` times the peak."""
    assert (result.density >= 0).all()
    assert (abs(result.density - truth) <= result.density_error).all()
    assert result.density_error.max() <= rtol * np.max(truth)
