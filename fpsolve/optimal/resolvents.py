"""Solving (z − span L)f = b on one grid for several z at once, also over spans in which mass crosses high barriers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fpsolve.arrays import Array
from fpsolve.optimal.form import DirichletForm
from fpsolve.schemes.chain import positive_factors

MANY_JUMPS = 1e6  # in a span. Sparse factors lose a unit in the last place for each, which acts as a rate of killing


class Resolvents:
    """(z − span L)⁻¹ on functions, for each z of the `shifts`.

    After many jumps f is split into Ca + w, with the committors C of the wells and a w that vanishes at their pins.
    Then w has no slow mode, and the equations for a hold the crossings, which are known without a subtraction.
    """

    def __init__(self, form: DirichletForm, span: float, shifts: NDArray[Any]) -> None:
        from scipy.sparse import block_diag, eye_array

        decay, mass, self._shifts = (span * form.on_functions).tocsr(), form.root**2, shifts[:, None]
        jumps = float(mass @ decay.diagonal())
        self.noise = np.finfo(float).eps * min(1 + jumps, MANY_JUMPS)
        self._free = np.delete(np.arange(len(mass)), form.pins) if jumps > MANY_JUMPS else slice(None)
        inner = decay[self._free][:, self._free]
        self._factors = positive_factors(block_diag([z * eye_array(inner.shape[0]) + inner for z in shifts]))
        self._tests: Array | None = None
        if jumps > MANY_JUMPS:
            committors = np.zeros((len(form.pins), len(mass)))
            committors[:, form.pins] = np.eye(len(form.pins))
            committors[:, self._free] = positive_factors(inner).solve(-decay[self._free][:, form.pins].toarray()).T
            wells, crossings = (committors @ mass)[:, None], form.crossings * form.root[form.pins]
            self._tests = committors * mass / wells
            self._responses = np.stack([one - self._shifts * self._pinned(one) for one in committors], axis=2)
            storage = shifts[:, None, None] * (self._tests @ self._responses)
            self._between = np.linalg.inv(storage + span * crossings.T @ crossings / wells)

    def __call__(self, b: Array) -> NDArray[Any]:
        """Return f, with a row for each shift."""
        f = self._pinned(b)
        if self._tests is not None:
            sources = (b - self._shifts * f) @ self._tests.T
            f += (self._responses @ (self._between @ sources[:, :, None]))[:, :, 0]
        return f

    def _pinned(self, b: Array) -> NDArray[Any]:
        f = np.zeros((len(self._shifts), len(b)), self._shifts.dtype)
        f[:, self._free] = self._factors.solve(np.tile(b[self._free].astype(f.dtype), len(f))).reshape(len(f), -1)
        return f
