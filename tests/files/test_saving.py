"""Results survive `save` and `load`, and bad files get clear errors."""

import dataclasses
import inspect
import json
import multiprocessing
import os
import signal
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr

import fpsolve as fp
from fpsolve.files.layouts import LAYOUTS
from fpsolve.space.grid import Grid
from fpsolve.theory.cross_validation import CrossValidations
from fpsolve.theory.report import Check
from tests.bars import assert_holds
from tests.recipes.measure import Hellinger

FIXTURES = Path(__file__).parents[1] / "fixtures"
V, START, TIMES = fp.Potential("x^2/2"), fp.Gaussian(1, 1), [0, 0.5, 1]
OU, WELLS = fp.Problem(V), fp.Problem(fp.Potential("x^4/4 - x^2/2") + fp.Interaction("x^2/2"), diffusion=0.3)
GAME = fp.Populations([V + fp.CrossMoment("x/2", "x", of=1), V - fp.CrossMoment("x/2", "x", of=0)])
CIRCLE = {"box": (0, 2 * np.pi), "boundary": "periodic"}


def particles(start=START):
    return fp.sample(OU, start, TIMES, particles=8, dt=0.1, replicas=4)


def cross_validation():
    return fp.cross_validate(OU, START, [0.1], sample=fp.sample(OU, START, [0.1], particles=8, dt=0.05, replicas=4))


MAKERS = {
    "flow": lambda: fp.solve(OU, START, TIMES),
    "equilibrium": lambda: fp.equilibrium(OU),
    "sample": particles,
    "coupling": lambda: fp.couple(WELLS, START, [0.1], [4, 8], dt=0.025, replicas=3),
    "distance": lambda: fp.distance(particles(), particles(fp.Gaussian(3, 1))),
    "continuation": lambda: fp.continuation(lambda k: fp.Problem(-k * fp.Interaction("cos(x)"), **CIRCLE), (1.8, 2.2)),
    "joint_flow": lambda: fp.solve_joint(OU, START, [0.1], 2, rtol=1e-2),
    "cross_validation": cross_validation,
    "cross_validations": lambda: CrossValidations([made("cross_validation")] * 2),
    "report": lambda: fp.verify(OU, START),
    "check": lambda: made("report").checks[0],
    "falsification": lambda: fp.falsify(lambda a: fp.check(a * a, "<=", a), {"a": (0, 2)}),
    "snapshot": lambda: made("flow").at(0.5),
    "constants": lambda: fp.constants(WELLS),
    "monotonicity": lambda: fp.monotonicity(GAME),
    "sweep": lambda: fp.sweep(lambda a: 1 / a, {"a": [0, 1, 2]}, executor=ThreadPoolExecutor(1)),
}


@cache
def made(kind):
    return MAKERS[kind]()


def contents(result):
    """Return all that a result holds, as nested lists and arrays."""
    if isinstance(result, fp.Estimate):
        return [result.value, result.error, result.reasons.tolist(), result.statistical]
    if isinstance(result, fp.Sweep):
        return contents([result.constants, result.failures, *(result[name] for name in result.quantities)])
    if isinstance(result, Grid):
        return [result.box, result.shape, result.periods]
    if isinstance(result, fp.Flow):
        names = ("times", "p", "grid", "density", "density_error", "mass", "mass_defect")
        return contents([result.norm(result.p), *(getattr(result, name) for name in names)])
    if isinstance(result, Check):
        return contents([result.as_dict(), result.name, result.claims, result.obstacle, result.applicable])
    if isinstance(result, fp.Equilibrium | fp.Snapshot):
        return contents([result.grid, result.density, result.density_error])
    if isinstance(result, xr.Dataset):
        return {name: variable.values for name, variable in result.variables.items()}
    if hasattr(result, "mass"):  # a point of a branch
        return contents([result.grid, result.mass])
    if dataclasses.is_dataclass(result):
        return contents([getattr(result, field.name) for field in dataclasses.fields(result)])
    if isinstance(result, Mapping):
        return contents(list(result.items()))
    return [contents(one) for one in result] if isinstance(result, list | tuple) else result


def assert_same(a, b):
    np.testing.assert_equal(contents(a), contents(b))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "résultat.nc"


@pytest.fixture
def reloaded(path):
    def reload(result):
        result.save(path)
        return fp.load(path)

    return reload


@pytest.mark.parametrize("kind", LAYOUTS)
def test_each_result_survives_exactly(kind, reloaded):
    result = made(kind)
    loaded = reloaded(result)
    assert isinstance(loaded, type(result)) and repr(loaded) == repr(result)
    assert_same(loaded, result)
    xr.testing.assert_identical(loaded.to_xarray(), result.to_xarray())


def test_xarray_finds_the_numbers_and_how_they_were_made(path):
    flow = fp.solve(OU, START, TIMES, rtol=1e-5, p=[3, 2])
    flow.norm(0.5)
    flow.save(path)
    data = xr.load_dataset(path)
    assert data.p.values.tolist() == [0.5, 2, 3]
    assert abs(data.log_norm - (data.p - 1) * np.exp(-2 * data.time) / 2).max() < 1e-4
    assert abs(data.density - np.exp(-((data.x - np.exp(-data.time)) ** 2) / 2) / np.sqrt(2 * np.pi)).max() < 1e-4
    assert data.fpsolve_format == 1 and "x^2/2" in data.problem and json.loads(data.settings)["rtol"] == 1e-5


@pytest.mark.parametrize(
    "make",
    [
        lambda: fp.solve(WELLS, fp.Gaussian(-1, 0.05), TIMES, rtol=1e-3),
        lambda: fp.solve(OU, START, TIMES, rtol=1e-3, cells=40, method="euler", dt=0.1),
        lambda: fp.solve(GAME, [START, fp.Gaussian(-1, 0.5)], [0.2], rtol=1e-2)[1],
        lambda: fp.solve(fp.Problem(fp.Potential("(x - t)^2/2")), fp.Dirac(0), [0, 0.2], rtol=1e-2),
        lambda: fp.solve(fp.KineticProblem(V, friction=1), fp.Gaussian([1, 0], np.eye(2)), [0.1], rtol=1e-2),
        lambda: made("joint_flow").mean_field,
    ],
)
def test_a_loaded_flow_solves_again_to_the_same_bits(make, reloaded):
    flow = make()
    loaded = reloaded(flow)
    assert repr(loaded.initial) == repr(flow.initial)
    assert_same(loaded.log_norm([1.5, 2, 0.5]), flow.log_norm([1.5, 2, 0.5]))
    assert_same(loaded.expect("x"), flow.expect("x"))
    assert np.isfinite(loaded.expect("x").value).all()
    assert_same(reloaded(loaded).log_norm(1.5), flow.log_norm(1.5))


def test_equilibria_come_back_as_the_same_states(reloaded):
    states = [*fp.equilibria(WELLS, rtol=1e-3), fp.solve(WELLS, fp.Gaussian(-1, 0.05), [1], rtol=1e-3).equilibrium]
    assert [state.stable for state in states] == [True, True, False, True]
    for state in states[1:]:
        loaded = reloaded(state)
        assert loaded.stable == state.stable
        assert_same(loaded.expect("x"), state.expect("x"))


def test_a_state_is_known_by_its_density_and_not_by_its_place(path):
    state = fp.equilibria(WELLS, rtol=1e-3)[0]
    state.to_xarray().assign_attrs(part="[1]").to_netcdf(path, engine="h5netcdf")
    assert_same(fp.load(path).expect("x"), state.expect("x"))
    state.to_xarray().assign_attrs(problem=made("flow").to_xarray().problem).to_netcdf(path, engine="h5netcdf")
    assert "does not lead to the saved density" in fp.load(path).expect("x").reason


def test_with_an_untraced_callable_what_was_not_saved_is_nan_with_a_reason(reloaded):
    flow = fp.solve(fp.Problem(fp.Potential(lambda x: np.asarray(x, float) ** 2 / 2)), START, TIMES, rtol=1e-3)
    flow.norm(3)
    loaded = reloaded(reloaded(flow))
    assert_same(loaded, flow)
    assert_same(loaded.norm([3, 4, 2])[:, ::2], flow.norm([3, 2]))
    unknown = [loaded.norm(4), loaded.entropy(), loaded.expect(["x"])[:, 0], loaded.equilibrium.spectrum(3)]
    for estimate in unknown:
        assert estimate.shape == (3,) and np.isnan(estimate.value).all() and "needs a new solve" in estimate.reason
    assert "<table" in loaded._repr_html_()


def test_every_method_of_a_result_answers_without_a_new_solve(reloaded):
    flow = fp.solve(fp.Problem(fp.Potential(lambda x: np.asarray(x, float) ** 2 / 2)), START, TIMES, rtol=1e-3)
    given = {"p": [3, 4], "q0": 2, "f": "x", "r": [1], "order": 1, "quantity": "log_norm", "k": 2, "kind": Hellinger}
    given |= {"points": [0.0, 1.0], "t0": 0, "times": [1]}
    for solved, loaded in [(flow, reloaded(flow)), (flow.equilibrium, reloaded(flow).equilibrium)]:
        for name, method in inspect.getmembers(type(solved)):
            notes = getattr(method, "__annotations__", {})
            if notes.get("return") == "Estimate" and not name.startswith("_"):
                arguments = ["(h - 1)^2"] if name == "phi_entropy" else [given[key] for key in notes if key != "return"]
                unknown = getattr(loaded, name)(*arguments)
                assert unknown.shape == getattr(solved, name)(*arguments).shape
                assert np.isnan(unknown.value).all() and "needs a new solve" in unknown.reason


def test_a_file_can_ask_for_no_other_call(path):
    for change in [{"made_by": "eval"}, {"part": '["__class__"]'}, {"settings": '{"code": 1}'}]:
        made("flow").to_xarray().assign_attrs(change).to_netcdf(path, engine="h5netcdf")
        assert "the file" in fp.load(path).entropy().reason


def test_files_of_format_1_open_whole():
    """These files are never written again. m_t is N(exp(−t), 1), so log‖h‖_p = (p − 1)exp(−2t)/2."""
    results = {file.stem: fp.load(file) for file in (FIXTURES / "format1").glob("*.nc")}
    assert set(results) == set(LAYOUTS) - {"cross_validations"}
    for kind, result in results.items():
        saved = xr.load_dataset(FIXTURES / "format1" / f"{kind}.nc")
        xr.testing.assert_equal(result.to_xarray()[list(saved.variables)], saved)
    for p in (2, 5):
        norms = results["flow"].log_norm(p)
        assert_holds(norms, (p - 1) * np.exp(-2 * np.array(TIMES)) / 2, 1e-3)
    assert results["equilibrium"].expect("x^2").value == pytest.approx(1, abs=1e-5)


def test_truncated_and_damaged_files_are_refused(path):
    made("flow").save(path)
    whole = path.read_bytes()
    place = whole.index(made("flow").mass.tobytes())
    for broken in [b"", whole[:5], whole[:900], whole[:-1], whole[:place] + b"\1\2" + whole[place + 2 :]]:
        path.write_bytes(broken)
        with pytest.raises(fp.FpsolveError, match="truncated or damaged"):
            fp.load(path)


def test_foreign_newer_and_missing_files_are_refused(path):
    with pytest.raises(fp.FpsolveError, match="cannot read"):
        fp.load(path)
    for write in [lambda: path.write_text("x,y\n"), lambda: xr.Dataset({"a": 1}).to_netcdf(path, engine="h5netcdf")]:
        write()
        with pytest.raises(fp.FpsolveError, match="not a result that fpsolve saved"):
            fp.load(path)
    made("flow").to_xarray().assign_attrs(fpsolve_format=2).to_netcdf(path, engine="h5netcdf")
    with pytest.raises(fp.FpsolveError, match="format 2.*upgrade"):
        fp.load(path)


def test_load_leaves_no_file_open(path):
    made("flow").save(path)
    before, loaded = h5py.h5f.get_obj_count(types=h5py.h5f.OBJ_FILE), fp.load(path)
    assert h5py.h5f.get_obj_count(types=h5py.h5f.OBJ_FILE) == before
    path.write_bytes(b"")
    assert_same(loaded, made("flow"))


def test_a_write_that_fails_leaves_nothing(tmp_path):
    for target in (tmp_path / "absent" / "a.nc", tmp_path):
        with pytest.raises(fp.FpsolveError, match="cannot write"):
            made("sample").save(target)
    assert not list(tmp_path.iterdir())


def _die_while_writing(result, path):
    write = h5py.Dataset.__setitem__

    def write_and_die(self, *arguments):
        write(self, *arguments)
        self.file.flush()
        os.kill(os.getpid(), signal.SIGKILL)

    h5py.Dataset.__setitem__ = write_and_die
    result.save(path)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_process_killed_while_writing_leaves_the_earlier_file_whole(path):
    made("flow").save(path)
    writer = multiprocessing.get_context("fork").Process(target=_die_while_writing, args=(made("sample"), path))
    writer.start()
    writer.join(60)
    assert writer.exitcode == -signal.SIGKILL
    assert_same(fp.load(path), made("flow"))
