"""Notebook displays, and the report in a real browser."""

import base64
import io
import os
import re
import shutil
from html import escape

import pytest
from matplotlib.figure import Figure

import fpsolve as fp
from fpsolve.output.figures import plot_curves
from fpsolve.output.result import Presentable
from fpsolve.solvers.flow import FlowSolver
from fpsolve.solvers.steady import SteadySolver

MARKUP = '</title></pre><b id="marked">$\\broken{$</b><img src="absent.png"> &amp;'
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
PROBLEM, START = fp.Problem(fp.Potential("x^2/2")), fp.Gaussian(1, 1)


@pytest.fixture(scope="module")
def flow():
    return fp.solve(PROBLEM, START, [0, 0.5, 1], p=[2], rtol=1e-3)


@pytest.fixture
def page():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=QUIET) as browser:
        yield browser.new_page()


def test_the_report_stands_alone_and_markup_stays_text(flow, page, tmp_path):
    figure, estimate = Figure(), fp.Estimate([1, float("nan")], 0.1, ["", MARKUP])
    plot_curves([0, 1], {MARKUP: estimate}, xlabel=MARKUP, ylabel=MARKUP, ax=figure.add_subplot())
    path = tmp_path / "report.html"
    sections = {MARKUP: flow, "figure": figure, "formula": MARKUP, "means": {MARKUP: estimate[0]}, "table": estimate}
    fp.write_report(path, MARKUP, sections)
    requests, faults = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.goto(path.as_uri(), wait_until="networkidle")

    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert not faults
    assert page.title() == MARKUP
    for place in ("h1", "h2", "nav a", "#section-3 pre", "#section-4 td"):
        assert page.locator(place).first.text_content() == MARKUP
    assert MARKUP in page.locator("#section-5 td").last.text_content()
    assert not page.locator("b, script, #marked").count()
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True, True]
    assert MARKUP in page.locator("#section-2 img").get_attribute("alt")
    # log‖h‖₂ = e^(−2t)/2 for a shifted Gaussian.
    value, error = map(float, page.locator("#section-1 td").last.text_content().split("±"))
    assert abs(value - 0.06766764162) <= error < 1e-3


def test_markup_is_drawn_letter_for_letter():
    import matplotlib

    ax = plot_curves([0], {MARKUP: fp.Estimate([1], 0)}, xlabel=MARKUP, ylabel=MARKUP)
    drawing = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(drawing, format="svg")
    assert drawing.getvalue().count(escape(MARKUP, quote=False) + "</text>") == 3


def test_a_display_starts_no_solve(flow, monkeypatch, tmp_path):
    flow.save(tmp_path / "flow.nc")
    results = [
        flow,
        fp.load(tmp_path / "flow.nc"),
        fp.equilibrium(PROBLEM, rtol=1e-3),
        fp.solve(PROBLEM, START, [0.5], cells=30, dt=0.1, rtol=1e-3),
        fp.solve_joint(PROBLEM, START, [0.5], 2, rtol=1e-2),
    ]
    for solver in (FlowSolver, SteadySolver):
        monkeypatch.setattr(solver, "run", lambda *_: pytest.fail("a display started a solve"))
    for result in results:
        shown = result._repr_html_()
        assert escape(repr(result)) in shown
        assert base64.b64decode(re.search('base64,([^"]*)', shown)[1]).startswith(b"\x89PNG")


def test_every_kind_of_result_has_a_plot():
    kinds = Presentable.__subclasses__()
    while kinds:
        kind = kinds.pop()
        kinds += kind.__subclasses__()
        assert hasattr(kind, "plot") or kind.__subclasses__(), kind


def test_a_long_estimate_is_shown_by_its_ends():
    shown = fp.Estimate(range(100), 0.5)._repr_html_()
    assert "<td>99.00 ± 0.50</td>" in shown
    assert "<td>50.00 ± 0.50</td>" not in shown


def test_a_report_that_cannot_be_written_is_refused(tmp_path):
    with pytest.raises(fp.InputError, match="cannot write"):
        fp.write_report(tmp_path / "absent" / "report.html", "title", {})
    with pytest.raises(fp.InputError, match="sections"):
        fp.write_report(tmp_path / "report.html", "title", ["text"])
