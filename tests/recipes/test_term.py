"""The term of the recipe works wherever a built-in one does.

With V = x²/2 and the weight k on Alignment("x"), a Gaussian of variance 1 keeps it, and its mean decays at 1 − k.
"""

import sys

import numpy as np
import pytest

import fpsolve as fp
from fpsolve.discrete.energy import DiscreteEnergy
from fpsolve.discrete.regularity import Regularity
from fpsolve.inputs.builder import build
from fpsolve.kernels.field import Matrices
from fpsolve.particles.forces import Forces
from fpsolve.space.grid import Grid
from fpsolve.terms.tables import KINDS
from tests.bars import assert_holds, assert_sampled
from tests.recipes.term import Alignment

K, TIMES = 0.4, np.array([0.5, 1.0])
MEANS = np.exp((K - 1) * TIMES)
ENERGY, START = fp.Potential("x^2/2") + K * Alignment("x"), fp.Gaussian(1, 1)


@pytest.fixture(scope="module")
def flow():
    return fp.solve(fp.Problem(ENERGY), START, TIMES)


def test_on_the_grid(flow):
    assert_holds(flow.log_norm(2), MEANS**2 / 2, rtol=1e-6)
    assert_holds(flow.free_energy_gap(), (1 - K) * MEANS**2 / 2, rtol=1e-5)


def test_its_field_is_compiled():
    problem, box = fp.Problem(ENERGY), np.array([[-1.0, 1.0]])
    energy = DiscreteEnergy(Regularity(problem, problem.domain(), box), Grid(box, (4,), (0.0,)))
    assert isinstance(energy.field, Matrices)
    assert energy(np.array([0, 0, 0, 1.0])) == pytest.approx(-K * 0.75 * np.array([-0.75, -0.25, 0.25, 0.75]))


def test_by_particles():
    sample = fp.sample(fp.Problem(ENERGY), START, TIMES, particles=500, dt=0.01)
    assert_sampled(sample.expect("x"), (1 - (1 - K) * 0.01) ** (TIMES / 0.01))  # the mean of Euler's steps


def test_its_force_is_compiled():
    forces, x = Forces(ENERGY, (0.0,), fused=True), np.array([[0.0, 1.0, 5.0]])
    assert not forces.others
    assert forces(x) == pytest.approx(K * 2 - x)


def test_in_a_problem_file(tmp_path):
    (path := tmp_path / "alignment.toml").write_text(
        f'times = [0.5, 1]\n[constants]\nk = {K}\n[problem]\npotential = "x^2/2"\n'
        'alignment = { formula = "x", weight = "k" }\n[initial]\ngaussian = { mean = 1, variance = 1 }\n'
    )
    job = fp.read_job(path)
    assert_holds(fp.solve(job.problem, job.initial, job.times).expect("x"), MEANS, rtol=1e-5)


def test_after_load_it_is_solved_again(flow, tmp_path):
    flow.save(tmp_path / "flow.nc")
    assert_holds(fp.load(tmp_path / "flow.nc").expect("x^3"), MEANS**3 + 3 * MEANS, rtol=1e-5)


def test_without_the_class_a_file_gives_what_it_holds(flow, tmp_path, monkeypatch):
    flow.log_norm(2)
    flow.save(tmp_path / "flow.nc")
    monkeypatch.delitem(KINDS, "alignment")
    loaded = fp.load(tmp_path / "flow.nc")
    assert_holds(loaded.log_norm(2), MEANS**2 / 2, rtol=1e-6)
    missing = loaded.expect("x^5")
    assert np.isnan(missing.value).all()
    assert "alignment" in str(missing.reason)


def test_a_key_is_never_imported():
    with pytest.raises(fp.InputError, match="unknown key 'this'"):
        build({"this": "x"})
    assert "this" not in sys.modules


def test_among_populations():
    first, _ = fp.solve(fp.Populations([ENERGY, fp.Potential("x^2/2")]), START, TIMES, rtol=1e-4)
    assert_holds(first.expect("x"), MEANS, rtol=1e-3)


@pytest.mark.parametrize("key", ["alignment", "potential", "box", "gaussian"])
def test_a_key_has_one_meaning(key):
    with pytest.raises(fp.InputError, match="already has a meaning"):
        type("Other", (fp.Energy,), {"problem_file_key": key})


def test_a_subclass_with_another_potential_gets_none_of_its_shortcuts():
    class Doubled(Alignment):
        def potential(self, m, *x):
            return 2 * super().potential(m, *x)

    energy = fp.Potential("x^2/2") + K / 2 * Doubled("x")
    assert_holds(fp.solve(fp.Problem(energy), START, TIMES, rtol=1e-4).expect("x"), MEANS, rtol=1e-3)
    x = np.array([[0.0, 1.0, 5.0]])
    assert Forces(energy, (0.0,), fused=True)(x) == pytest.approx(K * 2 - x)
