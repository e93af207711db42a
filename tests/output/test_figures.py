"""What the figures hold."""

import io
import re

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageSequence

import fpsolve as fp
from fpsolve.errors import InputError
from fpsolve.measures.estimate import Estimate
from fpsolve.output.animation import animate
from fpsolve.output.figures import plot_curves, plot_densities

MARKUP = r"_$\broken{$"


def legend(ax):
    ax.figure.canvas.draw()
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("points", [1, 3, 40])
def test_errors_are_drawn_and_text_stays_text(points):
    _, given = plt.subplots()
    curves = {MARKUP: Estimate(np.full(points, 2), 0.5)}
    ax = plot_curves(np.arange(points), curves, xlabel=MARKUP, ylabel=MARKUP, ax=given)
    assert ax is given
    assert legend(ax) == [ax.get_xlabel()] == [ax.get_ylabel()] == [MARKUP]
    assert {y for c in ax.collections for path in c.get_paths() for y in path.vertices[:, 1]} == {1.5, 2.5}


def test_missing_entries_leave_marked_gaps():
    curve = Estimate([np.inf, 1, np.nan, -1, 2], [0, 2, 0, 0, np.nan])
    ax = plot_curves(range(5), {"a": curve}, xlabel="t", ylabel="y", log=True)
    assert legend(ax) == ["a (3 off the scale or unknown, 1 without an error)"]
    assert_array_equal(ax.lines[0].get_ydata(), [np.nan, 1, np.nan, np.nan, 2])
    marks = {line.get_marker(): list(line.get_xdata()) for line in ax.lines[1:]}
    assert marks == {"^": [0], "x": [2], "v": [3]}
    assert ax.get_yscale() == "log"


def test_a_curve_with_nothing_to_show():
    ax = plot_curves([1, 2], {"a": Estimate([np.inf, 0], 0)}, xlabel="t", ylabel="y", log=True)
    assert legend(ax) == ["a (2 off the scale or unknown)"]


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_densities(dimension):
    axes = [np.linspace(-8, 8, cells) for cells in (31, 35, 41)[:dimension]]

    def normal(axes):
        return np.exp(-sum(x**2 for x in np.ix_(*axes)) / 2) / (2 * np.pi) ** (len(axes) / 2)

    ax = plot_densities(axes, {MARKUP: np.roll(normal(axes), 3, axis=0), "last": normal(axes)})
    assert legend(ax) == [MARKUP, "last"]
    drawn = ax.lines[1].get_ydata() if dimension == 1 else ax.collections[0].get_array().T
    assert_allclose(drawn, normal(axes[:2]), rtol=1e-12)
    assert len(ax.collections) == (0 if dimension == 1 else 2)


def test_shapes_must_agree():
    with pytest.raises(InputError, match="one real value"):
        plot_curves([1, 2], {"a": Estimate([1, 2, 3], 0)}, xlabel="t", ylabel="y")
    with pytest.raises(InputError, match="shape"):
        plot_densities([np.arange(3.0)], {"a": np.ones(4)})


@pytest.fixture(scope="module")
def flow():
    return fp.solve(fp.Problem(fp.Potential("x^2/2")), fp.Gaussian(2, 1), [0, 0.5, 2], p=[2], rtol=1e-3)


def test_our_labels_are_typeset_in_every_format(flow, tmp_path):
    ax = flow.plot()
    assert legend(ax) == ["$p = 2$"]
    assert ax.yaxis.label.get_parse_math()
    for suffix, mark in {"png": b"\x89PNG", "pdf": b"%PDF", "svg": b"<?xml"}.items():
        ax.figure.savefig(tmp_path / f"norms.{suffix}")
        assert (tmp_path / f"norms.{suffix}").read_bytes().startswith(mark)
    assert flow.plot_density().set_ylabel("$m_t$").get_parse_math()


@pytest.mark.parametrize("dimension", [1, 2])
def test_an_animation_follows_the_density(dimension):
    axes = [np.linspace(-4, 4, cells) for cells in (41, 31)[:dimension]]
    x, *rest = np.ix_(*axes)
    densities = np.array([np.exp(-4 * (x - centre) ** 2 - sum(y**2 for y in rest)) for centre in (-2, 0, 2)])
    gif = Image.open(io.BytesIO(animate(axes, np.arange(3.0), densities, fps=5).gif))
    assert gif.info["duration"] == 200
    peaks = []
    for frame in ImageSequence.Iterator(gif):
        red, _, blue = np.asarray(frame.convert("RGB"), dtype=int)[:, :480].T
        # The peak is the top of a blue line in 1D, and a yellow spot in 2D.
        peak = (blue - red > 100)[:, :100] if dimension == 1 else red - blue > 150
        peaks.append(np.nonzero(peak)[0].mean())
    assert len(peaks) == 3
    assert (np.diff(peaks) > 80).all()


def test_a_flow_saves_its_animation(flow, tmp_path):
    animation = flow.animate(tmp_path / "flow.gif")
    with Image.open(tmp_path / "flow.gif") as gif:
        assert gif.n_frames == 3
    assert "data:image/gif" in animation._repr_html_()
    with pytest.raises(InputError, match="GIF"):
        animation.save(tmp_path / "flow.mp4")


@pytest.mark.parametrize(
    ("value", "error", "expected"),
    [
        (1.23456, 0.0021, r"$1.2346 \pm 0.0022$"),
        (1.5e-9, 2.5e-11, r"$(1.500 \pm 0.025) \times 10^{-9}$"),
        (1 - 2j, 0.25, r"$1.00-2.00\,i \pm 0.25$"),
        (-np.inf, 0, r"$-\infty$"),
    ],
)
def test_latex_has_the_supported_digits(value, error, expected):
    assert Estimate(value, error).to_latex() == expected


def test_a_latex_table_escapes_text_and_keeps_its_notes(flow):
    table = Estimate([1, np.nan], 0.25, ["", "too\nwide"], statistical=True).to_latex(["a_1 & 5%", 0.5], "x^2")
    assert table.splitlines() == [
        "% ± one standard error",
        "% too wide",
        r"\begin{tabular}{lr}",
        r"\hline",
        r" & x\textasciicircum{}2 \\",
        r"\hline",
        r"a\_1 \& 5\% & $1.00 \pm 0.25$ \\",
        r"$0.5$ & $\mathrm{NaN}$ \\",
        r"\hline",
        r"\end{tabular}",
    ]
    value, error = map(float, re.search(r"\$0.5\$ & \$(\S+) \\pm (\S+)\$", flow.to_latex()).groups())
    assert abs(value - 2 / np.e) <= error
    with pytest.raises(InputError, match="one label for each"):
        Estimate([1, 2], 0).to_latex(["a"])
