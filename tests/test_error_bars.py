"""A quick seeded part of the survey of error bars."""

from validation.error_bars import survey

CHEAP = ("gaussian1d", "free1d", "reflect1d", "periodic1d", "uniform1d")


def test_error_bars_hold_and_are_tight():
    result = survey(seed=23, count=60, families=CHEAP)
    assert len(result.outcomes) >= 30
    assert result.passed, result.report()
