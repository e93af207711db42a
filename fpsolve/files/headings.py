"""Finding the columns of a table by their headings."""

import re
from typing import Any

from fpsolve.errors import InputError
from fpsolve.files.tables import nearest

_UNIT = re.compile(r" ?[(\[/_,].*| in .*")  # x (nm), x [nm], x/nm, x_nm, x in nm


def place_of(name: str, headings: list[list[str]]) -> int | None:
    """Return the one column with a name: as it is written, or else in any case, or else without its unit."""
    for words in reversed(headings):
        lower = [word.lower() for word in words]
        for row in (words, lower, [_UNIT.sub("", word) for word in lower]):
            for form in (name, name.lower()):
                if row.count(form) == 1:
                    return row.index(form)
    return None


def places_of(columns: Any, headings: list[list[str]], width: int) -> list[int]:
    """Return the places of the columns that a user has chosen, by heading or by place."""
    places: list[int] = []
    for column in columns if isinstance(columns, list | tuple) and columns else [columns]:
        place = column if type(column) is int else place_of(str(column), headings)
        if place is None or not 0 <= place < width or place in places:
            remedy = nearest(str(column), headings[-1]) if headings else "give its place, counting from 0"
            raise InputError(f"there is no single column {column!r:.40}; {remedy:.200}")
        places.append(place)
    return places
