"""Tables of text and estimates, as HTML, LaTeX or plain text. Text is escaped, unless it is marked as `Math`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple

MOST_SHOWN = 40  # rows or columns of a table in HTML
_LATEX_ESCAPES = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "\n": " ", "\r": " "}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
)


class Math(str):
    """Our own label: plain text, and the `tex` that figures and LaTeX show instead. By default that is $plain$."""

    tex: str

    def __new__(cls, plain: str, tex: str = "") -> Math:
        label = super().__new__(cls, plain)
        label.tex = tex or f"${plain}$"
        return label


class Table(NamedTuple):
    """Rows under a header. A cell is text, a float or a scalar `Estimate`."""

    header: Sequence[Any]
    rows: Sequence[Sequence[Any]]
    caption: str = ""

    def to_html(self) -> str:
        """Return a <table>. Of a large one, only the first and the last rows and columns are shown."""

        def line(cells: Sequence[Any], tag: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(_text(cell))}</{tag}>" for cell in _ends(cells, "…")) + "</tr>"

        body = "".join(line(row, "td") for row in _ends(self.rows, ["…"]))
        caption = f"<caption>{escape(self.caption)}</caption>" if self.caption else ""
        return f"<table>{caption}<thead>{line(self.header, 'th')}</thead><tbody>{body}</tbody></table>"

    def to_latex(self) -> str:
        """Return a tabular that needs no package. The caption, and the reasons for missing values, are comments."""
        header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in (self.header, *self.rows))
        reasons = [getattr(cell, "reason", "") for row in self.rows for cell in row]
        comments = ["% " + " ".join(note.split()) for note in dict.fromkeys([self.caption, *reasons]) if note]
        begin = r"\begin{tabular}{l" + "r" * (len(self.header) - 1) + "}"
        return "\n".join([*comments, begin, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"])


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
    return str(cell.to_latex()) if hasattr(cell, "to_latex") else _text(cell).translate(_LATEX_ESCAPES)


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
