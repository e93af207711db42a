"""Everyday problems with something hard in them: a steep start, a thin layer, a valley, transport or a long time."""

import numpy as np

from validation.everyday.asking import Ask


def _flow(problem: str, start: str, times: str) -> str:
    return f"flow = fp.solve(fp.Problem({problem}), {start}, {times})"


def _state(problem: str, options: str = "") -> str:
    return f"state = fp.equilibrium(fp.Problem({problem}){options})"


NORMAL, NORM, MEAN = "fp.Gaussian(0, 1)", "flow.log_norm(2)", "flow.expect('x')"
WELLS = "fp.Potential('x^4/4 - x^2/2') + fp.Interaction('2*exp(-x^2/2)')"
MULLER_BROWN = (
    "-200*exp(-(x - 1)^2 - 10*y^2) - 100*exp(-x^2 - 10*(y - 0.5)^2)"
    " - 170*exp(-6.5*(x + 0.5)^2 + 11*(x + 0.5)*(y - 1.5) - 6.5*(y - 1.5)^2)"
    " + 15*exp(0.7*(x + 1)^2 + 0.6*(x + 1)*(y - 1) + 0.7*(y - 1)^2)"
)
GENES = "['(0.01 + x^2)/((1 + x^2)*(1 + y)) - 0.1*x', '(0.1 - y/(1 + 100*x^2))/5']"
PIXELS = "fp.Density(np.random.default_rng(0).random((64, 64)), box=[(0, 8), (0, 8)])"

HARD = [
    Ask("cold well", 1, _flow("fp.Potential('(x^2 - 1)^2'), diffusion=0.1", NORMAL, "[0.1, 1]"), NORM),
    Ask("steep well", 1, _flow("fp.Potential('x^6')", NORMAL, "[0.1, 1]"), NORM),
    Ask("steep plane", 2, _flow("fp.Potential('(x^2 - 1)^2 + y^2')", "fp.Gaussian([0, 0], 1)", "[0.1, 1]"), NORM),
    Ask(
        "exponent at 21 times",
        1,
        _flow(WELLS, "fp.Gibbs('x^4/4 - x^2/2 - 1.5*x')", "np.linspace(0, 2, 21)"),
        "flow.hypercontractivity(2)",
    ),
    Ask("point in the plane", 2, _flow("fp.Potential('x^2/2 + y^2')", "fp.Dirac([1, 1])", "[0.1, 0.5, 2]"), NORM),
    Ask("banana", 2, _flow("fp.Potential('x^2/2 + 2*(y - x^2/2)^2')", "fp.Gaussian([0, 0], 0.2)", "[0.5, 2]"), NORM),
    Ask(
        "Rosenbrock",
        2,
        _flow("fp.Potential('((1 - x)^2 + 100*(y - x^2)^2)/20')", "fp.Gaussian([0, 0], 0.05)", "[0.5, 2]"),
        MEAN,
    ),
    Ask("Müller–Brown", 2, _state(f"fp.Potential('{MULLER_BROWN}'), diffusion=10"), "state.expect('x')"),
    Ask("disc", 2, _state("fp.Potential('(x^2 + y^2)/2')"), "state.expect('x^2 + y^2 < 1')", -np.expm1(-0.5)),
    Ask(
        "blob in a rotation",
        2,
        _flow("None, drift=['-y', 'x'], diffusion=0.01", "fp.Gaussian([1, 0], 0.02)", "[0.5, 1, 2]"),
        "flow.density",
    ),
    Ask(
        "fast rotation",
        2,
        _flow("fp.Potential('(x^2 + y^2)/2'), drift=['-5*y', '5*x']", "fp.Gaussian([2, 0], 0.5)", "[1, 3]"),
        "flow.density",
    ),
    Ask(
        "complex rates",
        2,
        _state("fp.Potential('x^2/2 + y^2/20'), drift=['-y', '10*x']", ", rtol=1e-4"),
        "state.spectrum(2)",
    ),
    Ask(
        "genes",
        2,
        _flow(f"None, drift={GENES}, diffusion=0.001", "fp.Gaussian([1, 1], 0.01)", "[1, 10, 50]"),
        MEAN,
        [1.1602, 2.7060, 3.340],  # by particles, to four standard errors:
        np.array([0.0024, 0.0052, 0.008]),
    ),
    *(
        Ask(
            f"layer at D = {d}",
            1,
            _state(f"fp.Potential('-x'), box=(-5, 5), boundary='reflect', diffusion={d}"),
            "state.expect('x')",
            5 - d,
        )
        for d in (1e-4, 1e-23)
    ),
    Ask("seam", 1, _flow("None, drift='-x', box=(-5, 5), boundary='periodic'", "fp.Gaussian(1, 1)", "[0.5, 2]"), NORM),
    Ask(
        "pixels",
        2,
        _flow("None, box=[(0, 8), (0, 8)], boundary='reflect', diffusion=0.1", PIXELS, "[10]"),
        "flow.density",
    ),
    Ask("power tail", 1, _flow("fp.Potential('2*log(1 + x^2)')", "fp.Gaussian(2, 0.5)", "[0.5, 2, 10]"), NORM),
    Ask(
        "clusters",
        1,
        _flow(
            "fp.Interaction('min(x^2, 0.01)/2'), box=(0, 1), boundary='periodic', diffusion=2e-4",
            "fp.Density('1 + 0.1*cos(2*pi*x) + 0.1*sin(6*pi*x)')",
            "[20, 100]",
        ),
        "flow.expect('cos(2*pi*x)')",
    ),
    Ask(
        "kinetic well",
        2,
        "problem = fp.KineticProblem(fp.Potential('x^4/4 - x^2/2'), friction=0.5, diffusion=0.2); "
        "flow = fp.solve(problem, fp.Gaussian([1, 0], 0.1), [1, 5])",
        "flow.entropy()",
    ),
    Ask("100 pulses", 1, _flow("fp.Potential('x^2/2 - x*(sin(2*pi*t) > 0.95)')", NORMAL, "[100]"), MEAN),
    Ask(
        "160 periods",
        1,
        _flow("fp.Potential('x^2/2 - x*sin(t)')", NORMAL, "[1000]"),
        MEAN,
        (np.sin(1000) - np.cos(1000)) / 2,
    ),
    Ask(
        "collapse", 1, _flow("fp.Interaction('3*log(abs(x))')", NORMAL, "[2]"), "flow.expect('x^2')", refusal="collapse"
    ),
    Ask(
        "10,000 samples",
        1,
        _flow("fp.Potential('x^2/2')", "fp.Samples(np.random.default_rng(0).normal(1, 0.5, 10_000))", "[0.5, 2]"),
        NORM,
    ),
]
