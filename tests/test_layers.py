"""Imports point down the layers only."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import fpsolve

ROOT = Path(__file__).parent.parent
# Lowest first. Parts on one level do not import each other; "" is the package's own __init__.
LAYERS = [
    ["errors"],
    ["arrays"],
    ["runtime"],
    ["kernels"],
    ["formula"],
    ["space"],
    ["terms"],
    ["model"],
    ["measures"],
    ["output"],
    ["tails"],
    ["discrete"],
    ["schemes"],
    ["steady"],
    ["solvers"],
    ["accuracy"],
    ["quantities"],
    ["pde", "particles"],
    ["theory"],
    ["inputs"],
    ["sweeps"],
    ["files"],
    [""],
    ["cli"],
    ["__main__"],
]
LEVEL = {part: level for level, parts in enumerate(LAYERS) for part in parts}


def wrong_imports(path, source):
    """Return the modules that the file `path` imports but must not, late imports included."""
    own = path.with_suffix("").parts[1].replace("__init__", "")
    assert own in LEVEL, f"give {path} a place in LAYERS"
    modules = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), ".".join(path.parts[:-1]))
            modules += [f"{base}.{alias.name}" for alias in node.names]

    def allowed(module):
        top, part, *_ = [*module.split("."), ""]
        if top != "fpsolve":
            return top not in ("tests", "validation")
        return part == own or LEVEL.get(part, LEVEL[""]) < LEVEL[own]

    return [module for module in modules if not allowed(module)]


def test_imports_point_down():
    files = sorted((ROOT / "fpsolve").rglob("*.py"))
    assert files
    found = {str(file): wrong_imports(file.relative_to(ROOT), file.read_text("utf-8")) for file in files}
    assert not {file: modules for file, modules in found.items() if modules}


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("fpsolve/pde/a.py", "from fpsolve.particles.b import c"),
        ("fpsolve/particles/a.py", "from .. import pde"),
        ("fpsolve/model/a.py", "def f():\n    import fpsolve.output.figures"),
        ("fpsolve/output/a.py", "from fpsolve import solve"),
        ("fpsolve/errors.py", "from .arrays import Array"),
        ("fpsolve/cli.py", "import validation.peers"),
    ],
)
def test_a_wrong_import_is_seen(path, source):
    assert wrong_imports(Path(path), source)


def loaded_by(code):
    """Return the modules of a fresh process after it has run the code."""
    script = f"import sys\n{code}\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).splitlines()[-1].split())


def test_heavy_libraries_are_imported_late():
    loaded = loaded_by("from fpsolve import *; import fpsolve.output.figures")
    assert not {"matplotlib", "scipy.stats", "scipy.fft"} & loaded


def test_the_command_lists_examples_without_numerical_libraries():
    assert "numpy" not in loaded_by("from fpsolve.cli import main; main(['examples'])")


def test_a_plain_flow_imports_little_and_can_still_be_saved(tmp_path):
    unneeded = {"fpsolve.theory", "fpsolve.particles", "fpsolve.files", "fpsolve.pde.driven", "fpsolve.solvers.kinetic"}
    unneeded |= {"sympy", "mpmath"}
    loaded_by(
        "import fpsolve as fp\n"
        "flow = fp.solve(fp.Problem(fp.Potential('x^2/2')), fp.Gibbs('(x - 1)^2'), [1], rtol=1e-3)\n"
        f"assert not (early := {unneeded} & set(sys.modules)), early\n"
        f"flow.save({str(tmp_path / 'flow.nc')!r})"
    )
    assert fpsolve.load(tmp_path / "flow.nc").times == [1]


def test_the_lazy_names_are_those_that_type_checkers_see():
    tree = ast.parse((ROOT / "fpsolve/__init__.py").read_text("utf-8"))
    typed = next(node for node in tree.body if isinstance(node, ast.If)).body
    homes = {alias.asname: node.module for node in typed for alias in node.names}
    assert homes == {name: getattr(fpsolve, name).__module__ for name in fpsolve.__all__}
    assert set(homes) <= set(dir(fpsolve))
    assert not hasattr(fpsolve, "sovle")
