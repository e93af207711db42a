"""Files on a full disk or one without locks, and names that netCDF does not allow."""

import errno
import io
import re
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, redirect_stdout

import h5py
import numpy as np
import pytest

import fpsolve as fp
from fpsolve.cli import main
from fpsolve.files.report import write_report
from fpsolve.sweeps.store import OUTPUTS

resource = pytest.importorskip("resource")
NAMES = ["<x>", "a/b", "a_b", " x", "x ", "x", "E[x]", "", "value", "-x", "+x", "x\n", "\0", "\udcff", ".", "$\\no$"]
NAMES += ["e\u0301", "\u00e9", "σ" * 200, "σ" * 201, "var_<x>_error"]
VALID = re.compile(r"[A-Za-z0-9_\x80-\U0010ffff][^/\x00-\x1f\x7f]*(?<! )")  # the grammar in netCDF's user guide


@contextmanager
def room_for(size):
    """Let no file grow beyond a size, as `ulimit -f` does."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.fixture(scope="module")
def threads():
    with ThreadPoolExecutor(1) as pool:
        yield pool


@pytest.fixture(scope="module")
def result(threads):
    return fp.sweep(lambda a: a / 7, {"a": range(300)}, executor=threads)


@pytest.mark.parametrize(
    "write", [lambda r, path: r.save(path), lambda r, path: r.to_csv(path), lambda r, path: write_report(path, "", {})]
)
def test_a_full_disk_leaves_the_earlier_file_and_the_result(tmp_path, result, write):
    (path := tmp_path / "result").write_text("earlier")
    with pytest.raises(fp.InputError, match="cannot write .*result: File too large; free some space"), room_for(500):
        write(result, path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "earlier"
    result.save(path)
    assert fp.load(path)["value"].value[7] == 1


@pytest.mark.parametrize("room", [10, 4096])
def test_a_sweep_on_a_full_disk_resumes(tmp_path, threads, room):
    with pytest.raises(fp.InputError, match="free some space") as caught, room_for(room):
        fp.sweep(lambda a: a, {"a": [1, 2]}, tmp_path, executor=threads)
    assert ".part" not in str(caught.value)
    assert sorted(path.name for path in tmp_path.rglob("*.*")) == ["0.json", "1.json"] * (room > 10)
    assert room == 10 or caught.value.result["value"].value.tolist() == [1, 2]
    fp.sweep(lambda a: a, {"a": [1, 2]}, tmp_path, executor=threads)
    assert all((tmp_path / name).exists() for name in OUTPUTS)


def test_a_run_on_a_full_disk_prints_its_numbers(tmp_path, capsys):
    file, out = tmp_path / "ou.toml", tmp_path / "out"
    file.write_text('times = [1]\nrtol = 1e-2\n[problem]\npotential = "x^2/2"\n[initial]\ngibbs = "(x - 1)^2/2"')
    with room_for(4096):
        status = main(["run", str(file), "--no-checks", "--out", str(out)])
    printed = capsys.readouterr()
    assert status == 1 and "Means" in printed.out and not list(out.iterdir())
    assert re.fullmatch(r"fpsolve: cannot write to '.*out': File too large; free some space.*\n", printed.err)


def test_output_to_a_full_disk_is_one_error(capsys):
    class Full(io.StringIO):
        def flush(self):
            raise OSError(errno.ENOSPC, "No space left on device")

    with redirect_stdout(Full()):
        assert main(["examples"]) == 1
    assert "cannot write the output: No space" in capsys.readouterr().err


def test_hdf5_never_opens_a_file_itself_and_so_needs_no_lock(tmp_path, monkeypatch, result):
    drivers, opened = set(), h5py.File.__init__

    def recorded(self, *arguments, **options):
        opened(self, *arguments, **options)
        drivers.add(self.driver)

    monkeypatch.setattr(h5py.File, "__init__", recorded)
    result.save(tmp_path / "result.nc")
    fp.load(tmp_path / "result.nc")
    assert drivers == {"fileobj"}


def test_damage_to_text_is_noticed_and_an_edit_is_not_damage(tmp_path, result):
    result.save(path := tmp_path / "result.nc")
    whole = path.read_bytes()
    path.write_bytes(whole.replace(b"bound", b"round"))
    with pytest.raises(fp.InputError, match="damaged"):
        fp.load(path)
    path.write_bytes(whole)
    with h5py.File(path, "r+") as file:
        file["a"][0] = -1  # it leaves the length as it was
    assert fp.load(path).constants["a"][0] == -1


def test_any_name_is_saved_validly_and_comes_back(tmp_path, threads):
    def function(**constants):
        return {name: fp.Estimate([k, constants["<a/b>"]], 0.5) for k, name in enumerate(NAMES)}

    fp.sweep(function, {"<a/b>": [1, 2], "=D ": [3]}, executor=threads).save(tmp_path / "sweep.nc")
    with h5py.File(tmp_path / "sweep.nc") as file:
        assert len(file) == 3 + 4 * len(NAMES) and {"a_b", "x", "E[x]", "\u00e9"} <= set(file)
        for name in file:
            assert VALID.fullmatch(name) and unicodedata.is_normalized("NFC", name) and len(name.encode()) <= 256
    again = fp.load(tmp_path / "sweep.nc")
    assert again.quantities == NAMES and list(again.constants) == ["<a/b>", "=D "]
    for k, name in enumerate(NAMES):
        np.testing.assert_array_equal(again[name].value[:, 0], [[k, 1], [k, 2]])
    again.to_csv(tmp_path / "sweep.csv")
    assert (tmp_path / "sweep.csv").read_text("utf-8-sig").startswith("'<a/b>,'=D ,quantity")


def test_quantities_whose_names_coincide_are_all_kept(threads):
    def function(a):
        return {"m": {"x": 1}, "m_x": 2, 3: 3, "3": 4, "z": 5 + 6j, "z_imag": 7}

    result = fp.sweep(function, {"a": 0}, executor=threads)
    assert [result[name].value.item() for name in result.quantities] == [1, 2, 3, 4, 5, 6, 7]


def test_populations_count_from_zero(tmp_path, threads):
    (file := tmp_path / "two.toml").write_text(
        'times = [0]\nrtol = 1e-2\ninitial = [{gibbs = "(x - a)^2"}, {gibbs = "(x + a)^2"}]\n[constants]\na = 1\n'
        '[problem]\npopulations = [{potential = "x^2/2"}, {potential = "x^2/2"}]'
    )
    result = fp.sweep(file, {"a": 1}, executor=threads)
    assert [result[f"population{k}_mean_x"].value.item() for k in (0, 1)] == pytest.approx([1, -1], abs=1e-2)
    assert fp.sweep(lambda a: [{"x": 1}, {"x": 2}], {"a": 1}, executor=threads).quantities == ["0_x", "1_x"]
