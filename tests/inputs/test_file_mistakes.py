"""Mistakes in problem files that would be read in silence, or met with advice that does not fit."""

import re
from pathlib import Path

import pytest

import fpsolve as fp
from fpsolve.inputs.job import parse_job

FILE = 'times = [1]\n[constants]\na = 2\nb = "2a"\n[problem]\npotential = "b*x^2/2"\n[initial]\ndirac = 0\n'


def read(old="", new="", **constants):
    return parse_job(FILE.replace(old, new, 1), Path("job.toml"), constants)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("a = 2", "a = 2\ndiffusion = 0.1", 'write diffusion = "diffusion" under [problem]'),
        ("a = 2", "a = 2\nD = 0.1", 'write diffusion = "D" under [problem]'),
        ("a = 2", "a = 2\nrtol = 1e-3", "above the first [table]"),
        ("a = 2", "a = 2\nc = 1", "no formula uses the constant 'c'; remove it"),
        ('"b*x^2/2"', '"x^2/2"', "no formula uses the constant 'b'"),
        ('"b*x^2/2"', '{ formula = "b*x^2", constants = { b = 1 } }', "no formula uses the constant 'b'"),
        ('"b*x^2/2"', '{ formula = "b*x^2", constants = { k = 1 } }', "no formula uses the constant 'k'"),
        ("[constants]", 'title = "c"\n[constants]\nc = 1', "no formula uses the constant 'c'"),
        ("a = 2", 'c = "b"\na = 2', "uses 'b'; move that above it"),
        ("b*x^2/2", r"\frac{x^2}{2}", "backslash"),
        ("b*x^2/2", r"\tanh(x)", "backslash"),
        ("b*x^2/2", r"\sin(x)", "backslash"),
        ('"b*x^2/2"', r"'\frac{x^2}{2}'", "backslash"),
        ('"b*x^2/2"', r'{ csv = "data\new.csv" }', "backslash"),
        ('"b*x^2/2"', r'{ csv = "C:\Users\me\V.csv" }', "backslash"),
        *(("times", f'title = "$\\{word}$"\ntimes', "backslash") for word in ("beta", "nu", "rho", "tau", "alpha")),
        ("times", 'title = """\n$\\beta$"""\ntimes', "line 2"),
        ('"b*x^2/2"', "“b*x^2/2”", "not curly"),
        ('"b*x^2/2"', "b*x^2/2", 'in straight "quotes"'),
        ('"b*x^2/2"', '"b*x^2/2', "close each quote"),
        ("a = 2", "a = 2\na = 3", "once"),
        ("times", "```toml\ntimes", "backticks"),
        ("a = 2", "a = 2,5", "decimals with a point"),
        ("a = 2", "a = .5", "both sides of its point"),
        ("a = 2", "a = −2", "minus sign"),
        ("a = 2", "a\xa0= 2", "non-breaking"),
        ("a = 2", "β = 2", '"β" = 1'),
        ("a = 2", "% note\na = 2", "comment with #"),
        ("a = 2", 'a = "2x"', "only constants have a place here"),
        ("times = [1]\n[constants]", "[constants]\ntimes = [1]", "under [constants]; move it above the first [table]"),
        ("times", "diffusion = 1\ntimes", "move it under [problem]"),
        ("dirac = 0", "dirac = 0\nbox = [0, 1]", "move it under [problem]"),
    ],
)
def test_the_cause_is_named(old, new, message):
    with pytest.raises(fp.InputError, match=re.escape(message)):
        read(old, new)


@pytest.mark.parametrize("line", [r"title = '$\beta$'", r'title = "$\\beta$" # \frac', r'title = "$\u005cbeta$"'])
def test_a_backslash_that_is_meant_is_kept(line):
    assert read("times", f"{line}\ntimes").title == r"$\beta$"


def test_a_constant_may_serve_any_number():
    text = (
        'times = {stop = "T", count = 2}\nrtol = "tol"\nconstants = {T = 3, tol = 1e-3, D = 0.5, L = 4, m = 1, w = 2}\n'
    )
    text += 'initial.gaussian = {mean = ["m"], variance = 1}\n[problem]\ndiffusion = "D"\nbox = ["-L", "L"]\n'
    job = parse_job(text + 'potential = {formula = "k*x^2", constants = {k = "w/2"}}', Path("job.toml"))
    assert (job.times, job.problem.diffusion, job.problem.energy.function(2.0)) == ((0, 3), 0.5, 4)


def test_a_setting_must_change_something():
    assert read(b=6).problem.energy.function(1.0) == 3
    with pytest.raises(fp.InputError, match="'a' only defines constants that are set too"):
        read(a=1, b=6)


@pytest.mark.parametrize(
    ("extra", "values", "message"),
    [("diffusion = 0.1", {"diffusion": [1, 2]}, "under .problem."), ("", {"a": [1, 2], "b": [1]}, "set too")],
)
def test_a_sweep_over_an_unused_constant_is_refused(tmp_path, extra, values, message):
    (tmp_path / "job.toml").write_text(FILE.replace("a = 2", f"a = 2\n{extra}"))
    with pytest.raises(fp.InputError, match=message):
        fp.sweep(tmp_path / "job.toml", values, workers=1)
