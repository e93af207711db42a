"""Checking the convergence theorems on one problem: which apply, at which times, and how finely."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fpsolve.arrays import Array, finite_array, output_times
from fpsolve.errors import ConvergenceError, InputError, NoEquilibriumError, collected_warnings
from fpsolve.measures.estimate import Estimate
from fpsolve.model.laws import as_law
from fpsolve.model.problem import Problem, gradient_flow
from fpsolve.output.progress import progress
from fpsolve.output.result import recorded
from fpsolve.pde.flow import Flow, as_exponents, trajectory_of
from fpsolve.pde.requests import grid_domain
from fpsolve.pde.result import solution_of, solved_equation
from fpsolve.pde.solve import solve
from fpsolve.quantities.trajectory import Trajectory
from fpsolve.theory import statements
from fpsolve.theory.concentration import concentration
from fpsolve.theory.critical import critical_rho
from fpsolve.theory.hypercontractivity import hypercontractivity
from fpsolve.theory.hypotheses import RHO, RHO_AND_M, ROUGH, checked, hypotheses, slowest_rates
from fpsolve.theory.norms import BELOW_ONE, NotApplicableError
from fpsolve.theory.observed import observed_rates
from fpsolve.theory.report import CLOSE, UNDECIDED, Check, Claim, Report, through
from fpsolve.theory.statements import Given

# Most inequalities have room, which a rough flow shows. An undecided check moves on to the next tolerance.
# GLANCE is the rough flow too, but measured loosely, so that its own grids serve for nearly everything.
GLANCE, FINE, FINEST = 0.015, 0.4 * CLOSE, 0.02 * CLOSE
IDENTITY, SHARP, LOOSE = (FINE, FINEST), (ROUGH, FINE, FINEST), (GLANCE, ROUGH, FINE, FINEST)
HORIZON = 4.5  # q − 1 is followed until it has grown by e to this power, or to the last of the user's times


class Statement(NamedTuple):
    """How to make the claims, the hypotheses that they need, and the stretch of time to test them on.

    A statement that needs "rho" gets a critical ρ, for which `claims` is called again with other values of `Given.rho`.
    """

    source: str
    claims: Callable[[Flow, Given], list[Claim]]
    needs: tuple[str, ...]
    tolerances: tuple[float, ...] = SHARP
    stretch: str = "whole"


STATEMENTS = {
    "energy_decay": Statement("Theorem 2.1", statements.energy_decay, RHO),
    "l2_decay": Statement("Proposition 2.2", statements.l2_decay, RHO_AND_M),
    "hypercontractivity": Statement("Proposition 2.3", hypercontractivity, RHO_AND_M, LOOSE),
    "reverse_hypercontractivity": Statement("Proposition 2.3", partial(hypercontractivity, side=-1), RHO_AND_M, LOOSE),
    "lp_decay": Statement("Theorem 2.4", statements.lp_decay, RHO),
    "concentration": Statement("Theorem 2.5", concentration, RHO, LOOSE),
    "dissipation": Statement("Proposition 4.7", statements.dissipation, (), IDENTITY, "early"),
    "entropy_sandwich": Statement("Lemma 4.9", statements.entropy_sandwich, RHO_AND_M),
    "lp_growth": Statement("Proposition 4.13", statements.lp_growth, (), IDENTITY, "early"),
}
# Without a mean field the three entropies of the sandwich are one.
LINEAR = {"entropy_sandwich": STATEMENTS["entropy_sandwich"]._replace(tolerances=IDENTITY, stretch="early")}


@recorded
def verify(
    problem: Problem,
    initial: Any,
    rho: float | None = None,
    lipschitz: float | None = None,
    times: ArrayLike | None = None,
    q0: ArrayLike | None = None,
    checks: Mapping[str, Statement] | None = None,
    p: ArrayLike | None = None,
) -> Report:
    """Test the statements of Chen, Ren and Wang on the flow from `initial`.

    `rho` and `lipschitz` are the log-Sobolev constant ρ and the constant M of F/D. They are used as given, or else
    derived from the energy. `q0` is the first exponent of hypercontractivity: one above 1, one below, or one of each.
    `checks` are statements of your own, by name, which are tested as well. `p` lists the exponents of `lp_decay`.
    """
    table = STATEMENTS | _own_statements(checks)
    law = as_law(initial)
    grid_domain(gradient_flow(problem, "verify"), law)
    exponents, asked = _first_exponents(q0), None if times is None else _user_times(times)
    decaying = _decay_exponents(p)
    used, failures, notes = hypotheses(problem, law, rho, lipschitz)
    rho, lipschitz = (np.nan if value is None else value for value in used.values())
    # No warning is due, since every verdict weighs the bars that were reached.
    with collected_warnings(), progress("verify", len(table)) as advance:
        slowest = slowest_rates(problem, law)
        horizon = HORIZON if asked is None else np.fmax(HORIZON, 4 * rho * problem.diffusion * asked["whole"][-1])
        given = Given(rho, lipschitz, problem.diffusion, slowest[0], exponents, horizon, decaying)
        obstacle = failures.get("convex") or failures.get("rho", "")
        promised = Estimate(np.nan, np.nan, obstacle) if obstacle else Estimate(given.rate, 1e-9 * given.rate)
        stretches = asked or _own_times(slowest.value, promised.value, problem.diffusion)

        @cache
        def flow(stretch: str, rtol: float) -> Flow:
            if rtol == GLANCE:
                return _loosened(flow(stretch, ROUGH), rtol)
            return solve(problem, law, stretches[stretch], rtol, p=BELOW_ONE)

        results = {}
        for name, statement in (table | LINEAR if statements.is_linear(problem) else table).items():
            results[name] = _check(name, statement, given, failures, flow)
            advance()
        decay = results["lp_decay"]
        observed, gap = (decay.measured, given.gap) if decay.claims else _observed(partial(flow, "whole", ROUGH))
    rates = {"theorem, 4 rho D": promised, "observed": observed, "twice the gap": through(lambda g: 2 * g, gap)}
    return Report(list(results.values()), used, rates, notes)


def _check(
    name: str, statement: Statement, given: Given, failures: dict[str, str], flow: Callable[[str, float], Flow]
) -> Check:
    def claims(rtol: float, rho: float) -> list[Claim]:
        solved = flow(statement.stretch, rtol)
        if trajectory_of(solved).no_limit and name != "dissipation":
            raise NotApplicableError(trajectory_of(solved).no_limit)
        return statement.claims(solved, replace(given, rho=rho))

    check, reached = None, np.nan
    for rtol in statement.tolerances:
        finer = checked(name, statement.source, statement.needs, failures, partial(claims, rtol, given.rho))
        if finer.obstacle and finer.applicable:  # the solve failed
            check = check or finer
            break
        check, reached = finer, rtol
        if check.verdict != UNDECIDED or (rtol <= FINE and any(trajectory_of(flow(statement.stretch, rtol)).causes)):
            break  # it is decided, or finer is out of reach
    assert check is not None
    if not check.claims or "rho" not in statement.needs:
        return check
    # Without a mean field no ρ is above this one.
    guess = given.gap.value / (2 * given.diffusion) if given.gap.value > given.gap.error else given.rho
    return replace(check, critical_rho=critical_rho(partial(claims, reached), guess, reached))


def _loosened(flow: Flow, rtol: float) -> Flow:
    """Return the flow on the grids that it has, with a looser tolerance for whatever is asked of it."""
    path = Trajectory(replace(solution_of(flow), rtol=rtol), trajectory_of(flow).no_limit)
    return Flow(solved_equation(flow), flow.initial, flow.times, flow.p, lambda: path)


def _own_statements(checks: Mapping[str, Statement] | None) -> dict[str, Statement]:
    checks = {} if checks is None else checks
    if not (isinstance(checks, Mapping) and all(isinstance(one, Statement) for one in checks.values())):
        raise InputError(f"checks must map names to objects of theory.verify.Statement, not {checks!r:.60}")
    if taken := sorted(checks.keys() & STATEMENTS.keys()):
        raise InputError(f"there is a check called {taken[0]!r} already; choose another name")
    return dict(checks)


def _first_exponents(q0: ArrayLike | None) -> tuple[float, ...]:
    q = np.empty(0) if q0 is None else finite_array(q0, "q0").ravel()
    if (q == 1).any() or (q > 1).sum() > 1 or (q < 1).sum() > 1:
        raise InputError(f"q0 must be one exponent above 1, one below 1, or one of each, not {q0!r:.60}")
    return tuple(q.tolist())


def _decay_exponents(p: ArrayLike | None) -> tuple[float, ...]:
    exponents = statements.DECAY_EXPONENTS if p is None else tuple(as_exponents(p).tolist())
    if 1 in exponents:
        raise InputError("p must not be 1, where every norm is 1; take any other exponent")
    return exponents


def _user_times(times: ArrayLike) -> dict[str, Array]:
    whole = np.union1d(0.0, output_times(times))
    if len(whole) < 2:
        raise InputError("the checks need a positive time; give one, or leave the times out")
    return {"whole": whole, "early": whole[1:]}


def _own_times(rates: Array, promised: float, diffusion: float) -> dict[str, Array]:
    """Return times from the scale of the quick modes to that of the slowest."""
    quick = np.nanmax([*abs(rates), promised, diffusion if np.isnan(rates).all() else 0.0])
    slow = next((2 * rate for rate in rates if rate > 1e-9 * quick), quick)
    whole = np.append(0.0, np.geomspace(0.5 / quick, 8 / max(slow, quick / 8), 5))
    return {"whole": whole, "early": whole[2:4]}


def _observed(flow: Callable[[], Flow]) -> tuple[Estimate, Estimate]:
    """Return the decay rate and the gap where no theorem applies, so that m∞ may depend on the start."""
    try:
        gap = flow().equilibrium.spectrum(1)[0]
        return observed_rates(flow(), BELOW_ONE, gap)[0], gap
    except (NoEquilibriumError, ConvergenceError) as error:
        unknown = Estimate(np.nan, np.nan, str(error))
        return unknown, unknown
