"""Remark 2.3: the flow of F with diffusion D, at time t, is the flow of F/D with diffusion 1, at time Dt."""

import numpy as np

import fpsolve as fp
from validation.paper.table import Row, show

DIFFUSION, TIMES = 0.4, np.array([0.5, 1.0, 2.0])


def rows() -> list[Row]:
    energy = fp.Potential("x^4/4 - x^2/2") + fp.Interaction("exp(-x^2/2)")
    start = fp.Gibbs("2.5*(x^4/4 - x^2/2) - x")
    given, scaled = fp.Problem(energy, diffusion=DIFFUSION), fp.Problem(energy * (1 / DIFFUSION))
    flow, reference = fp.solve(given, start, TIMES), fp.solve(scaled, start, DIFFUSION * TIMES, rtol=1e-8)
    first, second = (np.array([c.rho, c.lipschitz], dtype=float) for c in map(fp.constants, (given, scaled)))
    return [
        *(Row(f"log ||h||_{p} at t = {TIMES}", flow.log_norm(p), reference.log_norm(p).value) for p in (2, -1)),
        Row("rho and M", fp.Estimate(first, 0.0), second),
    ]


if __name__ == "__main__":
    show(rows())
