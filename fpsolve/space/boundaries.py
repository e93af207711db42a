"""What happens at the two ends of an axis. Users give, see and save a boundary by its name."""

import re
from dataclasses import astuple, dataclass
from typing import Any, ClassVar

from fpsolve.errors import InputError

_CLASSES: dict[str, type["Boundary"]] = {}
_CALL = re.compile(r"(\w+)(?:\((.*)\))?")


@dataclass(frozen=True)
class Boundary:
    """The two ends of an axis: by default, walls that no mass crosses.

    A subclass is known by its `name` as soon as it is defined. Its fields are numbers, which follow in brackets.
    """

    name: ClassVar[str]
    is_free: ClassVar[bool] = False  # whether the axis is the whole line, so that a box only truncates it
    wraps: ClassVar[bool] = False  # whether the axis is a circle, on which every function is periodic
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
    """The whole line. The grid ends in walls, so far out that they are not felt."""

    name = "free"
    is_free = True
    folding = "free"


class Reflecting(Boundary):
    """No flux at either end."""

    name = "reflect"
    folding = "reflect"


class Periodic(Boundary):
    """The two ends are one point."""

    name = "periodic"
    wraps = True
    folding = "periodic"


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
