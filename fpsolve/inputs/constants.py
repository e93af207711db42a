"""Every constant of a problem file must take part in the problem. One that does not is most often a misplaced key."""

from collections.abc import Collection
from typing import Any

from fpsolve.errors import InputError
from fpsolve.formula.tokens import names_in
from fpsolve.inputs.tables import home_of

# The keys whose text is no formula.
_WORDS = ("title", "kind", "boundary", "activation", "csv", "columns", "decimal", "constants")


def refuse_unused(table: dict[str, Any], changed: Collection[str]) -> None:
    """Refuse a constant that nothing uses, and a `changed` one that only the replaced formulas of others use."""
    _free_names(table)
    in_use = _free_names(table | {"constants": {}})
    for name, value in reversed(table.get("constants", {}).items()):
        if name in in_use and name not in changed:
            in_use |= _free_names(value)
        elif name not in in_use and name in changed:
            raise InputError(f"the constant {name!r:.40} only defines constants that are set too; set it or them")


def _free_names(value: Any) -> set[str]:
    """Return the names that the formulas in a value take from outside it. A table's own constants must all be used."""
    if isinstance(value, str):
        return names_in(value)
    if isinstance(value, list):
        return set().union(*map(_free_names, value))
    if not isinstance(value, dict):
        return set()
    names = _free_names([entry for key, entry in value.items() if key not in _WORDS])
    for name, definition in reversed(value.get("constants", {}).items()):  # each may use those above it
        if name not in names:
            raise InputError(f"no formula uses the constant {name!r:.40}; {_remedy(name)}")
        names = (names - {name}) | _free_names(definition)
    return names


def _remedy(name: str) -> str:
    setting = {"D": "diffusion", "gamma": "friction", "γ": "friction"}.get(name, name.lower())
    if home := home_of(setting):
        return f'remove it or, if it is the setting, write {setting} = "{name}" {home}'
    return "remove it, or use it"
