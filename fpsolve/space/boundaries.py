"""What happens at each end of an axis. Users give, see and save a boundary by its name."""

import math
import re
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any, ClassVar, NamedTuple

from fpsolve.errors import InputError

Entry = str | tuple[str, str]  # of an axis in `boundary`: one name, or one for each end

_CLASSES: dict[str, type["Boundary"]] = {}
_CALL = re.compile(r"(\w+)(?:\((.*)\))?")


@dataclass(frozen=True)
class Boundary:
    """An end of an axis: by default, a wall that no mass crosses.

    A subclass is known by its `name` as soon as it is defined. Its fields are numbers, which follow in brackets.
    """

    name: ClassVar[str]
    is_free: ClassVar[bool] = False  # whether the axis goes on to infinity, so that a box only truncates it
    wraps: ClassVar[bool] = False  # whether the axis is a circle, on which every function is periodic
    absorbs: ClassVar[bool] = False  # whether mass that reaches it is lost
    folding: ClassVar[str | None] = None  # which of `kernels.particles.KINDS` brings a particle back, if any does

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            _CLASSES[cls.name] = cls

    @property
    def is_wall(self) -> bool:
        """Whether functions end here, so that a density can have a boundary layer or a pole."""
        return not (self.is_free or self.wraps)

    @property
    def is_permeable(self) -> bool:
        """Whether it is a wall, yet mass passes from one end to the other."""
        return self.is_wall and type(self).link is not Boundary.link

    def link(self, spacing: float, diffusion: float) -> float:
        """Return the rate of the link from the last cell to the first, as a share of the D/Δx² of the others."""
        return float(self.wraps)

    def __str__(self) -> str:
        numbers = ", ".join(map(repr, astuple(self)))
        return f"{self.name}({numbers})" if numbers else self.name


class Free(Boundary):
    """An end at infinity. The grid ends in a wall, so far out that it is not felt."""

    name = "free"
    is_free = True
    folding = "free"


class Reflecting(Boundary):
    """No flux through the end."""

    name = "reflect"
    folding = "reflect"


class Absorbing(Boundary):
    """The density is zero at the end, and the mass that reaches it is lost."""

    name = "absorb"
    absorbs = True


class Periodic(Boundary):
    """The two ends are one point."""

    name = "periodic"
    wraps = True
    folding = "periodic"


class Ends(NamedTuple):
    """The boundaries at the two ends of an axis. One that joins the ends stands at both."""

    low: Boundary
    high: Boundary

    @property
    def name(self) -> Entry:
        """The entry of the axis in `boundary`."""
        return str(self.low) if self.low == self.high else (str(self.low), str(self.high))


def entry_named(entry: Any) -> Entry:
    """Return an axis's entry in `boundary`, a name or a pair of names, in its usual spelling."""
    if isinstance(entry, Sequence) and not isinstance(entry, str) and len(entry) == 2:
        return str(boundary_named(entry[0])), str(boundary_named(entry[1]))
    return str(boundary_named(entry))


def ends_of(entry: Entry, lo: float, hi: float) -> Ends:
    """Return the boundaries of an axis from its entry and its box. A single name leaves an infinite end free."""
    infinite, single = (math.isinf(lo), math.isinf(hi)), isinstance(entry, str)
    named = Ends(*map(boundary_named, (entry, entry) if isinstance(entry, str) else entry))
    for boundary in named:
        if (boundary.wraps or boundary.is_permeable) and (named.low != named.high or any(infinite)):
            raise InputError(f'the boundary "{boundary}" joins the ends of an axis, so both must have it and be finite')
    if not single and any(far and not boundary.is_free for far, boundary in zip(infinite, named, strict=True)):
        raise InputError(f'an infinite end of the box is "free", so ({lo:g}, {hi:g}) cannot have the boundary {entry}')
    ends = Ends(*(Free() if far else boundary for far, boundary in zip(infinite, named, strict=True)))
    if sum(infinite) == 1 and ends.low.is_free and ends.high.is_free:
        raise InputError(f'the half-line ({lo:g}, {hi:g}) needs a wall at its finite end: "reflect" or "absorb"')
    return ends


FREE = Ends(Free(), Free())


def boundary_named(text: Any) -> Boundary:
    """Return the boundary that a text such as "reflect" or "name(0.5)" stands for."""
    call = _CALL.fullmatch(text) if isinstance(text, str) else None
    if call is None or call[1] not in _CLASSES:
        raise InputError(f"the boundary must be one of {tuple(_CLASSES)}, or one per axis, not {text!r:.60}")
    kind, numbers = _CLASSES[call[1]], call[2].split(",") if call[2] else []
    try:
        return kind(*map(float, numbers))
    except InputError:
        raise
    except (TypeError, ValueError):
        fields = ", ".join(kind.__match_args__)
        form = f"{kind.name}({fields}), with numbers" if fields else kind.name
        raise InputError(f"write the boundary as {form}, not {text!r:.60}") from None
