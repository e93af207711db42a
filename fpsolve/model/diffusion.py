"""The diffusion and the mobility as users state them, and the checks that they are meaningful."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fpsolve.arrays import Array, positive_number
from fpsolve.errors import InputError
from fpsolve.formula.functions import Function
from fpsolve.model.tensor import Tensor, is_listed
from fpsolve.space.grid import SIDES, Domain, Measure, scattered

CONVENTIONS = {
    "ito": "∇·∇·(Dm), from the noise √(2D) dW",
    "stratonovich": "the noise √(2D)∘dW",
    "fick": "∇·(D∇m)",
}
SHARES = {"ito": 1.0, "stratonovich": 0.5, "fick": 0.0}
TRIAL_POINTS = 256  # at which a tensor is checked, in a box
TRIAL_REACHES = (1.0, 4.0, 30.0)  # and in boxes so many times larger along the free axes


def as_diffusion(source: Any) -> float | Function | Tensor:
    """Return a diffusion as one number, or else as a function of the time alone, or else as a tensor."""
    if callable(source) and not isinstance(source, Function) and _takes_time_alone(source):
        return Function(partial(_at_time, source), role="the diffusion", timed=True)
    if not (callable(source) or isinstance(source, str) or is_listed(source)):
        return positive_number(source, "the diffusion")
    return simplest(Tensor(source, "the diffusion", of_law=True))


def simplest(D: Function | Tensor) -> float | Function | Tensor:
    """Return a diffusion in the first of the three forms of `as_diffusion` that holds it."""
    if isinstance(D, Function):
        return D if D.timed else positive_number(D(np.zeros(())), "the diffusion")
    first, *others = (f for k in range(D.dimension or 1) if (f := D.entry(k, k)))
    if D.varies_in_space or D.depends_on_law or not D.is_diagonal:
        return D
    if D.timed:
        is_isotropic = all((f.source, f.constants) == (first.source, first.constants) for f in others)
    else:
        is_isotropic = all(f(np.zeros(())) == first(np.zeros(())) for f in others)
    return simplest(first) if is_isotropic else D


def as_convention(name: Any, tensor: Tensor | None) -> str | None:
    """Return the convention, which a diffusion that depends on position must have."""
    spelled = name.lower().replace("ô", "o").replace("ō", "o") if isinstance(name, str) else None
    if spelled in CONVENTIONS or (name is None and not (tensor and tensor.varies_in_space)):
        return spelled
    fault = "the diffusion depends on position" if name is None else f"there is no convention {name!r:.40}"
    choices = "; ".join(f'convention="{key}" for {meaning}' for key, meaning in CONVENTIONS.items())
    raise InputError(f"{fault}, so say which equation is meant: {choices}")


def share_of(convention: str | None) -> float:
    """Return the s for which a diagonal diffusion a has the flux −a ∂m − s m ∂a along each axis."""
    return SHARES[convention or "fick"]


def as_mobility(source: Any, diffusion: Tensor | None) -> Tensor | None:
    """Return the mobility, if there is one."""
    if source is None:
        return None
    if diffusion is not None:
        raise InputError("a mobility needs a diffusion that is one number for all axes and places")
    mobility = Tensor(source, "the mobility")
    if mobility.timed:
        raise InputError("the mobility may depend on the position, but not on t")
    return mobility


def typical_size(tensor: Tensor, domain: Domain) -> float:
    """Return the median of the largest eigenvalue where that is positive, and refuse an indefinite tensor."""
    if tensor.depends_on_law:
        try:
            return typical_size(tensor.given(trial_law(domain).expect), domain)
        except InputError:  # only the laws of the flow can show a fault
            return 1.0
    sizes = []
    for reach in TRIAL_REACHES if domain.free else TRIAL_REACHES[:1]:
        lo, hi = domain.clip(domain.completed(domain.centre[:, None] + reach * SIDES)).T[..., None]
        sizes.append(tensor.checked(lo + (hi - lo) * scattered(domain.dimension, TRIAL_POINTS + 1)[:, 1:]))
    for size in sizes:
        if (is_usable := (size > 0) & np.isfinite(size)).any():
            return float(np.median(size[is_usable]))
    raise InputError(f"{tensor.role} is zero on all axes; it must be positive on at least one")


def trial_law(domain: Domain) -> Measure:
    """Return a law that is spread over the box, at which to freeze E[...] where any law will do."""
    lo, hi = domain.clip(domain.completed(domain.centre[:, None] + SIDES)).T[..., None]
    points = lo + (hi - lo) * scattered(domain.dimension, TRIAL_POINTS + 1)[:, 1:]
    return Measure(tuple(points), np.full(TRIAL_POINTS, 1 / TRIAL_POINTS), domain.periods)


def _takes_time_alone(function: Callable[..., Any]) -> bool:
    try:
        signature = inspect.signature(function)
        signature.bind(t=0.0)
    except (TypeError, ValueError):
        return False
    return "t" in signature.parameters


def _at_time(diffusion: Callable[..., Any], *x: Array, t: float) -> Any:
    return diffusion(t=t)
