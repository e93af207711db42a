"""Reading a problem file, or a built-in example."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fpsolve.arrays import output_times, positive_number, whole_number
from fpsolve.errors import InputError
from fpsolve.inputs.builder import Builder
from fpsolve.inputs.constants import refuse_unused
from fpsolve.inputs.examples import EXAMPLES
from fpsolve.inputs.tables import LONGEST_NAME, checked, listed, nearest, numbers, read_text, within
from fpsolve.model.equation import AnyProblem
from fpsolve.model.laws import Law
from fpsolve.model.populations import Populations
from fpsolve.pde.requests import as_exponents, tolerance

MAX_BYTES = 100_000
MAX_TIMES = 10_000
MAX_DOTS = 2_000  # on one line: tomllib takes quadratic time and memory on a dotted key
SEARCHED = 300  # characters of a faulty line that are searched for the cause
DEFAULTS = {"rtol": 1e-6, "q0": 2, "particles": 1000, "dt": 0.01}
STATED = ("rho", "lipschitz")
Sheets = dict[str, Any]

# Escapes that TOML accepts, but that start a word of LaTeX or of a path, as in \frac, \beta and data\new.csv.
_ESCAPE = re.compile(r"(\\\\)|\\(?:[bf]|[nrt](?=\w))")
_BACKSLASH = (
    "a backslash in double quotes starts an escape: put a title or a path in 'single quotes', "
    "and write a formula without LaTeX"
)
# The remedy for a line that is not TOML is the first whose pattern is found in the reader's message and that line.
_REMEDIES = {
    r"twice|overwrite|Duplicate|redefine": "give each key and each [table] once",
    r"Unescaped|Invalid hex|Escaped character": _BACKSLASH,
    r"[“”„‘’«»]": 'write straight "quotes", not curly ones',
    r"\n[^#]*[^\S \t]|[\u200b\ufeff]": "retype its spaces, since one is an invisible or non-breaking character",
    r'\n.*\\"': _BACKSLASH,
    r"\n\s*[^\s=]*[^\x00-\x7f][^\s=]*\s*=": 'put a key with other letters than a to z in quotes, as in "β" = 1',
    r"=\s*(True|False|TRUE|FALSE)\b": "write true or false in small letters",
    r"=\s*[-+]?\d+,\d+\s*(#.*)?$": "write decimals with a point, and a list in [brackets]",
    r"\n[^\"']*([=\[,]\s*[-+]?\.\d|\d\.(?!\d))": "give a number a digit on both sides of its point, as in 0.5",
    r"\n[^\"']*−": "write the minus sign of a number as -",
    r"\n\s*```": "remove the lines of backticks round the text",
    r"\n\s*(%|//|;)": "start a comment with #",
    r"Unclosed|Unterminated|Illegal character '\\n'|of document": "close each quote and bracket, or add a comma",
    r"": 'write key = value, with formulas and words in straight "quotes"',
}


class Job(NamedTuple):
    """A flow to solve, the exponents p of its norms, and the exponent q₀ that q*(t) starts from."""

    title: str
    problem: AnyProblem
    initial: Law | list[Law]
    times: tuple[float, ...]
    p: tuple[float, ...]
    rtol: float
    q0: float
    constants: dict[str, float]
    text: str
    particles: int  # these two serve where no grid can
    dt: float
    stated: dict[str, Any]  # rho, lipschitz and p, if the file gives them to `verify`
    max_seconds: float | None = None


def read_job(source: str | Path, constants: Mapping[str, float] | None = None, sheets: Sheets | None = None) -> Job:
    """Read a problem file or, if no file has that name, a built-in example. `constants` override those of the file."""
    path = Path(source)
    with within(f"{str(source)!r:.200}"):
        if str(source) in EXAMPLES and not path.is_file():
            path = EXAMPLES[str(source)]
        elif not path.suffix and len(str(source)) < LONGEST_NAME and not path.exists():
            raise InputError(f"there is no such file or example; {nearest(str(source), EXAMPLES)}")
        return parse_job(read_text(path, MAX_BYTES), path, constants, sheets)


def parse_job(text: str, path: Path, constants: Mapping[str, float] | None = None, sheets: Sheets | None = None) -> Job:
    """Return the job in the text of the file `path`. CSV data are taken from `sheets`, or else read and kept there."""
    sheets = {} if sheets is None else sheets
    optional = ("title", "constants", "p", "rtol", "q0", "particles", "dt", "max_seconds", *STATED)
    table = checked(_toml(text), ("problem", "initial", "times"), optional)
    with within("[constants]"):
        builder = Builder(path.parent, {}, sheets).with_constants(table.get("constants", {}), constants or {})
    with within("[problem]"):
        problem = builder.problem(table["problem"])
    with within("[initial]"):
        initial = builder.initial(table["initial"])
        if isinstance(problem, Populations):
            problem.laws(initial)
        elif isinstance(initial, list):
            raise InputError("only populations have several starts; write [initial] once")
    if not isinstance(title := table.get("title", path.stem), str):
        raise InputError(f"the title must be text in quotes, not {title!r:.60}")
    known = dict(builder.constants)
    p = as_exponents(numbers(listed(table.get("p", 2)), known, "'p'", 1))
    rtol, q0, count, dt = (numbers(table.get(key, usual), known, repr(key), 0) for key, usual in DEFAULTS.items())
    particles, dt = whole_number(count, "particles", 1), positive_number(dt, "dt")
    times = _times(table["times"], known)
    stated: dict[str, Any] = {"rho": "measured"} if table.get("rho") == "measured" else {}
    stated |= {key: numbers(table[key], known, repr(key), 0) for key in STATED if key in table and key not in stated}
    if "p" in table and (p != 1).any():  # the norm with p = 1 does not decay
        stated["p"] = p[p != 1].tolist()
    rtol = tolerance(rtol)
    refuse_unused(table, constants or {})
    limit = table.get("max_seconds")
    limit = None if limit is None else positive_number(numbers(limit, known, "'max_seconds'", 0), "max_seconds")
    return Job(title, problem, initial, times, tuple(p.tolist()), rtol, q0, known, text, particles, dt, stated, limit)


def _toml(text: str) -> dict[str, Any]:
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    if any(line.count(".") > MAX_DOTS for line in lines):
        raise InputError(f"a line has more than {MAX_DOTS} dots; break it up")
    try:
        # Only the reader knows which backslashes are in double quotes: it refuses those that are marked as \?.
        tomllib.loads(_ESCAPE.sub(lambda match: match[1] or "\\?", "\n".join(lines)))
        table = tomllib.loads("\n".join(lines))
        repr(table)  # messages quote values, so they must be printable
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"not valid TOML: {error}; {_remedy(str(error), lines)}") from None
    except (RecursionError, ValueError):
        raise InputError("a value is nested too deeply or has too many digits; simplify it") from None
    return table


def _remedy(message: str, lines: list[str]) -> str:
    place = re.search(r"at line (\d+)", message)
    line = lines[int(place[1]) - 1 if place else -1][:SEARCHED]
    return next(remedy for pattern, remedy in _REMEDIES.items() if re.search(pattern, f"{message}\n{line}"))


def _times(value: Any, constants: Mapping[str, float]) -> tuple[float, ...]:
    if isinstance(value, dict):
        with within("times"):
            count = checked(value, ("stop", "count"), ("start",))["count"]
            if type(count) is not int or not 2 <= count <= MAX_TIMES:
                raise InputError(f"the count must be a whole number from 2 to {MAX_TIMES:,}, not {count!r:.60}")
            ends = output_times([numbers(value.get(key, 0), constants, repr(key), 0) for key in ("start", "stop")])
            value = np.linspace(ends[0], ends[1], count).tolist()
    if len(listed(value)) > MAX_TIMES:
        raise InputError(f"there are more than {MAX_TIMES:,} times; list fewer")
    return tuple(output_times(numbers(value, constants, "'times'", 1)).tolist())
