"""The command, as a user runs it."""

import io
import json
import re
import subprocess
import sys
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from scipy.integrate import simpson
from scipy.optimize import brentq
from scipy.special import i0, i1

import fpsolve as fp
from fpsolve import cli
from fpsolve.files.study import Study, plain
from fpsolve.inputs.job import EXAMPLES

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
    verdicts = {name: check["verdict"] for name, check in record["verify"]["checks"].items()}
    assert {name for name, verdict in verdicts.items() if verdict != "holds"} == {"l2_decay", "lp_envelope"}
    assert verdicts["l2_decay"] == verdicts["lp_envelope"] == "vacuous"


def test_the_figures_are_drawn(record):
    figures = [path for path in record["files"] if path.endswith(".png")]
    assert len(figures) == 5
    assert all(imread(path, "png").std() > 0.05 for path in figures)


def test_the_flow_and_the_report_are_saved(record):
    files = {Path(path).name: Path(path) for path in record["files"]}
    assert fp.load(files["flow.nc"]).log_norm(record["p"]).value.tolist() == record["log_norm"]["value"]
    assert all(part in files["report.html"].read_text("utf-8") for part in ("Theorem 2.4", "tilt = 1.5", "<img"))


def test_numbers_that_json_lacks_are_strings():
    estimate = fp.Estimate([np.inf, -np.inf, np.nan, 1], 0)
    assert plain(estimate)["value"] == ["Infinity", "-Infinity", "NaN", 1]


def test_the_text_has_every_part_on_any_console(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert cli.main(["run", "--no-checks"]) == 0
    console.seek(0)
    text = console.read()
    assert all(part in text for part in ("free energy", "q*(t)"))
    rows = re.findall(r"^ +[\d.]+ +-?\d +(\S+) \+/- \S+$", text, re.MULTILINE)
    np.testing.assert_allclose(np.array(rows, dtype=float), np.ravel(WELL["log_norm"]), rtol=1e-6)
    assert (tmp_path / "fpsolve-out/well1d/norms.png").exists()


def kuramoto_free_energy(K=3):
    r = brentq(lambda r: i1(K * r) / i0(K * r) - r, 0.1, 1)
    return K * r**2 / 2 - np.log(2 * np.pi * i0(K * r))


KNOWN = {  # at the last time, for the last p
    "ou": (["log_norm"], 1.5 * np.exp(-4), []),
    "kuramoto": (["equilibrium", "free energy"], kuramoto_free_energy(), []),
    "kinetic": (["means", "x"], 2 / np.e, []),
    "driven": (["means", "x"], (np.sin(2) - np.cos(2) + np.exp(-2)) / 2, ["equilibrium", "log_norm"]),
    "populations": (["means_1", "x"], np.exp(-2) * np.sin(1), ["free_energy_0"]),
}


@pytest.mark.parametrize("name", sorted(EXAMPLES.keys() - {"well1d"}))
def test_an_example_gives_its_known_number(name):
    keys, expected, skipped = KNOWN[name]
    record = Study(fp.read_job(name), checks=False).record()
    found = reduce(dict.get, keys, record)
    assert abs(np.ravel(found["value"])[-1] - expected) <= np.ravel(found["error"])[-1] < 1e-4
    assert record["skipped"].keys() >= set(skipped)


def test_examples_are_listed_and_printed(capsys):
    assert cli.main(["examples"]) == cli.main(["examples", "ou"]) == 0
    out = capsys.readouterr().out
    assert all(name in out for name in KNOWN)
    assert out.endswith(fp.read_job("ou").text)
    assert cli.main(["examples", "kuramotto"]) == 1
    assert_one_line(capsys, "did you mean 'kuramoto'")


def test_only_the_same_result_is_replaced(tmp_path, capsys):
    """In four dimensions particles stand in for the grid."""
    (file := tmp_path / "a.toml").write_text(
        'times = 1\nconstants.a = 1\nproblem.potential = "r^2/2"\ninitial.dirac = ["a", 0, 0, 0]'
    )
    run, saved = ["run", str(file), "--out", str(tmp_path)], tmp_path / "sample.nc"
    assert cli.main(run) == cli.main(run) == 0
    assert "particles stand in" in capsys.readouterr().out
    before = saved.read_bytes()
    assert cli.main([*run, "--set", "a=2"]) == 1
    assert_one_line(capsys, "another problem.*--force")
    assert saved.read_bytes() == before
    saved.write_text("mine")
    assert cli.main(run) == 1
    assert_one_line(capsys, "sample.nc that this run did not write")
    assert saved.read_text() == "mine"
    assert cli.main([*run, "--set", "a=2", "--force"]) == 0
    assert fp.load(saved).expect("x").value == pytest.approx(2 / np.e, abs=0.04)


def assert_one_line(capsys, message):
    out, err = capsys.readouterr()
    assert not out
    assert re.fullmatch(f"fpsolve: .*{message}.*\n", err)


def test_a_folder_that_cannot_be_written_is_one_line(tmp_path, capsys):
    (tmp_path / "out").touch()
    assert cli.main(["run", "--json", "--out", str(tmp_path / "out")]) == 1
    assert_one_line(capsys, "give another --out")


@pytest.mark.parametrize("arguments", [[], ["walk"], ["run", "--jason"]])
def test_wrong_arguments_show_the_usage(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        cli.main(arguments)
    assert capsys.readouterr().err.startswith("usage: fpsolve")


def test_a_file_can_state_a_conjectured_rho(tmp_path, capsys):
    file = tmp_path / "bold.toml"
    file.write_text('times = [1]\nrho = 0.6\n[problem]\npotential = "x^2/2"\n[initial]\ngibbs = "(x-1)^2/2"\n')
    cli.main(["run", str(file), "--out", str(tmp_path / "out")])
    assert "violated" in capsys.readouterr().out  # the true constant is one half


def test_a_file_can_ask_for_the_measured_rho_and_its_own_exponents(tmp_path, capsys):
    file = tmp_path / "walls.toml"
    problem = '[problem]\npotential = "3*x"\nbox = [0, 1]\nboundary = "reflect"\n[initial]\ngibbs = "x"\n'
    file.write_text(f'times = [0.1]\nrho = "measured"\np = [1, 3]\n{problem}')
    cli.main(["run", str(file), "--out", str(tmp_path / "out")])
    report = json.loads((tmp_path / "out" / "results.json").read_text())["verify"]
    assert report["constants"]["rho"] == pytest.approx(5.09447195, rel=2e-3)
    assert report["checks"]["lp_decay"]["where"].endswith("p = 3")
    assert report["checks"]["lp_decay"]["critical_rho"] == pytest.approx((np.pi**2 + 9 / 4) / 2, rel=1e-3)
    assert "critical ρ" in (tmp_path / "out" / "report.html").read_text("utf-8")
