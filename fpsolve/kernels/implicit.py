"""Solving (I − hJ)x = r, with one tridiagonal factor of J per axis and a few modes of the mean field."""

from typing import NamedTuple

from fpsolve.arrays import Array, Indices
from fpsolve.kernels.compiler import in_place, unsigned
from fpsolve.kernels.lanes import LANES, load, store
from fpsolve.kernels.vectors import add_multiple, assign_multiple, dot


class Factors(NamedTuple):
    """The factors of I − hJ for one h."""

    chains: Array  # for each axis: inverse pivots, lower and upper multipliers, and the periodic correction
    updates: Array  # one Sherman–Morrison column for each mode
    blends: Array  # the upper and lower entries of M, or nothing if M = I
    spare: Array


@in_place
def factorise(layout: Indices, couplings: Array, pushes: Array, probes: Array, h: float, out: Factors) -> None:
    """Factorise Π (I − hMₐ⁻¹Lₐ) − h Σ pushₖ probeₖᵀ, where (Lₐx)ᵢ = upperᵢ(xᵢ₊₁ − xᵢ) + lowerᵢ(xᵢ₋₁ − xᵢ).

    Mₐ − I has the same form as Lₐ.
    """
    for axis in range(len(layout)):
        for side in range(2):
            entries = out.chains[axis, 2 - side]
            assign_multiple(entries, h, couplings[side, axis])
            if len(out.blends):
                add_multiple(entries, -1.0, out.blends[side, axis])
        _factorise_axis(layout[axis], out.chains[axis], out.spare)
    for k in range(len(pushes)):
        column = out.updates[k]
        assign_multiple(column, h, pushes[k])
        substitute(layout, out, probes[:0], column)
        for earlier in range(k):
            add_multiple(column, dot(probes[earlier], column), out.updates[earlier])
        assign_multiple(column, 1 / (1 - dot(probes[k], column)), column)


@in_place
def substitute(layout: Indices, factors: Factors, probes: Array, x: Array) -> None:
    """Overwrite the right-hand side with the solution."""
    for axis in range(len(layout)):
        chain = factors.chains[axis]
        if len(factors.blends):
            _blend(layout[axis], factors.blends[0, axis], factors.blends[1, axis], x, factors.spare)
        _sweep(layout[axis, 0], layout[axis, 1], chain, x)
        if layout[axis, 2]:
            _close_loops(layout[axis, 0], layout[axis, 1], chain[3], x)
    for k in range(len(probes)):
        add_multiple(x, dot(probes[k], x), factors.updates[k])


@in_place
def _factorise_axis(layout: Indices, chain: Array, cuts: Array) -> None:
    """Eliminate along each line. Rows sum to one, so tracking their sums sᵢ avoids every subtraction:

    sᵢ = 1 + belowᵢ sᵢ₋₁/pivotᵢ₋₁ and pivotᵢ = sᵢ + aboveᵢ. That way tiny rates survive.
    """
    cells, stride, size = layout[0], layout[1], len(cuts)
    pivots, below, above, loop = chain[0], chain[1], chain[2], chain[3]
    last = (cells - 1) * stride
    # Each line is cut open at the link that wraps around; a rank-one correction closes it again.
    for line in range(0, size, cells * stride):
        for i in range(line, line + stride):
            cuts[i], cuts[i + last] = below[i], -above[i + last]
            below[i] = above[i + last] = 0.0
    if stride == 1:
        # With s/pivot kept as a fraction, no division has to wait for the one before.
        for line in range(0, size, cells):
            top, bottom, i, end = 1.0, 1.0, line, line + cells
            while i < end:
                top, bottom = top / bottom, 1.0
                while i < end and 1e-60 < bottom < 1e60:
                    top, before = bottom + below[unsigned(i)] * top, bottom
                    bottom = top + above[unsigned(i)] * before
                    pivots[unsigned(i)] = before / bottom
                    i += 1
    else:
        for row in range(0, size, stride):
            for i in range(row, row + stride, LANES):
                n = row + stride - i
                row_sum = 1.0 + load(below, i, n) * load(loop, max(i - stride, 0), n if row else 0)
                pivot = 1.0 / (row_sum + load(above, i, n))
                store(pivots, i, n, pivot)
                store(loop, i, n, row_sum * pivot)
    for i in range(size):
        below[i] *= pivots[i]
        above[i] *= pivots[i]
    if not layout[2]:
        return
    assign_multiple(loop, 0.0, pivots)
    for line in range(0, size, cells * stride):
        for i in range(line, line + stride):
            loop[i], loop[i + last] = cuts[i], cuts[i + last]
    _sweep(cells, stride, chain, loop)


@in_place
def _blend(layout: Indices, upper: Array, lower: Array, x: Array, old: Array) -> None:
    """Multiply by M along an axis."""
    cells, stride, size = layout[0], layout[1], len(x)
    last, step = unsigned((cells - 1) * stride), unsigned(stride)
    assign_multiple(old, 1.0, x)
    for i in range(step, unsigned(size - stride)):
        x[i] = old[i] + upper[i] * (old[i + step] - old[i]) + lower[i] * (old[i - step] - old[i])
    for line in range(0, size, cells * stride):
        for i in range(unsigned(line), unsigned(line + stride)):
            j = i + last
            x[i] = old[i] + upper[i] * (old[i + step] - old[i]) + lower[i] * (old[j] - old[i])
            x[j] = old[j] + upper[j] * (old[i] - old[j]) + lower[j] * (old[j - step] - old[j])


@in_place
def _sweep(cells: int, stride: int, chain: Array, x: Array) -> None:
    """Run the two recurrences of the open lines. Their multipliers are zero from one line to the next."""
    pivots, below, above, size = chain[0], chain[1], chain[2], len(x)
    if stride == 1:
        # Two cells at a time, the second straight from the value before the first, halves the wait.
        for line in range(0, size, cells):
            carried, one, end = 0.0, unsigned(1), unsigned(line + cells - 1)
            for pair in range(cells // 2):
                i = unsigned(line + 2 * pair)
                first, second = x[i] * pivots[i], x[i + one] * pivots[i + one]
                x[i] = first + below[i] * carried
                carried = x[i + one] = (second + below[i + one] * first) + below[i + one] * below[i] * carried
            if cells % 2:
                carried = x[end] = x[end] * pivots[end] + below[end] * carried
            for pair in range(cells // 2 - 1, -1, -1):
                i = unsigned(line + 2 * pair)
                first, second = x[i + one], x[i]
                x[i + one] = first + above[i + one] * carried
                carried = x[i] = (second + above[i] * first) + above[i] * above[i + one] * carried
        return
    for row in range(0, size, stride):
        for i in range(row, row + stride, LANES):
            n = row + stride - i
            before = load(x, max(i - stride, 0), n if row else 0)
            store(x, i, n, load(x, i, n) * load(pivots, i, n) + load(below, i, n) * before)
    for row in range(size - 2 * stride, -1, -stride):
        for i in range(row, row + stride, LANES):
            n = row + stride - i
            store(x, i, n, load(x, i, n) + load(above, i, n) * load(x, i + stride, n))


@in_place
def _close_loops(cells: int, stride: int, loop: Array, x: Array) -> None:
    """Subtract from each line its multiple (x₀ − xₙ)/(1 + loop₀ − loopₙ) of the periodic correction."""
    last = (cells - 1) * stride
    for line in range(0, len(x), cells * stride):
        if stride == 1:
            gap = (x[line] - x[line + last]) / (1 + loop[line] - loop[line + last])
            add_multiple(x[line : line + cells], -gap, loop[line:])
            continue
        for i in range(line, line + stride, LANES):
            n = line + stride - i
            gaps = (load(x, i, n) - load(x, i + last, n)) / (1.0 + load(loop, i, n) - load(loop, i + last, n))
            for j in range(i, i + last + 1, stride):
                store(x, j, n, load(x, j, n) - gaps * load(loop, j, n))
