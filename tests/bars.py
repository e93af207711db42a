"""The promise behind an Estimate, as an assertion."""

import numpy as np

WIDEST = 1e-2  # with no tolerance given, a bar is still at most this share of the truth, or of one


def assert_holds(estimate, truth, rtol=None, uncertainty=0.0, atol=None):
    """Infinite values match, and finite ones lie within bars that are at most `atol` + `rtol` |value|."""
    truth = np.broadcast_to(truth, estimate.shape)
    finite, report = np.isfinite(truth), f"{estimate} against {truth}"
    assert (np.asarray(estimate.value)[~finite] == truth[~finite]).all(), report
    value, error, uncertainty, truth = (
        np.broadcast_to(array, estimate.shape)[finite] for array in (estimate.value, estimate.error, uncertainty, truth)
    )
    assert np.isfinite([value, error, uncertainty]).all(), report
    assert (abs(value - truth) <= error + uncertainty + 1e-15 * abs(truth)).all(), report
    if rtol is None and atol is None:
        assert (error <= WIDEST * np.maximum(abs(truth), 1)).all(), report
    else:
        assert (error <= (atol or 0) + (rtol or 0) * abs(value)).all(), report


def assert_sampled(estimate, truth, bias=0.0):
    """A mean over particles lies within 4.5 standard errors, which are small enough for that to say something."""
    report = f"{estimate} against {truth}"
    assert np.all(abs(estimate.value - truth) <= 4.5 * estimate.error + bias), report
    assert np.all(estimate.error <= 5 * WIDEST * np.maximum(np.abs(truth), 1)), report


def assert_density_holds(result, truth, rtol):
    """The density lies within its error, which is at most `rtol` times the peak."""
    assert (result.density >= 0).all()
    assert (abs(result.density - truth) <= result.density_error).all()
    assert result.density_error.max() <= rtol * np.max(truth) < np.inf
