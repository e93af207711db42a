"""Files to look at: a page of results and figures that loads nothing else, and an animation."""

import os
from collections.abc import Mapping
from html import escape
from typing import Any

from fpsolve.errors import InputError
from fpsolve.output.result import html_of
from fpsolve.runtime.atomic import write_file
from fpsolve.runtime.version import version

PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 62rem; margin: 2rem auto;
  padding: 0 1rem; }}
h2 {{ border-bottom: 1px solid #ccc; margin-top: 2.5rem; }}
nav a {{ margin-right: 1.2rem; color: #0072b2; display: inline-block; }}
section {{ overflow-x: auto; }}
pre {{ background: #f5f6f7; padding: 0.7rem; font-size: 13px; white-space: pre-wrap; }}
table {{ border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums; }}
caption {{ text-align: left; color: #555; }}
th, td {{ padding: 0.2rem 0.8rem; text-align: right; border-bottom: 1px solid #e2e2e2; }}
th:first-child, td:first-child {{ text-align: left; }}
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


def write_report(path: str | os.PathLike[str], title: str, sections: Mapping[str, Any]) -> None:
    """Write a page with a section for each heading.

    A section is a result, a Matplotlib figure or axes, an `Estimate`, text, or a list or dict of these.
    """
    if not isinstance(sections, Mapping):
        raise InputError(f"sections must be a dict from headings to results or figures, not {sections!r:.60}")
    links, bodies = [], []
    for k, (heading, content) in enumerate(sections.items(), 1):
        name = escape(str(heading))
        links.append(f'<a href="#section-{k}">{name}</a>')
        bodies.append(f'<section id="section-{k}"><h2>{name}</h2>\n{html_of(content, quick=False)}</section>')
    page = PAGE.format(
        title=escape(str(title)), contents="\n".join(links), sections="\n".join(bodies), version=version()
    )
    write_file(path, page.encode(errors="replace"))
