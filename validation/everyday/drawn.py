"""Random problems as users type them: any dynamics, start, boundary and measure, at the default tolerance."""

from validation.everyday.asking import Ask
from validation.survey.dice import Dice

PLANES = 0.25  # the share of problems in 2D, besides kinetic ones
DYNAMICS = (
    *("potential", "potential", "potential", "pairs", "pairs", "moments", "drift", "drift", "time"),
    *("diffusion", "mobility", "means", "local", "populations", "kinetic"),
)
GRADIENT = ("potential", "pairs", "moments", "mobility", "local")
BOUNDARIES = ("free", "free", "free", "free", "reflect", "reflect", "periodic", "periodic", "absorb")


def draw(seed: int, index: int) -> Ask:
    dice = Dice(seed, index)
    dynamics = dice.pick(DYNAMICS)
    boundary = dice.pick(BOUNDARIES[:-1] if dynamics in ("local", "populations") else BOUNDARIES)
    dimension = 1 + dice.chance(PLANES)
    if dynamics == "kinetic":
        boundary, dimension = dice.pick(["free", "free", "periodic"]), 1
    axes, diffusion = "xy"[:dimension], dice.pick([1.0, dice.log_uniform(0.1, 2), dice.log_uniform(0.01, 1)])
    problem = _problem(dice, dynamics, axes, boundary, diffusion)
    kind, start = _start(dice, dynamics, "xv" if dynamics == "kinetic" else axes)
    last, count = dice.pick([0.5, 1, 2, 3, 5, 10]), dice.pick([1, 2, 3, 3, 5, 10, 20, 50, 200])
    setup = f"flow = fp.solve({problem}, {start}, np.linspace(0, {last}, {count + 1})[1:])"
    setup += "[0]" * (dynamics == "populations")
    question = _question(dice, dynamics, dimension, boundary)
    return Ask(f"{index} {dynamics} {boundary} {kind}", dimension + (dynamics == "kinetic"), setup, question)


def _potential(dice: Dice, axes: str, boundary: str) -> str:
    def along(x: str) -> str:
        a, tilt = dice.uniform(0.5, 2), dice.pick([0, dice.signed(0.1, 0.5)])
        if boundary == "periodic":
            return dice.pick([f"{a}*cos({x})", f"{a}*cos({x}) + {dice.uniform(0.1, 0.5)}*sin(2*{x})"])
        shapes = [f"{a}*{x}^2/2", f"{a}*{x}^2/2", f"{x}^4/4 - {a}*{x}^2/2", f"{a}*({x}^2 - 1)^2/2", f"{a}*{x}^4/4"]
        shapes += [f"{x}^2/2 + {dice.uniform(0.2, 0.6)}*cos(2*{x})"]
        return dice.pick(shapes) + f" + {tilt}*{x}" * bool(tilt)

    coupling = "cos(x - y)" if boundary == "periodic" else "x*y"
    return " + ".join(
        [*map(along, axes), *[f"{dice.signed(0.1, 0.4)}*{coupling}"] * (axes == "xy" and dice.chance(0.5))]
    )


def _problem(dice: Dice, dynamics: str, axes: str, boundary: str, diffusion: float) -> str:
    circle, potential, k = boundary == "periodic", _potential(dice, axes, boundary), dice.uniform(0.2, 0.8)
    half = "np.pi" if circle else dice.pick([2, 3])
    walls = "" if boundary == "free" else f", box=[{f'(-{half}, {half}), ' * len(axes)}], boundary={boundary!r}"
    x, square = "sin(x)" if circle else "x", " + ".join(f"{name}^2" for name in axes)
    energy, more = f"fp.Potential({potential!r})", f", diffusion={diffusion}"
    uneven = f"1 + {k}*cos(x)" if circle else dice.pick([f"1 + {k}*x^2/(1 + x^2)", f"1 + {k}*tanh(x)"])
    if dynamics == "pairs":
        kernels = [f"{k}*({square})/2", f"{dice.signed(0.3, 1.5)}*exp(-({square})/2)"]
        kernel = (
            f"{dice.signed(0.3, 1)}*({' + '.join(f'cos({name})' for name in axes)})" if circle else dice.pick(kernels)
        )
        energy += f" + fp.Interaction({kernel!r})"
    elif dynamics == "moments":
        energy += f" + fp.Moments([{x!r}], {dice.pick([f'{k}*u1^2', f'{k}*(u1 - 1)^2', f'{k}*u1^4'])!r})"
    elif dynamics == "local":
        energy += f" + fp.Local('{k}*m^2')"
    elif dynamics == "time":
        energy = f"fp.Potential('{potential} - {k}*{x}*{dice.pick(['sin(t)', 'cos(3*t)', 'tanh(t)', 'exp(-t)'])}')"
    elif dynamics == "drift":
        turning = [f"{k}", f"{k}*sin(x)"] if circle else [f"-{2 * k}*y", f"{2 * k}*x"]
        more += f", drift={turning if len(axes) == 2 else [f'{k}' if circle else f'{k}*cos(x)']}"
    elif dynamics == "means":
        more += f", drift={[f'{dice.signed(0.1, 0.4)}*E[{x}]'] * len(axes)}"
    elif dynamics == "diffusion":
        more = f", diffusion='{diffusion}*({uneven})', convention={dice.pick(['ito', 'fick', 'stratonovich'])!r}"
    elif dynamics == "mobility":
        more += f", mobility={uneven!r}"
    elif dynamics == "kinetic":
        walls = ", box=[(-np.pi, np.pi), (-5, 5)], boundary='periodic'" * circle
        return f"fp.KineticProblem({energy}, friction={dice.log_uniform(0.5, 3)}{more}{walls})"
    elif dynamics == "populations":
        rival = f"fp.Potential({_potential(dice, axes, boundary)!r})"
        own, other = (f"fp.CrossMoment('{sign}{k / 2}*{x}', {x!r}, of={of})" for sign, of in (("", 1), ("-", 0)))
        return f"fp.Populations([{energy} + {own}, {rival} + {other}]{more}{walls})"
    return f"fp.Problem({energy}{more}{walls})"


def _start(dice: Dice, dynamics: str, axes: str) -> tuple[str, str]:
    kinds = ["Gaussian"] * 5 + ["Gibbs", "Density", "Uniform", "Samples"] + ["Dirac"] * (dynamics != "local")
    kind, centre = dice.pick(kinds), [dice.pick([0, 1, dice.uniform(-1.2, 1.2)]) for _ in axes]
    square = " + ".join(f"({x} - {c})^2" for x, c in zip(axes, centre, strict=True))
    others = "".join(f" + {x}^2" for x in axes[1:])
    arguments = {
        "Gaussian": f"{centre}, {dice.pick([1, 0.5, 0.1, dice.log_uniform(0.02, 1)])}",
        "Gibbs": repr(f"{square} + x^4/4"),
        "Density": repr(f"exp(-4*((x - 1)^2{others})) + {dice.uniform(0.3, 1)}*exp(-4*((x + 1)^2{others}))"),
        "Uniform": f"{[(round(c - 0.5, 3), round(c + 0.5, 3)) for c in centre]}",
        "Samples": f"np.random.default_rng(0).uniform(-1, 1, (200, {len(axes)}))",
        "Dirac": f"{centre}",
    }
    return kind, f"fp.{kind}({arguments[kind]})"


def _question(dice: Dice, dynamics: str, dimension: int, boundary: str) -> str:
    questions = ["expect('cos(x)')" if boundary == "periodic" else "expect('x^2')", "density"]
    if boundary == "absorb":
        questions += ["survival()", "survival()"]
    elif dynamics != "time":
        questions += ["log_norm(2)", "log_norm(2)", f"log_norm({dice.pick([-1, 0, 0.5, 4])})", "entropy()"]
        questions += ["total_variation()", "hellinger()", "equilibrium.expect('cos(x)')", "equilibrium.spectrum(1)"]
        if dynamics in GRADIENT:
            on_line = dimension == 1 and boundary != "periodic"
            questions += ["free_energy()", "fisher()"] + ["wasserstein(2)"] * on_line
    return f"flow.{dice.pick(questions)}"
