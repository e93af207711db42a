"""Problems and laws from the tables of a problem file."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

from fpsolve.arrays import Array, finite_array
from fpsolve.errors import InputError
from fpsolve.formula.functions import Function, as_constant
from fpsolve.formula.tokens import names_in
from fpsolve.inputs.columns import inputs_and_labels, points, x_and_values
from fpsolve.inputs.description import OF_ONE_FUNCTION, Table, as_table
from fpsolve.inputs.spreadsheet import Sheet, read_sheet
from fpsolve.inputs.tables import checked, listed, nearest, numbers, within
from fpsolve.model.data import Samples, Tabulated
from fpsolve.model.equation import AnyProblem
from fpsolve.model.gridded import Gridded
from fpsolve.model.kinetic import KineticProblem
from fpsolve.model.laws import Dirac, Gaussian, Law, Pixels, Uniform
from fpsolve.model.populations import Populations
from fpsolve.model.problem import Problem
from fpsolve.model.tensor import varies_in_space
from fpsolve.space.grid import Grid
from fpsolve.terms.energy import Energy, Sum
from fpsolve.terms.pair_force import PairForce
from fpsolve.terms.tables import DYNAMICS, KINDS, LAWS, SETTING

MAX_DIMENSION = 1000
_CSV = ("csv", "columns", "decimal", "header")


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
    sheets: dict[str, Sheet] = field(default_factory=dict)  # what was read from CSV files, and is not read again

    def problem(self, table: Any) -> AnyProblem:
        keys_of = {
            "overdamped": (*KINDS, "terms", *DYNAMICS),
            "kinetic": (*KINDS, "terms", "friction"),
            "populations": ("populations", "weights"),
        }
        checked(table, (), dict.fromkeys(key for keys in (SETTING, *keys_of.values()) for key in keys))
        implied = "populations" if "populations" in table else "kinetic" if "friction" in table else "overdamped"
        kind = str(table.get("kind", implied))
        if kind not in keys_of:
            raise InputError(f"unknown kind {kind!r:.40}; {nearest(kind, keys_of)}")
        for key in table:
            if key not in (*SETTING, *keys_of[kind]):
                raise InputError(f"the key {key!r} has no place in a problem of the kind {kind!r}; remove it")
        options = self.numbers(table, "friction", "weights")
        if "box" in table:
            options["box"] = numbers(table["box"], self.constants, "'box'", endless=True)
        options |= {key: table[key] for key in ("boundary", "dimension", "convention") if key in table}
        if type(d := options.get("dimension", 1)) is not int or d > MAX_DIMENSION:
            raise InputError(f"the dimension must be a whole number up to {MAX_DIMENSION}, not {d!r:.60}")
        options |= {key: self.entries(table[key], f"the {key}") for key in ("diffusion", "mobility") if key in table}
        if "growth" in table:
            options["growth"] = self.function(table["growth"], "the growth")
        if kind == "populations":
            keys = (*KINDS, "terms", "diffusion", *DYNAMICS)
            shared = {"boundary": "free"} | {key: table[key] for key in SETTING if key in table and key != "kind"}
            members = [self.problem(shared | checked(own, (), keys)) for own in listed(table.get("populations", []))]
            return Populations(cast(list[Problem], members), options.get("weights"))
        if not table.keys() & {*KINDS, "terms", *DYNAMICS, "boundary"}:
            raise InputError('there is no energy; add one, such as potential = "x^2/2"')
        if kind == "kinetic":
            return KineticProblem(self.energy(table), **options)
        drift = [self.function(b, "the drift") for b in listed(table.get("drift", []))]
        return Problem(self.energy(table), drift=self.with_pair_forces(drift or None, table), **options)

    def with_pair_forces(self, drift: Any, table: Table) -> Any:
        """Return a drift with the table's `pair_force` added: one function for each axis, or several such lists."""
        body = listed(table.get("pair_force", []))
        for kernel in reversed(body if all(isinstance(part, list) for part in body) else [body]):
            force = PairForce([self.function(K, "the pair force") for K in kernel])
            drift = force if drift is None else force + drift
        return drift

    def entries(self, body: Any, role: str, rank: int = 2) -> Any:
        """Return one entry of a diffusion or a mobility, a list of them or a matrix."""
        if isinstance(body, list) and rank:
            return [self.entries(part, role, rank - 1) for part in body]
        f = self.function(body, role)
        return f if f.timed or f.means or varies_in_space(f) else float(f(0.0))  # type: ignore[arg-type]

    def energy(self, table: Table) -> Energy:
        tables = [table, *(checked(term, (), KINDS) for term in listed(table.get("terms", [])))]
        terms = [self.term(key, as_table(body)) for each in tables for key, body in each.items() if key in KINDS]
        return terms[0][1] if len(terms) == 1 and terms[0][0] == 1 else Sum(terms)

    def term(self, key: str, body: Table) -> tuple[float, Energy]:
        with within(key):
            weight = numbers(body.get("weight", 1), self.constants, "the weight", 0)
            return weight, KINDS[key].from_problem_file(TermReader(self, body))

    def function(self, body: Any, role: str, others: tuple[str, ...] = (), moments: int | None = None) -> Function:
        body = checked(as_table(body), (), ("formula", "constants", *_CSV, "x", "values", *others))
        if "csv" in body:
            return Function(Tabulated(*x_and_values(self.sheet(body, others), "columns" in body).T))
        if "values" in body:
            return Function(Tabulated(**self.numbers(checked(body, ("x", "values"), others), "x", "values")))
        formula = checked(body, ("formula",), ("constants", *others))["formula"]
        if not isinstance(formula, str):
            return Function(numbers(formula, {}, role, 0), moments=moments)
        named = names_in(formula)
        used = {name: value for name, value in self.constants.items() if name in named}
        own = self.declaring(body.get("constants", {}), {})
        return Function(formula, used | own, role=role, moments=moments, timed=True, of_law=True)

    def declaring(self, table: Any, overrides: Mapping[str, float]) -> dict[str, float]:
        """Return the constants of a table. Each may be a formula in those above it."""
        if not isinstance(table, dict):
            raise InputError(f"the constants must be a table of names and numbers, not {table!r:.60}")
        for name in overrides:
            if name not in table:
                raise InputError(f"there is no constant {name!r:.40}; {nearest(name, table)}")
        found = dict(self.constants)
        for name, value in {**table, **overrides}.items():
            named = names_in(value) - {name} if isinstance(value, str) else set()
            if early := (named & table.keys()) - found.keys():
                raise InputError(f"the constant {name!r:.40} uses {min(early)!r:.40}; move that above it")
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
                    return Samples(points(self.sheet(body, ("bandwidth",))), **self.numbers(body, "bandwidth"))
                return Samples(**self.numbers(checked(body, ("points",), ("bandwidth",)), "points", "bandwidth"))
            if key == "density" and isinstance(body, dict) and "box" in body:
                values = numbers(checked(body, ("values", "box"))["values"], self.constants, "the values", 3)
                return Pixels(values, **self.numbers(body, "box"))
            if key == "solved":
                return self.gridded(body)
            return OF_ONE_FUNCTION[key](self.function(body, "the formula"))  # type: ignore[no-any-return]

    def gridded(self, body: Any) -> Gridded:
        """Return a law that a solve has found, from the table that `describe` wrote."""
        checked(body, ("box", "periods", "free", "values", "errors", "potential", "far", "factors"), ("walls",))
        try:
            box, values, errors = (finite_array(body[key], key) for key in ("box", "values", "errors"))
            potential, far = (
                tuple((float(term["weight"]), self.function(term, key, ("weight",))) for term in body[key])
                for key in ("potential", "far")
            )
            grid, (low, high) = Grid(box, values.shape, body["periods"]), map(float, body["factors"])
            free, walls = tuple(body["free"]), tuple((int(axis), int(end)) for axis, end in body.get("walls", ()))
            return Gridded(grid, values.ravel(), errors.ravel(), free, potential, far, (low, high), walls)
        except InputError:
            raise
        except (TypeError, ValueError, KeyError) as error:
            raise InputError("this is not a law as fpsolve writes it; give another kind of start") from error

    def numbers(self, table: Table, *keys: str) -> Table:
        return {key: numbers(table[key], self.constants, repr(key)) for key in keys if key in table}

    def sheet(self, body: Table, others: tuple[str, ...]) -> Sheet:
        if not isinstance(name := checked(body, ("csv",), (*_CSV[1:], *others))["csv"], str):
            raise InputError(f"csv must be the name of a file, in quotes, not {name!r:.60}")
        options = [body.get(key) for key in _CSV[1:]]
        if (key := repr((name, options))) not in self.sheets:
            self.sheets[key] = read_sheet(self.folder / name, *options)
        return self.sheets[key]


@dataclass(frozen=True)
class TermReader:
    """The `TermTable` from which a kind of term reads itself."""

    builder: Builder
    body: Table

    def entries(self, required: Collection[str], optional: Collection[str] = ()) -> Table:
        return checked(self.body, required, (*optional, "weight"))

    def function(self, entry: Any, role: str, moments: int | None = None) -> Function:
        return self.builder.function(entry, role, moments=moments)

    def as_function(self, *others: str) -> Function:
        return self.builder.function(self.body, "the formula", ("weight", *others))

    def get(self, key: str, default: Any = None) -> Any:
        return self.body.get(key, default)

    def numbers(self, *keys: str) -> Table:
        return self.builder.numbers(self.body, *keys)

    def labelled_data(self, *others: str) -> tuple[Array, Array]:
        if "csv" in self.entries((), (*_CSV, "inputs", "labels", *others)):
            return inputs_and_labels(self.builder.sheet(self.body, (*others, "weight")))
        self.entries(("inputs", "labels"), others)
        inputs, labels = self.numbers("inputs", "labels").values()
        return inputs, labels
