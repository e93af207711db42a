"""Users' own inequalities, on Ornstein–Uhlenbeck flows, whose closed forms say which are true."""

from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import fpsolve as fp

TIMES = np.array([0, 0.5, 1])


def flow(mean=0.0, variance=1.0):
    return fp.solve(fp.Problem(fp.Potential("x^2/2")), fp.Gaussian(mean, variance), TIMES, rtol=1e-4)


def decays(rate):
    def claim(**start):
        entropy = flow(**start).entropy()
        return fp.check(entropy, "<=", entropy[0] * np.exp(-rate * TIMES))

    return claim


def spread_is_below(level):
    def claim(mean, variance):
        return fp.check(flow(mean, variance).expect("x^2")[-1] - level, "<=", 0)

    return claim


def parabola(a):
    return fp.check(fp.Estimate((a - 0.3) ** 2 + 1, 1e-9), ">=", 1.0001)


@pytest.mark.parametrize(
    ("left", "relation", "right", "verdict"),
    [
        (fp.Estimate(1, 0.1), "<=", 2, "holds"),
        (fp.Estimate(1, 0.1), ">=", 2, "violated"),
        (fp.Estimate(1, 0.1), "<=", 1.05, "undecided"),
        (fp.Estimate(1, 1e-7), "==", 1, "holds"),
        (fp.Estimate(1, 1e-7), "==", 1.001, "violated"),
        (fp.Estimate(1, 0.1, statistical=True), "<=", 0.7, "undecided"),
        ([fp.Estimate(1, 0.1), fp.Estimate(2.05, 0.1)], "<=", 2, "undecided"),
        (fp.Estimate([[1, 2], [3, 4]], 0.1), "<=", [5, 3], "violated"),
        (fp.Estimate(np.nan, np.nan, "unknown"), "<=", 1, "undecided"),
        (fp.Estimate(1, 0.1), "<=", np.inf, "vacuous"),
    ],
)
def test_a_check_weighs_the_bars(left, relation, right, verdict):
    assert fp.check(left, relation, right).verdict == verdict


def test_a_rate_that_is_a_little_too_high_is_refuted_where_it_fails():
    # H = (μ² + s² − 1 − log s²)/2 decays at the rate 2 in its first part, and faster in the second.
    def entropy(mean, variance, t):
        now = 1 + (variance - 1) * np.exp(-2 * t)
        return (mean**2 * np.exp(-2 * t) + now - 1 - np.log(now)) / 2

    def fails(mean, variance):
        return np.any(
            [entropy(mean, variance, t) > entropy(mean, variance, 0) * np.exp(-2.001 * t) for t in (0.5, 1)], 0
        )

    assert 0.01 < fails(*np.meshgrid(np.linspace(0.2, 1, 200), np.linspace(0.5, 2.5, 200))).mean() < 0.04
    found = fp.falsify(decays(2.001), {"mean": (0.2, 1), "variance": (0.5, 2.5)})
    assert found.verdict == "violated" and fails(**found.point) and found.check.margin.value < 0


def test_the_true_rate_is_not_refuted():
    found = fp.falsify(decays(2), {"mean": (0.2, 1), "variance": (0.5, 2.5)})
    assert found.verdict == "not refuted" and "violated" not in found.verdicts and "holds" in found.verdicts


@pytest.mark.parametrize(("room", "verdict"), [(-0.01, "violated"), (0.01, "not refuted")])
def test_a_claim_about_a_sign_is_searched_to_its_corner(room, verdict):
    most = 1 + (2**2 + 3 - 1) * np.exp(-2)
    found = fp.falsify(spread_is_below(most + room), {"mean": (-1, 2), "variance": (1, 3)})
    assert found.verdict == verdict and found.point == {"mean": 2, "variance": 3}


@pytest.mark.parametrize(("depth", "verdict"), [(1e-4, "violated"), (-1e-4, "not refuted")])
def test_the_descent_finds_what_the_spread_misses(depth, verdict):
    def claim(a, b):  # false on a disc that is 0.03% of the square; the first entry is an equality everywhere
        return fp.check([1, (a - 0.3) ** 2 + (b - 0.6) ** 2 - depth], ">=", [1, 0])

    found = fp.falsify(claim, {"a": (0, 1), "b": (0, 1)})
    assert found.verdict == verdict and "violated" not in found.verdicts[:132]
    assert found.point == pytest.approx({"a": 0.3, "b": 0.6}, abs=0.01)


def test_a_wide_range_is_searched_near_its_small_end():
    found = fp.falsify(lambda a: fp.check(1 + (2e-3 < a < 4e-3), "<=", 1.5), {"a": (1e-4, 100)})
    assert found.verdict == "violated"


@pytest.mark.parametrize("kind", [ThreadPoolExecutor, ProcessPoolExecutor])
def test_an_executor_changes_nothing(kind):
    alone = fp.falsify(parabola, {"a": (0, 1)}, seed=3)
    with kind(2) as executor:
        shared = fp.falsify(lambda a: parabola(a), {"a": (0, 1)}, seed=3, executor=executor)
    assert alone.verdict == "violated" and np.array_equal(alone.tried["a"], shared.tried["a"])


def test_a_search_is_saved_and_drawn(tmp_path):
    found = fp.falsify(parabola, {"a": (0, 1)})
    found.save(tmp_path / "search.nc")
    again = fp.load(tmp_path / "search.nc")
    assert repr(again) == repr(found) and again.point == found.point and np.array_equal(again.margins, found.margins)
    assert again.plot().get_title() == "violated"


def test_a_point_without_an_answer_is_undecided():
    def claim(a):
        if a < 0.5:
            raise fp.NoEquilibriumError("the mass runs away")
        return fp.check(a, "<=", 2)

    found = fp.falsify(claim, {"a": (0, 1)})
    assert found.verdict == "not refuted" and found.point == {"a": 1} and found.verdicts.count("undecided") >= 64


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: fp.check(1, "<", 2), "relation"),
        (lambda: fp.check([1, 2], "<=", [1, 2, 3]), "shapes"),
        (lambda: fp.check("1", "<=", 2), "number"),
        (lambda: fp.check(1j, "<=", 2), "complex"),
        (lambda: fp.falsify(parabola, {"a": (1, 0)}), "lo < hi"),
        (lambda: fp.falsify(parabola, {"a": (0, np.inf)}), "range of a"),
        (lambda: fp.falsify(parabola, [(0, 1)]), "names"),
        (lambda: fp.falsify(lambda a: a < 2, {"a": (0, 1)}), "must return check"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(fp.InputError, match=cause):
        call()
