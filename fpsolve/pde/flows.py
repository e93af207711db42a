"""The result of `solve` for several populations."""

from collections.abc import Callable, Sequence

from fpsolve.errors import InputError
from fpsolve.measures.estimate import Estimate
from fpsolve.model.populations import Populations
from fpsolve.output.result import Presentable, origin_of
from fpsolve.pde.flow import Flow, trajectory_of
from fpsolve.pde.result import solved_equation
from fpsolve.quantities import environment
from fpsolve.quantities.trajectory import Trajectory


class Flows(tuple[Flow, ...]):
    """One flow for each population, in order. `Flows([...])` joins flows that were saved one by one.

    The methods need populations that descend one free energy: gradient flows, joined by cross terms that are symmetric
    under the weights wₖ. Those of a random environment that feel the mixture are.
    """

    def free_energy(self) -> Estimate:
        """Return 𝓕 = F + Σ wₖDₖ∫mₖ log mₖ at each time, where δF/δmₖ = wₖUₖ."""
        return self._joined(Flow.free_energy, lambda paths: _added([environment.share(path) for path in paths]))

    def dissipation(self) -> Estimate:
        """Return Σ wₖ∫|∇Uₖ + Dₖ∇log mₖ|² dmₖ, which is −d𝓕/dt."""

        def weighted(paths: list[Trajectory]) -> Estimate:
            return _added([w * environment.dissipation(path) for w, path in zip(weights_of(self), paths, strict=True)])

        return self._joined(Flow.dissipation, weighted)

    def rate_of(self, quantity: str) -> Estimate:
        """Return d/dt of "free_energy", from differences in time of solved states."""
        if quantity != "free_energy":
            raise InputError('populations together have rate_of("free_energy"); ask each flow for the other rates')
        return self._joined(lambda flow: flow.rate_of(quantity), environment.free_energy_rate)

    def _joined(self, lone: Callable[[Flow], Estimate], measure: Callable[[list[Trajectory]], Estimate]) -> Estimate:
        weights_of(self)
        if solved_equation(self[0]).populations is None:  # one population, which is a gradient flow
            return lone(self[0])
        paths = [trajectory_of(flow) for flow in self]
        environment.require_free_energy(paths[0])
        return measure(paths)[:, 0]


def weights_of(results: Sequence[Presentable]) -> tuple[float, ...]:
    """Return the weights of the populations, if these are the results of one call for all of them, in order."""
    origins = [origin_of(one) for one in results if isinstance(one, Presentable)]
    problem = origins[0].arguments.get("problem") if origins else None
    stated = getattr(problem, "description", None)  # a result from a file has this in place of the problem
    weights = problem.weights if isinstance(problem, Populations) else stated and stated.get("weights")
    if not weights or [origin.part for origin in origins] != [(k,) for k in range(len(weights))]:
        raise InputError("give the results for all the populations of one problem, in their order")
    return tuple(weights)


def _added(parts: list[Estimate]) -> Estimate:
    return sum(parts[1:], parts[0])
