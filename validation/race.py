"""Time fpsolve and its peers on one case at one target, in turn."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from validation.cases import Array, Case, Truth, problem_and_start
from validation.peers import ORDINARY
from validation.peers.settings import (
    CAP_SECONDS,
    NEAR_MISS,
    Setting,
    load_peer,
    median_of_roundings,
    ready_peer,
    tuned_settings,
)

ROUND_SECONDS = 0.03  # a quick solver is repeated for this long in each round, so that its caches are warm
BUDGET_SECONDS = 1.5  # a solver that has used this much sits out the later rounds
FAR_SLOWER = 2.5  # an ordinary peer that took this many times as long as the fastest is not run by default


@dataclass
class Entrant:
    """One solver on one case. Without `run` it is skipped, and `note` says why."""

    name: str
    run: Callable[[], Array] | None = None
    note: str = ""
    error: float = math.nan
    timings: list[float] = field(default_factory=list)
    over_cap: bool = False  # known not to get there in time
    tuned_error: float = math.inf
    typical: Callable[[], Array] | None = None  # the answer with the luck of round-off taken out

    @property
    def seconds(self) -> float:
        return min(self.timings, default=math.nan)

    def score(self, target: float) -> float:
        """Return the time that counts for a peer: the cap if it does not get there, and NaN if that is unknown."""
        if not self.timings:
            return CAP_SECONDS if self.over_cap else math.nan
        return min(self.seconds, CAP_SECONDS) if self.error <= NEAR_MISS * target else CAP_SECONDS


def run_fpsolve(case: Case, rtol: float) -> Array:
    import fpsolve as fp

    p = list(case.p)
    return fp.solve(*problem_and_start(case), list(case.times), rtol=rtol, p=p).log_norm(p).value


def enter_fpsolve(case: Case, rtol: float) -> Entrant:
    """One run beforehand imports, parses and compiles all that is needed."""
    run_fpsolve(case, rtol)
    return Entrant("fpsolve", partial(run_fpsolve, case, rtol), f"rtol={rtol:g}")


def enter_peer(peer: str, case: Case, setting: Setting) -> Entrant:
    try:
        typical = partial(median_of_roundings, partial(load_peer(peer), **setting.options), case)
        run = ready_peer(peer, case, setting.options)
        return Entrant(peer, run, str(setting.options), tuned_error=setting.error or math.inf, typical=typical)
    except ModuleNotFoundError as error:
        return Entrant(peer, note=f"{error.name} is not installed")


def enter_peers(peers: list[str], name: str, case: Case, target: float, everyone: bool) -> list[Entrant]:
    """Set the peers up. Those over the cap are skipped, and unless `everyone` is asked for, so are the far slower."""
    settings = {peer: own[target] for peer in peers if (own := tuned_settings(name, peer))}
    fastest = min((settings[peer].seconds for peer in settings if peer in ORDINARY), default=math.inf)
    entrants = []
    for peer, setting in settings.items():
        if setting.seconds >= CAP_SECONDS:
            entrants.append(Entrant(peer, note=f"over {CAP_SECONDS} s", over_cap=True))
        elif peer in ORDINARY and setting.seconds > FAR_SLOWER * fastest and not everyone:
            entrants.append(Entrant(peer, note=f"over {FAR_SLOWER} times as slow as the fastest ordinary peer"))
        else:
            entrants.append(enter_peer(peer, case, setting))
    return entrants


def race(entrants: list[Entrant], truth: Truth, rounds: int) -> None:
    """Time the entrants in turn, round after round, so that a drift in the machine's speed hits all alike.

    A peer that errs much more than when it was tuned is judged by its typical answer, lest round-off decide the race.
    """
    for _ in range(rounds):
        for entrant in entrants:
            if entrant.run is None or sum(entrant.timings) > BUDGET_SECONDS:
                continue
            deadline = time.perf_counter() + ROUND_SECONDS
            while (began := time.perf_counter()) < deadline:
                value = entrant.run()
                entrant.timings.append(time.perf_counter() - began)
                entrant.error = _error(value, truth)
    for entrant in entrants:
        if entrant.typical and entrant.error > NEAR_MISS * entrant.tuned_error:
            entrant.error = _error(entrant.typical(), truth)


def _error(value: Array, truth: Truth) -> float:
    return float(np.abs(value / truth.value - 1).max())
