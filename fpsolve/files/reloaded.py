"""Flows and equilibria from a file. They return what it holds, and solve again for anything else."""

from collections.abc import Callable
from typing import Any

import numpy as np
from xarray import Dataset

from fpsolve.accuracy.estimator import Outcome
from fpsolve.arrays import Array, Indices
from fpsolve.errors import FpsolveError, InputError, NoEquilibriumError, collected_warnings
from fpsolve.files.origins import Described, attributes_of, built_if_stated, origin_in, repeated
from fpsolve.files.variables import bulk_variables, estimate_in, grid_in
from fpsolve.measures.estimate import Estimate
from fpsolve.optimal.constants import Infimum
from fpsolve.optimal.search import Inequality
from fpsolve.pde.equilibrium import Equilibrium
from fpsolve.pde.flow import Flow
from fpsolve.pde.measures import side_by_side
from fpsolve.pde.result import Result
from fpsolve.runtime.caching import cached_property
from fpsolve.space.grid import Grid

ANOTHER_STATE = "solving again does not lead to the saved density; solve the problem itself"
SAME = 1e-3  # the mass by which two densities of one state may differ, beyond their errors


class Reloaded(Result):
    """What both share. `_again` is the result of making the saved call again, or the reason why there is none."""

    _pinned = None  # fixed cells and steps are minded by the new solve

    def __init__(self, data: Dataset) -> None:
        self._data, self._origin, self._grid = data, origin_in(data.attrs), grid_in(data)
        self._kind = data.attrs.get("dynamics", "kinetic" if "v" in data.dims else "")
        self.problem = self._argument("problem")
        self.density, self.density_error = data["density"].values, data["density_error"].values

    @property
    def grid(self) -> Grid:
        return self._grid

    def _argument(self, name: str) -> Any:
        given = self._origin.arguments[name]
        if "flow" in self._origin.part:  # the file states the problem of one particle, not that of all
            return Described({"particles": self._origin.arguments["particles"], "each": given.description})
        return built_if_stated(given)

    @cached_property
    def _again(self) -> Any:
        try:
            with collected_warnings():  # the first call gave it
                found = next(filter(self._matches, repeated(self._origin)), None)
            cause = ANOTHER_STATE
        except FpsolveError as error:
            found, cause = None, str(error)
        return f"this was not saved, and needs a new solve: {cause}" if found is None else found

    def _matches(self, result: Any) -> bool:
        if not isinstance(result, Flow if isinstance(self, Flow) else Equilibrium):
            return False
        if result.grid.dimension != self.grid.dimension or not np.array_equal(result._times, self._times):
            return False
        if result.grid.shape == self.grid.shape and np.array_equal(result.grid.box, self.grid.box):
            density, error = result.density, result.density_error
        else:
            density, error = result._densities(self.grid)
        excess = np.fmax(abs(density - self.density) - error - self.density_error, 0.0)
        return bool(excess.reshape(len(self._times), -1).sum(axis=1).max() * self.grid.cell_volume <= SAME)

    @property
    def _solved(self) -> Any:
        if isinstance(self._again, str):
            raise InputError(self._again)
        return self._again

    @property
    def _solution(self) -> Any:  # type: ignore[override]
        return self._solved._solution

    @property
    def _equation(self) -> Any:  # type: ignore[override]
        return self._solved._equation

    def _unknown(self, shape: tuple[int, ...]) -> Estimate:
        """Return NaN, with the reason why there is no new solve."""
        return Estimate(np.full(shape, np.nan), np.nan, self._again)

    def _expect(self, f: Any, warn: bool = False) -> Any:
        if isinstance(self._again, str):
            return self._unknown((len(self._times), len(f)) if isinstance(f, list | tuple) else self._times.shape)
        return self._again._expect(f, warn)

    def _at_rows(self, rows: Array) -> Any:
        if isinstance(self._again, str):
            return self._unknown((len(self._times), len(rows)))
        return self._again._at_rows(rows)

    def _saved_densities(self, moments: Indices) -> tuple[Grid, Array]:
        return self.grid, self.density.reshape(-1, *self.grid.shape)[moments]

    def _drawn(self, moments: Indices) -> Any:
        return self._saved_densities(moments) if isinstance(self._again, str) else self._again._drawn(moments)

    def _sketch(self, ax: Any) -> Any:
        return self._plot_densities(self._saved_densities, ax)

    def __repr__(self) -> str:
        return str(self._data.attrs["summary"])


class ReloadedEquilibrium(Reloaded, Equilibrium):
    def __init__(self, data: Dataset) -> None:
        super().__init__(data)
        mean, spread = estimate_in(data, "mean"), estimate_in(data, "standard_deviation")
        self._bulk = Outcome(np.array([[mean.value, spread.value]]), np.array([[mean.error, spread.error]]), [""])

    @cached_property
    def stable(self) -> bool:
        saved = self._data.get("stable")
        return bool(self._solved.stable if saved is None else saved)

    def free_energy(self) -> Any:
        if "free_energy" in self._data:
            return estimate_in(self._data, "free_energy")
        return self._unknown(()) if isinstance(self._again, str) else self._again.free_energy()

    def loss_rate(self) -> Any:
        if "loss_rate" in self._data:
            return estimate_in(self._data, "loss_rate")
        return self._unknown(()) if isinstance(self._again, str) else self._again.loss_rate()

    def spectrum(self, k: int) -> Any:
        return self._unknown((k,)) if isinstance(self._again, str) else self._again.spectrum(k)

    def _infimum(self, inequality: Inequality) -> Any:
        return Infimum(self._unknown(())) if isinstance(self._again, str) else self._again._infimum(inequality)

    def _extremal(self, inequality: Inequality) -> Any:
        return self._solved._extremal(inequality)

    def current(self) -> Any:
        shape = (self.grid.dimension, *self.grid.shape) if self.grid.dimension > 1 else ()
        return self._unknown(shape) if isinstance(self._again, str) else self._again.current()


class _LazyPath:
    """A trajectory that says without a solve whether it has a limit, and why it missed rtol."""

    def __init__(self, flow: Reloaded) -> None:
        self.flow, self.no_limit = flow, str(flow._data.attrs["no_equilibrium"])
        self.causes = flow._data.attrs["shortfall"].splitlines()
        norms = estimate_in(flow._data, "log_norm")
        self.known_norms = {q: norms[:, k] for k, q in enumerate(flow._data["p"].values.tolist())}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.flow._solved._path, name)


class ReloadedFlow(Reloaded, Flow):
    _path: Any

    def __init__(self, data: Dataset) -> None:
        super().__init__(data)
        self.times = self._times = data["time"].values.copy()
        self.times.setflags(write=False)
        self.p, self._path = data["listed_p"].values.copy(), _LazyPath(self)
        self._mass, self._defect = data["mass"].values, float(data["mass_defect"])
        self.has_survival = "survival" in data

    @cached_property
    def initial(self) -> Any:  # type: ignore[override]
        laws = self._argument("initial")
        return laws[int(self._origin.part[0])] if isinstance(laws, list) else laws

    @property
    def mass(self) -> Array:
        return self._mass.copy()

    def survival(self) -> Estimate:
        return estimate_in(self._data, "survival") if "survival" in self._data else super().survival()

    def outflow(self) -> Estimate:
        return estimate_in(self._data, "outflow") if "outflow" in self._data else super().outflow()

    @property
    def mass_defect(self) -> float:
        return self._defect

    @cached_property
    def equilibrium(self) -> Any:
        if self._path.no_limit:
            raise NoEquilibriumError(self._path.no_limit)
        if not isinstance(self._again, str):
            return self._again.equilibrium
        data = self._data[["box", "period", "density", "density_error"]].isel(time=0, drop=True).copy(deep=True)
        data["density"].values[...] = data["density_error"].values[...] = np.nan
        unknown = self._unknown((self.grid.dimension,))
        data.update(bulk_variables(unknown, unknown))
        data.attrs = attributes_of(self._origin.then("equilibrium")) | {"summary": f"Equilibrium({self._again})"}
        return ReloadedEquilibrium(data)

    def _log_norms(self, exponents: Array) -> Estimate:
        norms = self._path.known_norms
        if new := [q for q in dict.fromkeys(exponents.tolist()) if q not in norms]:
            found = self._unknown(self._by_time(new)) if isinstance(self._again, str) else self._again.log_norm(new)
            norms = norms | {q: found[:, k] for k, q in enumerate(new)}
            if not isinstance(self._again, str):
                self._path.known_norms = norms
        return side_by_side([norms[q] for q in exponents.tolist()], exponents)

    def _measured(self, measure: Callable[..., Estimate], *arguments: Any, shape: tuple[int, ...] | None = None) -> Any:
        if isinstance(self._again, str):
            return self._unknown(self.times.shape if shape is None else shape)
        return self._again._measured(measure, *arguments, shape=shape)


def stored_dataset(state: ReloadedEquilibrium) -> Dataset:
    """Return a copy of what the file held."""
    copy = state._data.copy(deep=True)
    copy.attrs = {"summary": repr(state)}
    return copy
