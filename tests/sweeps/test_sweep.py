"""Sweeps: their numbers, failures, resumption and workers."""

import csv
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
import xarray

import fpsolve as fp
from fpsolve.cli import main
from fpsolve.sweeps.command import values_of
from fpsolve.sweeps.fingerprint import fingerprint

ORNSTEIN = """
title = "=1+1 $x$"
times = [0.5]
rtol = 1e-4
[constants]
a = 1
D = 1
[problem]
diffusion = "D"
potential = "a*x^2/2"
[initial]
gaussian = { mean = 1, variance = 1 }
"""
# No main guard, and a lambda. While the file "hold" exists, the second half of the points hangs.
SCRIPT = """
import os, time
import fpsolve as fp

def work(a, b):
    with open("calls", "a") as calls:
        print(a, b, file=calls)
    while a >= 5 and os.path.exists("hold"):
        time.sleep(0.05)
    return fp.Estimate(a / (b - 3), 0.1 * a)

try:
    fp.sweep(lambda a, b: work(a, b), {"a": range(10), "b": range(10)}, "out", workers=1)
except KeyboardInterrupt:
    raise SystemExit(130)
"""
GRID = {"a": range(10), "b": range(10)}
posix = pytest.mark.skipif(os.name != "posix", reason="sends signals")


@pytest.fixture
def threads():
    with ThreadPoolExecutor(1) as pool:
        yield pool


@pytest.fixture
def uninterrupted(threads):
    return fp.sweep(lambda a, b: fp.Estimate(a / (b - 3), 0.1 * a), GRID, executor=threads).to_xarray()


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def stopped_halfway(folder, command, halfway, stop):
    """Return the exit status and the output of a command that is stopped, once all its children have ended too."""
    environment = os.environ | {"PYTHONPATH": str(Path(fp.__file__).parent.parent)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([sys.executable, *command], cwd=folder, env=environment, process_group=0, **pipes) as parent:
        try:
            until(lambda: parent.poll() is not None or halfway(parent))
            assert parent.poll() is None, parent.stdout.read()
            children = psutil.Process(parent.pid).children(recursive=True)
            assert children
            stop(parent.pid)
            until(lambda: not any(map(alive, children)))
            return parent.wait(60), parent.stdout.read()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(parent.pid, signal.SIGKILL)


@posix
def test_a_killed_sweep_leaves_no_worker_and_resumes(tmp_path, monkeypatch, threads, uninterrupted):
    monkeypatch.chdir(tmp_path)
    Path("script.py").write_text(SCRIPT)
    Path("hold").touch()
    calls = Path("calls")
    calls.touch()
    stopped_halfway(
        ".", ["script.py"], lambda _: "5 0\n" in calls.read_text(), lambda pid: os.kill(pid, signal.SIGKILL)
    )
    assert len(list(Path("out").glob("*/*"))) == 50
    Path("hold").unlink()
    calls.unlink()
    resumed = "\n\n" + SCRIPT.replace("workers=1", "executor=pool")  # as from another cell of a notebook
    exec(resumed, {"__name__": "__main__", "pool": threads})
    assert calls.read_text().splitlines() == ["1 1", *(f"{a} {b}" for a in range(5, 10) for b in range(10))]
    xarray.testing.assert_identical(fp.load("out/sweep.nc").to_xarray(), uninterrupted)


@posix
def test_ctrl_c_stops_the_command_cleanly(tmp_path):
    (tmp_path / "ou.toml").write_text(ORNSTEIN)

    def importing(parent):  # the moment at which a worker is most easily upset
        with suppress(psutil.Error):
            workers = [c for c in psutil.Process(parent.pid).children() if "popen_loky" in " ".join(c.cmdline())]
            return any(worker.cpu_times().user > 0.2 for worker in workers)

    def ctrl_c(pid):
        # A terminal signals the whole group. The workers go first here, so that a traceback has time to appear.
        for child in psutil.Process(pid).children():
            child.send_signal(signal.SIGINT)
        time.sleep(0.5)
        os.killpg(pid, signal.SIGINT)

    command = ["-m", "fpsolve", "sweep", "ou.toml", "a=1:2:5000", "--out", "out", "--workers", "1"]
    assert stopped_halfway(tmp_path, command, importing, ctrl_c) == (130, "")
    assert not list(tmp_path.glob("out/**/.*")) and not list(tmp_path.glob("out/sweep*"))


def test_a_dask_cluster_gives_the_same_dataset(uninterrupted):
    from distributed import Client

    with Client(n_workers=2, threads_per_worker=1, processes=False, dashboard_address=None) as client:
        result = fp.sweep(lambda a, b: fp.Estimate(a / (b - 3), 0.1 * a), GRID, executor=client)
    xarray.testing.assert_identical(result.to_xarray(), uninterrupted)
    assert result.failures == [({"a": a, "b": 3}, "ZeroDivisionError: division by zero") for a in range(10)]
    assert result["value"].value[6, 5] == 3 and result["value"].reasons[6, 3].startswith("ZeroDivision")


@posix
def test_a_death_costs_one_point_and_is_not_kept(tmp_path):
    def work(a):
        if a == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return int(os.environ["OPENBLAS_NUM_THREADS"]) * a

    result = fp.sweep(work, {"a": [1, 2, 3]}, tmp_path, workers=1)
    np.testing.assert_array_equal(result["value"].value, [np.nan, 2, 3])
    assert "SIGKILL" in result["value"].reasons[0]
    assert sorted(path.name for path in tmp_path.glob("*/*")) == ["1.json", "2.json"]


def test_a_file_gives_the_closed_form(tmp_path, threads, capsys):
    (file := tmp_path / "ou.toml").write_text(ORNSTEIN)
    result = fp.sweep(file, {"a": [2.0, 1.0], "D": [1.0, -1.0]}, tmp_path / "out", executor=threads)
    mean = result["mean_x"][:, 0, 0]
    assert (abs(mean.value - np.exp([-1, -0.5])) <= mean.error).all() and (mean.error < 1e-3).all()
    assert result.dataset.log_norm.dims == ("a", "D", "time", "p")
    assert [("diffusion" in reason, at["D"]) for at, reason in result.failures] == [(True, -1)] * 2
    # The command finds every point done.
    assert main(["sweep", str(file), "a=2,1", "D=1,-1", "--out", str(tmp_path / "out")]) == 0
    assert "2 failed" in capsys.readouterr().out
    file.write_text(ORNSTEIN.replace("mean = 1", "mean = 2"))
    assert main(["sweep", str(file), "a=2,1", "D=1,-1", "--out", str(tmp_path / "out")]) == 1
    assert main(["sweep", str(file), "b=1"]) == 1
    assert "its constants are a, D" in capsys.readouterr().err


def test_another_sweep_is_refused(tmp_path, threads):
    def times(factor):
        return lambda a: factor * a

    fp.sweep(times(2), {"a": [1, 2]}, tmp_path / "out", executor=threads)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    for function, values in [(times(3), [1, 2]), (times(2), [2, 1]), (lambda a: a, [1, 2])]:
        with pytest.raises(fp.InputError, match="another"):
            fp.sweep(function, {"a": values}, tmp_path / "out", executor=threads)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    (tmp_path / "sweep.csv").touch()
    with pytest.raises(fp.InputError, match="another"):
        fp.sweep(times(2), {"a": [1]}, tmp_path, executor=threads)


def test_the_fingerprint_follows_what_a_function_uses():
    code = "import fpsolve as fp\nV = fp.Potential('x^2')\ndef g(a, k=1): return V, a + 5\nf = lambda a: g(a)"

    def of(text):
        exec(text, names := {"__name__": "__main__"})
        return fingerprint(names["f"])

    assert of(code) == of("unused = 1\n" + code) == of(code + "\nfp.equilibrium(fp.Problem(V), rtol=1e-2)")
    changes = [("x^2", "x^4"), ("k=1", "k=2"), ("+ 5", "+ 6"), ("+ 5", "- 5")]
    assert all(of(code.replace(*change)) != of(code) for change in changes)


def test_names_lengths_and_text_survive(tmp_path, threads):
    def work(failure):
        if failure == 3:
            raise fp.InputError("@SUM(A1)")
        return {"=1/2": np.arange(failure), "failure": 1 + 2j}

    result = fp.sweep(work, {"failure": [1, 2, 3]}, executor=threads)
    np.testing.assert_array_equal(result["=1/2"].value, [[0, np.nan], [0, 1], [np.nan, np.nan]])
    assert result["failure_imag"].value[0] == 2
    result.to_csv(tmp_path / "table.csv")
    rows = list(csv.reader((tmp_path / "table.csv").read_text("utf-8-sig").splitlines()))
    assert rows[0] == ["failure", "quantity", "'=1/2_index", "value", "error", "reason"]
    assert rows[5] == ["3", "'=1/2", "0", "nan", "nan", "'@SUM(A1)"]


def test_a_sweep_without_results_still_shows_why(threads):
    assert "must return" in fp.sweep(lambda a: None, {"a": 1}, executor=threads)._repr_html_()


@pytest.mark.parametrize("values", [{}, [1], {"a": []}, {"a": [1, 1]}, {"a": [np.nan]}, {"b": 1}, {"a": range(10**12)}])
def test_bad_values_are_refused(values):
    with pytest.raises(fp.InputError):
        fp.sweep(lambda a: a, values)


def test_values_on_the_command_line():
    assert values_of("0:1:11,−2") == [*(k / 10 for k in range(11)), -2]
    for text in ("", "1:2", "1:2:1", "0:inf:3", "0:1:999999999999", "x"):
        with pytest.raises(fp.InputError):
            values_of(text)


def test_labels_and_masks_of_results_count():
    def results(a):
        import pandas as pd

        return {
            "named": pd.Series({"u": a, "v": 1.5}).sort_values(),
            "numbered": pd.Series([a, 1.5], index=[10, 20]).sort_values(),
            "frame": pd.DataFrame({"u": [a, 1.5]}).sort_values("u"),
            "masked": [np.ma.masked_equal([a, 5], 2)],
        }

    swept = fp.sweep(results, {"a": [1, 2]}, workers=1)
    assert swept["named_u"].value.tolist() == [1, 2]
    assert swept["numbered"].value.tolist() == swept["frame_u"].value.tolist() == [[1, 1.5], [2, 1.5]]
    np.testing.assert_array_equal(swept["masked"].value, [[[1, 5]], [[np.nan, 5]]])
