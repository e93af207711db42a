"""Composite Gauss rules at two levels, whose difference is the uncertainty of a reference."""

import math
from collections.abc import Callable, Iterable
from itertools import pairwise

import numpy as np
from scipy.optimize import brentq
from scipy.special import roots_legendre, softmax

from validation.cases import Array

RULES = roots_legendre(12), roots_legendre(17)


def panels(breaks: Iterable[float], width: float, level: int) -> tuple[Array, Array]:
    """Return nodes and weights from the least to the greatest break, on panels that end at each break."""
    points = sorted(set(breaks))
    pieces = [np.linspace(a, b, math.ceil((b - a) / width), endpoint=False) for a, b in pairwise(points)]
    edges = np.concatenate([*pieces, points[-1:]])
    half, (nodes, weights) = np.diff(edges)[:, None] / 2, RULES[level]
    return (edges[:-1, None] + half * (1 + nodes)).ravel(), (half * weights).ravel()


def gibbs_masses(
    energy: Callable[[Array], Array], breaks: Iterable[float], width: float, level: int
) -> tuple[Array, Array]:
    """Return the nodes of `panels`, and their masses under the law proportional to exp(-energy)."""
    x, weights = panels(breaks, width, level)
    return x, softmax(np.log(weights) - energy(x))


def roots(f: Callable[[float], float], samples: Array) -> list[float]:
    """Return a root for each change of sign between the samples."""
    positive = np.array([f(x) > 0 for x in samples])
    changes = np.flatnonzero(positive[1:] != positive[:-1])
    return [brentq(f, samples[i], samples[i + 1], xtol=1e-15, rtol=1e-15) for i in changes]
