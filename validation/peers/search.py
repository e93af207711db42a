"""Timed runs of one peer on one case, and the local search that every kind of tuning ends with."""

import math
import signal
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from validation.cases import Array, Case, Truth
from validation.peers.discrete import shape_of
from validation.peers.settings import CAP_SECONDS, NEAR_MISS, Setting, load_peer, perturbed, ready_peer

Options = dict[str, Any]

TOLERANCES = (300, 100, 30, 10, 3, 1, 0.3, 0.1, 0.03, 0.01)  # in units of the target
TIGHT = 0.03  # at this tolerance the error is that of the grid
REPEAT_SECONDS = 0.01
FINALISTS = 8
DIVERGENCE = (ArithmeticError, RuntimeError, ValueError)  # what a poor setting may raise
MARGIN = 0.98  # of the target, since a stored error is rounded
# A setting is tried under as many perturbations as fit in these seconds, within these counts.
CHECK_SECONDS, FEWEST_CHECKS, MOST_CHECKS = 8, 2, 48
MISS_SHARE = 0.1  # of the perturbations


class Search:
    """Remembers every run. One that fails or is cut off has an infinite error."""

    def __init__(self, peer: str, case: Case, truth: Truth) -> None:
        self.peer, self.case, self.truth = peer, case, truth
        self.runs: dict[str, Setting] = {}
        self.perturbed_errors: dict[str, list[float]] = {}
        self.cuts: dict[float, float] = {}  # the error that each trim of the box causes
        # A log norm is quadratic in h - 1, so this is how far the solution decays.
        decay = round_to(math.sqrt(np.abs(truth.value).min()), 1)
        self.floors = [round_to(factor * decay, 1) for factor in (1, 10)] if decay < 0.03 else []

    def run(self, options: Options, limit: float = CAP_SECONDS + 5) -> Setting:
        options = {key: value for key, value in options.items() if value is not None}
        options["n"] = np.squeeze(shape_of(self.case, options["n"])).tolist()  # one number only in 1D
        key = _key(options)
        known = self.runs.get(key)
        if known is None or (known.error == math.inf and limit > 2 * known.seconds > 0):
            self.runs[key] = self._measure(options, limit, REPEAT_SECONDS)
        return self.runs[key]

    def meets(self, run: Setting, target: float) -> bool:
        """Return whether a run reaches the target, and still does under perturbations of the size of round-off.

        A few of those may miss it, but only nearly. To ask for none would cost the peer far more cells.
        """
        if run.error > MARGIN * target:
            return False
        if "tol" not in run.options:  # round-off cannot move fixed steps
            return True
        errors = self.perturbed_errors.setdefault(_key(run.options), [])
        checks = np.clip(CHECK_SECONDS / run.seconds, FEWEST_CHECKS, MOST_CHECKS)

        def holds() -> bool:
            misses = [error for error in errors if error > target]
            return len(misses) <= MISS_SHARE * checks and all(error <= NEAR_MISS * target for error in misses)

        while len(errors) < checks and holds():
            try:
                value = load_peer(self.peer)(perturbed(self.case, len(errors) + 1), **run.options)
                errors.append(self._error(value))
            except DIVERGENCE:
                errors.append(math.inf)
        return holds()

    def meeting(self, target: float) -> Iterator[Setting]:
        """Yield the runs that meet the target, fastest first. Each is checked only when its turn comes."""
        return (run for run in sorted(self.runs.values(), key=lambda run: run.seconds) if self.meets(run, target))

    def fastest(self, target: float) -> Setting | None:
        return next(self.meeting(target), None)

    def loosen(self, options: Options, target: float, limit: float, tolerances: Iterable[float] = TOLERANCES) -> None:
        """Tighten the time tolerance until the target is met, or a run takes longer than `limit`."""
        for factor in tolerances:
            run = self.run(options | {"tol": round_to(min(factor * target, 0.1), 1)}, limit)
            if run.seconds >= limit or self.meets(run, target):
                return

    def polish(self, best: Setting, target: float, choices: dict[str, list[Any]]) -> None:
        """Vary one option at a time, each with its loosest tolerance, and move on from the fastest run so far."""
        for key, values in choices.items():
            before = set(self.runs)
            for value in values:
                change = {"n": scaled(best.options["n"], value)} if key == "n" else {key: value}
                near = [factor for factor in TOLERANCES if 0.09 < factor * target / best.options["tol"] < 11]
                self.loosen(best.options | change, target, 1.5 * best.seconds + 0.002, near)
            new = [self.runs[name] for name in set(self.runs) - before]
            faster = sorted((run for run in new if run.seconds < best.seconds), key=lambda run: run.seconds)
            best = next((run for run in faster if self.meets(run, target)), best)

    def winner(self, target: float) -> Setting:
        """Time the fastest few again, in turn, since one timing of a quick run is mostly noise."""
        finalists = list(islice(self.meeting(target), FINALISTS))
        if finalists[0].seconds < 0.4:
            finalists = [run for run in finalists if run.seconds < 2 * finalists[0].seconds]
            finalists = [self.timed_again(run) for _ in range(3) for run in finalists]
        return min(finalists, key=lambda run: run.seconds)

    def timed_again(self, run: Setting) -> Setting:
        return self._measure(run.options, CAP_SECONDS, 2 * REPEAT_SECONDS)

    def _measure(self, options: Options, limit: float, repeat_for: float) -> Setting:
        def cut_off(*_: Any) -> None:
            raise TimeoutError

        signal.signal(signal.SIGPROF, cut_off)
        timings: list[float] = []
        try:
            call = ready_peer(self.peer, self.case, options)
            while sum(timings) < repeat_for and len(timings) < 200 * repeat_for:
                signal.setitimer(signal.ITIMER_PROF, limit + 0.01)
                began = time.perf_counter()
                value = call()
                timings.append(time.perf_counter() - began)
                signal.setitimer(signal.ITIMER_PROF, 0)
        except TimeoutError:
            return Setting(limit, math.inf, options)
        except DIVERGENCE:
            return Setting(0, math.inf, options)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
        return Setting(round_to(min(timings), 3), round_to(self._error(value), 3), options)

    def _error(self, value: Array) -> float:
        return float(np.nan_to_num(np.abs(value / self.truth.value - 1).max(), nan=1e300))


def _key(options: Options) -> str:
    return str(sorted(options.items()))


def scaled(n: int | list[int], factor: float | tuple[float, ...]) -> int | list[int]:
    """Scale the cells of each axis."""
    cells = np.maximum(np.rint(np.multiply(n, factor)), 4).astype(int)
    return cells.tolist()


def round_to(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")
