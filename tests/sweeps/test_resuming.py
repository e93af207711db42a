"""A sweep resumes if nothing has changed, mixes no two problems, and overwrites nothing that the user edited."""

import os
import subprocess
import sys
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.stats

import fpsolve as fp
from fpsolve.errors import warn_of_accuracy
from fpsolve.sweeps.fingerprint import fingerprint
from fpsolve.sweeps.result import Sweep
from fpsolve.sweeps.store import OUTPUTS, Store

VALUES = {"a": [0, 1, 2]}
# Each line gives a global g, and a change to it.
GLOBALS = {
    "g = scipy.stats.norm(0, 2)": ("2", "3"),
    "g = scipy.stats.multivariate_normal([0, 2])": ("2", "3"),
    "g = scipy.stats.rv_histogram(([1, 2], [0, 1, 3]), density=True)": ("2", "3"),
    "g = scipy.stats.gaussian_kde([0, 1, 2])": ("2", "3"),
    "g = getattr(scipy.stats, 'Normal', scipy.stats.norm)(), 2; USE and g[0].moment(3)": ("2", "4"),
    "g = np.ones(3, np.longdouble) / 2": ("2", "3"),
    "def f():\n return lambda: 2 * unset\n unset = 1\ng = f()": ("2", "3"),
    "g = scipy.stats.gamma(2).pdf": ("2", "3"),
    "g = np.random.default_rng(2)": ("2", "3"),
    "g = np.random.RandomState(2)": ("2", "3"),
    "g = [np.random.default_rng(), np.random.RandomState(), np.random.rand, random.random, random.Random(), 2]": "23",
    "g = logging.getLogger('two'), threading.Lock(), multiprocessing.Lock(), sys.stdout, 2": ("2", "3"),
    "g = {'a', 'b', 'c', frozenset('def'), 2}": ("2", "3"),
    "g = lambda name: name in {'a', 'b', 'c', 'd', '2'}": ("2", "3"),
    "g = re.compile('a{2}')": ("2", "3"),
    "g = numba.njit(lambda x: 2 * x)": ("2", "3"),
    "g = numba.vectorize(lambda x: 2 * x)": ("2", "3"),
    "g = functools.partial(functools.cache(lambda x, k: k * x), k=2)": ("2", "3"),
    "@dataclasses.dataclass(frozen=True)\nclass g:\n k: float = 1\n def f(self): return 2 * self.k": ("2", "3"),
    "def g(): return g.k\ng.k = [1, 2]": ("2", "3"),
    "g = functools.cache(lambda: g.k); g.k = 2": ("2", "3"),
    "g = enum.Enum('E', {'A': 2}).A": ("2", "3"),
    "g = collections.namedtuple('P', 'k')(2)": ("2", "3"),
    "g = fp.Problem(fp.Potential('x^2') + fp.Interaction(lambda x: x * x / 4)); USE and fp.equilibrium(g)": "43",
    "g = fp.Gibbs('x^4'); USE and fp.solve(fp.Problem(fp.Potential('x^2')), g, 1, rtol=1e-2)": "46",
    "g = fp.equilibrium(fp.Problem(fp.Potential('x^2'))); USE and g.expect('x^6')": "24",
}
DIGESTS = """
import collections, dataclasses, enum, functools, logging, multiprocessing, random, re, sys, threading
import numba, numpy as np, scipy.stats, fpsolve as fp
from fpsolve.sweeps.fingerprint import fingerprint
USE = sys.argv[1] == "1"
for line in sys.argv[2:]:
    exec(line)
    print(fingerprint(lambda a: g))
"""


class Copying(Executor):
    """Runs each task at once, on a copy of the function as a process would."""

    def submit(self, task, argument):
        future = Future()
        future.set_result(task(argument))
        return future


@pytest.fixture
def sweep(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Sweep, "figure", lambda self: Unadorned())  # drawing would take most of the time
    return lambda function, values=VALUES: fp.sweep(function, values, "out", executor=Copying())


class Unadorned:
    def savefig(self, file, **options):
        file.write(b"picture")


def contents():
    return {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}


def test_only_a_change_alters_the_fingerprint_in_another_process():
    def digests(seed, lines):
        environment = os.environ | {"PYTHONPATH": str(Path(fp.__file__).parent.parent), "PYTHONHASHSEED": seed}
        return subprocess.check_output([sys.executable, "-c", DIGESTS, seed, *lines], env=environment).split()

    first = digests("1", GLOBALS)
    second = digests("2", [*GLOBALS, *(line.replace(*change) for line, change in GLOBALS.items())])
    rows = zip(GLOBALS, first, second[: len(first)], second[len(first) :], strict=True)
    assert [line for line, one, same, other in rows if not one == same != other] == []


def test_the_fingerprint_of_a_plain_problem_file_is_that_of_earlier_folders():
    assert fingerprint([["text", {"b": 1.0, "a": [2]}], {"a": np.arange(2.0)}, "0.1.0"]) == "31539a444b019678"


def test_a_function_of_a_scipy_law_resumes(sweep):
    law = scipy.stats.norm(0, 2)
    for _ in range(2):
        np.testing.assert_allclose(sweep(lambda a: a * law.var())["value"].value, [0, 4, 8])
        law.rvs()


@pytest.mark.parametrize(
    ("result", "within", "beyond"),
    [
        (lambda x: x, 1 + 1e-13, 1 + 1e-7),
        (lambda x: fp.Estimate(x, 0.01), 1.015, 1.025),
        (lambda x: fp.Estimate(x, 0.01, statistical=True), 1.05, 1.1),
        (lambda x: {"nan": np.nan, "inf": fp.Estimate(np.inf, np.inf), "x": [0, 1e-30 * x]}, 1, 2),
        (lambda x: x, 1, np.nan),
        (lambda x: np.ones(int(x)), 1, 2),
        (lambda x: 1 / int(x), 1, 0),
        (lambda x: 1 / int(x - 1), 1, 2),
        (lambda x: x + 0.01 * np.random.default_rng().normal(size=2), 1, 2),
        (lambda x: {"x": x, "noise": np.random.default_rng().normal()}, 1, 1.001),
        (lambda x: x + np.random.default_rng(1).normal(), 1, 1.001),
    ],
)
def test_a_file_that_changes_beyond_the_bar_is_noticed(sweep, monkeypatch, result, within, beyond):
    seeds, seeded = iter(range(100)), np.random.default_rng  # a test must not rest on chance
    monkeypatch.setattr(np.random, "default_rng", lambda seed=None: seeded(next(seeds) if seed is None else seed))

    def function(a):
        return result(1 + (a > 0) * (float(Path("x").read_text()) - 1))

    for x in (1, within):
        Path("x").write_text(str(x))
        sweep(function)
    next(Path("out").glob("*/2.json")).unlink()
    before = contents()
    Path("x").write_text(str(beyond))
    with pytest.raises(fp.InputError, match="holds another sweep: at"):
        sweep(function)
    Path("x").unlink()
    with pytest.raises(fp.InputError, match="cannot resume.*FileNotFoundError"):
        sweep(function)
    assert contents() == before


def test_a_global_generator_without_a_seed_resumes(sweep):
    def noisy(generator):
        return lambda a: a + generator.normal(size=3).mean() + scipy.stats.norm.rvs(random_state=generator)

    first = sweep(noisy(np.random.default_rng(2**100)))
    second = np.random.default_rng(2**101)
    second.bit_generator.state = np.random.default_rng(2**100).bit_generator.jumped(3).state
    np.testing.assert_array_equal(sweep(noisy(second))["value"].value, first["value"].value)


def test_data_are_read_once(tmp_path):
    x = np.linspace(-8, 8, 33)
    np.savetxt(table := tmp_path / "V.csv", np.c_[x, x**2 / 2], delimiter=",")
    (file := tmp_path / "well.toml").write_text(
        "times = [1]\nrtol = 1e-2\n[constants]\na = 1\n[problem]\nbox = [-8, 8]\npotential = {csv = 'V.csv'}\n"
        "[initial]\ngaussian = {mean = 'a', variance = 1}"
    )

    class Rewriting(Copying):
        def submit(self, task, argument):
            np.savetxt(table, np.c_[x, x**2], delimiter=",")
            return super().submit(task, argument)

    mean = fp.sweep(file, {"a": [1]}, executor=Rewriting())["mean_x"]
    assert mean.value.item() == pytest.approx(np.exp(-1), rel=0.02)


def test_a_table_that_changes_under_the_function_stops_the_sweep(sweep):
    def function(a):
        values = fp.read_csv("V.csv")
        Path("V.csv").write_text("V\n1.5\n2.5" if a < 1 else "V\n3.5\n2.5")
        return values[0]

    Path("V.csv").write_text("V\n1.5\n2.5")
    with pytest.raises(fp.InputError, match="V.csv' changed during the sweep"):
        sweep(function)
    assert sorted(path.name for path in contents()) == ["0.json", "1.json"]


@pytest.mark.parametrize("name", OUTPUTS)
def test_an_edited_output_is_kept(sweep, name):
    sweep(lambda a: a)
    Path("out", name).write_text("my notes")
    before = contents()
    with pytest.raises(fp.InputError, match=f"{name} .* was edited") as caught:
        sweep(lambda a: a)
    assert contents() == before and caught.value.result["value"].value.tolist() == [0, 1, 2]
    Path("out", name).unlink()
    sweep(lambda a: a)
    assert fp.load("out/sweep.nc").quantities == ["value"]


def test_a_folder_without_a_manifest_resumes_and_keeps_its_edits(sweep):
    sweep(lambda a: a)
    Path("out/.fpsolve-sweep.json").unlink()
    Path("out/sweep.png").write_text("drawn otherwise")
    before = contents()
    sweep(lambda a: a)
    assert contents() == before
    Path("out/sweep.csv").write_text("my notes")
    with pytest.raises(fp.InputError, match="edited"):
        sweep(lambda a: a)


def test_outputs_are_replaced_once_a_lost_point_is_made_up(sweep):
    def function(a):
        return float(Path("x").read_text()) if a == 2 else a

    assert len(sweep(function).failures) == 1
    Path("x").write_text("5")
    sweep(function)
    assert fp.load("out/sweep.nc")["value"].value.tolist() == [0, 1, 5]


def test_ctrl_c_loses_no_finished_point(sweep, monkeypatch):
    interrupts, keep = [KeyboardInterrupt], Store.keep

    def interrupted(*arguments):
        if interrupts:
            raise interrupts.pop()
        keep(*arguments)

    monkeypatch.setattr(Store, "keep", interrupted)
    with pytest.raises(KeyboardInterrupt):
        sweep(lambda a: a)
    assert sorted(path.name for path in contents()) == ["0.json", "1.json", "2.json"]


def test_threads_count_their_warnings_too():
    def function(a):
        return fp.equilibrium(fp.Problem(fp.Potential("x^2")), rtol=1e-2).expect("x") if a else warn_of_accuracy("far")

    with ThreadPoolExecutor(2) as threads, pytest.warns(fp.AccuracyWarning, match="1 of 2 points.*far"):
        fp.sweep(function, {"a": [0, 1]}, executor=threads)
