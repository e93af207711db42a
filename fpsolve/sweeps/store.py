"""The folder of a sweep, which keeps its finished points so that it can resume."""

import json
from contextlib import suppress
from pathlib import Path

from fpsolve.errors import InputError
from fpsolve.runtime.atomic import unwritable, write_file
from fpsolve.sweeps.points import Point

OUTPUTS = ("sweep.nc", "sweep.csv", "sweep.png")


class Store:
    """The finished points of one sweep, a file each, in a subfolder that is named after the sweep's fingerprint."""

    def __init__(self, folder: Path, fingerprint: str) -> None:
        self.folder = folder / f"points-{fingerprint}"
        try:
            fresh = not self.folder.is_dir()
            taken = fresh and any((folder / name).exists() for name in OUTPUTS)
            if not taken and not self._rivals():
                self.folder.mkdir(parents=True, exist_ok=True)
            if taken or self._rivals():  # looking again catches a sweep that started at the same moment
                with suppress(OSError):
                    self.folder.rmdir()
                raise InputError(
                    f"'{folder}' holds a sweep of another problem, function, values or version; give another folder"
                )
        except OSError as error:
            raise unwritable(f"to '{folder}'", error) from None

    def _rivals(self) -> list[Path]:
        return [path for path in self.folder.parent.glob("points-" + "[0-9a-f]" * 16) if path != self.folder]

    def read(self, count: int) -> dict[int, Point]:
        """Return the points that are there and whole."""
        points = {}
        for index in range(count):
            with suppress(OSError, ValueError, TypeError):
                points[index] = Point(**json.loads((self.folder / f"{index}.json").read_text("ascii")))
        return points

    def keep(self, index: int, point: Point) -> None:
        write_file(self.folder / f"{index}.json", json.dumps(point._asdict()).encode())
