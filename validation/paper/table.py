"""Measured values beside expected ones."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

import fpsolve as fp


class Row(NamedTuple):
    name: str
    measured: fp.Estimate
    expected: ArrayLike


def show(rows: Iterable[Row]) -> None:
    for name, measured, expected in rows:
        print(name)
        for value, error, truth in np.broadcast(measured.value, measured.error, expected):
            print(f"    measured {value:<16.10g} +- {error:<8.1e} expected {truth:.10g}")
