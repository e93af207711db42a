"""What `verify` and `verify_chaos` share: which hypotheses hold, and the check of a statement that needs some."""

from collections.abc import Callable

import numpy as np

from fpsolve.arrays import finite_array, positive_number
from fpsolve.errors import ConvergenceError, InputError, NoEquilibriumError
from fpsolve.measures.estimate import Estimate
from fpsolve.model.laws import Law
from fpsolve.model.problem import Problem
from fpsolve.pde.equilibrium import equilibrium
from fpsolve.theory.constants import constants
from fpsolve.theory.norms import NotApplicableError
from fpsolve.theory.report import Check, Claim

RHO, RHO_AND_M = ("convex", "rho"), ("convex", "rho", "lipschitz")  # what a statement may need
REGULARITY = {"bounded_hessian": "Hypothesis (2.4)", "bounded_derivatives": "Hypothesis (2.5)"}  # they set no constant
ROUGH = 3e-3  # a tolerance that shows the room in most inequalities


def hypotheses(
    problem: Problem, law: Law, rho: float | None, lipschitz: float | None, measuring: bool = False
) -> tuple[dict[str, float | None], dict[str, str], list[str]]:
    """Return ρ and M, the hypotheses that fail by name, and sentences on where everything came from."""
    stated = {}
    if rho is not None:
        stated["rho"] = positive_number(rho, "rho")
    if lipschitz is not None:
        number = finite_array(lipschitz, "lipschitz")
        if number.ndim or number < 0:
            raise InputError(f"lipschitz must be one number that is not negative, not {lipschitz!r:.60}")
        stated["lipschitz"] = float(number)
    derived = constants(problem, law)
    used = {"rho": derived.rho, "lipschitz": derived.lipschitz} | stated
    failures, notes = {}, [f"Convexity: {derived.sources['convex']}"]
    if derived.convex is False:
        failures["convex"] = "F is not convex (2.1)"
    elif derived.convex is None and rho is None and not measuring:
        failures["convex"] = "F could not be shown to be convex (2.1); give rho to test it all the same"
    for name, meaning in (("rho", "log-Sobolev constant (2.3)"), ("lipschitz", "Lipschitz constant M (2.2)")):
        if used[name] is None:
            failures[name] = f"no {meaning} could be derived; give {name}"
        value = "unknown" if used[name] is None else f"{used[name]:.6g}"
        notes.append(f"{name} = {value}: {'as given.' if name in stated else derived.sources[name]}")
    for name, meaning in REGULARITY.items():
        holds = getattr(derived, name)
        verdict = {True: "holds", False: "fails", None: "is not known to hold"}[holds]
        notes.append(f"{meaning} {verdict}. {derived.sources[name]}{'' if holds else ' The checks still run.'}")
    return used, failures, notes


def slowest_rates(problem: Problem, law: Law) -> Estimate:
    """Return the two slowest rates about the equilibrium near the law, which set the times of the checks."""
    try:
        return equilibrium(problem, law, ROUGH).spectrum(2)
    except (NoEquilibriumError, ConvergenceError) as error:
        return Estimate(np.full(2, np.nan), np.nan, str(error))


def checked(
    name: str, source: str, needs: tuple[str, ...], failures: dict[str, str], claims: Callable[[], list[Claim]]
) -> Check:
    """Return the check of a statement: its claims, or else the hypothesis or the solve that stands in their way."""
    if failed := [failures[need] for need in needs if need in failures]:
        return Check(name, source, obstacle=failed[0], applicable=False)
    try:
        return Check(name, source, claims())
    except (NotApplicableError, NoEquilibriumError) as error:
        return Check(name, source, obstacle=str(error), applicable=False)
    except ConvergenceError as error:
        return Check(name, source, obstacle=str(error))
