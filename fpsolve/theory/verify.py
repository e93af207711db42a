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
from fpsolve.model.kinetic import KineticProblem
from fpsolve.model.laws import as_law
from fpsolve.model.populations import Populations
from fpsolve.model.problem import Problem, beyond_gradient_flow, gradient_flow
from fpsolve.output.progress import progress
from fpsolve.output.result import recorded
from fpsolve.pde.equilibrium import equilibrium
from fpsolve.pde.flow import Flow, trajectory_of
from fpsolve.pde.requests import as_exponents, grid_domain, laws_of
from fpsolve.pde.result import solution_of, solved_equation
from fpsolve.pde.solve import solve
from fpsolve.quantities.trajectory import Trajectory
from fpsolve.theory import consequences, statements
from fpsolve.theory.concentration import concentration
from fpsolve.theory.critical import critical_rho
from fpsolve.theory.hypercontractivity import hypercontractivity
from fpsolve.theory.hypotheses import RHO, RHO_AND_M, ROUGH, checked, hypotheses, slowest_rates
from fpsolve.theory.norms import BELOW_ONE, NotApplicableError
from fpsolve.theory.rates import MeasuredRho, Rates, attempted
from fpsolve.theory.report import CLOSE, HOLDS, UNDECIDED, VACUOUS, Check, Claim, Report
from fpsolve.theory.statements import Given, observed_rates

# Most inequalities have room, which a rough flow shows. An undecided check moves on to the next tolerance.
# GLANCE is the rough flow too, but measured loosely, so that its own grids serve for nearly everything.
GLANCE, FINE, FINEST = 0.015, 0.4 * CLOSE, 0.02 * CLOSE
IDENTITY, SHARP, LOOSE = (FINE, FINEST), (ROUGH, FINE, FINEST), (GLANCE, ROUGH, FINE, FINEST)
HORIZON = 3.5  # |q − 1| is followed up to e to this power, or as far as the user's times need
ENVIRONMENT = "Conforti, Kazeykina and Ren"  # the source of the identity for populations
MEASURED = "measured"  # in place of a value of ρ
BEYOND_GAP = 1.5  # times twice the gap, which no true 4ρD exceeds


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
    "lp_envelope": Statement("Theorem 2.4", consequences.lp_envelope, RHO_AND_M, LOOSE),
    "poincare": Statement("Inequality (2.7)", consequences.poincare, ("rho",)),
    "talagrand_t2": Statement("Inequality (2.8)", consequences.talagrand, ("rho",)),
    "entropy_growth": Statement("Formula (4.9)", consequences.entropy_growth, (), IDENTITY, "early"),
}
# Without a mean field the three entropies of the sandwich are one.
LINEAR = {"entropy_sandwich": STATEMENTS["entropy_sandwich"]._replace(tolerances=IDENTITY, stretch="early")}


@recorded
def verify(
    problem: Problem,
    initial: Any,
    rho: float | str | None = None,
    lipschitz: float | None = None,
    times: ArrayLike | None = None,
    q0: ArrayLike | None = None,
    checks: Mapping[str, Statement] | None = None,
    p: ArrayLike | None = None,
) -> Report:
    """Test the statements of Chen, Ren and Wang on the flow from `initial`.

    `rho` and `lipschitz` are the log-Sobolev constant ρ and the constant M of F/D. They are used as given, or else
    derived from the energy. `rho="measured"` takes the least that is measured along the flow and at m∞.
    `q0` is the first exponent of hypercontractivity: one above 1, one below, or one of each.
    `checks` are statements of your own, by name, which are tested as well. `p` lists the exponents of `lp_decay`.
    Where the problem is not the paper's equation, every check is "not applicable", with the reason. Only the
    dissipation identity is also tested for populations that descend one free energy.
    """
    table = STATEMENTS | _own_statements(checks)
    if obstacle := _other_equation(problem):
        laws_of(problem, initial)  # a faulty start is still an error
        reason = f"the paper's equation is not the one posed: it needs {obstacle}"
        found = {name: Check(name, one.source, obstacle=reason, applicable=False) for name, one in table.items()}
        if isinstance(problem, Populations):
            found["dissipation"] = _dissipation_of_all(problem, initial, times)
        return Report(list(found.values()))
    law = as_law(initial)
    grid_domain(gradient_flow(problem, "verify"), law)
    exponents, asked = _first_exponents(q0), None if times is None else _user_times(times)
    decaying, measuring = _decay_exponents(p), _is_measured(rho)
    used, failures, notes = hypotheses(problem, law, None if isinstance(rho, str) else rho, lipschitz, measuring)
    diffusion, obstacle = problem.diffusion, failures.get("convex") or failures.get("rho", "")
    rate = 4 * (used["rho"] or np.nan) * diffusion
    promised = Estimate(np.nan, np.nan, obstacle) if obstacle else Estimate(rate, 1e-9 * rate)
    # No warning is due, since every verdict weighs the bars that were reached.
    with collected_warnings(), progress("verify", len(table)) as advance:
        slowest = slowest_rates(problem, law)
        stretches = asked or _own_times(slowest.value, promised.value, diffusion)

        @cache
        def flow(stretch: str, rtol: float) -> Flow:
            if rtol == GLANCE:
                return _loosened(flow(stretch, ROUGH), rtol)
            return solve(problem, law, stretches[stretch], rtol, p=BELOW_ONE)

        measured = MeasuredRho(partial(flow, "whole", ROUGH), slowest, diffusion)
        if measuring:
            _use_measured(attempted(lambda: measured.least), used, failures, notes)
        used_rho, used_lipschitz = (np.nan if value is None else value for value in used.values())
        given = Given(used_rho, used_lipschitz, diffusion, slowest[0], exponents, HORIZON, decaying)
        given = given if asked is None else _reaching(given, asked["early"])
        results = {}
        for name, statement in (table | LINEAR if statements.is_linear(problem) else table).items():
            results[name] = _check(name, statement, given, failures, flow)
            advance()
        observed, gap = results["lp_decay"].measured, given.gap
        if not results["lp_decay"].claims:
            observed, gap = _observed(partial(flow, "whole", ROUGH), BELOW_ONE if p is None else decaying)
    rates = Rates(promised, None if "convex" in failures else measured, gap, observed)
    return Report(list(results.values()), used, rates, notes)


def _dissipation_of_all(problem: Populations, initial: Any, times: ArrayLike | None) -> Check:
    """Return the check of d𝓕/dt = −Σ wₖ∫|∇Uₖ + Dₖ∇log mₖ|² dmₖ, by default at times like those of relaxation."""
    asked = None if times is None else _user_times(times)["early"]

    def claims(rtol: float) -> list[Claim]:
        try:
            flows = solve(problem, initial, _relaxation_times(problem, initial) if asked is None else asked, rtol, p=1)
            rate, formula = flows.rate_of("free_energy"), -flows.dissipation()
        except InputError as error:
            raise NotApplicableError(str(error)) from None
        return [Claim(statements.BY_DIFFERENCES, flows[0].times, rate, "==", formula)]

    with collected_warnings():
        for rtol in IDENTITY:
            if (check := checked("dissipation", ENVIRONMENT, (), {}, partial(claims, rtol))).verdict != UNDECIDED:
                break
    return check


def _relaxation_times(problem: Populations, initial: Any) -> Array:
    """Return early times, on the scale of the slowest rates."""
    try:
        rates = equilibrium(problem, initial, ROUGH)[0].spectrum(2).value.real
    except (NoEquilibriumError, ConvergenceError):
        rates = np.full(2, np.nan)
    return _own_times(rates, np.nan, problem.diffusion)["early"]


def _other_equation(problem: object) -> str | None:
    """Return what a problem lacks to be the equation of the paper, if anything."""
    if isinstance(problem, KineticProblem):
        return "an overdamped flow, but the problem is kinetic"
    if isinstance(problem, Populations):
        return "one law, but the problem has populations"
    return beyond_gradient_flow(problem) if isinstance(problem, Problem) else None


def _is_measured(rho: object) -> bool:
    if isinstance(rho, str) and rho != MEASURED:
        raise InputError(f'rho must be a positive number or "{MEASURED}", not {rho!r:.60}')
    return isinstance(rho, str)


def _use_measured(least: Estimate, used: dict[str, float | None], failures: dict[str, str], notes: list[str]) -> None:
    """Put the lower end of the bar of the least ρ in the place of the derived one, which it cannot be below."""
    if np.isnan(least.value):
        used["rho"], failures["rho"] = None, f"the log-Sobolev constant could not be measured: {least.reason}"
    elif (safe := max(least.value - least.error, used["rho"] or 0.0)) > 0:
        used["rho"] = safe
        failures.pop("rho", None)
        notes.append(f"The checks use rho = {safe:.6g}, since the least along the flow and at equilibrium is {least}.")
    else:
        failures["rho"] = f"the measured log-Sobolev constant (2.3) is {least}, which is not clearly positive"


def _reaching(given: Given, times: Array) -> Given:
    """Return a horizon that lets q(t) grow well beyond the rate of the slowest mode up to the user's first time.

    If M = 0 no larger ε covers the later times, so it reaches to the last.
    """
    quickest = BEYOND_GAP * 2 * given.gap.value
    last = 0.0 if given.lipschitz else np.fmin(given.rate, quickest) * times[-1]
    return replace(given, horizon=float(np.nanmax([HORIZON, quickest * times[0], last])))


def _check(
    name: str, statement: Statement, given: Given, failures: dict[str, str], flow: Callable[[str, float], Flow]
) -> Check:
    def claims(rtol: float, given: Given) -> list[Claim]:
        solved = flow(statement.stretch, rtol)
        if trajectory_of(solved).no_limit and name != "dissipation":
            raise NotApplicableError(trajectory_of(solved).no_limit)
        return statement.claims(solved, given)

    check, reached = None, np.nan
    for rtol in statement.tolerances:
        finer = checked(name, statement.source, statement.needs, failures, partial(claims, rtol, given))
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
    shown = given.rho if check.verdict in (HOLDS, VACUOUS) else 0.0

    def search() -> float:
        found = critical_rho(lambda rho: claims(reached, replace(given, rho=rho, searching=True)), guess, reached)
        return max(found, shown)

    return replace(check, critical=search)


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
    quick = np.nanmax([*abs(rates), 2 * rates[0], promised, diffusion if np.isnan(rates).all() else 0.0])
    slow = next((2 * rate for rate in rates if rate > 1e-9 * quick), quick)
    whole = np.append(0.0, np.geomspace(0.5 / quick, 8 / max(slow, quick / 8), 5))
    return {"whole": whole, "early": whole[1:5]}


def _observed(flow: Callable[[], Flow], p: tuple[float, ...]) -> tuple[Estimate, Estimate]:
    """Return the least decay rate and the gap where no theorem applies, so that m∞ may depend on the start."""
    try:
        gap = flow().equilibrium.spectrum(1)[0]
        rates = observed_rates(flow(), p, gap)
        return rates[np.fmin(rates.value, np.inf).argmin()], gap
    except (NoEquilibriumError, ConvergenceError) as error:
        unknown = Estimate(np.nan, np.nan, str(error))
        return unknown, unknown
