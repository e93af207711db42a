"""Problems as plain data, so that fpsolve, the reference solver and the peers all read the same one."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Formula = str | Callable[..., Array]
Box = tuple[tuple[float, float], ...]

FLOWS = Path(__file__).parent / "cases" / "flows.json"


@dataclass(frozen=True)
class Case:
    """A flow and the log norms that are asked of it.

    `start` is the name of a law followed by its arguments, such as ("Gibbs", "x^2/2").
    `boundary` and `box` have one entry per axis. On a free axis the box is only a guess.
    """

    potential: Formula
    start: tuple[Any, ...]
    times: tuple[float, ...]
    p: tuple[float, ...]
    diffusion: float = 1.0
    boundary: tuple[str, ...] = ("free",)
    box: Box = ()
    interaction: Formula | None = None
    moments: tuple[tuple[str, ...], str] | None = None

    @property
    def coordinates(self) -> tuple[str, ...]:
        return ("x", "y", "z")[: len(self.boundary)]

    @property
    def gibbs(self) -> Formula:
        """The formula f of a start proportional to exp(-f)."""
        if self.start[0] != "Gibbs":
            raise ValueError(f"a Gibbs start is needed, not {self.start[0]}")
        return self.start[1]


@dataclass(frozen=True)
class Truth:
    """Log norms of shape (times, p), with their absolute uncertainty."""

    value: Array
    uncertainty: Array


def load_flows() -> dict[str, tuple[Case, Truth]]:
    """Return the stored non-Gaussian flows by name.

    The values of the first three come from eighth-order differences, and the others from `store_flows`.
    """
    flows = {}
    for name, entry in json.loads(FLOWS.read_text()).items():
        value = np.array(entry["log_norm"])
        flows[name] = read_case(entry), Truth(value, entry["relative_uncertainty"] * np.abs(value))
    return flows


def read_case(entry: dict[str, Any]) -> Case:
    """Return the case of one stored entry, whose boundary is one word or one for each axis."""
    boundary, moments = entry["boundary"], entry.get("moments")
    return Case(
        potential=entry["potential"],
        interaction=entry.get("interaction"),
        moments=moments and (tuple(moments["features"]), moments["outer"]),
        start=("Gibbs", entry["gibbs"]),
        times=tuple(entry["times"]),
        p=tuple(entry["p"]),
        diffusion=entry["diffusion"],
        boundary=(boundary,) * len(entry["box"]) if isinstance(boundary, str) else tuple(boundary),
        box=tuple((low, high) for low, high in entry["box"]),
    )


def problem_and_start(case: Case) -> tuple[Any, Any]:
    """Build the fpsolve objects with default settings, and with no box if every axis is free."""
    import fpsolve as fp

    first, *others = (getattr(fp, name)(*arguments) for name, *arguments in energy_terms(case))
    law, *arguments = case.start
    return fp.Problem(sum(others, first), **problem_options(case)), getattr(fp, law)(*arguments)


def as_code(case: Case, rtol: float) -> str:
    """Return a Python script that solves the case."""

    def call(name: str, *arguments: Any) -> str:
        return f"fp.{name}({', '.join(map(repr, arguments))})"

    options = ", ".join(f"{name}={value!r}" for name, value in problem_options(case).items())
    return (
        "import fpsolve as fp\n\n"
        f"energy = {' + '.join(call(*term) for term in energy_terms(case))}\n"
        f"problem = fp.Problem(energy, {options})\n"
        f"start = {call(*case.start)}\n"
        f"p = {list(case.p)}\n"
        f"flow = fp.solve(problem, start, {list(case.times)}, rtol={rtol!r}, p=p)\n"
        "print(flow.log_norm(p))\n"
    )


@cache
def formula(text: Formula, names: tuple[str, ...], derivative: str | None = None) -> Callable[..., Any]:
    """Compile a formula, or one partial derivative of it, without fpsolve's parser.

    SymPy executes the text, so this is only for the formulas written in this package. A function stays as it is.
    """
    if callable(text) and not derivative:
        return text
    import sympy

    expression = sympy.sympify(text)
    if derivative:
        expression = expression.diff(derivative)
    function: Callable[..., Any] = sympy.lambdify(sympy.symbols(names), expression, "numpy")
    return function


def tabulate(text: Formula, axes: list[Array], derivative: str | None = None) -> Array:
    """Evaluate a formula, or one partial derivative of it, on the tensor grid of `axes`."""
    values = formula(text, ("x", "y", "z")[: len(axes)], derivative)(*np.ix_(*axes))
    table: Array = values + np.zeros([len(axis) for axis in axes])
    return table


def moment_field(moments: tuple[tuple[str, ...], str], axes: list[Array]) -> Callable[[Array], Array]:
    """Return the map from the masses of the nodes to sum_i (dg/du_i)(E phi_1, E phi_2, ...) phi_i."""
    features, outer = moments
    names = tuple(f"u{i + 1}" for i in range(len(features)))
    table = np.array([tabulate(feature, axes).ravel() for feature in features])
    slopes = [formula(outer, names, name) for name in names]

    def field(mass: Array) -> Array:
        means = table.dot(mass.ravel())
        values: Array = np.dot([slope(*means) for slope in slopes], table)
        return values.reshape(mass.shape)

    return field


def energy_terms(case: Case) -> list[tuple[Any, ...]]:
    terms: list[tuple[Any, ...]] = [("Potential", case.potential)]
    if case.interaction:
        terms.append(("Interaction", case.interaction))
    if case.moments:
        terms.append(("Moments", list(case.moments[0]), case.moments[1]))
    return terms


def problem_options(case: Case) -> dict[str, Any]:
    if set(case.boundary) == {"free"}:
        return {"diffusion": case.diffusion, "dimension": len(case.boundary)}
    if len(case.boundary) == 1:
        return {"diffusion": case.diffusion, "box": case.box[0], "boundary": case.boundary[0]}
    return {"diffusion": case.diffusion, "box": list(case.box), "boundary": list(case.boundary)}
