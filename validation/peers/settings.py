"""The peers by name, and the cheapest setting that `tune` found for each case and target.

The settings were chosen by looking at the true answer, so errors that cancel count for the peer, unless round-off
undoes that: it moves the steps of an adaptive integrator, and with them the error, by a factor of up to thirty.
A few of the slowest, where a search costs too much, were improved further by single runs.
"""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from validation.cases import Array, Case

SETTINGS = Path(__file__).with_suffix(".json")
MODULES = {"fipy": "with_fipy", "py_pde": "with_py_pde", "spectral": "spectral"}
CAP_SECONDS = 40  # a peer that needs longer counts as this
NEAR_MISS = 2  # settings are tuned to the edge of their target, so a miss by this factor still counts


@dataclass(frozen=True)
class Setting:
    """The options of a peer, with the time and the true error that they gave.

    A setting too slow to be worth running has no `error`. Its options and time are then predicted, and `basis`
    says from what.
    """

    seconds: float
    error: float | None
    options: dict[str, Any]
    basis: str = ""


def tuned_settings(case: str, peer: str) -> dict[float, Setting]:
    """Return the stored settings by target."""
    entries = json.loads(SETTINGS.read_text()).get(case, {}).get(peer, [])
    return {entry.pop("target"): Setting(**entry) for entry in entries}


def store_settings(case: str, peer: str, settings: dict[float, Setting]) -> None:
    """Replace the settings of one peer on one case. The file has a line for each setting."""
    table = json.loads(SETTINGS.read_text())
    table.setdefault(case, {})[peer] = [
        {"target": target} | {key: value for key, value in asdict(setting).items() if value != ""}
        for target, setting in sorted(settings.items(), reverse=True)
    ]

    def block(name: str, peers: dict[str, Any]) -> str:
        lists = (f'  "{key}": [\n   ' + ",\n   ".join(map(json.dumps, peers[key])) + "\n  ]" for key in sorted(peers))
        return f' "{name}": {{\n' + ",\n".join(lists) + "\n }"

    SETTINGS.write_text("{\n" + ",\n".join(block(*item) for item in table.items()) + "\n}\n")


def perturbed(case: Case, k: int) -> Case:
    """Return the case with D changed in its last bits. The answer is the same, but all round-off falls otherwise."""
    return replace(case, diffusion=case.diffusion * (1 + k * 2.0**-51))


def median_of_roundings(solve: Callable[[Case], Array], case: Case) -> Array:
    """Return the median answer under five perturbations that the tuner has not seen.

    Even at a good setting, LSODA errs by a few times its usual error in one run out of some dozens.
    """
    return np.median([solve(perturbed(case, -k)) for k in range(5)], axis=0)


def load_peer(name: str) -> Callable[..., Array]:
    """Import a peer. This raises ModuleNotFoundError if its optional library is missing."""
    return getattr(import_module(f"validation.peers.{MODULES.get(name, 'with_scipy')}"), name)


def ready_peer(name: str, case: Case, options: dict[str, Any]) -> Callable[[], Array]:
    """Return the call to time, after a very short run has imported, parsed and compiled all that it needs."""
    peer = partial(load_peer(name), **options)
    grid = {} if name == "py_pde" else {"n": 20}  # only py-pde compiles for each grid
    peer(replace(case, times=(1 / options.get("steps", 10**9),)), **grid)
    return partial(peer, case)
