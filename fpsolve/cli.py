"""The command `fpsolve`. The solvers are imported only by the commands that solve, so the others answer at once."""

import argparse
import atexit
import gc
import json
import sys
import tomllib
from collections.abc import Sequence
from pathlib import Path

from fpsolve.errors import FpsolveError, InputError, collected_warnings
from fpsolve.inputs.examples import EXAMPLES
from fpsolve.runtime.atomic import WriteError
from fpsolve.runtime.console import show
from fpsolve.sweeps.command import add_sweep


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    if arguments is None:  # the process is ours, and need not keep searching the libraries' objects for garbage
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
    try:
        options = _parser().parse_args(arguments)
        options.command(options)
    except FpsolveError as error:
        print("fpsolve:", *str(error).split(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("fpsolve", description="Solve the mean-field Fokker-Planck equation.")
    commands = parser.add_subparsers(required=True)
    summary = "solve a problem, check it against particles and the theorems, and save it with figures and a report"
    run = commands.add_parser("run", help=summary, description=summary)
    run.add_argument("file", nargs="?", default="well1d", metavar="FILE", help="a problem file, or an example (well1d)")
    run.add_argument("--out", type=Path, metavar="DIR", help="folder for the results (fpsolve-out/NAME)")
    run.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="change a constant")
    run.add_argument("--no-checks", action="store_true", help="leave out the particles and the theorems")
    run.add_argument("--force", action="store_true", help="replace a different earlier result")
    run.add_argument("--json", action="store_true", help="print the results as JSON")
    run.set_defaults(command=_run)
    summary = "list the built-in examples, or print one to start from"
    examples = commands.add_parser("examples", help=summary, description=summary)
    examples.add_argument("name", nargs="?", metavar="NAME")
    examples.set_defaults(command=_examples)
    add_sweep(commands)
    return parser


def _run(options: argparse.Namespace) -> None:
    from fpsolve.files.study import Study
    from fpsolve.formula.parser import constant_value
    from fpsolve.inputs.description import describe
    from fpsolve.inputs.job import read_job
    from fpsolve.measures.table import aligned
    from fpsolve.output.folder import Folder
    from fpsolve.runtime.version import version

    settings = (setting.partition("=") for setting in options.set)
    job = read_job(options.file, {k.strip(): constant_value(value, {}, f"--set {k}=") for k, _, value in settings})
    stated = job._replace(problem=describe(job.problem), initial=describe(job.initial), title="", text="")
    out = options.out or Path("fpsolve-out", Path(options.file).stem)
    folder = Folder(out, [stated, version()], options.force)
    with collected_warnings() as warnings:
        study = Study(job, checks=not options.no_checks)
    study.warnings = warnings

    def report(files: list[str]) -> None:
        if options.json:
            show(json.dumps(study.record() | {"files": files}, indent=2, allow_nan=False))
        else:
            show(f"{study}\n\nFiles\n" + aligned([(file,) for file in files or ["none"]]))

    try:
        files = folder.fill(study.write)
    except WriteError:
        report([])  # a full disk must not cost the user the numbers
        raise
    report([str(file) for file in files])


def _examples(options: argparse.Namespace) -> None:
    if options.name is None:
        for name, path in EXAMPLES.items():
            show(f"  {name:{max(map(len, EXAMPLES))}}  {tomllib.loads(path.read_text('utf-8'))['title']}")
    elif options.name in EXAMPLES:
        show(EXAMPLES[options.name].read_text("utf-8").removesuffix("\n"))
    else:
        from fpsolve.inputs.tables import nearest

        raise InputError(f"there is no example {options.name!r:.40}; {nearest(options.name, EXAMPLES)}")
