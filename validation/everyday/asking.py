"""Time one question, and say whether it was answered within the tolerance."""

import signal
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from validation.cases import load_flows
from validation.peers.settings import ready_peer, tuned_settings

RTOL, ROUND_OFF = 1.05e-6, 1e-13  # the default, with room for a peak between the cells; and a bar that counts as zero
PROMPT = {1: 5, 2: 30}  # times T, by dimension
GIVING_UP = 100  # times T, within which a question that has no answer must say so
MOST_TRIES = 3
PATIENCE = 300  # times T, after which a question is stopped


@dataclass(frozen=True)
class Ask:
    """Python code for a `flow` or `state`, and a question about it. `truth` is what the bars must hold, if known."""

    name: str
    dimension: int
    setup: str
    question: str
    truth: ArrayLike | None = None
    doubt: ArrayLike = 0.0  # of the truth
    refusal: str = ""  # words of the error that is the right answer

    def __str__(self) -> str:
        return f"{self.setup}; {self.question}"


@dataclass(frozen=True)
class Reply:
    ask: Ask
    cost: float  # in units of T
    fault: str  # empty if it was answered within rtol

    @property
    def prompt(self) -> bool:
        return not self.fault and self.cost <= PROMPT[self.ask.dimension]

    def __str__(self) -> str:
        return f"{self.ask.name} | {self.ask.dimension}D | {self.cost:.1f} T | {self.fault or 'answered'}"


class Impatient(BaseException):
    """Stops a question. No handler of errors in the solver may catch it."""


@cache
def unit() -> float:
    """Return T: the processor time of `scipy_ivp` on `well1d` at 1e-6."""
    call = ready_peer("scipy_ivp", load_flows()["well1d"][0], tuned_settings("well1d", "scipy_ivp")[1e-6].options)
    ticks = [time.process_time()]
    for _ in range(7):
        call()
        ticks.append(time.process_time())
    return float(np.diff(ticks).min())


def reply_to(ask: Ask) -> Reply:
    """Ask once, and again for as long as that has compiled or loaded a kernel."""
    from numba.core import event

    for _ in range(MOST_TRIES):
        with event.install_recorder("numba:compiler_lock") as compilations:
            seconds, fault = _timed(ask)
        if not compilations.buffer:
            break
    return Reply(ask, seconds / unit(), fault)


def summary(replies: Sequence[Reply]) -> str:
    answered, prompt = sum(not reply.fault for reply in replies), sum(reply.prompt for reply in replies)
    late = sum(bool(reply.fault) and reply.cost > GIVING_UP for reply in replies)
    return (
        f"T = {unit():.3f} s. Of {len(replies)}, {answered} are answered within rtol, and {prompt} of those within "
        f"{PROMPT[1]} T in 1D or {PROMPT[2]} T in 2D. {late} of the others take over {GIVING_UP} T to say so."
    )


def _timed(ask: Ask) -> tuple[float, str]:
    import fpsolve as fp

    def stop(*_: Any) -> None:
        raise Impatient

    names = {"fp": fp, "np": np}
    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, PATIENCE * unit())
    began = time.process_time()
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            exec(ask.setup, names)
            caught.clear()  # `solve` warns of its default norm, which may not be what is asked
            answer = eval(ask.question, names)
        if ask.question == "flow.density":
            answer = fp.Estimate(answer, names["flow"].density_error)
        fault = fault_of(ask, answer, [str(w.message) for w in caught if w.category is fp.AccuracyWarning])
    except Impatient:
        fault = "stopped"
    except fp.FpsolveError as error:
        fault = "" if ask.refusal and ask.refusal in str(error) else f"{type(error).__name__}: {error}"
    except Exception as error:
        fault = f"CRASH: {error!r}"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return time.process_time() - began, fault


def fault_of(ask: Ask, answer: Any, warned: list[str]) -> str:
    if ask.refusal:
        return "not refused"
    value = answer.value
    if np.isnan(value).any():
        return f"NaN: {answer.reason}"
    if ask.truth is not None and np.any(abs(value - ask.truth) > answer.error + ask.doubt + 1e-14):
        return f"OUTSIDE: {answer}, true {ask.truth}"
    if warned:
        return f"misses rtol: {warned[0]}"
    load = _load(ask, answer)
    return f"misses rtol by a factor of {load:.2g}" if load > 1 else ""


@np.errstate(all="ignore")
def _load(ask: Ask, answer: Any) -> float:
    """Return the widest bar over what rtol allows. Most measures give no warning at the default tolerance."""
    scale = np.abs(answer.value)
    if "expect" in ask.question or "spectrum" in ask.question:  # which do
        return 0.0
    if "density" in ask.question:
        scale = scale.max(axis=tuple(range(1, scale.ndim)), keepdims=True)
    if "free_energy" in ask.question:  # whose zero is arbitrary
        scale = np.maximum(scale, 1.0)
    return float(np.max(answer.error / (RTOL * scale + ROUND_OFF)))
