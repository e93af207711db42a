"""The folder of a run or a sweep, in which only the same job's own files are replaced."""

import hashlib
import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fpsolve.errors import InputError
from fpsolve.runtime.atomic import WriteError, unwritable, write_file

OUT = {"run": "--out", "sweep": "folder"}
REMEDIES = {"run": "give another --out, or --force to replace it", "sweep": "move that away, and repeat the sweep"}


class Folder:
    """A folder for the job that the plain data `identity` describes. It refuses at once, before any work is done."""

    def __init__(self, path: Path, identity: Any, force: bool = False, kind: str = "run") -> None:
        self.path, self.force, self.kind = path, force, kind
        self.manifest = path / f".fpsolve-{kind}.json"  # the digests of the job, and of each file that it wrote
        self.job = hashlib.sha256(json.dumps(identity).encode()).hexdigest()
        with self._writing():
            path.mkdir(parents=True, exist_ok=True)
            self._earlier_files()

    def fill(self, write: Callable[[Path], None]) -> list[Path]:
        """Let `write` fill a hidden folder, move its files into place, and return them."""
        with self._writing(), tempfile.TemporaryDirectory(prefix=".part", dir=self.path) as name:
            write(draft := Path(name))
            files, own = {file.name: _digest(file) for file in sorted(draft.iterdir())}, self._earlier_files()
            for file in (self.path / name for name in files):
                if file.exists() and file not in own and not self.force and _digest(file) != files[file.name]:
                    raise self._refusal(f"a {file.name} that this {self.kind} did not write, or that was edited")
            write_file(draft / self.manifest.name, json.dumps({"job": self.job, "files": files}).encode())
            for name in [*files, self.manifest.name]:
                (draft / name).replace(self.path / name)
            for file in own:
                if file.name not in files:  # it would pass for a part of the new result
                    file.unlink()
        return [self.path / name for name in files]

    def _earlier_files(self) -> list[Path]:
        """Return the files of the last run here that are still as it left them."""
        try:
            manifest = json.loads(self.manifest.read_bytes())
            job, digests = manifest["job"], dict(manifest["files"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return []
        own = [f for f in self.path.iterdir() if f.name in digests and f.is_file() and _digest(f) == digests[f.name]]
        if own and job != self.job and not self.force:
            raise self._refusal("the result of another problem, other settings or another version")
        return own

    def _refusal(self, content: str) -> InputError:
        return InputError(f"'{self.path}' holds {content}; {REMEDIES[self.kind]}")

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, WriteError) as error:
            cause: Any = error.__cause__ or error  # the message of a WriteError would name the hidden folder
            raise unwritable(f"to '{self.path}'", cause, f"give another {OUT[self.kind]}") from None


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
