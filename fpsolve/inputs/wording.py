"""A problem in the words and signs of its equation, for the head of a report."""

from collections.abc import Iterator
from typing import Any

from fpsolve.measures.table import Table

LONGEST = 160  # characters of one entry: data can run to megabytes
TERMS = {
    "potential": "V, in U = V",
    "interaction": "W, in U = W∗m",
    "moments": "φ and g, in F = g(∫φ dm)",
    "local": "g, in F = ∫g(m)dx",
    "cross_moment": "V and φ, in U = V ∫φ dν",
    "cross_interaction": "W, in U = W∗ν",
    "diffusion": "D",
    "drift": "b",
    "pair_force": "K, in b = K∗m",
    "mobility": "A",
    "growth": "r",
    "friction": "γ",
}
SPREADING = {"ito": "∇·∇·(Dm)", "fick": "∇·(D∇m)", "stratonovich": "∇·(√D ∇·(√D m))"}


def equation_text(problem: dict[str, Any]) -> str:
    """Return the equation of a described problem."""
    if problem.get("kind") == "kinetic":
        return "∂ₜm = −v·∇ₓm + ∇ᵥ·((∇ₓU[m] + γv) m) + D Δᵥm"
    if members := problem.get("populations"):
        if not any(member.keys() & {"drift", "pair_force", "mobility", "convention", "growth"} for member in members):
            return "∂ₜmₖ = Dₖ Δmₖ + ∇·(mₖ ∇Uₖ[m₀, m₁, …])"
        return "\n".join(f"population {k}: {equation_text(member)}" for k, member in enumerate(members))
    is_matrix = isinstance(problem.get("diffusion"), list)
    spreading = SPREADING.get(problem.get("convention") or "fick" * is_matrix, "D Δm")
    flow = "∇·(A (D∇m + m∇U[m]))" if "mobility" in problem else f"{spreading} + ∇·(m ∇U[m])"
    drift = " − ∇·(bm)" * bool(problem.keys() & {"drift", "pair_force"})
    return f"∂ₜm = {flow}{drift}{' + rm' * ('growth' in problem)}"


def data_table(problem: dict[str, Any], initial: Any) -> Table:
    """Return what the letters of the equation stand for, and the start. U = δF/δm is the sum of its terms."""
    rows, starts = list(_rows(problem, "")), initial if isinstance(initial, list) else [initial] * bool(initial)
    rows += [(f"population {k}: " * (len(starts) > 1) + "start", _text(law)) for k, law in enumerate(starts)]
    cut = [(name, text if len(text) <= LONGEST else text[:LONGEST] + "…") for name, text in rows]
    return Table(["", "is"], cut, "The terms of U = δF/δm add up.", is_prose=True)


def _rows(table: dict[str, Any], owner: str) -> Iterator[tuple[str, str]]:
    for key, entry in table.items():
        if key in ("populations", "terms"):
            for k, part in enumerate(entry):
                yield from _rows(part, f"population {k}: " if key == "populations" else owner)
        elif key not in ("kind", "convention"):
            yield owner + TERMS.get(key, key), _text(entry)


def _text(entry: Any) -> str:
    if isinstance(entry, list):
        return "(" + ", ".join(map(_text, entry[:LONGEST])) + ")" if len(entry) != 1 else _text(entry[0])
    if not isinstance(entry, dict):
        return f"{entry:.12g}" if isinstance(entry, float) else str(entry)
    parts = [
        _text(part) if key == "formula" else f"{key} {_text(part)}" for key, part in entry.items() if key != "constants"
    ]
    used = (
        f"{name} = {value:.12g}"
        for name, value in entry.get("constants", {}).items()
        if name in str(entry.get("formula"))
    )
    return ", ".join([*parts, *used])
