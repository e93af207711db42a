"""The figure of error against time: fpsolve at a range of `rtol`, and each peer at its stored settings."""

import math
from pathlib import Path

from validation.cases import Case, Truth
from validation.peers.settings import tuned_settings
from validation.race import Entrant, enter_fpsolve, enter_peer, race
from validation.standings import Row

RTOLS = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8)
SLOWEST_SECONDS = 3  # a slower setting is drawn only if the table has run it
# solver -> (label, colour, marker)
STYLES = {
    "fpsolve": ("fpsolve", "#d55e00", "o"),
    "spectral": ("Spectral script", "#0072b2", "s"),
    "scipy_richardson": ("Richardson script", "#009e73", "D"),
    "scipy_ivp": ("SciPy method of lines", "#222222", "^"),
    "py_pde": ("py-pde", "#cc79a7", "v"),
    "fipy": ("FiPy", "#e69f00", "P"),
    "scipy_euler": ("SciPy backward Euler", "#999999", "X"),
}


def measure_curves(
    name: str, case: Case, truth: Truth, peers: list[str], rows: list[Row], rounds: int
) -> list[Entrant]:
    """Return timed entrants, each solver's from loose to tight. What the table has timed is not run again."""
    done = {(e.name, row.target): e for row in rows if row.case == name for e in (row.ours, *row.peers) if e.timings}
    entrants = [done.get(("fpsolve", rtol)) or enter_fpsolve(case, rtol) for rtol in RTOLS]
    for peer in peers:
        for target, setting in tuned_settings(name, peer).items():
            if (peer, target) in done:
                entrants.append(done[peer, target])
            elif setting.error is not None and setting.seconds < SLOWEST_SECONDS:
                entrants.append(enter_peer(peer, case, setting))
    race([entrant for entrant in entrants if not entrant.timings], truth, rounds)
    return [entrant for entrant in entrants if entrant.timings]


def draw_curves(curves: dict[str, tuple[list[Entrant], Truth]], path: Path) -> None:
    """Save one panel for each case. An error below the uncertainty of the reference falls in a grey band."""
    from matplotlib.figure import Figure

    columns = min(len(curves), 3)
    rows = math.ceil(len(curves) / columns)
    figure = Figure(figsize=(max(3.3 * columns, 7), 2.6 * rows + 0.7), layout="constrained")
    panels, lines = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel(), {}
    for panel, (name, (entrants, truth)) in zip(panels, curves.items(), strict=False):
        for solver, (label, colour, marker) in STYLES.items():
            if points := [(entrant.seconds, entrant.error) for entrant in entrants if entrant.name == solver]:
                width, layer = (2.2, 3) if solver == "fpsolve" else (1.1, 2)
                style = {"color": colour, "marker": marker, "markersize": 4, "linewidth": width, "zorder": layer}
                (lines[label],) = panel.loglog(*zip(*points, strict=True), **style)
        panel.axhspan(1e-16, abs(truth.uncertainty / truth.value).max(), color="0.92", zorder=0)
        panel.set(title=name, ylim=(1e-11, 3e-2))
        panel.grid(color="0.85", linewidth=0.5)
    for panel in panels[len(curves) :]:
        panel.remove()
    figure.supxlabel("Time, s")
    figure.supylabel("Largest relative error of the log norms")
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=130)
