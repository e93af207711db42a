"""The peers solve what they are set, and the benchmark's verdicts follow its rules."""

import math
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from validation.cases import load_flows
from validation.peers import ORDINARY, SPECIALIST, convolution
from validation.peers.fresh_well import solve_well
from validation.peers.search import Search
from validation.peers.settings import CAP_SECONDS, NEAR_MISS, Setting, load_peer, median_of_roundings, tuned_settings
from validation.race import Entrant, enter_peers, race
from validation.standings import UNSEEN, Row, remarks, verdicts

FLOWS = load_flows()
QUICK_SECONDS = 0.1


def quick_settings():
    """The tightest quick setting of each peer that needs only SciPy."""
    for name in FLOWS:
        for peer in ("scipy_euler", "scipy_ivp", "scipy_richardson", "spectral"):
            settings = tuned_settings(name, peer)
            quick = [target for target, setting in settings.items() if setting.seconds < QUICK_SECONDS]
            for target in quick[-1:]:
                yield pytest.param(name, peer, target, settings[target].options, id=f"{name}-{peer}-{target:g}")


@pytest.mark.parametrize(("name", "peer", "target", "options"), list(quick_settings()))
def test_stored_settings_reach_their_targets_however_round_off_falls(name, peer, target, options):
    case, truth = FLOWS[name]
    assert_allclose(
        median_of_roundings(partial(load_peer(peer), **options), case), truth.value, rtol=NEAR_MISS * target
    )


def test_the_tuner_refuses_a_setting_that_met_its_target_by_luck():
    """Round-off moves the error of these options between 0.6e-6 and 8e-6, and most often it is above 1e-6."""
    search = Search("scipy_richardson", *FLOWS["barrier1d"])
    lucky = Setting(0.02, 7.7e-7, {"n": 110, "tol": 1e-6, "method": "odeint", "trim": 0.85})
    assert not search.meets(lucky, 1e-6)
    assert search.meets(lucky, 1e-3)


@pytest.mark.parametrize("name", FLOWS)
def test_every_setting_was_measured_or_says_what_predicts_it(name):
    for peer in ("scipy_ivp", "spectral") if name in UNSEEN else (*ORDINARY, *SPECIALIST):
        settings = tuned_settings(name, peer)
        assert {1e-4, 1e-6} <= set(settings)
        for target, setting in settings.items():
            assert setting.basis if setting.error is None else setting.error <= target


def test_the_script_without_sympy_solves_the_stored_well():
    case, truth = FLOWS["well1d"]
    assert_allclose(
        median_of_roundings(lambda near: solve_well(near.diffusion), case), truth.value, rtol=NEAR_MISS * 1e-6
    )


@pytest.mark.parametrize("work", [0, 10**6], ids=["fft", "separated"])
def test_convolution_on_a_cylinder_matches_the_double_sum(work, monkeypatch):
    def kernel(x, y):
        return 1 / (2 - np.cos(x) + y**2)

    monkeypatch.setattr(convolution, "SEPARATED_WORK", work)
    x, y, mass = np.arange(9) * 2 * np.pi / 9, np.arange(12) * 0.3, np.random.default_rng(0).random((9, 12))
    exact = np.einsum("ikjl,kl->ij", kernel(np.subtract.outer(x, x)[..., None, None], np.subtract.outer(y, y)), mass)
    assert_allclose(convolution.on_cells(kernel, [x, y], [x[1], y[1]], [True, False], 1e-10)(mass), exact, rtol=1e-7)


def timed(name, seconds, error=0.0):
    return Entrant(name, error=error, timings=[seconds])


def row(case, dimension=1, target=1e-6, error=0.0, **seconds):
    """A race in which fpsolve takes one second, so that the peers' times are their ratios."""
    peers = {"scipy_ivp": 20, "scipy_richardson": 3, "spectral": 1} | seconds
    return Row(case, dimension, target, timed("fpsolve", 1, error), [timed(*peer) for peer in peers.items()])


@pytest.mark.parametrize(
    ("rows", "failure"),
    [
        ([row("a", scipy_ivp=5), row("b", scipy_ivp=21), row("a", target=1e-4, scipy_ivp=2.1)], None),
        ([row("a", error=1.1e-6)], "true error"),
        ([row("a", error=math.nan)], "true error"),
        ([row("a", scipy_ivp=5), row("b", scipy_ivp=19)], "ordinary peer at 1e-6, 1D"),
        ([row("a", scipy_ivp=39), row("b", 2, scipy_ivp=9)], "ordinary peer at 1e-6, 2D"),
        ([row("a", scipy_ivp=39), row("b", py_pde=3.9)], "ordinary peer at 1e-6: lowest"),
        ([row("a", scipy_ivp=4), row("b", scipy_ivp=4000), row("c", scipy_ivp=4)], "ordinary peer at 1e-6, 1D"),
        ([row("a"), row("a", target=1e-4, scipy_ivp=1.9)], "ordinary peer at 1e-4"),
        ([row("a", scipy_richardson=1.9)], "Richardson"),
        ([row("a"), row("a", target=1e-4, scipy_richardson=1)], None),
        ([row("a", scipy_richardson=50), row("a", target=1e-4, scipy_richardson=1)], "Richardson"),
        ([row("a", spectral=0.5), row("b", spectral=2.2)], None),
        ([row("a", spectral=0.5), row("b", spectral=1.9)], "Spectral"),
        ([row("a"), row("rotor1d", spectral=0.9, scipy_ivp=1)], "unseen"),
    ],
)
def test_each_goal_can_fail_alone(rows, failure):
    failed = [sentence for met, sentence in verdicts(rows) if met is False]
    assert [failure in sentence for sentence in failed] == [True] if failure else not failed


def test_a_near_miss_counts_for_the_peer_and_a_far_one_is_capped():
    peers = [timed("scipy_ivp", 3, 1.9e-6), timed("scipy_euler", 0.1, 2.1e-6), Entrant("fipy", note="absent")]
    result = Row("a", 1, 1e-6, timed("fpsolve", 0.5), peers)
    assert result.fastest(ORDINARY) == ("scipy_ivp", 3)
    assert result.fastest(("scipy_euler",))[1] == CAP_SECONDS
    assert "| 3,000 (scipy_ivp) | 6 | not run |" in result.markdown()
    assert len(list(remarks([result]))) == 3
    assert [met for met, sentence in verdicts([result]) if "Spectral" in sentence] == [None]


def test_one_unlucky_rounding_does_not_cost_a_peer_the_race():
    truth = FLOWS["well1d"][1]
    unlucky = Entrant("scipy_ivp", lambda: truth.value * (1 + 5e-6), tuned_error=9e-7, typical=lambda: truth.value)
    wrong = Entrant("spectral", unlucky.run, tuned_error=9e-7, typical=unlucky.run)
    race([unlucky, wrong], truth, 1)
    assert unlucky.score(1e-6) < wrong.score(1e-6) == CAP_SECONDS


def test_peers_over_the_cap_are_not_run_and_count_as_the_cap():
    entrants = enter_peers(list(ORDINARY), "ring2d", FLOWS["ring2d"][0], 1e-6, everyone=False)
    assert [(entrant.run, entrant.score(1e-6)) for entrant in entrants] == [(None, CAP_SECONDS)] * 4
