"""Writing a file so that a reader finds either the earlier one or the new one, whole."""

import errno
import os
import secrets
from contextlib import suppress
from pathlib import Path
from shutil import copymode

from fpsolve.errors import InputError

FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class WriteError(InputError):
    """A write that the system refused, as on a full disk."""


def as_path(path: str | os.PathLike[str]) -> Path:
    """Return the name of a file as a path, with ~ expanded."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(f"give the name of a file, not {path!r:.60}")
    return Path(os.path.expanduser(path))


def write_file(path: str | os.PathLike[str], content: bytes) -> None:
    """Write a hidden draft beside `path`, and rename it to `path` once it is whole.

    It takes the finished content, so that no library meets a full disk: HDF5 crashes on one, and needs file locks.
    """
    target = Path(os.path.realpath(as_path(path)))  # a link keeps pointing at its file
    if os.path.exists(target) and not os.path.isfile(target):
        raise InputError(f"cannot write {path}: it is a folder or a device; give the name of a file")
    draft = target.with_name(f".{target.stem[:40]}.{secrets.token_hex(4)}.part{target.suffix}")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file
        with suppress(FileNotFoundError):
            copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise unwritable(str(path), error) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def unwritable(
    place: str, error: OSError, advice: str = "choose a folder that exists and can be written"
) -> WriteError:
    """Return the error for a write that failed. A full disk has its own advice."""
    if error.errno in FULL:
        advice = "free some space, or choose another disk"
    return WriteError(f"cannot write {place}: {error.strerror or error}; {advice}")
