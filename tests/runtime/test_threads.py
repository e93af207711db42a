"""Large grids share their steps among threads, and nothing depends on how many there are."""

import threading

import numba
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import fpsolve as fp
from fpsolve.kernels import step
from fpsolve.runtime import threads


def on_threads(count, monkeypatch, energy, cells):
    """Return the numbers of threads that steps used, and the bytes of a density and of a mean."""
    used = set()

    def counted(task, parts):
        used.add(parts)
        threads.side_by_side(task, parts)

    monkeypatch.setattr(step, "side_by_side", counted)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", count)
    with threadpool_limits(count):
        problem = fp.Problem(fp.Potential("r^2/2") + energy, [(-5, 5)] * 2)
        flow = fp.solve(problem, fp.Gaussian([0.5, 0], 0.8), [0.3], 1e-3, cells=cells)
        results = flow.density.tobytes(), flow.expect("x").value.tobytes()
        assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"} == {count}
    return max(used, default=1), results


@pytest.mark.parametrize("kernel", ["exp(-r^2)", "1/(1 + r^2 + x*y)"])  # by matrices, and by the FFT
def test_results_are_the_same_to_the_bit(monkeypatch, kernel):
    counts, results = zip(*(on_threads(n, monkeypatch, fp.Interaction(kernel), 110) for n in (1, 2, 3)), strict=True)
    assert counts == (1, 2, 3)
    assert len(set(results)) == 1


def test_a_users_own_code_stays_on_its_thread(monkeypatch):
    callers = set()

    def outer(u):
        callers.add(threading.get_ident())
        return np.cosh(np.asarray(u, float))  # which cannot be traced

    assert on_threads(2, monkeypatch, fp.Moments("x", outer), 72)[0] == 1
    assert callers == {threading.get_ident()}


def test_an_error_on_another_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        threads.side_by_side(lambda part: 1 / (1 - part), 2)
