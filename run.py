"""Run fpsolve from a fresh clone, with nothing but Python 3.11 or later.

    python run.py [ARGUMENTS]         runs `fpsolve run ARGUMENTS`
    python run.py test [ARGUMENTS]    runs the tests, with ARGUMENTS for pytest
    python run.py setup               only installs, with the tools for tests

The first use installs into .venv, or into the folder that FPSOLVE_VENV names.
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = Path(os.environ.get("FPSOLVE_VENV") or ROOT / ".venv").resolve()
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")


def install(extras: str) -> None:
    """Install the checkout, unless that has been done since pyproject.toml last changed."""
    stamp = VENV / f"installed{extras}"
    wanted = bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print(f"Installing fpsolve into {VENV} ...", file=sys.stderr)
    for command in (
        [sys.executable, "-m", "venv", VENV],
        [
            PROGRAMS / "python",
            "-m",
            "pip",
            "install",
            "-q",
            "--disable-pip-version-check",
            "-e",
            f".{extras}",
        ],
    ):
        # Standard output is kept for results, which may be JSON.
        if subprocess.call(command, cwd=ROOT, stdout=sys.stderr):
            sys.exit("The installation failed; see the message above.")
    for done in (stamp, VENV / "installed"):
        done.write_bytes(wanted)


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 - this file runs before pip can check
        sys.exit("fpsolve needs Python 3.11 or later.")
    job = arguments[0] if arguments else ""
    install("[test]" if job in ("test", "setup") else "")
    if job == "setup":
        return 0
    if job == "test":
        command = [PROGRAMS / "python", "-m", "pytest", "-n", "auto", "--maxprocesses", "4", *arguments[1:]]
        return subprocess.call(command, cwd=ROOT, env={"OMP_NUM_THREADS": "1", **os.environ})
    return subprocess.call([PROGRAMS / "fpsolve", "run", *arguments])


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
