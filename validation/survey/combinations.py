"""Several of the wider terms at once, between walls, against Galerkin's method with Legendre polynomials."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre
from scipy.integrate import solve_ivp

from validation.cases import Array
from validation.survey.dice import Dice, function
from validation.survey.diffusions import SHARES
from validation.survey.questions import Exercise, Value

START, MEAN = "(1 - x^2)^2*exp({}*x)", "E[sin(2*x)]"
STEP, NUDGE = 1e-30, 1e-4  # of the complex-step derivative, and of the differences for the Jacobian
SETTLED = 60.0  # a time by which these flows have reached their limits


@dataclass
class Terms:
    """The formulas of a problem on (−1, 1). `crowding` is c in Local(c m²), and `response` multiplies MEAN."""

    potential: str
    diffusion: str
    convention: str = "fick"
    mobility: str = "1"
    drift: str = "0"
    growth: str = "0"
    kernel: str = "0"
    pair_force: str = "0"
    response: float = 0.0
    crowding: float = 0.0
    absorbs: tuple[bool, bool] = (False, False)


def galerkin(terms: Terms, start: str, times: list[float], n: int) -> Array:
    """Return E x, E x², ∫m, the loss rate and the slowest rate at each time, from d/dt ∫mψ = ∫Jψ′ + ∫rmψ."""
    x, w = legendre.leggauss(n + 16)
    ends = legendre.legvander(np.array([-1.0, 1.0])[list(terms.absorbs)], n)
    scaled = np.diag(np.sqrt(np.arange(n + 1) + 0.5))
    basis = scaled @ np.linalg.svd(np.vstack([ends @ scaled, np.zeros(n + 1)]))[2][len(ends) :].T  # orthonormal
    values, slopes = (legendre.legval(x, c).T for c in (basis, legendre.legder(basis)))
    V, D, A, b, r, W, K = (
        function(f"{text} + 0*x + 0*t")
        for text in (terms.potential, terms.diffusion, terms.mobility, terms.drift, terms.growth)
        + (terms.kernel, terms.pair_force)
    )
    gaps, total = x[:, None] - x, w @ values
    pull, push = W(gaps + 1j * STEP, 0).imag / STEP * w, K(gaps, 0) * w

    def rate(t: float, state: Array) -> Array:
        c = state[:-1] / (total @ state[:-1])
        m, slope, spread = values @ c, slopes @ c, D(x + 1j * STEP, t)
        force = V(x + 1j * STEP, t).imag / STEP + pull @ m + 2 * terms.crowding * slope
        v = (
            b(x, t)
            + push @ m
            + terms.response * (w * np.sin(2 * x) @ m)
            - SHARES[terms.convention] * spread.imag / STEP
        )
        flux = v * m - A(x, t) * (spread.real * slope + force * m)
        change = w * flux @ slopes + w * r(x, t) * m @ values
        return np.append(change - total @ change * c, total @ change)

    def jacobian(t: float, state: Array, nudge: float = NUDGE) -> Array:  # SciPy's steps are too short for faint modes
        steps = nudge * np.eye(len(state))
        return np.array([rate(t, state + step) - rate(t, state - step) for step in steps]).T / (2 * nudge)

    first = w * function(start)(x) @ values
    first = np.append(first / (total @ first), 0.0)
    states = solve_ivp(rate, (0, times[-1]), first, "LSODA", times, rtol=1e-10, atol=1e-11, jac=jacobian).y
    laws = values @ (states[:-1] / (total @ states[:-1]))
    losses = [-rate(t, state)[-1] for t, state in zip(times, states.T, strict=True)]
    # The error of the differences is alike for all n, so that comparing two would not show it. It is extrapolated away.
    sharp = [(4 * jacobian(*one) - jacobian(*one, 2 * NUDGE)) / 3 for one in zip(times, states.T, strict=True)]
    rates = [-np.sort_complex(np.linalg.eigvals(matrix))[-3] for matrix in sharp]
    return np.array(
        [w * x @ laws, w * x**2 @ laws, np.exp(states[-1]), losses, np.where(np.isreal(rates), np.real(rates), np.nan)]
    )


def _drawn(dice: Dice) -> tuple[Terms, list[str]]:
    """Return two to four additions, and the arguments of their `Problem`."""
    kinds = ["medium", "drift", "growth", "absorb", "kernel", "pair_force", "response", "time", "crowding"]
    chosen, a = dice.some(kinds, dice.pick([2, 3, 4])), lambda: dice.signed(0.1, 0.8)
    swing = "*cos(3*t)" * ("time" in chosen)
    terms = Terms(f"{a()}*x^2 + {a()}*sin(2*x){swing}", repr(dice.uniform(0.3, 1)))
    energy, drift, others = f"fp.Potential({dice.spell(terms.potential)})", [], []
    if "medium" in chosen and dice.chance(0.4):
        terms.mobility = f"exp({a()}*x)"
        others.append(f"mobility={dice.spell(terms.mobility)}")
    elif "medium" in chosen:
        terms.diffusion, terms.convention = f"{terms.diffusion}*exp({a()}*sin(2*x){swing})", dice.pick(list(SHARES))
        others.append(f"convention={terms.convention!r}")
    others.append(f"diffusion={dice.spell(terms.diffusion) if 'x' in terms.diffusion else terms.diffusion}")
    if "drift" in chosen:
        drift.append(text := f"{a()}*cos(x)")
        terms.drift = text
    if "response" in chosen:
        terms.response = a() / 2
        drift.append(f"{terms.response}*{MEAN}")
    drift = [repr(" + ".join(drift))] * bool(drift)
    if "pair_force" in chosen:
        terms.pair_force = f"{a()}*sin(x + 0.5)"
        drift.insert(0, f"fp.PairForce({dice.spell(terms.pair_force)})")
    others += [f"drift={' + '.join(drift)}"] * bool(drift)
    if "growth" in chosen:
        terms.growth = f"{a()}*x^2 + {a()}*x{swing}"
        others.append(f"growth={dice.spell(terms.growth)}")
    if "kernel" in chosen:
        terms.kernel = f"{a()}*exp(-x^2)"
        energy += f" + fp.Interaction({dice.spell(terms.kernel)})"
    if "crowding" in chosen:
        terms.crowding = abs(a())
        energy += f" + fp.Local('{terms.crowding}*m^2')"
    if "absorb" in chosen:
        terms.absorbs = dice.pick([(True, False), (False, True), (True, True)])
    walls = tuple("absorb" if one else "reflect" for one in terms.absorbs)
    return terms, [energy, "box=(-1, 1)", f"boundary=[{walls}]", *others]


def combinations(dice: Dice, rtol: float) -> Exercise:
    terms, arguments = _drawn(dice)
    start, times = START.format(dice.signed(0.2, 2)), dice.times(0.1, 0.6)
    settles = "*t)" not in terms.potential
    coarse, fine = (galerkin(terms, start, times + [SETTLED] * settles, n) for n in (24, 32))
    doubt, now = abs(fine - coarse) + 5e-10, slice(len(times))
    setup = [
        f"problem = fp.Problem({', '.join(arguments)})",
        f"flow = fp.solve(problem, fp.Density({dice.spell(start)}), {times}, rtol={rtol})",
    ]
    questions = [Value(f"flow.expect({f!r})", fine[k, now], doubt[k, now], 0.3) for k, f in enumerate(["x", "x^2"])]
    leaks = any(terms.absorbs) or terms.growth != "0"
    questions += [Value("flow.survival()", fine[2, now], doubt[2, now])] * leaks
    if settles:
        state = f"fp.equilibrium(problem, rtol={rtol})"
        questions.append(Value(f"{state}.expect('x')", fine[0, -1], doubt[0, -1], 0.3))
        questions += [Value(f"{state}.loss_rate()", fine[3, -1], doubt[3, -1], 0.1)] * leaks
        questions.append(Value(f"{state}.spectrum(1)", fine[4, -1], doubt[4, -1]))
    return Exercise(setup, questions)
