"""The structure of the package: imports point down the layers, and modules keep to themselves."""

import ast
import re
import subprocess
import sys
from collections import Counter
from functools import cache
from graphlib import CycleError, TopologicalSorter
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
    ["optimal"],
    ["pde", "particles"],
    ["proofs", "learning"],
    ["theory"],
    ["inputs"],
    ["sweeps"],
    ["files"],
    [""],
    ["cli"],
    ["__main__"],
]
LEVEL = {part: level for level, parts in enumerate(LAYERS) for part in parts}
MOST_MODULES = 30  # in one folder
ANY_TERM = {"Energy"}  # to ask whether something is an energy at all tells no kind from another


def parsed(**sources):
    """Return the trees of a small package, by module."""
    return {f"fpsolve.{name}": ast.parse(source) for name, source in sources.items()}


@cache
def package():
    """Return the trees of fpsolve, by module. That of a folder is called __init__."""
    files = sorted((ROOT / "fpsolve").rglob("*.py"))
    return {".".join(file.relative_to(ROOT).with_suffix("").parts): ast.parse(file.read_bytes()) for file in files}


@cache
def every_node(tree):
    return list(ast.walk(tree))


@cache
def nodes(tree, *kinds):
    return [node for node in every_node(tree) if isinstance(node, kinds)]


def last_name(node):
    """Return c of a.b.c, of c[T] or of c."""
    return last_name(node.value) if isinstance(node, ast.Subscript) else getattr(node, "attr", getattr(node, "id", ""))


def imported(module, tree):
    """Return the full names that a module imports: at the top, late, for type checkers, or by a string."""
    folder, names = module.rpartition(".")[0], []
    for node in nodes(tree, ast.Import, ast.ImportFrom):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        else:
            base = resolve_name("." * node.level + (node.module or ""), folder)
            names += [f"{base}.{alias.name}" for alias in node.names]
    if {"import_module", "__import__"} & {last_name(call.func) for call in nodes(tree, ast.Call)}:
        # The string may come from a table, so every one that could name a module counts.
        texts = [node.value for node in nodes(tree, ast.Constant) if isinstance(node.value, str)]
        names += [resolve_name(text, folder) for text in texts if re.fullmatch(r"(fpsolve|\.+\w+)[\w.]*", text)]
    return names


def wrong_imports(module, tree):
    """Return what a module imports but must not."""
    own = module.split(".")[1].replace("__init__", "")
    assert own in LEVEL, f"give {module} a place in LAYERS"

    def allowed(module):
        top, part, *_ = [*module.split("."), ""]
        if top != "fpsolve":
            return top not in ("tests", "validation")
        return part == own or LEVEL.get(part, LEVEL[""]) < LEVEL[own]

    return [name for name in imported(module, tree) if not allowed(name)]


def test_imports_point_down():
    assert package()
    assert not {module: names for module, tree in package().items() if (names := wrong_imports(module, tree))}


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("fpsolve/pde/a.py", "from fpsolve.particles.b import c"),
        ("fpsolve/particles/a.py", "from .. import pde"),
        ("fpsolve/model/a.py", "def f():\n    import fpsolve.output.figures"),
        ("fpsolve/output/a.py", "from fpsolve import solve"),
        ("fpsolve/errors.py", "from .arrays import Array"),
        ("fpsolve/cli.py", "import validation.peers"),
        ("fpsolve/output/a.py", "FORMATS = ['fpsolve.files.saving']\nimport_module(FORMATS[0])"),
    ],
)
def test_a_wrong_import_is_seen(path, source):
    assert wrong_imports(path.removesuffix(".py").replace("/", "."), ast.parse(source))


def import_cycle(trees):
    """Return modules that import each other in a ring, if there are any."""

    def home(name):
        found = {name, f"{name}.__init__"} & trees.keys()
        return found or (home(name.rpartition(".")[0]) if name else set())

    needs = {module: set().union(*map(home, imported(module, tree))) - {module} for module, tree in trees.items()}
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        return error.args[1]
    return []


def test_no_imports_form_a_cycle():
    assert not import_cycle(package())


@pytest.mark.parametrize(
    "source",
    [
        "import fpsolve.a",
        "from . import a",
        "def f():\n    from fpsolve.a import g",
        "if TYPE_CHECKING:\n    from .a import A",
        "importlib.import_module('fpsolve.a')",
        "import_module('.a', __package__)",
        "NAME = 'fpsolve.a'\n__import__(NAME)",
    ],
)
def test_a_cycle_is_seen(source):
    assert import_cycle(parsed(a="from fpsolve.b import f", b="import fpsolve.c", c=source))
    assert not import_cycle(parsed(a="", b="import fpsolve.c", c=source))


def lineage(trees):
    """Return for the name of each class those of its ancestors, its own included, and its definitions."""
    classes = {}
    for tree in trees.values():
        for node in nodes(tree, ast.ClassDef):
            classes.setdefault(node.name, []).append(node)
    ancestors = {name: {name} for name in classes}
    for found in ancestors.values():
        while new := {last_name(b) for name in found for node in classes.get(name, ()) for b in node.bases} - found:
            found |= new
    return ancestors, classes


def private_definitions(tree):
    """Return the private names that are bound in a module or a class. Those like _repr_html_ are protocols."""
    names = {node.name for node in nodes(tree, ast.FunctionDef, ast.ClassDef)}
    for node in nodes(tree, ast.Name, ast.Attribute):
        if isinstance(node.ctx, ast.Store) and (isinstance(node, ast.Name) or last_name(node.value) in ("self", "cls")):
            names.add(last_name(node))
    return {name for name in names if name.startswith("_") and not name.endswith("_")}


def foreign_private_names(trees):
    """Return the uses of the package's private names by modules that neither define nor inherit them."""
    ancestors, classes = lineage(trees)
    private, found = set().union(*map(private_definitions, trees.values())), set()
    for module, tree in trees.items():
        names = imported(module, tree)
        found |= {f"{module}: {name}" for name in names if name.startswith("fpsolve") and re.search(r"\._[^_]", name)}
        kin = {name for node in nodes(tree, ast.ClassDef) for name in ancestors[node.name]}
        bases = [node for name in kin for node in classes.get(name, ()) if node not in nodes(tree, ast.ClassDef)]
        own = private_definitions(tree).union(*map(private_definitions, bases))
        modules = {name.rpartition(".")[2] for name in names if name in trees} - {"self"}
        for node in nodes(tree, ast.Attribute):
            of_module = isinstance(node.value, ast.Name) and node.value.id in modules
            if node.attr in private and (node.attr not in own or of_module):
                found.add(f"{module}: {ast.unparse(node)}")
        for call in nodes(tree, ast.Call):
            if last_name(call.func) in ("getattr", "hasattr", "setattr"):
                found |= {f"{module}: {name}" for name in {getattr(call.args[1], "value", "")} & (private - own)}
    return sorted(found)


def test_private_names_stay_in_their_modules():
    assert not foreign_private_names(package())


HOME = "_LIMIT = 1\nclass A:\n    def _solve(self):\n        self._path = 1\nclass B(A): ..."


@pytest.mark.parametrize(
    "source",
    [
        "from fpsolve.a import _LIMIT",
        "from .a import _LIMIT as LIMIT",
        "from fpsolve import a\n_LIMIT = a._LIMIT",
        "def f(flow): return flow._path",
        "def f(flow): flow._path = None",
        "def f(flow): return getattr(flow, '_path')",
        "class C:\n    def f(self): self.flow._solve()",
        "class C(B):\n    def f(self): return self.other._LIMIT",
    ],
)
def test_a_foreign_private_name_is_seen(source):
    assert foreign_private_names(parsed(a=HOME, b=source))


@pytest.mark.parametrize("source", ["class C(B):\n    def f(self, other): other._solve()", "row._replace(x=1)"])
def test_inherited_names_and_those_of_libraries_are_allowed(source):
    assert not foreign_private_names(parsed(a=HOME, b=source))


def types_told_apart(tree):
    """Yield the expressions for the classes that a module tells apart."""
    for call in nodes(tree, ast.Call):
        if last_name(call.func) in ("isinstance", "issubclass", "register") and call.args:
            yield call.args[0 if last_name(call.func) == "register" else 1]
    for node in nodes(tree, ast.Compare, ast.Match):
        if any(last_name(getattr(part, "func", part)) in ("type", "__class__") for part in ast.walk(node)):
            yield from [node] if isinstance(node, ast.Compare) else [case.pattern for case in node.cases]
    yield from (pattern.cls for pattern in nodes(tree, ast.MatchClass))
    for node in nodes(tree, ast.FunctionDef):
        if "register" in map(last_name, node.decorator_list):
            yield from (argument.annotation for argument in node.args.args if argument.annotation)


def foreign_type_tests(trees):
    """Return the tests for a kind of term outside the module that defines it."""
    terms = {name for name, ancestors in lineage(trees)[0].items() if "Energy" in ancestors} - ANY_TERM
    found = set()
    for module, tree in trees.items():
        foreign = {name: name for name in terms - {node.name for node in nodes(tree, ast.ClassDef)}}
        foreign |= {alias.asname: alias.name for alias in nodes(tree, ast.alias) if alias.name in foreign}
        for node in nodes(tree, ast.Assign):  # such as kinds = Potential | Interaction
            called = {part for call in nodes(node.value, ast.Call) for part in ast.walk(call)}
            if kinds := {last_name(part) for part in set(ast.walk(node.value)) - called} & terms & foreign.keys():
                foreign[last_name(node.targets[0])] = min(kinds)
        for node in types_told_apart(tree):
            names = set(filter(None, map(last_name, ast.walk(node))))
            found |= {f"{module}:{node.lineno}: {foreign[name]}" for name in names & foreign.keys()}
    return sorted(found)


def test_only_its_own_module_tests_the_type_of_a_term():
    assert not foreign_type_tests(package())


@pytest.mark.parametrize(
    "source",
    [
        "isinstance(term, Potential)",
        "isinstance(term, (int, a.Well))",
        "issubclass(kind, int | Well)",
        "KINDS = Potential | Well\nisinstance(term, KINDS)",
        "from fpsolve.a import Well as W\nisinstance(term, W)",
        "type(term) is Potential",
        "term.__class__ in (Potential, int)",
        "match term:\n    case Potential(): ...",
        "match type(term):\n    case a.Potential: ...",
        "@force.register(Potential)\ndef _(term): ...",
        "@force.register\ndef _(term: Potential): ...",
    ],
)
def test_a_foreign_test_of_a_type_is_seen(source):
    home = "class Energy: ...\nclass Potential(Energy): ...\nclass Well(Potential): ...\n"
    assert foreign_type_tests(parsed(a=home, b=source))
    assert not foreign_type_tests(parsed(a=home + source, b="isinstance(term, Energy)"))


def crowded_folders(modules):
    counts = Counter(module.rpartition(".")[0] for module in modules if not module.endswith("__init__"))
    return [folder for folder, count in counts.items() if count > MOST_MODULES]


def test_no_folder_is_crowded():
    assert not crowded_folders(package())


def test_a_crowded_folder_is_seen():
    modules = [f"fpsolve.pde.m{k}" for k in range(MOST_MODULES + 1)]
    assert crowded_folders(modules) == ["fpsolve.pde"]
    assert not crowded_folders([*modules[1:], "fpsolve.pde.__init__"])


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
    unneeded = {"fpsolve.theory", "fpsolve.particles", "fpsolve.files", "fpsolve.solvers.kinetic"}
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
