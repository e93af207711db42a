"""`max_seconds`, on a clock that ticks whenever it is read, so that no test depends on the speed of the machine."""

import itertools
import warnings

import numpy as np
import pytest

import fpsolve as fp
from fpsolve.runtime import deadline

TIMES = np.array([0.5, 2.0])
WELL, START = fp.Problem(fp.Potential("x^2/2")), fp.Uniform((0, 2))
SQUARES = 1 + np.exp(-2 * TIMES) / 3
FILE = "times = [0.5, 2]\nmax_seconds = 'limit'\n[constants]\nlimit = 1\n[problem]\npotential = 'x^2/2'\n"


@pytest.fixture(autouse=True)
def ticking(monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(deadline, "monotonic", lambda: 1000.0 * next(ticks))


def test_whenever_the_time_is_up_the_bars_hold_and_it_warns():
    kinds = set()
    for ticks in range(1, 80):
        with warnings.catch_warnings(record=True, action="always") as caught:
            flow = fp.solve(WELL, START, TIMES, rtol=1e-9, max_seconds=1000 * ticks)
            was_cut = any("max_seconds" in str(warning.message) for warning in caught)
            squares, norms = flow.expect("x^2"), flow.log_norm(2)
        assert not (abs(squares.value - SQUARES) > squares.error).any()
        assert all("max_seconds" in reason for reason in norms.reasons[np.isnan(norms.value)])
        assert was_cut or (norms.error <= 1e-9 * norms.value).all()
        kinds.add((was_cut, bool(np.isfinite(norms.value).all())))
    assert kinds == {(True, False), (True, True), (False, True)}


def test_enough_time_changes_nothing():
    limited, free = (fp.solve(WELL, START, TIMES, max_seconds=limit).log_norm(2) for limit in (1e9, None))
    assert (limited.value == free.value).all() and (limited.error == free.error).all()


def test_a_flow_without_any_grid_says_why(tmp_path):
    with pytest.warns(fp.AccuracyWarning, match="max_seconds"):
        flow = fp.solve(WELL, START, TIMES, max_seconds=1)
    assert "unresolved" in flow._repr_html_() and "max_seconds" in flow.entropy().reason
    with pytest.raises(fp.FpsolveError, match="max_seconds"):
        flow.save(tmp_path / "flow.nc")


def test_populations_run_out_of_time_together():
    game = fp.Populations([fp.Potential("x^2/2") + fp.CrossInteraction("exp(-x^2)")] * 2, weights=[0.3, 0.7])
    with pytest.warns(fp.AccuracyWarning, match="max_seconds"):
        flows = fp.solve(game, START, TIMES, max_seconds=1)
    assert ["max_seconds" in flow.expect("x").reason for flow in flows] == [True, True]


def test_a_sweep_of_a_file_keeps_the_limit(tmp_path):
    (path := tmp_path / "well.toml").write_text(FILE + "[initial]\nuniform = [0, 2]\n")
    assert fp.read_job(path).max_seconds == 1
    with warnings.catch_warnings(action="ignore"):
        data = fp.sweep(path, {"limit": [1e-9, 1e9]}, workers=1).to_xarray()
    assert np.isnan(data["log_norm"][0]).all() and np.isfinite(data["log_norm"][1]).all()


@pytest.mark.parametrize("limit", [0, -1, np.nan, "soon"])
def test_a_limit_is_a_positive_number(limit):
    with pytest.raises(fp.InputError, match="max_seconds"):
        fp.solve(WELL, START, TIMES, max_seconds=limit)
