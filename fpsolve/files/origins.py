"""The call that made a result: as text in a file, and made again from that text."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from fpsolve.errors import InputError
from fpsolve.inputs.builder import build
from fpsolve.inputs.description import describe
from fpsolve.model.laws import as_law
from fpsolve.model.populations import Populations
from fpsolve.output.result import LAWS, PROBLEMS, Origin, Presentable, origin_of
from fpsolve.pde.equilibria import equilibria
from fpsolve.pde.equilibrium import equilibrium
from fpsolve.pde.joint import solve_joint
from fpsolve.pde.solve import solve

# A file can ask for these calls and these attributes, and for nothing else.
CALLS: dict[str, Callable[..., Any]] = {f.__name__: f for f in (solve, solve_joint, equilibrium, equilibria)}
PARTS = ("equilibrium", "flow", "mean_field")


@dataclass(frozen=True)
class Described:
    """A problem or a law, known by its description alone."""

    description: Any


def stated(origin: Origin) -> dict[str, Any]:
    """Return a call as plain data."""
    data: dict[str, Any] = {"made_by": origin.call, "problem": None, "initial": None, "settings": {}}
    for name, value in origin.arguments.items():
        if name in PROBLEMS:
            data["problem"] = value.description if isinstance(value, Described) else describe(value)
        elif name in LAWS:
            data["initial"] = _laws(value, origin.arguments.get("problem", origin.arguments.get("populations")))
        else:
            data["settings"][name] = value
    return data | {"part": origin.part}


def attributes_of(origin: Origin) -> dict[str, str]:
    """Return a call as attributes of a dataset: its name, and JSON for the rest."""
    data = stated(origin)
    return {k: v if k == "made_by" else json.dumps(v, default=_plain, ensure_ascii=False) for k, v in data.items()}


def origin_in(attributes: Mapping[Any, Any]) -> Origin:
    """Return the call that `attributes_of` wrote."""
    problem, initial, settings, part = (json.loads(attributes[k]) for k in ("problem", "initial", "settings", "part"))
    given = {"problem": Described(problem), "initial": Described(initial)}
    return Origin(str(attributes["made_by"]), given | settings, tuple(part))


def built(argument: Described) -> Any:
    """Return the problem, law or list of laws that is described. It raises InputError if that held a callable."""
    return None if argument.description is None else build(argument.description)


def built_if_stated(argument: Described) -> Any:
    with suppress(InputError):
        return built(argument)
    return argument


def repeated(origin: Origin) -> list[Any]:
    """Make the call again, and return its result. From `equilibria` the other states follow, in case they reorder."""
    if origin.call not in CALLS or not all(isinstance(step, int) or step in PARTS for step in origin.part):
        raise InputError("the file does not state the call that made it")
    settings = dict(origin.arguments)
    problem, initial = built(settings.pop("problem")), built(settings.pop("initial"))
    try:
        made = whole = CALLS[origin.call](problem, *([] if initial is None else [initial]), **settings)
        if origin.call == "equilibria":
            return [whole[k] for k in sorted(range(len(whole)), key=lambda k: (k,) != origin.part)]
        for step in origin.part:
            made = made[step] if isinstance(step, int) else getattr(made, step)
    except (TypeError, IndexError, AttributeError) as error:
        raise InputError(f"the settings in the file do not fit {origin.call}") from error
    return [made]


def _laws(given: Any, problem: Any) -> Any:
    if given is None or isinstance(given, Described):
        return given and given.description
    if isinstance(problem, Populations):
        return [describe(law) for law in problem.laws(given)]
    return describe(as_law(given))


def _plain(value: Any) -> Any:
    """Return what JSON does not know as numbers, or as the call that made it, or else by the name of its type."""
    if isinstance(value, Presentable):
        return stated(origin_of(value))
    with suppress(TypeError, ValueError):
        numbers = np.asarray(value)
        return (numbers if numbers.dtype.kind in "biuU" else numbers.astype(float)).tolist()
    return f"<{type(value).__name__}>"
