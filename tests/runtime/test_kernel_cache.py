"""A cache of machine code that is stale, damaged or cannot be written costs a compilation and nothing else."""

import importlib
import os
import sys

import numba
import pytest

from fpsolve.runtime.kernel_cache import stamp

HEAD = "from fpsolve.kernels.compiler import kernel\n"
SCALED = HEAD + "{}\n@kernel\ndef scaled(x):\n    return x * {}\n"


@pytest.fixture
def package(tmp_path, monkeypatch):
    """Return a function that writes modules of a package, and imports its kernel as a new process would."""
    folder = tmp_path / "tiny"
    folder.mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))

    def forget():
        for name in [name for name in sys.modules if name.split(".")[0] == "tiny"]:
            del sys.modules[name]
        stamp.cache_clear()
        importlib.invalidate_caches()

    def fresh(**sources):
        for name, source in sources.items():
            (folder / f"{name}.py").write_text(source)
        forget()
        return importlib.import_module("tiny.main").scaled

    (folder / "__init__.py").touch()
    (folder / "main.py").write_text(SCALED.format("", 3))
    yield fresh
    forget()


def outcome(kernel, x=2.0):
    """Return the value, and whether the code came from the cache."""
    return kernel(x), bool(kernel.stats.cache_hits)


DAMAGE = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "garbage": lambda data: b"not a pickle" * 50,
    "another pickle": lambda data: b"K\x01.",
    "a block of zeros": lambda data: data[:200] + bytes(len(data[200:712])) + data[712:],
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_file_is_replaced(package, tmp_path, suffix, damage):
    assert outcome(package()) == (6, False)
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    assert outcome(package()) == (6, False)
    assert outcome(package()) == (6, True)


def test_code_for_other_types_is_not_loaded(package, tmp_path):
    kernel = package()
    assert (kernel(2), kernel(0.5)) == (6, 1.5)
    for_integers, for_floats = sorted(tmp_path.rglob("*.nbc"))
    for_floats.write_bytes(for_integers.read_bytes())
    assert outcome(package(), 0.5) == (1.5, False)


@pytest.mark.parametrize("room", [0, 2048])
def test_a_full_disk(package, tmp_path, room):
    resource = pytest.importorskip("resource")
    kernel, limits = package(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        found = outcome(kernel)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert found == (6, False)
    assert not [*tmp_path.rglob("*.nbc"), *tmp_path.rglob("*.tmp.*")]
    assert [outcome(package()) for _ in range(2)] == [(6, False), (6, True)]


def test_a_folder_that_is_lost_after_the_import(package, tmp_path):
    kernel = package()
    os.rename(tmp_path / "cache", tmp_path / "moved")
    (tmp_path / "cache").touch()
    assert outcome(kernel) == (6, False)


@pytest.mark.parametrize(
    ("other", "line", "factor"),
    [
        ("FACTOR = {}", "from tiny.other import FACTOR", "FACTOR"),
        ("FACTORS = (1, {})", "from .other import FACTORS", "FACTORS[1]"),
        ("import numpy\nTABLE = numpy.ones(2000)\nTABLE[1000] = {}", "from tiny.other import TABLE", "TABLE[1000]"),
        ("FACTOR = {}", "from tiny import other", "other.FACTOR"),
        (HEAD + "@kernel\ndef factor():\n    return {}", "from tiny.other import factor", "factor()"),
    ],
)
def test_a_change_in_what_a_kernel_imports(package, other, line, factor):
    assert outcome(package(main=SCALED.format(line, factor), other=other.format(3))) == (6, False)
    assert outcome(package()) == (6, True)
    assert outcome(package(other=other.format(4))) == (8, False)


def test_other_changes_cost_nothing(package):
    package(main=SCALED.format("from tiny.other import FACTOR", "FACTOR"), other="FACTOR = 3")(2.0)
    assert outcome(package(other="FACTOR = 3\nUNUSED = 4")) == (6, True)
