"""Problems and laws as plain data, in the tables of a problem file."""

from typing import Any

from fpsolve.formula.functions import Function
from fpsolve.model.data import Samples, Tabulated
from fpsolve.model.gridded import Gridded
from fpsolve.model.kinetic import KineticProblem
from fpsolve.model.laws import Density, Dirac, Gaussian, Gibbs, Pixels, Uniform
from fpsolve.model.phase import PhaseProblem
from fpsolve.model.populations import Populations
from fpsolve.model.problem import Problem
from fpsolve.model.tensor import Tensor
from fpsolve.terms.energy import Energy
from fpsolve.terms.tables import OPAQUE

Table = dict[str, Any]

OF_ONE_FUNCTION: dict[str, Any] = {"gibbs": Gibbs, "density": Density}
_KEY_OF = {kind: key for key, kind in OF_ONE_FUNCTION.items()}


def describe(item: Any) -> Any:
    """Return the table of a problem or a law, or a list for a list of laws. Python code is marked as not stated."""
    if isinstance(item, list | tuple):
        return [describe(law) for law in item]
    if type(item) is PhaseProblem:
        return describe(item.kinetic)
    if type(item) is Problem:
        return _energy(item.energy) | _dynamics(item) | _setting(item)
    if type(item) is KineticProblem:
        own = {"kind": "kinetic", "friction": item.friction, "diffusion": item.diffusion}
        return _energy(item.energy) | _setting(item.spatial) | own | _box(item.box)
    if type(item) is Populations:
        members = map(_energy, item.energies) if item.differ_in_energy_alone else map(_member, item.members)
        own = {"kind": "populations", "populations": list(members), "weights": list(item.weights)}
        return own | _setting(item.pooled)
    if type(item) is Gaussian:
        return {"gaussian": {"mean": item.mean.tolist(), "variance": item.covariance.tolist()}}
    if type(item) is Uniform:
        return {"uniform": (item.box if item.dimension else item.box[0]).tolist()}
    if type(item) is Pixels:
        return {"density": {"values": item.values.tolist(), "box": item.box.tolist()}}
    if type(item) is Dirac:
        return {"dirac": item.point.tolist()}
    if type(item) is Samples:
        return {"samples": {"points": item.points.tolist()} | ({"bandwidth": item.bandwidth} if item.bandwidth else {})}
    if type(item) is Gridded:
        return {"solved": _gridded(item)}
    if type(item) in _KEY_OF:
        return {_KEY_OF[type(item)]: _function(item.function)}
    return {OPAQUE: repr(item)}


def _member(problem: Problem) -> Table:
    return _energy(problem.energy) | _dynamics(problem) | {"diffusion": _setting(problem)["diffusion"]}


def _gridded(law: Gridded) -> Table:
    grid = law.grid
    table: Table = {"box": grid.box.tolist(), "periods": list(grid.periods), "free": list(law.free)}
    table |= {key: getattr(law, key).reshape(grid.shape).tolist() for key in ("values", "errors")}
    for key in ("potential", "far"):
        table[key] = [as_table(_function(f)) | {"weight": weight} for weight, f in getattr(law, key)]
    return table | {"factors": list(law.factors)} | ({"walls": list(map(list, law.walls))} if law.walls else {})


def _box(box: Any, dimension: int | None = None) -> Table:
    return {} if box is None else {"box": (box[0] if len(box) == 1 != dimension else box).tolist()}


def _dynamics(problem: Problem) -> Table:
    table = {
        "drift": [_function(b) for b in problem.drift] or None,
        "pair_force": [list(map(_function, force.functions)) for force in problem.pair_forces] or None,
        "convention": problem.convention,
        "mobility": problem.mobility and _tensor(problem.mobility),
        "growth": problem.growth and _function(problem.growth),
    }
    return {key: entry for key, entry in table.items() if entry is not None}


def _tensor(tensor: Tensor) -> Any:
    return tensor.nested([_function(f) for f in tensor.functions])


def _setting(problem: Problem) -> Table:
    D, sides, d = problem.schedule, problem.boundary, problem.dimension
    diffusion = D if isinstance(D, float) else _function(D)
    entries = [side if isinstance(side, str) else list(side) for side in sides]
    table = {
        "diffusion": _tensor(problem.diffusion_tensor) if problem.diffusion_tensor else diffusion,
        "boundary": entries[0] if len(sides) == 1 and isinstance(sides[0], str) else entries,
    }
    return table | _box(problem.box, d) | ({"dimension": d} if d else {})


def _function(f: Function) -> Any:
    if isinstance(f.source, Tabulated):
        return {"x": f.source.x.tolist(), "values": f.source.values.tolist()}
    if callable(f.source):
        return {OPAQUE: repr(f)}
    formula = f.source if isinstance(f.source, str) else float(f.source)
    return {"formula": formula, "constants": f.declared} if f.declared else formula


def _energy(energy: Energy) -> Table:
    terms = [_term(weight, term) for weight, term in energy.terms()]
    merged = {key: value for term in terms for key, value in term.items()}
    return merged if 0 < len(merged) == len(terms) else {"terms": terms}


def _term(weight: float, term: Energy) -> Table:
    if term.problem_file_key is None:
        return {OPAQUE: repr(term)}
    body = _plain(term.to_problem_file())
    return {term.problem_file_key: body if weight == 1 else as_table(body) | {"weight": weight}}


def _plain(entry: Any) -> Any:
    """Return what a term wrote, with its functions as plain data. A function under "formula" is the table's own."""
    if isinstance(entry, Function):
        return _function(entry)
    if isinstance(entry, list):
        return [_plain(part) for part in entry]
    if not isinstance(entry, dict):
        return entry
    table = {key: _plain(part) for key, part in entry.items()}
    if "formula" not in table:
        return table
    own = table.pop("formula")
    return as_table(own) | table if table else own


def as_table(body: Any) -> Table:
    """Return the long form of a term or a function, which may be given as a bare formula."""
    return dict(body) if isinstance(body, dict) else {"formula": body}
