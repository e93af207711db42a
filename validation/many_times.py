"""What 2,000 output times cost `fpsolve run`, checks included, against three: `python -m validation.many_times`."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from fpsolve.inputs.examples import EXAMPLES

MOST_MEGABYTES, MOST_RATIO = 500, 5
PLANE = """
times = []
[problem]
potential = "x^4/4 - x^2/2 + y^2/2 + x*y/4"
[initial]
gibbs = "x^4/4 - x^2/2 + y^2/2 + x*y/4 - x"
"""


def cost(text: str, count: int) -> tuple[float, float]:
    """Return the CPU seconds and the peak megabytes of a fresh process, for so many even times up to t = 2."""
    times = f"times = {{ start = {2 / count}, stop = 2, count = {count} }}"
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "problem.toml")
        file.write_text(re.sub(r"(?m)^times = .*$", times, text), "utf-8")
        command = [sys.executable, "-m", "fpsolve", "run", str(file), "--out", str(Path(folder, "out"))]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("fpsolve run failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def main() -> None:
    texts = {name: path.read_text("utf-8") for name, path in EXAMPLES.items()} | {"plane": PLANE}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(texts), default=list(texts))
    parser.add_argument("--times", type=int, default=2000)
    options, met = parser.parse_args(), True
    for name in options.only:
        few = min(cost(texts[name], 3) for _ in range(2))  # the first may compile
        many = cost(texts[name], options.times)
        met &= many[0] <= MOST_RATIO * few[0] and many[1] < MOST_MEGABYTES
        print(
            f"{name:12} 3 times: {few[0]:5.1f} s, {few[1]:4.0f} MB   "
            f"{options.times} times: {many[0]:5.1f} s, {many[1]:4.0f} MB   ratio {many[0] / few[0]:.1f}",
            flush=True,
        )
    raise SystemExit(0 if met else 1)


if __name__ == "__main__":
    main()
