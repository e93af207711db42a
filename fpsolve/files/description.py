"""Problems and laws as plain data, in the tables of a problem file, and back."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fpsolve.errors import InputError
from fpsolve.files.spreadsheet import read_csv
from fpsolve.files.tables import OPAQUE, checked, listed, nearest, numbers, within
from fpsolve.model.data import Samples, Tabulated
from fpsolve.model.energies import Energy, Interaction, Moments, Potential, Sum
from fpsolve.model.functions import Function, as_constant
from fpsolve.model.kinetic import KineticProblem
from fpsolve.model.laws import Density, Dirac, Gaussian, Gibbs, Law, Uniform
from fpsolve.model.network import TwoLayerNetwork
from fpsolve.model.phase import PhaseProblem
from fpsolve.model.populations import CrossInteraction, CrossMoment, Populations
from fpsolve.model.problem import Problem
from fpsolve.model.tokens import names_in

AnyProblem = Problem | KineticProblem | Populations
Table = dict[str, Any]

MAX_DIMENSION = 1000
LAWS = ("gaussian", "gibbs", "density", "uniform", "dirac", "samples")
TERMS = ("potential", "interaction", "moments", "network", "cross_moment", "cross_interaction")
_OF_ONE_FUNCTION: dict[str, Any] = {
    "potential": Potential,
    "interaction": Interaction,
    "cross_interaction": CrossInteraction,
    "gibbs": Gibbs,
    "density": Density,
}
_KEY_OF = {kind: key for key, kind in _OF_ONE_FUNCTION.items()}
_CSV = ("csv", "columns", "decimal")
_SETTING = ("kind", "box", "diffusion", "boundary", "dimension")
_KINDS = {
    "overdamped": (*TERMS, "terms", "drift"),
    "kinetic": (*TERMS, "terms", "friction"),
    "populations": ("populations", "weights"),
}


def describe(item: Any) -> Any:
    """Return the table of a problem or a law, or a list for a list of laws. Python code is marked as not stated."""
    if isinstance(item, list | tuple):
        return [describe(law) for law in item]
    if type(item) is PhaseProblem:
        return describe(item.kinetic)
    if type(item) is Problem:
        drift = {"drift": [_function(b) for b in item.drift]} if item.drift else {}
        return _energy(item.energy) | drift | _setting(item)
    if type(item) is KineticProblem:
        own = {"kind": "kinetic", "friction": item.friction, "diffusion": item.diffusion}
        return _energy(item.energy) | _setting(item.spatial) | own | _box(item.box)
    if type(item) is Populations:
        own = {"kind": "populations", "populations": list(map(_energy, item.energies)), "weights": list(item.weights)}
        return own | _setting(item._all)
    if type(item) is Gaussian:
        return {"gaussian": {"mean": item.mean.tolist(), "variance": item.covariance.tolist()}}
    if type(item) is Uniform:
        return {"uniform": (item.box if item.dimension else item.box[0]).tolist()}
    if type(item) is Dirac:
        return {"dirac": item.point.tolist()}
    if type(item) is Samples:
        return {"samples": {"points": item.points.tolist()} | ({"bandwidth": item.bandwidth} if item.bandwidth else {})}
    if type(item) in _KEY_OF:
        return {_KEY_OF[type(item)]: _function(item.function)}
    return {OPAQUE: repr(item)}


def _box(box: Any, dimension: int | None = None) -> Table:
    return {} if box is None else {"box": (box[0] if len(box) == 1 != dimension else box).tolist()}


def _setting(problem: Problem) -> Table:
    D, sides, d = problem.schedule, problem.boundary, problem.dimension
    diffusion = D if isinstance(D, float) else _function(D) if isinstance(D, Function) else {OPAQUE: repr(D)}
    table = {"diffusion": diffusion, "boundary": sides[0] if len(sides) == 1 else list(sides)}
    return table | _box(problem.box, d) | ({"dimension": d} if d else {})


def _function(f: Function) -> Any:
    if isinstance(f.source, Tabulated):
        return {"x": f.source.x.tolist(), "values": f.source.values.tolist()}
    if callable(f.source):
        return {OPAQUE: repr(f)}
    formula = f.source if isinstance(f.source, str) else float(f.source)
    return {"formula": formula, "constants": f._declared} if f._declared else formula


def _energy(energy: Energy) -> Table:
    terms = [_term(weight, term) for weight, term in energy.terms()]
    merged = {key: value for term in terms for key, value in term.items()}
    return merged if 0 < len(merged) == len(terms) else {"terms": terms}


def _term(weight: float, term: Any) -> Table:
    body: Any
    if type(term) in _KEY_OF:
        key, body = _KEY_OF[type(term)], _function(term.function)
    elif type(term) is Moments:
        key, body = "moments", {"features": list(map(_function, term.functions)), "outer": _function(term.outer)}
    elif type(term) is CrossMoment:
        key, body = "cross_moment", {"potential": _function(term.function), "feature": _function(term.feature)}
    elif type(term) is TwoLayerNetwork:
        data = {"inputs": term.inputs.tolist(), "labels": term.labels.tolist()}
        key, body = "network", data | {"activation": term.activation, "clip": term.clip}
    else:
        return {OPAQUE: repr(term)}
    extra = {"weight": weight} if weight != 1 else {}
    if getattr(term, "of", None) is not None:
        extra["of"] = int(term.of)
    return {key: _as_table(body) | extra if extra else body}


def _as_table(body: Any) -> Table:
    return dict(body) if isinstance(body, dict) else {"formula": body}


def build(description: Any, folder: str | Path | None = None) -> Any:
    """Return the problem, the law or the list of laws that `describe` gave. CSV files are sought in `folder`."""
    builder = Builder(Path(folder or "."), {})
    if isinstance(description, dict) and not description.keys() & set(LAWS):
        return builder.problem(description)
    return builder.initial(description)


@dataclass(frozen=True)
class Builder:
    """Turns tables into objects. Every formula and every number may name the `constants`."""

    folder: Path
    constants: Mapping[str, float]

    def problem(self, table: Any) -> AnyProblem:
        checked(table, (), dict.fromkeys(key for keys in (_SETTING, *_KINDS.values()) for key in keys))
        implied = "populations" if "populations" in table else "kinetic" if "friction" in table else "overdamped"
        kind = str(table.get("kind", implied))
        if kind not in _KINDS:
            raise InputError(f"unknown kind {kind!r:.40}; {nearest(kind, _KINDS)}")
        for key in table:
            if key not in (*_SETTING, *_KINDS[kind]):
                raise InputError(f"the key {key!r} has no place in a problem of the kind {kind!r}; remove it")
        options = self.numbers(table, "box", "friction", "weights")
        options |= {key: table[key] for key in ("boundary", "dimension") if key in table}
        if type(d := options.get("dimension", 1)) is not int or d > MAX_DIMENSION:
            raise InputError(f"the dimension must be a whole number up to {MAX_DIMENSION}, not {d!r:.60}")
        if "diffusion" in table:
            options["diffusion"] = self.diffusion(table["diffusion"])
        if kind == "populations":
            members = listed(table.get("populations", []))
            return Populations([self.energy(checked(own, (), (*TERMS, "terms"))) for own in members], **options)
        if not table.keys() & {*TERMS, "terms", "drift"}:
            raise InputError('there is no energy; add one, such as potential = "x^2/2"')
        if kind == "kinetic":
            return KineticProblem(self.energy(table), **options)
        drift = [self.function(b, "the drift") for b in listed(table.get("drift", []))]
        return Problem(self.energy(table), drift=drift or None, **options)

    def diffusion(self, body: Any) -> Any:
        D = self.function(body, "the diffusion")
        if D.least_dimension or D.radial:
            raise InputError("the diffusion may depend on t, but not on the position")
        return D if D.timed else float(D(0.0))  # type: ignore[arg-type]

    def energy(self, table: Table) -> Energy:
        tables = [table, *(checked(term, (), TERMS) for term in listed(table.get("terms", [])))]
        terms = [self.term(key, _as_table(body)) for each in tables for key, body in each.items() if key in TERMS]
        return terms[0][1] if len(terms) == 1 and terms[0][0] == 1 else Sum(terms)

    def term(self, key: str, body: Table) -> tuple[float, Energy]:
        with within(key):
            own = ("weight", "of") if key.startswith("cross") else ("weight",)
            weight = numbers(body.get("weight", 1), self.constants, "the weight", 0)
            of = {"of": body["of"]} if "of" in body else {}
            if key == "network":
                return weight, self.network(body)
            if key == "moments":
                features = listed(checked(body, ("features", "outer"), own)["features"])
                outer = self.function(body["outer"], "the outer function", moments=len(features) or 1)
                return weight, Moments([self.function(f, "a feature") for f in features], outer)
            if key == "cross_moment":
                checked(body, ("potential", "feature"), own)
                V, feature = (self.function(body[part], f"the {part}") for part in ("potential", "feature"))
                return weight, CrossMoment(V, feature, **of)
            return weight, _OF_ONE_FUNCTION[key](self.function(body, "the formula", own), **of)

    def network(self, body: Table) -> TwoLayerNetwork:
        options = ("activation", "clip", "weight")
        checked(body, (), (*_CSV, "inputs", "labels", *options))
        if "csv" in body:
            data = self.csv(body, options)
            inputs, labels = data[:, :-1], data[:, -1]
        else:
            inputs, labels = self.numbers(checked(body, ("inputs", "labels"), options), "inputs", "labels").values()
        return TwoLayerNetwork(inputs, labels, body.get("activation", "sigmoid"), **self.numbers(body, "clip"))

    def function(self, body: Any, role: str, others: tuple[str, ...] = (), moments: int | None = None) -> Function:
        body = checked(_as_table(body), (), ("formula", "constants", *_CSV, "x", "values", *others))
        if "csv" in body:
            data = self.csv(body, others)
            if data.shape[1] != 2:
                raise InputError(f"the table has {data.shape[1]} columns; choose x and the value with columns = [...]")
            if "columns" not in body:
                with suppress(InputError):  # a column headed x is x, wherever it stands
                    if (self.csv(body | {"columns": "x"}, others)[:, 0] != data[:, 0]).any():
                        data = data[:, ::-1]
            return Function(Tabulated(*data.T))
        if "values" in body:
            return Function(Tabulated(**self.numbers(checked(body, ("x", "values"), others), "x", "values")))
        formula = checked(body, ("formula",), ("constants", *others))["formula"]
        if not isinstance(formula, str):
            return Function(numbers(formula, {}, role, 0), moments=moments)
        named = names_in(formula)
        used = {name: value for name, value in self.constants.items() if name in named}
        own = self.declaring(body.get("constants", {}), {})
        return Function(formula, used | own, role=role, moments=moments, timed=True)

    def declaring(self, table: Any, overrides: Mapping[str, float]) -> dict[str, float]:
        """Return the constants of a table. Each may be a formula in those above it."""
        if not isinstance(table, dict):
            raise InputError(f"the constants must be a table of names and numbers, not {table!r:.60}")
        for name in overrides:
            if name not in table:
                raise InputError(f"there is no constant {name!r:.40}; {nearest(name, table)}")
        found = dict(self.constants)
        for name, value in {**table, **overrides}.items():
            found[name] = as_constant(name, numbers(value, found, f"the constant {name!r:.40}", 0))
        return {name: found[name] for name in table}

    def with_constants(self, table: Any, overrides: Mapping[str, float]) -> "Builder":
        return replace(self, constants=self.declaring(table, overrides))

    def initial(self, table: Any) -> Law | list[Law]:
        return [self.law(each) for each in table] if isinstance(table, list) else self.law(table)

    def law(self, table: Any) -> Law:
        if len(checked(table, (), LAWS)) != 1:
            raise InputError(f"give exactly one of {', '.join(LAWS)}")
        ((key, body),) = table.items()
        with within(key):
            if key == "gaussian":
                return Gaussian(**self.numbers(checked(body, ("mean", "variance")), "mean", "variance"))
            if key in ("uniform", "dirac"):
                return (Uniform if key == "uniform" else Dirac)(numbers(body, self.constants, "the start"))
            if key == "samples":
                if "csv" in checked(body, (), (*_CSV, "points", "bandwidth")):
                    return Samples(self.csv(body, ("bandwidth",)), **self.numbers(body, "bandwidth"))
                return Samples(**self.numbers(checked(body, ("points",), ("bandwidth",)), "points", "bandwidth"))
            return _OF_ONE_FUNCTION[key](self.function(body, "the formula"))  # type: ignore[no-any-return]

    def numbers(self, table: Table, *keys: str) -> Table:
        return {key: numbers(table[key], self.constants, repr(key)) for key in keys if key in table}

    def csv(self, body: Table, others: tuple[str, ...]) -> Any:
        if not isinstance(name := checked(body, ("csv",), (*_CSV[1:], *others))["csv"], str):
            raise InputError(f"csv must be the name of a file, in quotes, not {name!r:.60}")
        return read_csv(self.folder / name, body.get("columns"), body.get("decimal"))
