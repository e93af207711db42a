"""Columns of numbers from text files, as programs and spreadsheets write them."""

import io
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.inputs.cells import COMMENT, MISSING, NUMBER, refuse_words_among_numbers, words_of
from fpsolve.inputs.headings import places_of, refuse_changed_headings
from fpsolve.inputs.tables import LONGEST_NAME, read_text, within
from fpsolve.runtime.atomic import as_path

MAX_BYTES, MAX_ENTRIES, MAX_COLUMNS = 10_000_000, 2_000_000, 2_000
LAST_LINES = 1000  # that settle the separator; titles and headings stand at the other end
_GROUPED = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"  # 1,234 and 1.234 may be thousands


class Sheet(NamedTuple):
    """The numbers of a table, and the lines above them that have a heading for each column."""

    numbers: Array
    headings: list[list[str]]


def read_csv(path: str | Path, columns: Any = None, decimal: str | None = None, header: bool | None = None) -> Array:
    """Return the `columns` of a table, by heading or place. `decimal` and `header` settle what the file leaves open."""
    return read_sheet(path, columns, decimal, header).numbers


def read_sheet(path: str | Path, columns: Any, decimal: str | None, header: bool | None) -> Sheet:
    """Return what `read_csv` does. It has no headings if `columns` are chosen, since they leave no doubt."""
    with within(f"{str(path)!r:.200}"):
        if decimal not in (None, ".", ",") or not isinstance(header, bool | None):
            raise InputError(f'decimal must be "." or ",", and header true or false, not {(decimal, header)!r:.60}')
        # Only words can hold bytes that are not UTF-8, so they need not stop the reading.
        text = read_text(as_path(path), MAX_BYTES, "replace").replace("−", "-")
        lines = re.split(r"\r\n?|\n", text, maxsplit=MAX_ENTRIES)
        table, separator = _cells(["" if COMMENT.match(line) else line.split(" # ")[0] for line in lines], decimal)
        cells, headings = _body(table[(table != "").any(axis=1)], lines, separator, header)
        pairs = separator == "," and cells.shape[1] == 2 and not headings and not decimal
        if pairs and cells.iloc[:, 1].str.isdecimal().all() and not cells.iloc[:, 0].str.contains("[.eE]").any():
            raise InputError('the commas may be decimal marks; give decimal = "," if so, and otherwise decimal = "."')
        refuse_changed_headings(lines, cells.index, headings, separator)
        if columns is not None:
            cells, headings = cells.iloc[:, places_of(columns, headings, cells.shape[1])], []
        numbers = _numbers(cells, decimal, separator)
        refuse_words_among_numbers(table.loc[cells.index].drop(columns=cells.columns))
        return Sheet(numbers, headings)


def _cells(lines: list[str], decimal: str | None) -> tuple[Any, str]:
    """Return the cells as text, labelled by their line from 0, and the separator that most of the last rows have."""
    import pandas as pd

    last = [re.sub(r'"[^"]*"', "0", line).strip() for line in lines[-LAST_LINES:] if re.search("[0-9]", line)]
    marks = ";\t " if decimal == "," else ";\t, "
    separator = next((mark for mark in marks if 2 * sum(mark in line for line in last) > len(last)), marks[-2])
    lines = [" ".join(line.split()) for line in lines] if separator == " " else lines
    width = 1 + max(line.count(separator) for line in lines)
    if width > MAX_COLUMNS or width * len(lines) > MAX_ENTRIES:
        raise InputError(f"the table is too large; keep to {MAX_COLUMNS:,} columns and {MAX_ENTRIES:,} cells")
    options = {"dtype": object, "na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
    with suppress(ValueError):
        table = pd.read_csv(io.StringIO("\n".join(lines) + "\n"), sep=separator, names=range(width), **options)
        if len(table) == len(lines):
            return table.map(str.strip), separator
    raise InputError("a quote is not closed on its line; keep each row on one line")


def _body(table: Any, lines: list[str], separator: str, header: bool | None, skip: int = 0) -> tuple[Any, Any]:
    """Return the rows of data without their labels, and the lines above them that have a heading for each column."""
    rows, counts = table.to_numpy(), (table != "").sum(axis=1)
    width = counts.tail().quantile(0.5, "higher")
    first = next((k for k in range(skip, len(rows)) if _is_data(rows[k], rows[-1], width, header)), None)
    if first is None:
        raise InputError("there are no rows of numbers; save the sheet as CSV, with one row for each point")
    start, used, above = table.index[first], (rows[first:] != "").any(axis=0), rows[first - 1] != ""
    named = first and separator != " " and above[used].all()  # a named column must not vanish for being empty
    cells, usual = table.iloc[first:, used | above if named else used], lines[(counts == width)[::-1].idxmax()]
    for k in cells.index[counts.iloc[first:] != width]:  # a cell too many or too few would shift the others
        if separator == " " or lines[k].count(separator) != usual.count(separator):
            raise InputError(
                f"line {k + 1}, {lines[k]!r:.40}, does not fit the columns; correct it, or start it with #"
            )
    titles = [words_of(line, separator if separator in line or width == 1 else " ") for line in lines[:start]]
    top = titles[table.index[first - 1]] if first else []  # the last line above that is no comment
    if 0 < len(top) == cells.shape[1] - 1:  # a title, or headings that leave out a column of row labels
        left, marked = cells.iloc[:, 0], not above[used][0] or re.match(r'"\w[^"]*"\s.*[^"]$', lines[start])
        if marked and (left.str.isdecimal() | ~left.str.fullmatch(NUMBER)).all():
            cells = cells.iloc[:, 1:]
        elif marked or list(left.iloc[:3]) in (["0", "1", "2"], ["1", "2", "3"]):
            raise InputError("the first column has no heading, and may label the rows; name it, or put # on a title")
    headings = [words for words in titles if len(words) == cells.shape[1]]
    doubt = _like_headings(cells) and top not in headings and not any("x" in words for words in headings)
    if doubt and header is None:
        raise InputError(f"line {start + 1}, {lines[start]!r:.40}, may be headings or data; say header = true or false")
    return _body(table, lines, separator, None, first + 1) if header and (doubt or not headings) else (cells, headings)


def _is_data(row: Any, last: Any, width: int, header: bool | None) -> bool:
    """Return whether a row holds data, however damaged, and is no title or heading."""
    cells, value = [cell[:LONGEST_NAME] for cell in row if cell], f"{NUMBER}|{MISSING}"
    if len(cells) == width or (row[0] and last[0][:1].isalpha()):  # rows with names cannot be told by their first cell
        damaged = all(re.search(r"^\W*\d|[.,]\d", cell) for cell in cells)
        return header is False or damaged or any(re.fullmatch(value, cell) for cell in cells)
    return list(row[:width]) != ["", *map(str, range(width - 1))] and bool(re.match(rf"\W*?({value})\b", cells[0]))


def _like_headings(cells: Any) -> bool:
    """Return whether the first row is 0, 1, 2, …, or has distinct whole numbers where no other row has any."""
    row, whole = cells.iloc[0], cells.map(str.isdecimal).to_numpy()
    return list(row) == [*map(str, range(len(row)))] or (row.is_unique and whole[0].all() and not whole[1:].any())


def _numbers(cells: Any, decimal: str | None, separator: str) -> Array:
    def refuse(faulty: Any, cause: str) -> None:
        if faulty.any():
            raise InputError(f"line {faulty.idxmax()[0] + 1} has {flat[faulty].iloc[0]!r:.40}, {cause}")

    flat = cells.stack()
    refuse(~flat.str.fullmatch(NUMBER), "which is not a plain number; correct or remove it, or give columns or decimal")
    marked, mark = flat.str.contains("[.,]"), decimal or ("," if flat.str.contains(",").any() else ".")
    if not decimal and (mark == "," or separator == ";") and flat[marked].str.fullmatch(_GROUPED).all():
        refuse(marked, 'which may be thousands; give decimal = "." or ",", and group no digits')
    refuse(flat.str.contains("," if mark == "." else "[.]"), f"but the decimal mark is {mark!r}; group no digits")
    values = flat.str.translate(str.maketrans(",dD", ".ee")).astype(float)
    refuse(values.abs() == float("inf"), "which overflows; rescale it")
    return values.to_numpy().reshape(cells.shape)  # type: ignore[no-any-return]
