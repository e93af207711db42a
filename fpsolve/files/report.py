"""A page of results and figures that loads nothing else."""

import os
from collections.abc import Mapping
from html import escape
from typing import Any

from fpsolve.errors import InputError
from fpsolve.files.origins import stated
from fpsolve.inputs.wording import data_table, equation_text
from fpsolve.output.result import html_of, origin_of
from fpsolve.runtime.atomic import write_file
from fpsolve.runtime.version import version
from fpsolve.theory.report import Report

PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 62rem; margin: 2rem auto;
  padding: 0 1rem; counter-reset: figure; }}
h2 {{ border-bottom: 1px solid #ccc; margin-top: 2.5rem; }}
nav a {{ margin-right: 1.2rem; color: #0072b2; display: inline-block; }}
section {{ overflow-x: auto; }}
pre {{ background: #f5f6f7; padding: 0.7rem; font-size: 13px; white-space: pre-wrap; }}
table {{ border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums; }}
caption {{ text-align: left; color: #555; }}
th, td {{ padding: 0.2rem 0.8rem; text-align: right; border-bottom: 1px solid #e2e2e2; }}
th:first-child, td:first-child, .prose th, .prose td {{ text-align: left; }}
.prose {{ font-size: 15px; }}
.equation {{ font: 21px/1.6 serif; white-space: pre-wrap; }}
figure {{ margin: 1.5rem 0; counter-increment: figure; }}
figcaption {{ color: #444; font-size: 15px; }}
figcaption::before {{ content: "Figure " counter(figure) ". "; font-weight: 600; }}
footer {{ margin-top: 3rem; color: #555; font-size: 14px; }}
</style>
</head>
<body>
<h1>{title}</h1>
<nav>{contents}</nav>
{sections}
<footer>Made by fpsolve {version}. After ± stands a bound on the error, or a standard error where it says so.</footer>
</body>
</html>
"""


class Equation:
    """The equation of a described problem, and what its letters stand for."""

    def __init__(self, problem: dict[str, Any], initial: Any) -> None:
        self.text, self.table = equation_text(problem), data_table(problem, initial)

    def _repr_html_(self) -> str:
        return f'<p class="equation">{escape(self.text)}</p>{self.table.to_html()}'


def write_report(path: str | os.PathLike[str], title: str, sections: Mapping[str, Any]) -> None:
    """Write a page with a section for each heading.

    A section is a result, a Matplotlib figure or axes, an `Estimate`, text, or a list or dict of these.
    A `Report` opens with its equation, its rates and its verdicts.
    """
    if not isinstance(sections, Mapping):
        raise InputError(f"sections must be a dict from headings to results or figures, not {sections!r:.60}")
    links, bodies = [], []
    for k, (heading, content) in enumerate(sections.items(), 1):
        if isinstance(content, Report) and (call := stated(origin_of(content)))["problem"]:
            content = [Equation(call["problem"], call["initial"]), content]
        name = escape(str(heading))
        links.append(f'<a href="#section-{k}">{name}</a>')
        bodies.append(f'<section id="section-{k}"><h2>{name}</h2>\n{html_of(content, False, str(heading))}</section>')
    page = PAGE.format(
        title=escape(str(title)), contents="\n".join(links), sections="\n".join(bodies), version=version()
    )
    write_file(path, page.encode(errors="replace"))
