"""Find the cheapest setting of each peer on each case, and store it in settings.json.

    python -m validation.peers.tune --cases cold1d cauchy2d --peers scipy_ivp spectral

Each target predicts the cells of the next from the peer's order of convergence, and a local search then varies the
integrator, the tolerance and the other options. The stored setting takes part, so a new search can only improve it.
A run predicted to take over 40 s, or many times as long as scipy_ivp, is stored as a prediction with its basis.
Tune scipy_ivp first, since the other ordinary peers are set against it.

A setting counts only if it also meets its target when round-off falls otherwise. `--mend` checks the stored settings
for that, and replaces just those that fail. It takes minutes, and all the tuning over half an hour.
"""

import argparse
import math
import os
import warnings
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import product

if __name__ == "__main__":  # the libraries read these once, when they are imported
    for library in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
        os.environ[f"{library}_NUM_THREADS"] = "1"

import numpy as np

from validation.cases import load_flows
from validation.peers.search import TIGHT, TOLERANCES, Options, Search, round_to, scaled
from validation.peers.settings import CAP_SECONDS, Setting, load_peer, store_settings, tuned_settings

Found = Iterator[tuple[float, Setting]]

TARGETS = (1e-2, 1e-3, 1e-4, 1e-6)
ORDERS = {"scipy_ivp": 2, "py_pde": 2, "scipy_richardson": 4}
CHEAP_SECONDS = 0.25  # a run this quick is worth a local search
MEND_SECONDS = 1.6  # slower settings are not checked again
EXPLICIT = ("RK23", "RK45")


def tune_method_of_lines(search: Search, name: str) -> Found:
    """The error of the grid falls as n^-order. Aim just under the target, then look for the cheapest integrator."""
    order, dimension = ORDERS[search.peer], len(search.case.box)
    lsoda = "LSODA" if search.peer == "py_pde" else "odeint"
    methods = [lsoda, "BDF", "Radau", "RK23"] if dimension == 1 else ["BDF", *EXPLICIT]
    first = {"n": (192 if dimension == 1 else 96) // order, "tol": 1e-5, "method": methods[0]}
    first["floor"], scale = search.floors[0] if search.floors else None, 1.0
    if search.peer == "py_pde" and search.floors:  # its Jacobian, by differences, is mere noise for a small unknown
        first["floor"], scale = None, min(10 * search.floors[0], 1)
        first["tol"] = round_to(2e-4 * scale, 1)
    if order == 4:
        first["trim"] = _trims(search, 1e-4)[0]
    if dimension == 2:
        first["n"] = _best_aspect(search, first)
    last, stored = search.run(first), tuned_settings(name, search.peer)
    for target in sorted({*TARGETS, 1e-5} if order == 4 else TARGETS, reverse=True):
        limit, trims = _worth_running(name, search.peer, target), _trims(search, target) if order == 4 else [None]
        if target in stored and stored[target].error and stored[target].seconds < CAP_SECONDS / 2:
            search.run(stored[target].options)
        for attempt in range(5):
            growth = (0.88 * target / last.error) ** (-1 / order)
            trim = trims[min(attempt // 2, len(trims) - 1)]
            n = scaled(last.options["n"], growth * _trim_ratio(search, trim, last))
            times = [_predicted_seconds(search, method, n) for method in methods]
            method, seconds = methods[np.nanargmin(times)], float(np.nanmin(times))
            tolerance = round_to(
                scale * target * (TIGHT / 10 if seconds < CHEAP_SECONDS else TIGHT if seconds < 2 else 0.1), 1
            )
            options = last.options | {"n": n, "tol": tolerance, "method": method} | ({"trim": trim} if trim else {})
            if seconds > limit or (run := search.run(options)).error == math.inf:
                break
            last = run
            if (run.error > 0.7 * target or run.seconds > CAP_SECONDS / 3) and search.meets(run, target):
                break
        if not search.fastest(target):
            basis = f"order {order} from n = {last.options['n']}: error {last.error:.1e} in {last.seconds:.2g} s"
            if seconds <= limit and run.error == math.inf:
                seconds, basis = max(seconds, run.seconds), f"failed or cut off after {run.seconds:g} s; {basis}"
            yield target, Setting(round_to(seconds, 2), None, options, basis)
            continue
        best = search.fastest(target)
        for method in methods:  # this also keeps the timing of every integrator fresh
            slower = _predicted_seconds(search, method, best.options["n"]) > max(CHEAP_SECONDS, best.seconds)
            if best.seconds < 4 and not slower:
                search.loosen(best.options | {"method": method}, target, 2 * best.seconds + 0.05, (10, 1, 0.3, 0.1))
        best = search.fastest(target)
        if best.seconds < 3 * CHEAP_SECONDS and target in TARGETS:
            # py-pde takes seconds to compile for each new grid.
            cells = [] if search.peer == "py_pde" else [0.8, 0.87, 0.94, 1.06, 1.15]
            choices = {
                "floor": [None, *(search.floors or [0.001, 0.01, 0.1])],
                "trim": trims,
                "n": cells,
                "method": methods,
            }
            for _ in range(3 if best.seconds < CHEAP_SECONDS / 2 else 1):
                search.polish(search.fastest(target), target, choices)
        elif target in TARGETS:  # too slow for a search, so try only what most often wins on quick runs
            search.loosen(best.options | {"floor": (search.floors or [0.01])[0]}, target, best.seconds, (10, 3))
        yield target, search.winner(target)


def _predicted_seconds(search: Search, method: str, n: int | list[int]) -> float:
    """Scale the run of this integrator on the most cells. The powers are on the low side, to the peer's benefit."""
    runs = [run for run in search.runs.values() if run.options["method"] == method and run.seconds > 0]
    if not runs:  # it gets a short trial once another has met a target
        return math.nan
    run = min(runs, key=lambda run: (-np.prod(run.options["n"]), run.seconds))
    dimension = len(search.case.box)
    dense = method in ("odeint", "LSODA") and "periodic" in search.case.boundary
    power = 1 + 1.5 / dimension if method in EXPLICIT else 2 if dense else 0.9 if dimension == 1 else 1.25
    return float(run.seconds * (np.prod(n) / np.prod(run.options["n"])) ** power)


def _best_aspect(search: Search, options: Options) -> list[int]:
    """Share a fixed number of cells between the two axes. py-pde takes the shares of scipy_ivp."""
    probe = Search("scipy_ivp", search.case, search.truth) if search.peer == "py_pde" else search
    shapes = [scaled(options["n"], (ratio, 1 / ratio)) for ratio in (0.6, 0.7, 0.85, 1, 1.2, 1.4, 1.7)]
    return min(shapes, key=lambda n: probe.run(options | {"n": n}, 1.5).error)


def _trims(search: Search, target: float) -> list[float | None]:
    """Return the three smallest boxes whose cut changes the norms by under a third of the target."""
    case, peer = search.case, load_peer("scipy_ivp")
    if "free" not in case.boundary:
        return [None]

    def norms(trim: float) -> np.ndarray:  # on cells of the same size
        n = [round((200 if len(case.box) == 1 else 40) * trim) if kind == "free" else 12 for kind in case.boundary]
        method = "odeint" if len(n) == 1 else "BDF"
        return peer(case, n, 1e-8, method, trim, search.floors[0] if search.floors else 0)

    if not search.cuts:
        found = [norms(0.5), norms(0.55)]
        while len(found) < 11 and np.abs(found[-2] / found[-1] - 1).max() > 1e-7:
            found.append(norms((10 + len(found)) / 20))
        search.cuts = {(10 + k) / 20: np.abs(value / found[-1] - 1).max() for k, value in enumerate(found)}
    return [trim for trim, cut in search.cuts.items() if cut < target / 3][:3]


def _trim_ratio(search: Search, trim: float | None, last: Setting) -> np.ndarray:
    """Return the factor on the cells of each axis that keeps their size."""
    ratio = (trim or 1) / last.options.get("trim", 1)
    return np.squeeze([ratio if kind == "free" else 1 for kind in search.case.boundary])


def _worth_running(name: str, peer: str, target: float) -> float:
    """Return the longest predicted time at which a run is still made."""
    if peer in ("scipy_ivp", "scipy_richardson"):
        return CAP_SECONDS
    return min(max(3, 2 * tuned_settings(name, "scipy_ivp")[target].seconds), CAP_SECONDS)


def tune_fixed_steps(search: Search, name: str) -> Found:
    """The error is a / n^2 + b / steps^order. Three runs give a and b for every norm, and the cost of a step."""
    case, dimension = search.case, len(search.case.box)
    unit = math.lcm(*(Fraction(str(t)).denominator for t in case.times))  # whole steps to every time
    order, scheme = (1, {}) if search.peer == "scipy_euler" else (2, {"scheme": "cn" if dimension == 1 else "bdf2"})
    n = tuned_settings(name, "scipy_ivp")[1e-2].options["n"]
    n = scaled(n, 1.5 if dimension == 1 else (0.7, 0.7))
    steps = unit * math.ceil((200 if order == 1 else 40) / case.times[-1] / unit)
    peer = load_peer(search.peer)
    coarse, fine = (peer(case, n, k * steps, **scheme) / search.truth.value - 1 for k in (1, 2))
    in_time = (coarse - fine) / (1 - 0.5**order)
    in_space, last = coarse - in_time, search.run({"n": n, "steps": steps} | scheme)
    basis = (
        f"orders 2 and {order} from n = {n}, steps = {steps}: errors {np.abs(in_space).max():.1e} in space"
        f" and {np.abs(in_time).max():.1e} in time, in {last.seconds:.2g} s"
    )
    for target in TARGETS:
        # Pairs of refinements that reach the target. Errors of opposite sign cancel, to the peer's benefit.
        cells, times = np.meshgrid(*2 * [np.geomspace(0.2, 1e7, 600)])
        errors = np.zeros_like(cells)
        for a, b in zip(in_space.ravel(), in_time.ravel(), strict=True):
            errors = np.maximum(errors, np.abs(a / cells**2 + b / times**order))
        # A step on few cells costs only its calls.
        overhead = (4000 if search.peer == "fipy" else 700) / np.prod(n)
        cost = last.seconds * times * (overhead + cells**dimension) / (overhead + 1)
        best = np.unravel_index(np.where(errors < 0.9 * target, cost, np.inf).argmin(), cost.shape)
        if target in (stored := tuned_settings(name, search.peer)) and stored[target].seconds < 1.5:
            search.run(stored[target].options)
        margin = 1.0
        for _ in range(4):
            count = unit * math.ceil(steps * times[best] * margin ** (1 / order) / unit)
            options = {"n": scaled(n, cells[best] * margin**0.5), "steps": count} | scheme
            if cost[best] > 3 or search.meets(run := search.run(options, 8), target) or run.error == math.inf:
                break
            margin *= min(run.error / (0.9 * target), 3)
        yield target, search.fastest(target) or Setting(round_to(cost[best], 2), None, options, basis)


def tune_spectral(search: Search, name: str) -> Found:
    """Find the fewest nodes for each kind of node, then polish the best few kinds."""
    case, dimension = search.case, len(search.case.box)
    kinds: list[Options] = [{}]
    if "free" in case.boundary:
        kinds = [{"heat": heat} for heat in (1, 1.3, 0.7, 1.6, 2, 2.5, 3.5)]
        kinds += [{"order": order, "trim": trim} for trim in (0.6, 0.7, 0.8, 0.9) for order in (8, 16, None)]
    cells = [0.9, 0.95, 1.05, 1.1] if dimension == 1 else [(0.92, 1), (0.8, 1), (1, 0.92), (1, 0.8), (1.07, 1.07)]
    choices = {
        "cap": [round_to(factor * case.diffusion**0.5, 2) for factor in (4, 6, 8, 12, 16, 24)],
        "method": ["odeint", "adams", *EXPLICIT, "DOP853"],
        "floor": [None, *(search.floors or [0.001, 0.01, 0.1])],
        "n": cells,
    }
    nodes, stored = [6] * len(kinds), tuned_settings(name, search.peer)
    for target in TARGETS:
        base = {"tol": round_to(TIGHT * target, 1), "floor": search.floors[0] if search.floors else None}
        found, most = [], 80 if dimension == 1 else 30
        for index, kind in enumerate(kinds):
            while nodes[index] <= most:
                run = search.run(base | kind | {"n": nodes[index]}, 0.03 if dimension == 1 else 0.5)
                if run.error <= 0.9 * target:
                    found.append(run)
                    most = min(most, 1.6 * nodes[index])
                    break
                nodes[index] += 1 + nodes[index] // 16 + (run.error > 30 * target)
        found.sort(key=lambda run: run.seconds)
        if target in stored:
            found.insert(0, search.run(stored[target].options))
        for run in found[:4]:
            search.loosen(run.options, target, 2 * run.seconds, TOLERANCES[3:])
            same = (other for other in search.meeting(target) if other.options | {"tol": 0} == run.options | {"tol": 0})
            search.polish(next(same, run), target, choices)
        for _ in range(2):
            search.polish(search.fastest(target), target, choices)
        yield target, search.winner(target)


def mend(search: Search, name: str) -> Found:
    """Keep each stored setting that meets its target here, and replace any other by its cheapest neighbour that does.

    The new time is the stored one times the ratio measured here, so that all times in the file stay comparable.
    """
    for target, stored in tuned_settings(name, search.peer).items():
        checkable = stored.error is not None and stored.seconds < MEND_SECONDS
        if not checkable or search.meets(old := search.run(stored.options), target):
            yield target, stored
            continue
        near = [factor * old.options["tol"] / target for factor in (3, 1, 0.3, 0.1, 0.03, 0.01)]
        floors = [None, *(search.floors or [0.001, 0.01, 0.1])]
        for floor, factor in product(floors, (1, 1.06, 1.2)):  # more cells leave more of the target to the steps
            change = {"n": scaled(old.options["n"], factor), "floor": floor}
            search.loosen(old.options | change, target, 3 * old.seconds, near)
        choices = {
            "method": ["odeint", "BDF", "adams" if search.peer == "spectral" else "Radau"],
            "n": [0.94, 1.06],
        }
        search.polish(search.fastest(target), target, choices)
        new, old = search.winner(target), search.timed_again(old)
        yield target, replace(new, seconds=round_to(stored.seconds * new.seconds / old.seconds, 3))


TUNERS = dict.fromkeys(ORDERS, tune_method_of_lines) | {"spectral": tune_spectral}
TUNERS |= dict.fromkeys(("scipy_euler", "fipy"), tune_fixed_steps)


def main() -> None:
    flows = load_flows()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", nargs="+", choices=list(flows), default=list(flows))
    parser.add_argument("--peers", nargs="+", choices=list(TUNERS), default=list(TUNERS))
    parser.add_argument("--mend", action="store_true", help="replace only the settings that depend on round-off")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # poor settings overflow, and the integrators complain
    for peer in options.peers:
        for name in options.cases:
            settings = {}
            for target, setting in (mend if options.mend else TUNERS[peer])(Search(peer, *flows[name]), name):
                print(f"{name} {peer} {target:.0e}: {setting}", flush=True)
                if target in TARGETS:
                    settings[target] = setting
            store_settings(name, peer, settings)


if __name__ == "__main__":
    main()
