"""Feed damaged input to its reader: python -m validation.inputs.fuzz formula|file SECONDS [SEED].

Only FpsolveError may come out, in one line; no text may be executed; and no input may take 3 s of processor time.
"""

import itertools
import json
import random
import re
import signal
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import numpy as np

from fpsolve.errors import FpsolveError
from fpsolve.formula.functions import Function
from fpsolve.inputs.builder import build
from fpsolve.inputs.description import describe
from fpsolve.inputs.job import EXAMPLES, read_job
from fpsolve.terms.tables import KINDS, LAWS

PATIENCE = 3
CANARY = "canary_of_the_fuzzer"
CODE = [f"__import__('{CANARY}')", f"{CANARY}()", f"(lambda: {CANARY})()", "x.__class__"]
ATOMS = "x y r t a X e E pi π 0 1 2 0.1 999 1e300 1e-300 ½ 2x x² x⁻¹ 𝑥".split()  # noqa: SIM905
CALLS = "exp ln LOG sqrt sin tan cosh acosh atanh erf abs sign heaviside √ -".split()  # noqa: SIM905
PIECES = [*ATOMS, *CALLS, *CODE, *"+-*/^<>=()[]{}|,.;'\"\\#−×·≤²⁻ \n\t\0\u00a0\u200b٣①", "**", "max(", "9" * 400]
KEYS = [*LAWS, *KINDS, *"""kind box diffusion boundary dimension drift friction weights weight of terms populations
    formula constants csv columns decimal header x values points bandwidth mean variance features outer feature inputs
    labels activation clip title times p rtol q0 start stop count""".split()]  # fmt: skip  # noqa: SIM905
VALUES = """0 1 -1 2 0.5 1e308 -1e308 1e-320 nan inf true 1979-05-27 07:32:00 99999999999999999999 1000 [] {} [[]] ""
    [0,1] [[0,1],[0,1]] [1,[2]] [{}] "periodic" "reflect" "kinetic" "populations" "data.csv" "." "\\u0000" "t" "v"
    ["free","periodic"] [0,1,2,3] [1e308,-1e308] [-1e308,1e308]""".split()  # noqa: SIM905
DATA = "x,V\n-2,4\n-1,1\n0,0\n1,1.5\n2,4\n"
WITH_DATA = """times = { stop = 1, count = 3 }
[problem]
potential = { csv = "data.csv", columns = ["x", "V"] }
moments = { features = ["x", "x^2"], outer = "u1*u2", weight = 2 }
drift = "sin(t)"
[initial]
samples = { csv = "data.csv", columns = [0], bandwidth = 0.5 }
"""
NETWORK = """times = 1
[problem]
network = { csv = "data.csv", activation = "tanh", clip = 2 }
terms = [{ potential = { x = [0, 1, 2, 3], values = [1, 0, 1, 4] } }]
[initial]
uniform = [0, 1]
"""


def formula(rng, depth):
    if depth <= 0 or rng.random() < 0.15:
        return rng.choice(ATOMS)
    a, b = formula(rng, depth - 1), formula(rng, depth - rng.randint(1, 4))
    joined = f"{a}{rng.choice(['+', '−', '*', '/', '^', '<', ' '])}{b}"
    return rng.choice([joined, f"({joined})", f"{rng.choice(CALLS)}({a})", f"|{a}|", f"max({a},{b})", f"({a})^({b})"])


def damaged(rng, text, pieces):
    for _ in range(rng.choice([0, 0, 1, 1, 2, 5])):
        at = rng.randint(0, len(text))
        text = text[:at] + rng.choice(pieces) * rng.choice([0, 1, 1, 1, 1, 30, 3000]) + text[at + rng.randint(0, 3) :]
    return text


def value(rng, depth=2):
    kind = rng.randrange(6 if depth else 4)
    if kind < 4:
        return rng.choice(VALUES) if kind else json.dumps(rng.choice([formula(rng, 2), *CODE[:1]]), ensure_ascii=False)
    entries = [value(rng, depth - 1) for _ in range(rng.randint(1, 3))]
    return f"[{', '.join(entries)}]" if kind == 4 else f"{{{', '.join(f'{rng.choice(KEYS)} = {v}' for v in entries)}}}"


def some_formula(rng):
    return [damaged(rng, formula(rng, rng.randint(1, 9)), PIECES)]


def some_file(rng):
    text = rng.choice([*(path.read_text("utf-8") for path in EXAMPLES.values()), WITH_DATA, WITH_DATA, NETWORK])
    for _ in range(rng.randint(0, 2)):
        spot = rng.choice(list(re.finditer(r'(?<== )("[^"]*"|[\d.]+|\[[^]]*\])|(\w+)(?= =)|(?<=\n)', text)))
        new = value(rng) if spot[1] else rng.choice(KEYS) if spot[2] else f"{rng.choice(KEYS)} = {value(rng)}\n"
        text = text[: spot.start()] + new + text[spot.end() :]
    pieces = [*PIECES, *VALUES, "a.", "\r"]
    return [damaged(rng, text, pieces) if rng.random() < 0.3 else text, damaged(rng, DATA, pieces)]


def use_formula(folder, text):
    f, x = Function(text, {"a": 9}, timed=True), np.array([-1.0, 0.0, 2.0])
    return f(x, x), f.gradient(x, x), f.degree, f.smooth, f.node(2), f.log(x, x)


def use_file(folder, text, data):
    (folder / "job.toml").write_bytes(text.encode())
    (folder / "data.csv").write_bytes(data.encode())
    job = read_job(folder / "job.toml")
    for table in json.loads(json.dumps([describe(job.problem), describe(job.initial)])):
        try:
            assert describe(build(table)) == table, "the description changes when it is rebuilt"
        except FpsolveError as error:
            raise AssertionError(f"the description is refused: {error}") from None


TARGETS = {"formula": (some_formula, use_formula), "file": (some_file, use_file)}


def outcomes(target, seed, folder):
    """Yield each input with "accepted", "refused" or what went wrong."""
    make, use = TARGETS[target]
    for k in itertools.count():
        texts = make(random.Random(f"{seed} {k}"))
        try:
            use(folder, *texts)
            yield texts, "accepted"
        except FpsolveError as error:
            yield texts, "a message of several lines" if "\n" in str(error) else "refused"
        except (Exception, Hang) as error:
            own = [frame for frame in traceback.extract_tb(error.__traceback__) if "fpsolve" in frame.filename]
            place = f"{Path(own[-1].filename).name}:{own[-1].name}" if own else str(error)[:40]
            yield texts, f"{type(error).__name__} in {place}"


class Hang(BaseException):
    """An input took too long."""


def main(target, seconds, seed="0"):
    def interrupt(*_):
        raise Hang

    def watch(event, arguments):
        if event in ("compile", "import", "os.system", "subprocess.Popen") and CANARY in str(arguments[0]):
            counts["EXECUTED"] = counts.get("EXECUTED", 0) + 1

    counts, start = {}, time.monotonic()
    sys.addaudithook(watch)
    signal.signal(signal.SIGPROF, interrupt)
    warnings.simplefilter("error")
    with tempfile.TemporaryDirectory() as folder:
        use_file(Path(folder), WITH_DATA, DATA)  # the late imports must not count as a hang
        for texts, outcome in outcomes(target, seed, Path(folder)):
            signal.setitimer(signal.ITIMER_PROF, PATIENCE)
            counts[outcome] = counts.get(outcome, 0) + 1
            if counts[outcome] == 1 and outcome not in ("accepted", "refused"):
                print(outcome, json.dumps(texts, ensure_ascii=False), flush=True)
            if time.monotonic() - start > float(seconds):
                break
    signal.setitimer(signal.ITIMER_PROF, 0)
    wall, processor = time.monotonic() - start, time.process_time()
    print(f"{sum(counts.values())} inputs in {wall:.0f} s ({processor:.0f} s of processor time): {counts}")
    return bool(counts.keys() - {"accepted", "refused"})


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
