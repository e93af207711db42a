"""Columns of numbers from CSV files, as programs and spreadsheets write them."""

import csv
import io
import os
import re
from typing import Any

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.files.atomic import as_path
from fpsolve.files.tables import nearest, read_text, within

MAX_BYTES = 10_000_000
MAX_ENTRIES = 2_000_000
MAX_COLUMNS = 2_000
_NUMBER = re.compile(r"[+-]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]+)?")
_UNDEFINED = re.compile(r"[+-]?(nan|n/?a|null|none|inf|infinity)|#[A-Z/0]+[!?]?", re.IGNORECASE)
_DAMAGED = re.compile(r"^\D*\d+[.,]\d+\W*$")  # such as "about 2.5"
_GROUPED = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"  # 1,234 and 1.234 may be thousands


def read_csv(path: str | os.PathLike[str], columns: Any = None, decimal: str | None = None) -> Array:
    """Return the numbers of a CSV file, with one row for each of its rows.

    `columns` chooses some by their headings or by their places from 0. `decimal` is "." or ",", and is needed only
    where the file leaves it open.
    """
    with within(f"{str(path)!r:.200}"):
        if decimal not in (None, ".", ","):
            raise InputError(f'decimal must be "." or ",", not {decimal!r:.40}')
        # Only headings can hold bytes that are not UTF-8, so they need not stop the reading.
        text = read_text(as_path(path), MAX_BYTES, "replace").replace("−", "-").replace("\0", "\ufffd")
        lines = re.sub(r"(?m)^#( .*)?$", "", io.StringIO(text, newline=None).read()).split("\n")
        separator = _separator(lines, decimal)
        headings, cells = _body(_cells(lines, separator))
        pairs = separator == "," and cells.shape[1] == 2 and not headings and not decimal
        if pairs and cells.iloc[:, 1].str.isdecimal().all() and not cells.iloc[:, 0].str.contains("[.eE]").any():
            raise InputError('the commas may be decimal marks; give decimal = "," if so, and otherwise decimal = "."')
        return _numbers(_chosen(cells, headings, columns), decimal, separator)


def _separator(lines: list[str], decimal: str | None) -> str:
    """Return the separator of the last rows, which are data whatever stands at the top."""
    last = [re.sub(r'"[^"]*"', "0", line).strip() for line in lines[-1000:] if re.search("[0-9]", line)][-3:]
    for separator in ";\t" if decimal == "," else ";\t,":
        if last and all(separator in line for line in last):
            return separator
    return r"\s+" if any(len(line.split()) > 1 for line in last) else ";" if decimal == "," else ","


def _cells(lines: list[str], separator: str) -> Any:
    """Return the cells as text, labelled by their line, without empty rows and columns."""
    counted = lines[:MAX_ENTRIES]
    width = 1 + max(len(line.split()) if separator == r"\s+" else line.count(separator) for line in counted)
    if width > MAX_COLUMNS or width * len(lines) > MAX_ENTRIES:
        raise InputError(f"the table is too large; keep to {MAX_COLUMNS:,} columns and {MAX_ENTRIES:,} cells")
    import pandas as pd

    options: dict[str, Any] = {"dtype": object, "na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
    try:
        # A first row of full width, since pandas takes the width from there.
        text = "\n".join([(" " if separator == r"\s+" else separator).join("0" * width), *lines])
        table = pd.read_csv(io.StringIO(text), sep=separator, header=None, **options)[1:].fillna("")
    except (ValueError, csv.Error) as error:
        raise InputError(f"not a CSV table ({' '.join(str(error).split()):.100}); check its quotes") from None
    table = table.map(str.strip)
    filled = table != ""
    return table.loc[filled.any(axis=1), filled.any(axis=0)]


def _body(table: Any) -> tuple[list[str], Any]:
    """Return the headings, if any, and the rows of data. Titles above the headings are dropped."""
    rows = table.to_numpy()
    width = (rows[-1] != "").sum() if len(rows) else 0
    for first, row in enumerate(rows):
        numeric = [bool(_NUMBER.fullmatch(cell) or _UNDEFINED.fullmatch(cell)) for cell in row if cell]
        # A damaged first row must not pass for a heading.
        damaged = len(numeric) >= width and (any(numeric) or (first and _DAMAGED.search(" ".join(row))))
        if all(numeric) or damaged or re.fullmatch(r"\W*\d[\W\d]*", "".join(row)):
            body = table[first:]
            used = (body != "").any(axis=0).to_numpy()
            if not first:
                return [], body.loc[:, used]
            headings = rows[first - 1]
            used = used | ((headings != "") & all(headings[used]))  # a named column must not vanish for being empty
            if not headings[0] and all(headings[1:][used[1:]]) and used[1:].any():  # row labels, of pandas or R
                used = used & (np.arange(len(used)) > 0)
            return list(headings[used]) if all(headings[used]) else [], body.loc[:, used]
    raise InputError("there are no rows of numbers; save the sheet as CSV, with one row for each point")


def _chosen(cells: Any, headings: list[str], columns: Any) -> Any:
    if columns is None:
        return cells
    places, names = [], [heading.lower() for heading in headings]
    for column in columns if isinstance(columns, list | tuple) and columns else [columns]:
        if type(column) is int and 0 <= column < cells.shape[1]:
            places.append(column)
        elif isinstance(column, str) and (headings.count(column) == 1 or names.count(column.lower()) == 1):
            places.append(headings.index(column) if column in headings else names.index(column.lower()))
        else:
            remedy = nearest(str(column), headings) if headings else f"give a place from 0 to {cells.shape[1] - 1}"
            raise InputError(f"there is no single column {column!r:.40}; {remedy:.200}")
    if len(places) > cells.shape[1]:
        raise InputError("a column is chosen twice; list each once")
    return cells.iloc[:, places]


def _numbers(cells: Any, decimal: str | None, separator: str) -> Array:
    flat = cells.to_numpy().ravel().tolist()

    def refusal(k: int, cause: str) -> InputError:
        return InputError(f"line {cells.index[k // cells.shape[1]]} has {flat[k]!r:.40}, {cause}")

    if decimal is None:
        marked = [k for k, cell in enumerate(flat) if "," in cell or "." in cell]
        telling = next((flat[k] for k in marked if not re.fullmatch(_GROUPED, flat[k])), None)
        if telling is None and marked and (separator == ";" or any("," in flat[k] for k in marked)):
            raise refusal(marked[0], 'which may be thousands; give decimal = "." or ",", and group no digits')
        decimal = "," if telling and "," in telling and "." not in telling else "."
    other = "." if decimal == "," else ","
    for k, cell in enumerate(flat):
        if not _NUMBER.fullmatch(cell):
            raise refusal(k, "which is not a plain number; mend or remove the row, or choose other columns")
        if other in cell:
            raise refusal(k, f"but the decimal mark is {decimal!r}; use one mark, and group no digits")
    values = np.array([float(cell.replace(",", ".")) for cell in flat])
    if not np.isfinite(values).all():
        raise refusal(int(np.isinf(values).argmax()), "which overflows; rescale it")
    return values.reshape(cells.shape)
