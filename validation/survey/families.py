"""The table of the families of random problems."""

from collections.abc import Callable
from dataclasses import dataclass

from validation.survey import (
    combinations,
    constants,
    crowds,
    diffusions,
    divergences,
    dynamics,
    exits,
    finiteness,
    hidden,
    matrices,
    mean_fields,
    measures,
    mobilities,
    norms,
    phases,
    shapes,
    shared_errors,
    starts,
)
from validation.survey.dice import Dice
from validation.survey.questions import Exercise


@dataclass(frozen=True)
class Family:
    """`draw` makes an exercise for a tolerance, which lies between `finest` and 1e-3. Costly families get less."""

    draw: Callable[[Dice, float], Exercise]
    share: int  # problems in each round of all the families
    finest: float = 1e-8


FAMILIES = {
    **{name: Family(norms.asking(draw), share) for name, (draw, share) in norms.FLOWS.items()},
    "mixture_measures": Family(measures.mixture_measures, 3),
    "divergences": Family(divergences.divergences, 1, 1e-6),
    "restarts": Family(divergences.restarts, 1, 1e-6),
    "suprema": Family(divergences.suprema, 1, 1e-6),
    "circle_measures": Family(measures.circle_measures, 4),
    "transport": Family(measures.transport, 3, 1e-6),
    "rates": Family(measures.rates, 2, 1e-6),
    "driven_circle": Family(dynamics.driven_circle, 3, 1e-7),
    "pearson": Family(diffusions.pearson, 2, 1e-7),
    "pearson2d": Family(diffusions.pearson_plane, 1, 1e-5),
    "layers": Family(diffusions.layers, 2, 1e-6),
    "local": Family(crowds.line, 2, 1e-7),
    "local2d": Family(crowds.torus, 1, 1e-6),
    "seams": Family(crowds.seam, 1, 1e-7),
    "felt_circle": Family(mean_fields.felt_circle, 2, 1e-7),
    "felt_line": Family(mean_fields.felt_line, 2, 1e-6),
    "burgers": Family(mean_fields.burgers, 1, 1e-7),
    "felt_plane": Family(mean_fields.felt_plane, 1, 1e-5),
    "vortices": Family(mean_fields.vortices, 1, 1e-5),
    "linear_matrix": Family(matrices.linear_matrix, 1, 1e-5),
    "torus_matrix": Family(matrices.torus_matrix, 1, 1e-6),
    "oscillator": Family(matrices.oscillator, 1, 1e-6),
    "mobility": Family(mobilities.mobility, 2, 1e-7),
    "mobility2d": Family(mobilities.mobility_in_the_plane, 1, 1e-4),
    "members": Family(mobilities.members, 1, 1e-6),
    "rotation": Family(dynamics.rotation, 1, 1e-5),
    "kinetic": Family(dynamics.kinetic, 1, 1e-5),
    "game": Family(dynamics.game, 2, 1e-6),
    "coupled_circle": Family(dynamics.coupled_circle, 1, 1e-6),
    "exits": Family(exits.exits, 2, 1e-6),
    "exits2d": Family(exits.exits_in_the_plane, 1, 1e-4),
    "pulses": Family(hidden.pulses, 3, 1e-6),
    "schedules": Family(hidden.schedules, 2, 1e-6),
    "wells": Family(hidden.wells, 4),
    "wells2d": Family(hidden.wells_in_the_plane, 1, 1e-5),
    "lumps": Family(hidden.lumps, 2, 1e-6),
    "kinks": Family(hidden.kinks, 4, 1e-7),
    "valleys": Family(finiteness.valleys, 1, 1e-5),
    "zeros": Family(finiteness.zeros, 3, 1e-6),
    "scipy_laws": Family(finiteness.scipy_laws, 3, 1e-6),
    "collapse": Family(finiteness.collapse, 1, 1e-5),
    "critical_points": Family(shared_errors.critical_points, 4, 1e-6),
    "poles": Family(shared_errors.poles, 3, 1e-6),
    "power_tails": Family(shared_errors.power_tails, 2, 1e-6),
    "cold_starts": Family(shared_errors.cold_starts, 1, 1e-6),
    "wide_starts": Family(starts.wide_starts, 1, 1e-7),
    "combinations": Family(combinations.combinations, 6, 1e-6),
    "potentials": Family(constants.potentials, 3),
    "mean_fields": Family(constants.mean_fields, 3),
    "metastable": Family(phases.metastable, 1, 1e-6),
    "folds": Family(phases.folds, 1, 1e-6),
    "transcritical": Family(phases.transcritical, 1, 1e-6),
    "kinked_kernels": Family(phases.kinked_kernels, 1, 1e-6),
    "curved_valleys": Family(shapes.curved_valleys, 1, 1e-6),
    "power_flows": Family(shapes.power_flows, 1, 1e-7),
    "regions": Family(shapes.regions, 1, 1e-7),
}
