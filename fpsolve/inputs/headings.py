"""Finding the columns of a table by their headings."""

from typing import Any

from fpsolve.errors import InputError
from fpsolve.inputs.cells import COMMENT, words_of
from fpsolve.inputs.tables import nearest
from fpsolve.model.headings import place_of


def refuse_changed_headings(lines: list[str], rows: Any, headings: list[list[str]], separator: str) -> None:
    """Refuse a comment among the `rows` that gives other FIELDS, or the names of the headings in another order."""
    known = {tuple(words) for words in headings}
    orders = {frozenset(words) for words in known}
    for k in range(rows[0], rows[-1]):
        if known and (comment := COMMENT.match(lines[k])):
            words = tuple(words_of(lines[k], separator if separator in lines[k] else " "))
            if words not in known and ("FIELDS" in comment[0] or frozenset(words) in orders):
                raise InputError(f"line {k + 1}, {lines[k]!r:.40}, changes the headings; give each part its own file")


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
