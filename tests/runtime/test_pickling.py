"""Results, problems and tasks travel between processes."""

import copy
import multiprocessing
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache
from pathlib import Path

import loky
import numpy as np
import pytest

import fpsolve as fp
from fpsolve.sweeps.fingerprint import fingerprint

OU, START = fp.Problem(fp.Potential("x^2/2")), fp.Gaussian(1, 0.5)
PAIR = fp.Populations([fp.Potential("x^2/2") + fp.CrossInteraction("x^2/2", of=1), fp.Potential("x^2/2")])


def well(stiffness=1.0):
    """Return a problem of a local function that cannot be traced."""
    return fp.Problem(fp.Potential(lambda x: stiffness * np.asarray(x, float) ** 2 / 2))


def pulled():
    class Pull(fp.Energy):
        def value(self, m):
            return m.expect(lambda x: x) ** 2 / 2

        def potential(self, m, x):
            return m.expect(lambda x: x) * x

    return fp.Problem(fp.Potential("x^2/2") + Pull())


def flow_in_a_well(stiffness):
    flow = fp.solve(well(stiffness), START, [0, 1], 1e-4)
    flow.entropy(), flow.residual(), flow.equilibrium.spectrum(1)
    return flow


def copies(item):
    return pickle.loads(pickle.dumps(item)), copy.deepcopy(item)


SOLVED = {
    "asked": lambda: flow_in_a_well(1),
    "own energy": lambda: fp.solve(pulled(), START, [1], 1e-3),
    "mean field": lambda: fp.solve(fp.Problem(OU.energy + fp.Interaction("-exp(-x^2)")), START, [1]),
    "rough": lambda: fp.solve(fp.Problem(fp.Potential("r^2/2")), fp.Uniform([(0, 1), (0, 1)]), [0, 1], 0.03),
    "fixed grid": lambda: fp.solve(OU, START, [0, 1], cells=50),
    "kinetic": lambda: fp.solve(fp.KineticProblem(OU.energy), fp.Gaussian([1, 0], 0.5), [1], 1e-2),
    "driven": lambda: fp.solve(fp.Problem(fp.Potential("x^2/2 - x*sin(t)")), START, [1]),
    "population": lambda: fp.solve(PAIR, START, [1], 1e-3)[0],
    "equilibrium": lambda: fp.equilibria(well())[0],
    "steady state": lambda: fp.equilibrium(fp.Problem(fp.Potential("r^2/2"), drift=["-y", "x"]), rtol=1e-2),
}
OTHERS = {
    "continuation": lambda: fp.continuation(lambda a: well(a), (1, 2)),
    "joint": lambda: fp.solve_joint(well(), START, [1], 2, 1e-2),
    "sample": lambda: fp.sample(well(), START, [0.1], 10, 0.1),
    "coupling": lambda: fp.couple(well(), START, [0.1], [4, 8], 0.01, 3),
    "report": lambda: fp.verify(OU, START),
    "constants": lambda: fp.constants(well()),
    "cross-validations": lambda: fp.cross_validate(PAIR, START, [0.1], sample=fp.sample(PAIR, START, [0.1], 50, 0.05)),
    "sweep": lambda: fp.sweep(lambda a: fp.Estimate(a, 0.1), {"a": [1, 2]}, executor=ThreadPoolExecutor(1)),
}


@pytest.mark.parametrize("kind", SOLVED)
def test_a_copy_answers_new_questions_as_the_original_does(kind):
    result = SOLVED[kind]()
    for control in copies(result):
        assert type(control) is type(result) and repr(control) == repr(result)
        new, old = control.expect("x^2"), result.expect("x^2")
        assert np.array_equal([new.value, new.error], [old.value, old.error])


@pytest.mark.parametrize("kind", OTHERS)
def test_other_results_are_copied_whole(kind):
    result = OTHERS[kind]()
    for control in copies(result):
        assert type(control) is type(result) and control.to_xarray().identical(result.to_xarray())


def test_a_copy_keeps_its_answers(monkeypatch):
    flow = flow_in_a_well(1)
    control = pickle.loads(pickle.dumps(flow))
    monkeypatch.delattr("fpsolve.accuracy.estimator.Estimator.estimate")
    for ask in (lambda f: f.log_norm(2), lambda f: f.entropy(), lambda f: f.equilibrium.spectrum(1)):
        assert np.array_equal(ask(control).value, ask(flow).value)
    assert not control.times.flags.writeable


def test_a_reloaded_result_is_copied_before_and_after_it_solves_again(tmp_path):
    fp.solve(OU, START, [1]).save(tmp_path / "flow.nc")
    flow = fp.load(tmp_path / "flow.nc")
    for _ in range(2):
        for control in (*copies(flow), flow):
            mean = control.expect("x^3")  # m³ + 3mv, with m = e⁻¹ and v = 1 − e⁻²/2
            assert abs(mean.value - np.exp(-3) - 3 * np.exp(-1) * (1 - np.exp(-2) / 2)) <= mean.error


def test_a_distance_does_not_hold_the_samples_that_it_was_given():
    samples = [fp.sample(OU, START, [0.1], 2000, 0.05, seed=seed) for seed in (0, 1)]
    assert len(pickle.dumps(fp.distance(*samples))) < samples[0].positions.nbytes / 10


def test_problems_laws_and_errors():
    cube = cache(lambda k: k**3)
    problem = fp.Problem(fp.Potential(lambda x: cube(1) * x**2 / 2), drift=lambda x: 1 + 0 * x)
    law = fp.Gibbs(lambda x: (x - 3) ** 2)
    for twins in copies((problem, law)):
        mean = fp.solve(*twins, [1]).expect("x")
        assert abs(mean.value - 1 - 2 / np.e) <= mean.error
    for other in (fp.KineticProblem(well().energy), fp.Populations([well().energy, pulled().energy]), pulled().energy):
        assert all(type(control) is type(other) for control in copies(other))
    assert copy.copy(problem).energy is problem.energy
    for kind in (fp.InputError, fp.ConvergenceError, fp.NoEquilibriumError, fp.AccuracyWarning):
        assert all(type(control) is kind and str(control) == "why" for control in copies(kind("why")))


def test_the_fingerprint_of_a_problem_ignores_line_numbers():
    first, second = (eval("\n" * lines + "fp.Problem(fp.Potential(lambda x: x**2))") for lines in (0, 1))
    assert fingerprint(first) == fingerprint(second) != fingerprint(well())


SCRIPT = """
import multiprocessing, pickle, numpy as np, fpsolve as fp

class Pull(fp.Energy):
    def value(self, m): return strength * m.expect(lambda x: x) ** 2 / 2
    def potential(self, m, x): return strength * m.expect(lambda x: x) * x

def flow(k):
    return fp.solve(fp.Problem(fp.Potential(lambda x: k * np.asarray(x, float) ** 2 / 2) + Pull()), fp.Dirac(1), [1], 1e-3)

strength = 1
if __name__ == "__main__":
    potential = Pull.potential
    assert type(pickle.loads(pickle.dumps(Pull()))) is Pull and Pull.potential is potential
    for method in {"fork", "spawn"} & set(multiprocessing.get_all_start_methods()):
        with multiprocessing.get_context(method).Pool(1) as pool:
            mean = pool.apply(flow, [2]).expect("x")
        assert abs(mean.value - np.exp(-3)) <= mean.error < 1e-3
"""  # noqa: E501


def test_a_pool_returns_a_flow(tmp_path, monkeypatch):
    (tmp_path / "script.py").write_text(SCRIPT)
    monkeypatch.setenv("PYTHONPATH", str(Path(fp.__file__).parent.parent))
    subprocess.run([sys.executable, tmp_path / "script.py"], check=True, timeout=300)


def dask_client():
    distributed = pytest.importorskip("distributed")
    return distributed.Client(n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None)


@pytest.mark.parametrize(
    "pool",
    [
        dask_client,
        lambda: ThreadPoolExecutor(2),
        lambda: ProcessPoolExecutor(1, multiprocessing.get_context("spawn")),
        lambda: loky.ProcessPoolExecutor(1),
    ],
    ids=["dask", "threads", "processes", "loky"],
)
def test_every_executor_gives_the_same_bits(pool):
    arguments = fp.Problem(well().energy + pulled().energy), fp.Gibbs(lambda x: np.asarray(x, float) ** 2), [0.1]
    with pool() as executor:
        for run, name in ((fp.sample, "positions"), (fp.couple, "squares")):
            there, here = (run(*arguments, 8, 0.01, 3, executor=one) for one in (executor, None))
            assert np.array_equal(getattr(there, name), getattr(here, name))
            pickle.dumps(there)


def test_what_cannot_be_sent_is_named():
    lock = threading.Lock()
    problem = fp.Problem(fp.Potential(lambda x: np.asarray(x, float) ** 2 + lock.locked()))
    with ProcessPoolExecutor(1) as pool, pytest.raises(fp.InputError, match="cannot be sent.*lock"):
        fp.sample(problem, START, [0.1], 2, 0.1, executor=pool)
