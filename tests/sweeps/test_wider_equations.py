"""A sweep from a file reaches the constants of each kind of equation."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fpsolve as fp

FILE = """
times = [0.5]
rtol = 1e-3
[constants]
a = 1
[problem]
{}
[initial]
gaussian = {{ mean = {}, variance = 0.5 }}
"""
A = np.array([0.5, 2.0])


@pytest.mark.parametrize(
    ("problem", "mean", "name", "expected"),
    [
        ('potential = "x^2/2"\nmobility = "a"', 1, "mean_x", np.exp(-A / 2)),
        ('potential = "a*x^2/2"\nlocal = "m^2"', 1, "mean_x", np.exp(-A / 2)),
        ('drift = "a*E[x]/4 - x"', 1, "mean_x", np.exp((A / 4 - 1) / 2)),
        ('drift = ["-x", "-y"]\ndiffusion = [["a", 0.3], [0.3, 1]]', [0, 0], "mean_x2", A + (0.5 - A) / np.e),
    ],
    ids=["mobility", "local", "mean field", "matrix"],
)
def test_moments_follow_the_swept_constant(tmp_path, problem, mean, name, expected):
    (path := tmp_path / "problem.toml").write_text(FILE.format(problem, mean))
    with ThreadPoolExecutor(1) as executor:
        found = fp.sweep(path, {"a": A}, executor=executor)[name]
    assert (abs(found.value.ravel() - expected) <= found.error.ravel()).all()
    assert (found.error < 1e-2).all()
