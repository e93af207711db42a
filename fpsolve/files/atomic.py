"""Writing a file so that a reader finds either the earlier one or the new one, whole."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from shutil import copymode

from fpsolve.errors import InputError


def as_path(path: str | os.PathLike[str]) -> Path:
    """Return the name of a file as a path, with ~ expanded."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(f"give the name of a file, not {path!r:.60}")
    return Path(os.path.expanduser(path))


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a hidden path beside `path`, with the same suffix, and rename it to `path` if the block succeeds."""
    target = Path(os.path.realpath(as_path(path)))  # a link keeps pointing at its file
    if os.path.exists(target) and not os.path.isfile(target):
        raise InputError(f"cannot write {path}: it is a folder or a device; give the name of a file")
    draft = target.with_name(f".{target.stem[:40]}.{secrets.token_hex(4)}.part{target.suffix}")
    try:
        draft.touch()
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file
        with suppress(FileNotFoundError):
            copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else "the write failed"
        raise InputError(f"cannot write {path}: {cause}; choose a folder that exists and can be written") from error
    finally:
        with suppress(OSError):
            draft.unlink()
