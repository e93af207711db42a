"""Anderson acceleration of the Gibbs map."""

import numpy as np

from fpsolve.arrays import Array
from fpsolve.kernels.field import Field, apply_field, for_any_field
from fpsolve.kernels.vectors import add_multiple, assign_multiple, dot, gibbs_weights, largest, remove_mean

MEMORY = 10  # earlier steps that are mixed
VECTORS = 5  # rows of the work array before those steps; the best iterate comes after them
SMALL, PATIENCE = 1e-10, 3  # a residual so small that has not fallen for so many iterations is round-off
NEW = 1e-3  # the least share of a step that must lie beyond the earlier ones


def anderson(field: Field, log_base: Array, w: Array, tolerance: float, iterations: int) -> float:
    """Iterate w ↦ field(m), with m ∝ exp(log_base − w), in place. Keep the best, and return its residual.

    The residual is the largest change of w, apart from a constant, relative to 1 + max |w|. Differences
    of residuals are kept orthonormal, so the least-squares mix of earlier iterates is a projection.
    """
    return _iterate(field, log_base, w, tolerance, iterations, np.zeros((VECTORS + 2 * MEMORY + 1, len(w))))


@for_any_field
def _iterate(field: Field, log_base: Array, w: Array, tolerance: float, iterations: int, work: Array) -> float:
    mass, image, residual, old_image, old_residual = work[0], work[1], work[2], work[3], work[4]
    residual_steps, image_steps = work[VECTORS : VECTORS + MEMORY], work[VECTORS + MEMORY : -1]
    kept, best, least, improved = 0, work[-1], np.inf, 0
    for iteration in range(iterations):
        gibbs_weights(log_base, -1.0, w, mass)
        apply_field(field, mass, image)
        scale = 1 + largest(image)
        assign_multiple(residual, 1.0, image)
        add_multiple(residual, -1.0, w)
        remove_mean(residual)
        size = largest(residual) / scale
        if size < least:
            least, improved = size, iteration
            assign_multiple(best, 1.0, w)
        if not size > tolerance or (least < SMALL and iteration > improved + PATIENCE):
            break
        if iteration:
            kept %= MEMORY
            new_residual, new_image = residual_steps[kept], image_steps[kept]
            for new, now, old in ((new_residual, residual, old_residual), (new_image, image, old_image)):
                assign_multiple(new, 1.0, now)
                add_multiple(new, -1.0, old)
            length = np.sqrt(dot(new_residual, new_residual))
            for k in range(kept):
                overlap = dot(residual_steps[k], new_residual)
                add_multiple(new_residual, -overlap, residual_steps[k])
                add_multiple(new_image, -overlap, image_steps[k])
            left = np.sqrt(dot(new_residual, new_residual))
            if left > NEW * length:
                assign_multiple(new_residual, 1 / left, new_residual)
                assign_multiple(new_image, 1 / left, new_image)
                kept += 1
            else:
                kept = 0  # the directions are exhausted, and the old ones describe an outdated Jacobian
        assign_multiple(old_image, 1.0, image)
        assign_multiple(old_residual, 1.0, residual)
        assign_multiple(w, 1.0, image)
        for k in range(kept):
            add_multiple(w, -dot(residual_steps[k], residual), image_steps[k])
    assign_multiple(w, 1.0, best)
    return least
