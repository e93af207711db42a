"""Standard errors and false alarms over many seeds: `python validation/particles/calibration.py [seeds]`."""

import sys

import numpy as np

import fpsolve as fp

SPRINGS = fp.Potential("x^2/2") + fp.Interaction("x^2/2")
START = fp.Gaussian(1, 0.25)
PROBLEMS = [
    fp.Problem(fp.Potential("x^2/2")),
    fp.Problem(fp.Potential("x^4/4") + fp.Moments("x", "u1^2/2")),
    fp.Problem(fp.Potential("x"), (0, 2), boundary="reflect"),
    fp.Problem(fp.Potential("x^4/4 - x^2/2") + fp.Interaction("2*exp(-x^2/2)")),
]


def z_scores(seeds, count=32, dt=0.05, steps=20):
    """Return the z-scores of the means of x and x² for interacting Ornstein–Uhlenbeck particles.

    The centre of mass relaxes at rate 1 and the other modes at rate 2, so Euler's moments are known exactly.
    """
    shrink = (1 - dt * np.array([1, 2])) ** 2
    variances = 0.25 * shrink**steps + 2 * dt * (1 - shrink**steps) / (1 - shrink)
    mean = (1 - dt) ** steps
    exact = [mean, mean**2 + variances @ [1, count - 1] / count]
    runs = (fp.sample(fp.Problem(SPRINGS), START, [steps * dt], count, dt, 32, seed) for seed in range(seeds))
    return np.array([((e := run.expect(["x", "x^2"])).value[0] - exact) / e.error[0] for run in runs])


if __name__ == "__main__":
    seeds = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    print("root mean square z of x and x²:", np.sqrt(np.square(z_scores(seeds)).mean(axis=0)), flush=True)
    alarms = [s for s in range(seeds) if not fp.cross_validate(PROBLEMS[s % len(PROBLEMS)], START, [0.5], s).agrees]
    print(f"false alarms: {len(alarms)} of {seeds}, at the seeds {alarms}")
