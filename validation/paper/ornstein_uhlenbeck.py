"""Remark 2.9: F = E[x^2]/2 + alpha E[x]^2/2 has rho = 1/2 and M = alpha, and N(0, 1) is its equilibrium.

From N(1, 1) the mean is exp(-(1 + alpha) t), and log ||h||_p = (p - 1) mean^2 / 2.
"""

import numpy as np

import fpsolve as fp
from validation.paper.table import Row, show

ALPHA, TIMES = 0.5, np.array([0.25, 0.5, 1.0])


def rows() -> list[Row]:
    problem = fp.Problem(fp.Potential("x^2/2") + fp.Moments("x", "alpha*u1^2/2", alpha=ALPHA))
    flow, found = fp.solve(problem, fp.Gaussian(1, 1), TIMES), fp.constants(problem)
    decay = np.exp(-2 * (1 + ALPHA) * TIMES)
    return [
        Row("rho and M", fp.Estimate(np.array([found.rho, found.lipschitz], dtype=float), 0.0), [0.5, ALPHA]),
        Row("the slowest rates", flow.equilibrium.spectrum(3), [1 + ALPHA, 2, 3]),
        *(Row(f"log ||h||_{p} at t = {TIMES}", flow.log_norm(p), (p - 1) * decay / 2) for p in (2, -1)),
        Row(f"q*(t) from q0 = 2 at t = {TIMES}", flow.hypercontractivity(2), 1 + 1 / decay),
    ]


if __name__ == "__main__":
    show(rows())
