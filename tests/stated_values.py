"""The values that a comment states after a `print` in the manual.

What comes before a colon is a statement if it has a digit or a formula, or is one word. It lists the printed entries:
words, numbers to their last digit, or formulas, in which t stands for the times of the result that the line names.
"""

import re

import numpy as np

import fpsolve as fp

NAMES = {"exp": np.exp, "log": np.log, "cos": np.cos, "sin": np.sin, "tanh": np.tanh, "i": 1j, "NaN": np.nan}
ROUND_OFF = 1e-14


def assert_stated(printed, comment, times):
    statement = comment.partition(": ")[0].replace("−", "-")
    if not re.search(r"[0-9]|exp\(|^\w+$", statement):
        return
    found, items = [*entries(printed)], statement.split(", ")
    if isinstance(found[0][0], str | bool | np.bool_):
        assert [str(value) for value, _ in found] == items
        return
    stated = [(value, rounding(item)) for item in items for value in np.atleast_1d(evaluated(item, times))]
    assert len(stated) in (1, len(found)), f"{printed} against {comment}"
    (values, errors), (truths, digits) = np.transpose(found), np.transpose(stated)
    close = abs(values - truths) <= errors.real + digits.real + ROUND_OFF * abs(truths)
    assert (close & (errors.real < 0.01 * np.maximum(abs(truths), 1)) | np.isnan(values) & np.isnan(truths)).all(), (
        f"{printed} against {comment}"
    )


def entries(thing):
    """Yield each value with its error."""
    if isinstance(thing, fp.Estimate):
        yield from zip(np.ravel(thing.value), np.ravel(thing.error), strict=True)
    elif isinstance(thing, list | tuple | np.ndarray):
        for part in thing:
            yield from entries(part)
    else:
        yield thing, 0.0


def evaluated(item, times):
    return eval(re.sub(r"(?<=\d)(?=[ti]\b)|(?<=\)) (?=[a-z])", "*", item), NAMES | {"t": times})


def rounding(item):
    """Return half a unit of the last digit of a rounded number, which has three digits or more. Others are exact."""
    numbers = re.findall(r"\d\.(\d{3,})(?:e(-?\d+))?", item)
    return sum(0.5 * 10.0 ** (int(power or 0) - len(digits)) for digits, power in numbers)
