"""Tables of text and estimates, as HTML, LaTeX or plain text. Text is escaped, unless it is marked as `Math`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple

from fpsolve.measures.latex import escaped

MOST_SHOWN = 40  # rows or columns of a table in HTML
PAGE = 66  # digits of 5 pt, on the 330 pt that LaTeX's article leaves beside an indent


class Math(str):
    """Our own label: plain text, and the `tex` that figures and LaTeX show instead. By default that is $plain$."""

    tex: str

    def __new__(cls, plain: str, tex: str = "") -> Math:
        label = super().__new__(cls, plain)
        label.tex = tex or f"${plain}$"
        return label


class Table(NamedTuple):
    """Rows under a header. A cell is text, a float or a scalar `Estimate`. In LaTeX, a lone cell spans its row."""

    header: Sequence[Any]
    rows: Sequence[Sequence[Any]]
    caption: str = ""
    is_prose: bool = False  # whether its cells are words, which HTML sets flush left

    def to_html(self) -> str:
        """Return a <table>. Of a large one, only the first and the last rows and columns are shown."""

        def line(cells: Sequence[Any], tag: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(_text(cell))}</{tag}>" for cell in _ends(cells, "…")) + "</tr>"

        body = "".join(line(row, "td") for row in _ends(self.rows, ["…"]))
        caption = f"<caption>{escape(self.caption)}</caption>" if self.caption else ""
        kind = ' class="prose"' * self.is_prose
        return f"<table{kind}>{caption}<thead>{line(self.header, 'th')}</thead><tbody>{body}</tbody></table>"

    def to_latex(self) -> str:
        """Return a tabular that needs no package. The caption, and the reasons for missing values, are comments.

        Columns that do not fit the page go on below, with the labels of the rows again.
        """
        rows = [[_latex(cell) for cell in row] for row in (self.header, *self.rows)]
        label = max(_width(row[0]) for row in rows if len(row) == len(self.header))
        widest = max((_width(cell) for row in rows for cell in row[1:]), default=1)
        count = max(1, min(len(self.header) - 1, (PAGE - label) // widest))
        reasons = [getattr(cell, "reason", "") for row in self.rows for cell in row]
        lines = ["% " + " ".join(note.split()) for note in dict.fromkeys([self.caption, *reasons]) if note]
        lines += [r"\begin{tabular}{l" + "r" * count + "}", r"\hline"]
        for first in range(1, max(2, len(self.header)), count):
            header, *body = (_line(row[0], row[first : first + count], count) for row in rows)
            lines += [header, r"\hline", *body, r"\hline"]
        return "\n".join([*lines, r"\end{tabular}"])


def _line(label: str, cells: Sequence[str], count: int) -> str:
    return (" & ".join([label, *cells]) if cells else rf"\multicolumn{{{1 + count}}}{{l}}{{{label}}}") + r" \\"


def _width(latex: str) -> int:
    """Return about how many digits wide a cell is, with its margins. A sign such as ± counts for two."""
    return len(re.sub(r"[${}^ ]", "", re.sub(r"\\[a-zA-Z]+", "00", latex))) + 3


def _ends(items: Sequence[Any], gap: Any) -> Sequence[Any]:
    half = MOST_SHOWN // 2
    return items if len(items) <= MOST_SHOWN else [*items[:half], gap, *items[-half:]]


def _text(cell: Any) -> str:
    return f"{cell:.12g}" if isinstance(cell, float) else str(cell)


def _latex(cell: Any) -> str:
    if isinstance(cell, Math):
        return cell.tex
    if isinstance(cell, int | float):
        return f"${typeset(_text(cell))}$"
    return str(cell.to_latex()) if hasattr(cell, "to_latex") else escaped(_text(cell))


def typeset(number: str) -> str:
    """Return a printed number, such as (1.20 ± 0.03)e-07, for LaTeX's math mode."""
    number = re.sub(r"e([+-]\d+)", lambda power: rf" \times 10^{{{int(power[1])}}}", number)
    for plain, tex in (("j", r"\,i"), ("±", r"\pm"), ("inf", r"\infty"), ("nan", r"\mathrm{NaN}")):
        number = number.replace(plain, tex)
    return number


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Return rows of text as an indented table."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(["", *map(str.ljust, row, widths)]).rstrip() for row in rows)
