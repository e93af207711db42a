"""Finding a name among the headings of columns."""

import re

from fpsolve.errors import InputError

_UNIT = re.compile(r" ?[(\[/_,].*| in .*")  # x (nm), x [nm], x/nm, x_nm, x in nm


def place_of(name: str, headings: list[list[str]]) -> int | None:
    """Return the one column with a name. All the lines of headings that have it must agree."""
    found = {place: " ".join(words) for words in headings if (place := _place_in(name, words)) is not None}
    if len(found) > 1:
        first, second, *_ = found.values()
        raise InputError(
            f"the headings {first!r:.40} and {second!r:.40} disagree on {name!r:.40}; give columns by place, from 0"
        )
    return next(iter(found), None)


def _place_in(name: str, words: list[str]) -> int | None:
    """Return the one word that is the name: as it is written, or else in any case, or else without its unit."""
    lower = [word.lower() for word in words]
    for row in (words, lower, [_UNIT.sub("", word) for word in lower]):
        for form in (name, name.lower()):
            if row.count(form) == 1:
                return row.index(form)
    return None


def require_axes_in_order(headings: list[list[str]], dimension: int, remedy: str) -> None:
    """Refuse samples in which a column is named after one axis, and stands in the place of another."""
    for axis, name in enumerate("xyz"[:dimension]):
        if place_of(name, headings) not in (None, axis):
            raise InputError(f"the column headed {name} is not the {('first', 'second', 'third')[axis]}; {remedy}")
