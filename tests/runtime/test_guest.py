"""fpsolve shares its process: with threads, forks, Ctrl-C, and whatever the user has set."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import fpsolve as fp
from fpsolve.errors import collected_warnings, warn_of_accuracy
from fpsolve.runtime.caching import cached_property
from fpsolve.runtime.interrupts import uninterrupted

ROOT = Path(__file__).parents[2]
PATIENCE = 120  # seconds after which a wait counts as a hang
OU, START = fp.Problem(fp.Potential("x^2/2")), fp.Gaussian(1, 0.5)
WELL = fp.Problem(fp.Potential("x^4/4") + fp.Interaction("exp(-x^2)"))
FLOWS = [
    (WELL, START),
    (fp.Problem(fp.Potential("x^2/2 - x*sin(3*t)")), START),
    (fp.Problem(fp.Potential("x^2/2"), drift="sin(x)"), START),
    (fp.KineticProblem(fp.Potential("x^2/2"), friction=1), fp.Gaussian([1, 0], 0.5)),
]
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def run(script):
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr


def bits(estimate):
    return estimate.value.tobytes(), estimate.error.tobytes()


@pytest.fixture
def quick_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


class Paused:
    """A solve on another thread, which stays within the user's potential for as long as the block lasts."""

    def __init__(self, call=lambda problem: fp.solve(problem, START, [1], rtol=1e-3)):
        self.call, self.inside, self.leave = call, threading.Event(), threading.Event()

    def potential(self, x):
        x = np.asarray(x, float)  # which cannot be traced
        frame, within = sys._getframe(), set()
        while frame := frame.f_back:
            within.add(frame.f_code.co_name)
        if "estimate" in within:
            self.inside.set()
            assert self.leave.wait(PATIENCE)
        return x**2 / 2

    def __enter__(self):
        self.pool = ThreadPoolExecutor(1)
        self.result = self.pool.submit(self.call, fp.Problem(fp.Potential(lambda x: self.potential(x))))
        assert self.inside.wait(PATIENCE)

    def __exit__(self, *_):
        self.leave.set()
        self.pool.shutdown()
        self.result.result()


def test_four_threads_give_the_bits_of_one(quick_switches):
    def solved(case):
        flow = fp.solve(*case, [0.5, 1], rtol=1e-3)
        return flow.density.tobytes(), bits(flow.expect("x"))

    alone = list(map(solved, FLOWS))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(solved, FLOWS * 2)) == alone * 2


def test_threads_may_question_one_flow(quick_switches):
    questions = [
        lambda flow: flow.entropy(),
        lambda flow: flow.expect("x^4"),
        lambda flow: flow.log_norm(3),
        lambda flow: flow.equilibrium.spectrum(2),
    ]
    first, second = (fp.solve(WELL, START, [0, 0.5, 1], rtol=1e-4) for _ in range(2))
    alone = [bits(ask(first)) for ask in questions for _ in range(2)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda ask: bits(ask(second)), np.repeat(questions, 2))) == alone


def test_a_cached_property_holds_no_lock_and_keeps_one_value():
    both = threading.Barrier(2)

    class Lazy:
        @cached_property
        def value(self):
            both.wait(PATIENCE)
            return object()

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda lazy: lazy.value, [Lazy()] * 2)
    assert first is second


def test_warnings_are_kept_back_on_one_thread_alone():
    with collected_warnings() as kept, pytest.warns(fp.AccuracyWarning, match="other") as given:
        warn_of_accuracy("own")
        other = threading.Thread(target=warn_of_accuracy, args=["other"])
        other.start()
        other.join()
    assert kept == ["own"] and len(given) == 1


def test_verify_touches_no_filter():
    with Paused(lambda problem: fp.verify(problem, START, times=[0.5], rho=0.5)):
        assert fp.AccuracyWarning not in [category for _, _, category, *_ in warnings.filters]


def test_the_limit_of_blas_is_the_users():
    def limits():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2):
        with Paused():
            assert limits() == {2}
            other = threadpool_limits(1)
        assert limits() == {1}
        other.restore_original_limits()
        assert limits() == {2}


def _solve_in_child():
    mean = fp.solve(OU, START, [1], rtol=1e-3).expect("x")
    assert abs(mean.value - np.exp(-1)) <= mean.error


@forks
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_during_a_solve_can_solve():
    with Paused():
        child = multiprocessing.get_context("fork").Process(target=_solve_in_child)
        child.start()
        child.join(PATIENCE / 2)
        child.kill()
    assert child.exitcode == 0


@forks
@pytest.mark.parametrize("busy", ["import fpsolve.slow", "with global_compiler_lock: import slow"])
def test_a_fork_waits_for_an_import_or_a_compilation(tmp_path, busy):
    (tmp_path / "slow.py").write_text("import __main__, time\n__main__.inside.set()\ntime.sleep(0.3)")
    run(
        "import fpsolve, os, signal, sys, threading\n"
        "from numba.core.compiler_lock import global_compiler_lock\n"
        f"for path in sys.path, fpsolve.__path__: path.append({str(tmp_path)!r})\n"
        "inside = threading.Event()\n"
        f"def work():\n    {busy}\n"
        "threading.Thread(target=work).start()\n"
        "inside.wait()\n"
        "if not os.fork():\n"
        "    signal.alarm(20)\n"
        "    thread = threading.Thread(target=work)\n"
        "    work(), thread.start(), thread.join(), os._exit(0)\n"
        "assert os.wait()[1] == 0"
    )


@forks
def test_forks_while_blas_shares_products_among_its_threads():
    run(
        "import os, signal, threading, time, numpy, threadpoolctl, fpsolve\n"
        "signal.alarm(100), threadpoolctl.threadpool_limits(2)\n"
        "names = {'__name__': 'fpsolve.products', 'a': numpy.ones((300, 300)), 'done': [], 'time': time}\n"
        "threading.Thread(target=exec, args=['while not done: a @ a; time.sleep(0.001)', names]).start()\n"
        "for _ in range(20):\n"
        "    time.sleep(0.005)\n"
        "    os.waitpid(os.fork() or os._exit(0), 0)\n"
        "names['done'].append(True)"
    )


def test_ctrl_c_is_put_off_to_the_end_of_the_innermost_block():
    reached = []
    with pytest.raises(KeyboardInterrupt), uninterrupted():
        with uninterrupted():
            signal.raise_signal(signal.SIGINT)
            reached.append("inner")
        reached.append("outer")
    assert reached == ["inner"]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def interrupted(work, function, count=1):
    """Press Ctrl-C when some work has entered Python functions of a name so many times. Return whether it did."""

    def watch(frame, event, _):
        nonlocal count
        count -= event == "call" and frame.f_code.co_name == function
        if count == 0:
            sys.setprofile(None)
            signal.raise_signal(signal.SIGINT)

    sys.setprofile(watch)
    try:
        work()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    assert count > 0, "the interrupt was lost"
    return False


@pytest.mark.parametrize(
    "work",
    [lambda: fp.solve(WELL, START, [1], rtol=1e-3), lambda: fp.sample(WELL, START, [0.1], 5000, 0.01, replicas=2)],
    ids=["solve", "sample"],
)
def test_ctrl_c_while_a_kernel_returns_arrays(work):
    work()
    assert interrupted(work, "_numba_unpickle")
    for count in range(2, 60):
        interrupted(work, "_numba_unpickle", count)


@pytest.mark.parametrize("function", ["march", "best_attempt", "_record"])
def test_an_interrupted_question_can_be_asked_again(function):
    first, second = (fp.solve(WELL, START, [0.5, 1], rtol=1e-4) for _ in range(2))
    assert interrupted(lambda: second.expect("cos(20*x)"), function)  # which needs finer grids
    assert bits(second.expect("cos(20*x)")) == bits(first.expect("cos(20*x)"))


SNAPSHOTS = """
import gc, io, locale, logging, multiprocessing, os, random, signal, sys, threading, warnings
# What libraries set when they are imported is their own affair.
import findiff, h5netcdf, matplotlib.pyplot, mpmath, numba, numpy, scipy.signal, scipy.stats, sympy, xarray
import threadpoolctl
xarray.decode_cf(xarray.Dataset())  # its first call adds a filter for a warning of its own

def state():
    return {
        "BLAS": sorted((pool["filepath"], pool["num_threads"]) for pool in threadpoolctl.threadpool_info()),
        "start method": multiprocessing.get_start_method(allow_none=True),
        "threads": threading.enumerate(),
        "warnings": (list(warnings.filters), warnings.showwarning),
        "NumPy": (numpy.geterr(), numpy.get_printoptions()),
        "matplotlib": dict(dict.items(matplotlib.rcParams)),
        "mpmath": (mpmath.mp.prec, mpmath.iv.prec),
        "environment": (dict(os.environ), os.getcwd(), list(sys.path), locale.setlocale(locale.LC_ALL)),
        "random": (random.getstate(), numpy.random.get_state()[1].tobytes(), numpy.random.get_state()[2:]),
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "interpreter": (sys.getrecursionlimit(), sys.getswitchinterval(), gc.get_threshold(), sys.excepthook),
        "logging": (logging.root.level, list(logging.root.handlers)),
    }

class Terminal(io.StringIO):
    def isatty(self):
        return True

matplotlib.pyplot.figure()
before, names = state(), {"Terminal": Terminal, "sys": sys}
for line in LINES:
    exec(line, names)
    changed = [name for name, value in state().items() if value != before[name]]
    if changed:
        print(line, "changes", changed, file=sys.__stderr__)
        os._exit(1)
"""


def test_the_process_is_left_as_it_was_found(tmp_path):
    lines = [
        "import fpsolve as fp; from fpsolve import *",
        "import fpsolve.output.progress as bars; bars.DELAY = 0; sys.stdout = sys.stderr = Terminal()",
        "problem, law = Problem(Potential('x^2/2') + Interaction('x^2/4')), Gaussian(1, 0.5)",
        "flow = solve(problem, law, [0.5, 1], rtol=1e-3); flow.entropy(); assert 'solve' in sys.stderr.getvalue()",
        "solve(Problem(Potential('r^2/2'), [(-5, 5)] * 2), Gaussian([1, 0], 1), [0.1], 1e-3, cells=72)",
        "solve(Problem(Potential('x^2/2 - x*t')), law, [0.5], rtol=1e-3)",
        "solve(KineticProblem(Potential('x^2/2'), friction=1), Gaussian([1, 0], 0.5), [0.1], rtol=1e-2)",
        "equilibrium(Problem(Potential('x^2/2 + sin(x)/x'))).spectrum(2); equilibria(problem)",
        "sample(problem, law, [0.1], 10, 0.01, replicas=2)",
        "constants(problem); verify(problem, law, times=[0.5])",
        "flow.plot(); flow._repr_html_()",
        f"flow.save({str(tmp_path / 'flow.nc')!r}); load({str(tmp_path / 'flow.nc')!r}).expect('x')",
        f"write_report({str(tmp_path / 'report.html')!r}, 'Title', {{'Flow': flow}})",
    ]
    run(f"LINES = {lines!r}\n{SNAPSHOTS}")


def test_a_cached_property_may_build_on_the_one_that_it_overrides():
    class Base:
        @cached_property
        def parts(self):
            return ["base"]

    class Derived(Base):
        @cached_property
        def parts(self):
            return [*super().parts, "derived"]

    item = Derived()
    assert item.parts == ["base", "derived"]
    assert item.parts is item.parts
