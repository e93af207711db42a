"""What the figures hold."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fpsolve.errors import InputError
from fpsolve.measures.estimate import Estimate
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
