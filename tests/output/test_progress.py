"""Progress bars appear on long work in a terminal or a notebook, and nowhere else."""

import io
import re
import sys
import time

import pytest

import fpsolve as fp
from fpsolve.output import progress as bars
from fpsolve.output.progress import progress, pulse

PROBLEM, START = fp.Problem(fp.Potential("x^2/2")), fp.Gaussian(1, 1)


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.fixture
def shown(monkeypatch):
    """Return what some work writes to stderr, when every piece of work counts as long."""

    def run(work, stdout=Terminal, stderr=Terminal, delay=0.0):
        with monkeypatch.context() as patch:
            patch.setattr(bars, "DELAY", delay)
            patch.setattr(bars, "find_spec", lambda name: None)
            patch.setattr(sys, "stdout", stdout())
            patch.setattr(sys, "stderr", stderr())
            work()
            return sys.stderr.getvalue()

    return run


def nested():
    with progress("outer", 4) as advance:
        advance()
        with progress("inner", 9) as inner:
            time.sleep(0.11)  # tqdm draws ten times a second
            inner()
            pulse()


@pytest.mark.parametrize("streams", [(Terminal, Terminal), (Notebook, Notebook)])
def test_only_the_outer_bar_shows(shown, streams):
    text = shown(nested, *streams)
    assert "outer" in text and "1/4" in text and "inner" not in text and "2/4" not in text
    assert not text.split("\r")[-2].strip()  # it is wiped at the end


def test_silence_when_piped_or_quick(shown):
    assert not shown(nested, stdout=io.StringIO) + shown(nested, stderr=io.StringIO) + shown(nested, delay=60)


@pytest.mark.parametrize(
    ("label", "work"),
    [
        ("solve", lambda: fp.solve(PROBLEM, START, [1], rtol=1e-3)),
        ("sample", lambda: fp.sample(PROBLEM, START, [0.1], 10, 0.01, replicas=2)),
        ("verify", lambda: fp.verify(PROBLEM, START)),
    ],
)
def test_each_kind_of_work_has_one_bar(shown, label, work):
    assert set(re.findall(r"\r([a-z]+):", shown(work))) == {label}


def test_ctrl_c_frees_the_bar(shown):
    def interrupted():
        with pytest.raises(KeyboardInterrupt), progress("first") as advance:
            advance()
            raise KeyboardInterrupt
        nested()

    assert "outer" in shown(interrupted)
