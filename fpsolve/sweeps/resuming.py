"""The check that a sweep still gives what its folder holds, as it need not if its function opens a file."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.measures.estimate import STANDARD_ERRORS
from fpsolve.runtime.executors import sendable
from fpsolve.sweeps.fingerprint import generators_in
from fpsolve.sweeps.points import Point, delivered, evaluate

ROUND_OFF = 1e-9  # relative; another machine may sum in another order
REPEATS = 8  # of a random function, to measure its scatter
SCATTERS = 10  # with 8 repeats, chance exceeds so many standard deviations once in 30,000 times (Student's t)


def confirm(
    points: Mapping[int, Point],
    settings: Sequence[dict[str, float]],
    function: Callable[..., Any],
    run: Callable[..., None],
    executor: Any,
    folder: str,
) -> None:
    """Solve one of the finished `points` again by `run`, and refuse their folder if it differs."""
    index = _most_telling(points, settings)

    def solved(count: int, reseed: bool) -> list[Point]:
        # Threads share the user's generators, which move on by themselves. Any other worker gets a fresh copy.
        generators = generators_in(function) if reseed and not isinstance(executor, ThreadPoolExecutor) else []
        task = sendable(partial(_reseeded, function, generators), executor)
        found: list[Point] = []
        run(task, dict.fromkeys(range(count), settings[index]), lambda _, future: found.append(delivered(future)))
        return found

    (again,) = solved(1, reseed=False)
    if not again.final:
        why = again.failure or again.warning
        raise InputError(f"cannot resume in {folder}: the finished point {settings[index]} now fails: {why}")
    if difference := _change(points[index], again, partial(solved, reseed=True)):
        raise InputError(
            f"{folder} holds another sweep: at {settings[index]}, {difference}; "
            "if a file or a library that it uses has changed, undo that or give another folder"
        )


def _reseeded(function: Callable[..., Any], generators: list[Any], constants: dict[str, float]) -> Point:
    for generator in generators:
        if isinstance(generator, np.random.BitGenerator):
            generator.state = type(generator)().state
        else:
            generator.seed()
    return evaluate(function, constants)


def _most_telling(points: Mapping[int, Point], settings: Sequence[Mapping[str, float]]) -> int:
    """Return the earliest point with most finite numbers and fewest constants that are zero, which may hide a term."""

    def merit(index: int) -> tuple[Any, ...]:
        finite = sum(np.isfinite(item["value"]).sum() for item in points[index].quantities.values())
        return finite, np.count_nonzero(list(settings[index].values())), -index

    return max(points, key=merit)


@np.errstate(all="ignore")
def _change(kept: Point, again: Point, reseeded: Callable[[int], list[Point]]) -> str:
    """Return how a point that was solved again differs from the one kept, or "" if their bars cover the difference.

    A random function may give no bars. So `reseeded(n)` solves the point n times with new random numbers, and the
    scatter of those values serves as the bar.
    """
    if _layout(kept) != _layout(again):
        return f"it gave {_listed(kept)}, and now gives {_listed(again)}"
    before, now = _joined(kept, "value"), _joined(again, "value")
    names = [name for name, item in sorted(kept.quantities.items()) for _ in item["value"]]
    statistical = [kept.quantities[name]["statistical"] for name in names]
    errors = _joined(kept, "error"), _joined(again, "error")
    differs = _beyond(before, now, np.where(statistical, STANDARD_ERRORS * np.hypot(*errors), np.add(*errors)))
    if differs.any():

        def values(count: int) -> list[Array]:
            return [_joined(point, "value") for point in reseeded(count) if _layout(point) == _layout(kept)]

        repeats = [now, *values(1)]
        if _beyond(now, repeats[-1], 0)[differs].any():  # the function is random
            repeats += values(REPEATS - len(repeats))
            differs &= _beyond(before, np.mean(repeats, axis=0), SCATTERS * np.std(repeats, axis=0, ddof=1))
    if not differs.any():
        return ""
    k = int(differs.argmax())
    return f"{names[k]} was {before[k]:.12g}, and is now {now[k]:.12g}"


def _beyond(a: Array, b: Array, bar: Any) -> Any:
    """Return where |a − b| > bar + round-off. NaN and the infinities agree only with themselves."""
    return ~np.isclose(a, b, rtol=ROUND_OFF, atol=np.where(np.isfinite(bar), bar, 0), equal_nan=True)


def _layout(point: Point) -> dict[str, Any]:
    return {name: item["axes"] for name, item in point.quantities.items()}


def _joined(point: Point, part: str) -> Array:
    return np.array([x for _, item in sorted(point.quantities.items()) for x in item[part]], dtype=float)


def _listed(point: Point) -> str:
    sizes = (f"{name}[{len(item['value'])}]" for name, item in point.quantities.items())
    return f"the failure {point.failure!r:.200}" if point.failure else f"{', '.join(sizes):.200}"
