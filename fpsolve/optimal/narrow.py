"""Narrow barriers and wells far from the bulk, which interval bounds find between any samples."""

from collections.abc import Iterator

import numpy as np

from fpsolve.arrays import Array
from fpsolve.formula.enclosure import Enclosure
from fpsolve.formula.functions import enclosed
from fpsolve.optimal.far import FarMeasure
from fpsolve.space.extent import search_space
from fpsolve.space.grid import SIDES, Domain, encloses, lengths
from fpsolve.terms.energy import form_of

FELT = 1e-3  # a smaller change of b moves a quotient by no more than that share, and only if its minimiser is there
WIDER = 32.0  # each box that is searched, over the one before, since the cells of a search are a share of its box
ACROSS = np.linspace(-1, 1, 257)  # the samples across a place, in its widths
THINNEST = 1e-9  # of its distance: the width given to a kink or a jump, across which differences keep some digits


@np.errstate(all="ignore")
def least_quotient(far: FarMeasure, box: Array) -> float:
    """Return the least quotient of a bump at a sharp place of the potentials outside a box.

    It is zero where b falls outwards, for the mass behind such a place is cut off from the bulk.
    """
    problem, least = far.problem, np.inf
    potentials = form_of(problem.energy.terms()).potentials
    enclosure = enclosed([(c / problem.diffusion, V) for c, V in potentials if V.degree is None], len(box))
    dips = [enclosed([(1.0, f)], len(box), log=True) for f in problem.coefficients if f.degree is None]  # of a mobility
    for place in (place for one in filter(None, [enclosure, *dips]) for place in _places(one, far.domain, box)):
        centre = place.mean(axis=1)
        outwards = (centre - far.origin) * far.domain.is_unbounded
        distance = np.linalg.norm(outwards)
        steps = ACROSS * np.clip(abs(outwards) @ lengths(place) / distance, THINNEST * distance, distance / 2)
        points = centre[:, None] + np.outer(outwards / distance, steps)
        depths = far.depths(points)
        slopes = np.diff(far.height(np.maximum(depths, 0.0))) / np.diff(steps)
        outside = ((points < box[:, :1]) | (points > box[:, 1:])).any(axis=0)
        quotients = np.maximum(slopes, 0.0) ** 2 * far.least_mobility(points[:, :-1])
        least = np.fmin.reduce(quotients[outside[:-1]], initial=least)
    return float(least)


def _places(enclosure: Enclosure, domain: Domain, box: Array) -> Iterator[Array]:
    """Yield boxes about the sharp places. A curve, or a long ripple, is taken at some of its points."""
    inner, farthest = box, search_space(domain, box)
    while not encloses(inner, farthest):
        outer = domain.clip(inner + WIDER / 2 * lengths(inner)[:, None] * SIDES)
        for place in enclosure.sharp_places(outer, FELT):
            if encloses(inner, place.box) and inner is box:
                continue
            yield place.box
            yield from place.cells[:: len(place.cells) // 3 + 1]
            if len(box) > 1 and not place.finished:
                yield from _crossings(enclosure, outer, place.points.T[1:])
        inner = outer


def _crossings(enclosure: Enclosure, box: Array, feet: Array) -> Iterator[Array]:
    """Yield the sharp places on the lines along each axis through some points."""
    for foot in feet:
        for axis in range(len(box)):
            line = np.column_stack([foot, foot])
            line[axis] = box[axis]
            yield from (place.box for place in enclosure.sharp_places(line, FELT))
