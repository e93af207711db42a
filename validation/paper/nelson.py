"""Remark 2.5: without a mean field, no exponent beyond q(t) - 1 = (q0 - 1) exp(4 rho t) will do.

Under Ornstein-Uhlenbeck a shifted standard Gaussian attains it, in the direct and in the reverse inequality.
"""

import numpy as np

import fpsolve as fp
from validation.paper.table import Row, show

TIMES = np.array([0.25, 0.5, 1.0])


def rows() -> list[Row]:
    problem = fp.Problem(fp.Potential("x^2/2"))
    flow = fp.solve(problem, fp.Gaussian(1, 1), TIMES)
    return [
        Row(f"q*(t) from q0 = {q0} at t = {TIMES}", flow.hypercontractivity(q0), 1 + (q0 - 1) * np.exp(2 * TIMES))
        for q0 in (2, 0.5)
    ]


if __name__ == "__main__":
    show(rows())
