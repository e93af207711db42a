"""The command, as a user runs it."""

import io
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from scipy.integrate import simpson

import fpsolve as fp
from fpsolve import cli

ROOT = Path(__file__).parent.parent
WELL = json.loads((ROOT / "validation/cases/flows.json").read_text())["well1d"]


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    out = tmp_path_factory.mktemp("run") / "new folder" / "figures"
    command = [sys.executable, "-m", "fpsolve", "run", "--json", "--out", out]
    printed = subprocess.check_output(command, cwd=ROOT)
    return json.loads(printed, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


@pytest.fixture(scope="module")
def well():
    """Points, W * m∞ and m∞, by damped iteration of the Gibbs map."""
    x = np.linspace(-5, 5, 401)
    kernel, m = 2 * np.exp(-((x[:, None] - x) ** 2) / 2) * (x[1] - x[0]), np.zeros_like(x)
    for _ in range(200):
        gibbs = np.exp(x**2 / 2 - x**4 / 4 - kernel @ m)
        m = (m + gibbs / np.trapezoid(gibbs, x)) / 2
    return x, kernel @ m, m


def test_the_norms_are_those_of_the_reference(record):
    assert (record["times"], record["p"]) == (WELL["times"], WELL["p"])
    np.testing.assert_allclose(record["log_norm"]["value"], WELL["log_norm"], rtol=1e-6)
    assert np.shape(record["log_norm"]["error"]) == (3, 4)


def test_the_equilibrium_is_that_of_a_plain_iteration(record, well):
    x, field, m = well
    summary = {name: entry["value"] for name, entry in record["equilibrium"].items()}
    free_energy = simpson(m * (x**4 / 4 - x**2 / 2 + field / 2 + np.log(m)), x=x)
    expected = {"mean of x": 0, "mean of x^2": simpson(m * x**2, x=x), "free energy": free_energy}
    assert summary == pytest.approx(expected, abs=1e-6)


def test_the_exponent_grows_and_the_particles_agree(record):
    exponents = [record["q0"], *map(float, record["hypercontractivity"]["value"])]
    assert (np.diff(exponents) > 0).all()
    assert record["cross_validation"]["agrees"] is True


def test_the_theorems_hold(record):
    assert [check["verdict"] for check in record["verify"]["checks"].values()] == ["holds"] * 9


def test_the_figures_are_drawn(record):
    assert len(record["figures"]) == 5
    assert all(imread(path, "png").std() > 0.05 for path in record["figures"])


def test_numbers_that_json_lacks_are_strings():
    estimate = fp.Estimate([np.inf, -np.inf, np.nan, 1], 0)
    assert cli._plain(estimate)["value"] == ["Infinity", "-Infinity", "NaN", 1]


@pytest.mark.parametrize(("encoding", "sign"), [("utf-8", "±"), ("ascii", "+/-")])
def test_the_text_has_every_part_on_any_console(encoding, sign, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), encoding))
    assert cli.main(["run"]) == 0
    console.seek(0)
    text = console.read()
    assert all(part in text for part in ("free energy", "q*(t)", "Grid and particles agree", "Theorem 2.4"))
    rows = re.findall(rf"^ +[\d.]+ +-?\d +(\S+) {re.escape(sign)} \S+$", text, re.MULTILINE)
    np.testing.assert_allclose(np.array(rows, dtype=float), np.ravel(WELL["log_norm"]), rtol=1e-6)
    assert (tmp_path / "fpsolve-out/norms.png").exists()


def assert_one_line(capsys, message):
    out, err = capsys.readouterr()
    assert not out
    assert re.fullmatch(f"fpsolve: .*{message}.*\n", err)


@pytest.mark.parametrize("obstacle", ["out", "out/equilibrium.png/file"])
def test_a_folder_that_cannot_be_written_is_one_line(obstacle, tmp_path, capsys):
    (tmp_path / obstacle).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / obstacle).touch()
    assert cli.main(["run", "--json", "--out", str(tmp_path / "out")]) == 1
    assert_one_line(capsys, "give another --out")


def test_a_bad_problem_is_one_line(tmp_path, monkeypatch, capsys):
    job = cli.example()._replace(times=(-1,))
    monkeypatch.setattr(cli, "example", lambda: job)
    assert cli.main(["run", "--out", str(tmp_path)]) == 1
    assert_one_line(capsys, "must not be negative")


@pytest.mark.parametrize("arguments", [[], ["walk"], ["run", "--jason"]])
def test_wrong_arguments_show_the_usage(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        cli.main(arguments)
    assert capsys.readouterr().err.startswith("usage: fpsolve")
