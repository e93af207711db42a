"""How fine a grid the functions of the terms need within a box, and their tables on its cells."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.formula.functions import Function
from fpsolve.space.blur import tabulate
from fpsolve.space.convolution import offsets
from fpsolve.space.grid import SIDES, Domain, Grid, Measure, lengths
from fpsolve.space.survey import Survey, survey
from fpsolve.terms.integrands import BlurredIntegral, with_integral

TIE = 1e-9  # of a period: far above the round-off of an offset, and far below any cell


class Surveys:
    """The `spacing` that shows all the functions that were added, and whether any is `rough`.

    A weight is that of the function in U/D, whose unit is the scale on which the density responds.
    """

    def __init__(self, domain: Domain, box: Array) -> None:
        self.domain, self.box, self.centre = domain, box, (box[:, 0] + box[:, 1]) / 2
        self.seen: dict[Function, Survey] = {}
        self.rough_integrands: list[Survey] = []
        self.spacing, self.rough = np.full(domain.dimension, np.inf), False

    def add_feature(self, f: Function) -> None:
        """Add a function of position whose weight depends on the law. The grid resolves its narrow features."""
        seen = self.look(f, self.box, self.centre, None)
        self.note(seen, seen.finest)

    def add_kernel(self, weight: float, W: Function) -> None:
        """Add a function of offsets. Convolving with a smooth density smooths it, so narrow features need no cells."""
        seen = self.look(W, lengths(self.box)[:, None] * SIDES, 0 * self.centre, 1 / abs(weight))
        self.note(seen, seen.spacing)

    def add_callable(self, weight: float, U: Callable[..., Array]) -> None:
        """Add a potential that is known by its values alone."""
        seen = survey(U, self.box, self.centre, 1 / abs(weight))
        self.note(seen, seen.spacing)

    def add_integrand(self, f: Function) -> None:
        """Add a function whose mean a user's own energy takes."""
        with suppress(InputError, ValueError):  # it need not be defined away from the points of the measure
            seen = survey(f.traced(self.domain.dimension), self.box, self.centre, None)
            self.note(seen, seen.finest)
            if seen.rough:
                self.rough_integrands.append(seen)

    def measuring(self, grid: Grid) -> Callable[[Array], Measure]:
        """Return the map from masses to the measure that a user's own energy gets."""
        if not self.rough_integrands:
            return grid.measure
        integral = BlurredIntegral(grid, self.rough_integrands)
        return lambda mass: with_integral(grid.measure(mass), integral)

    def look(self, f: Function, box: Array, through: Array, unit: float | None) -> Survey:
        """Survey a function, and keep the survey for its tables."""
        self.seen[f] = survey(f, box, through, unit)
        return self.seen[f]

    def note(self, seen: Survey, spacing: Array) -> None:
        """Ask for a spacing, for the sake of a function that was surveyed."""
        self.spacing, self.rough = np.minimum(self.spacing, spacing), self.rough or seen.rough

    def table(self, f: Function, grid: Grid) -> Array:
        """Return one of the functions of position on the cells."""
        return tabulate(f.finite, grid, self.seen[f])

    def kernel_table(self, W: Function, grid: Grid, share_ties: bool = False) -> Array:
        """Return W at the nearest image of all offsets between cells.

        At half a period there are two such images. With `share_ties` each gets half the weight, as an odd part needs.
        """

        def at_image(x: tuple[Array, ...], tie: float) -> Array:
            return W.finite(*(s - L * np.rint(s / L + tie) if L else s for s, L in zip(x, grid.periods, strict=True)))

        def wrapped(*x: Array) -> Array:
            if share_ties and any(grid.periods):
                return (at_image(x, TIE) + at_image(x, -TIE)) / 2
            return at_image(x, 0.0)

        between = offsets(grid)
        return tabulate(wrapped, between, self.seen[W]).reshape(between.shape)
