"""Problem files, data from CSV, and the limits on input."""

import itertools
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fpsolve as fp
from fpsolve.inputs.builder import build
from fpsolve.inputs.description import describe
from fpsolve.inputs.job import parse_job
from validation.inputs import fuzz

ROOT = Path(__file__).parents[2]
FILE = 'times = [1]\n[constants]\na = 2\nb = "2a"\n[problem]\npotential = "b x²/2"\n[initial]\ndirac = "a"\n'


def test_an_override_reaches_the_constants_below_it():
    job = parse_job(FILE, Path("job.toml"), {"a": 3})
    assert (job.constants, job.problem.energy.function(1.0), job.initial.point) == ({"a": 3, "b": 6}, 3, [3])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("potential", "potental", "[problem]: unknown key 'potental'; did you mean 'potential'?"),
        ("[initial]", "[inital]", "did you mean 'initial'?"),
        ('dirac = "a"', "gaussian = {mean = 0, varience = 1}", "did you mean 'variance'?"),
        ("[initial]", "rtol = 1e-3\n[initial]", "move it above the first [table]"),
        ("[initial]", 'friction = 1\ndrift = "x"\n[initial]', "'drift' has no place"),
        ('"b x²/2"', "x^2", "line 6"),
        ("x²/2", "x/2x", "'b x/2>>>x'"),
        ("[1]", "[-1]", "must not be negative"),
        ("a = 2", "a = true", "needs a finite number"),
    ],
)
def test_a_mistake_is_named(old, new, message):
    with pytest.raises(fp.InputError, match=re.escape(message)):
        parse_job(FILE.replace(old, new), Path("job.toml"))


def test_the_files_in_the_manual_are_read(tmp_path):
    blocks = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/problem-files.md").read_text("utf-8"), re.DOTALL)
    for name in re.findall(r'csv = "(.*?)"', "".join(blocks)):
        (tmp_path / name).write_text(fuzz.DATA)
    assert [parse_job(block, tmp_path / "job.toml") for block in blocks]


def test_a_description_gives_the_same_problem():
    energy = fp.Potential("a*x^2", a=2) + 3 * fp.Moments(["x", "x^3"], "c*u1*u2", c=5) - fp.Potential("sin(t)*x")
    problem = fp.Problem(energy, (-1, 2), "1 + t", "reflect", drift="x")
    again = build(json.loads(json.dumps(describe(problem))))
    assert (repr(again.at(1)), again.diffusion_at(2), again.drift[0](4.0)) == (repr(problem.at(1)), 3, 4)
    assert again.energy.terms()[1][1].outer(2.0, 3.0) == 30
    with pytest.raises(fp.InputError, match="Python code"):
        build(describe(fp.Problem(fp.Potential(np.cosh))))


def test_a_flow_from_data_is_that_of_the_closed_form(tmp_path):
    """The spline of a parabola is that parabola, so the flow is Ornstein-Uhlenbeck's."""
    (tmp_path / "data.csv").write_text("V,x\n2,2\n0.5,-1\n0,0\n0.5,1\n4.5,3")
    text = 'times = 1\nproblem.potential = {csv = "data.csv"}\n'
    job = parse_job(text + 'initial.samples = {csv = "data.csv", columns = "x"}', tmp_path / "job.toml")
    found = fp.solve(job.problem, job.initial, job.times, 1e-4).expect("x^2")
    start = 3 + 2.5 * 5**-0.4  # the points' mean square, and Scott's bandwidth squared
    assert abs(found.value - (1 + (start - 1) * np.exp(-2))) <= found.error < 1e-3


def test_a_table_goes_on_as_a_parabola_or_a_line():
    x, at = np.array([-1, 0, 0.5, 1, 2]), np.array([-3, 0.7, 4])
    V = fp.Potential(fp.Tabulated(x, x**3)).function
    np.testing.assert_allclose(V(at), [-1 - 3 * 2, 0.7**3, 8 + 12 * 2 + 6 * 4])
    np.testing.assert_allclose(V.gradient(at)[0], [3, 3 * 0.49, 12 + 12 * 2])


def test_the_labels_of_a_network_are_the_last_column(tmp_path):
    (tmp_path / "data.csv").write_text("z1,z2,y\n1,2,3\n4,5,6")
    network = build({"network": {"csv": "data.csv"}}, tmp_path).energy
    assert (network.inputs.tolist(), network.labels.tolist()) == ([[1, 2], [4, 5]], [3, 6])


@pytest.mark.parametrize("target", fuzz.TARGETS)
def test_damaged_input_is_read_or_refused(target, tmp_path):
    found = {outcome: texts for texts, outcome in itertools.islice(fuzz.outcomes(target, 0, tmp_path), 200)}
    assert found.keys() == {"accepted", "refused"}


PAST_THE_LIMITS = """
import resource, time
from pathlib import Path
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
import fpsolve as fp

def file(text, read=fp.read_job):
    Path("input.txt").write_text(text)
    read("input.txt")

well, start = fp.Problem(fp.Potential("x^2/2"), (-9, 9)), fp.Gaussian(0, 1)
for message, attempt in [
    ("shorten it to 2000", lambda: fp.Potential("x+" * 10**7 + "x")),
    ("20 levels", lambda: fp.Potential("(" * 900 + "x" + ")" * 900)),
    ("20 levels", lambda: fp.Potential("√" * 1900 + "x")),
    ("power above 1000", lambda: fp.Potential("9^9^9^9")),
    ("power above 1000", lambda: fp.Potential("x¹⁰⁰¹")),
    ("20,000,000 cells", lambda: fp.solve(well, start, [1], cells=20_000_001)),
    ("too large for memory", lambda: fp.sample(well, start, [1], 200_000_001, 0.1, replicas=1)),
    ("10,000 rows", lambda: fp.Samples(range(10_001))),
    ("100 kB", lambda: file("#" * 100_001)),
    ("dots", lambda: file("a." * 49_000 + "a = 1")),
    ("nested too deeply", lambda: file("a = " + "[" * 90_000)),
    ("2 to 10,000", lambda: file("times = {stop = 1, count = 10001}\\nproblem.potential = 'x'\\ninitial.dirac = 0")),
    ("up to 1000", lambda: file("times = 1\\nproblem = {potential = 'r', dimension = 1001}\\ninitial.dirac = 0")),
    ("10,000 kB", lambda: file("1" * 10_000_001, fp.read_csv)),
    ("2,000,000 cells", lambda: file("1,2,3,4\\n" * 500_001, fp.read_csv)),
    ("2,000 columns", lambda: file("1," * 4_000_000, fp.read_csv)),
]:
    began = time.process_time()  # of the processor, so that a busy machine cannot fail it
    try:
        attempt()
    except fp.InputError as error:
        assert message in str(error) and time.process_time() - began < 3, (message, error)
        print(message, round(time.process_time() - began, 2))
    else:
        raise AssertionError(message)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_input_past_a_limit_is_refused_at_once_in_little_memory(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # each thread reserves address space
    subprocess.run([sys.executable, "-c", PAST_THE_LIMITS], cwd=tmp_path, check=True)
