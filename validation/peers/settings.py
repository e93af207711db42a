"""The peers by name, and the cheapest setting found for each case and target.

The settings were chosen by looking at the true answer, so a lucky cancellation counts for the peer.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from validation.cases import Array

MODULES = {"fipy": "with_fipy", "py_pde": "with_py_pde", "spectral": "spectral"}


@dataclass(frozen=True)
class Setting:
    """A `target` of None marks the closest miss within about 40 s. `seconds` only decides what to skip."""

    target: float | None
    seconds: float
    options: dict[str, Any]


def tuned_setting(case: str, peer: str, target: float) -> Setting:
    """Return the setting that reaches a relative error of `target`, or else the closest miss."""
    table = json.loads(Path(__file__).with_suffix(".json").read_text())
    settings = {entry["target"]: Setting(**entry) for entry in table[case][peer]}
    return settings.get(target) or settings[None]


def load_peer(name: str) -> Callable[..., Array]:
    """Import a peer. This raises ModuleNotFoundError if its optional library is missing."""
    return getattr(import_module(f"validation.peers.{MODULES.get(name, 'with_scipy')}"), name)
