"""Results as netCDF files."""

from __future__ import annotations

import hashlib
import io
import os
from numbers import Integral
from typing import TYPE_CHECKING, Any, BinaryIO

from fpsolve.errors import FpsolveError, InputError
from fpsolve.output.result import Presentable
from fpsolve.runtime.atomic import as_path, write_file

if TYPE_CHECKING:
    from xarray import Dataset

SIGNATURE = b"\x89HDF\r\n\x1a\n"
SEAL = b"fpsolve sha256 "  # after the end of the HDF5 data, where other readers do not look, and before their digest
SEAL_SIZE = len(SEAL) + hashlib.sha256().digest_size
DAMAGED = "{} is truncated or damaged; copy it again, or save the result anew"
FOREIGN = "{} is not a result that fpsolve saved; give a file that save wrote, or open this one with xarray"


def dataset_of(result: Presentable) -> Dataset:
    from fpsolve.files.layouts import to_dataset  # it loads xarray

    return to_dataset(result)


def save(result: Presentable, path: str | os.PathLike[str]) -> None:
    import h5netcdf  # type: ignore[import-untyped]
    from xarray.backends import H5NetCDFStore

    data = result.to_xarray().drop_encoding()
    # With checksums, a damaged number is an error and not another number.
    checked = [name for name, v in data.variables.items() if v.dtype.kind in "fi" and v.ndim and v.size]
    content = io.BytesIO()
    # Before xarray 2025.8, `to_netcdf` writes only netCDF-3 to memory.
    with h5netcdf.File(content, "w", decode_vlen_strings=True) as file:
        store = H5NetCDFStore(file, mode="w")
        data.dump_to_store(store, encoding={name: {"fletcher32": True} for name in checked})
    content.seek(0, os.SEEK_END)
    del data, store  # densities at many times are large
    content.write(SEAL + hashlib.sha256(content.getbuffer()).digest())
    write_file(path, content.getvalue())


def load(path: str | os.PathLike[str]) -> Any:
    """Return the result that `save` wrote. Nothing in the file is executed, and the file is closed on return.

    A flow or an equilibrium gives what was saved exactly, and solves again for anything else. If its problem held a
    callable it cannot, and gives NaN with a reason.
    """
    try:
        with as_path(path).open("rb") as file:
            return _read(file, str(path))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; give a file that save wrote") from error


def _read(file: BinaryIO, name: str) -> Any:
    import h5py
    import xarray

    from fpsolve.files.layouts import FORMAT, LAYOUTS, from_dataset

    if not SIGNATURE.startswith(file.read(len(SIGNATURE))):
        raise InputError(FOREIGN.format(name))
    if _seal_is_broken(file):
        raise InputError(DAMAGED.format(name))
    try:
        with h5py.File(file) as raw:
            number, writer = map(raw.attrs.get, ("fpsolve_format", "fpsolve_version"))
        number = number.item() if getattr(number, "size", 0) == 1 else None  # other writers store an array of one
        if not isinstance(number, Integral) or number < 1:
            raise InputError(FOREIGN.format(name))
        if int(number) > FORMAT:
            raise InputError(
                f"{name} has format {number}, from fpsolve {writer!s:.20}, which is newer than format {FORMAT}; "
                "upgrade fpsolve, or open it with xarray"
            )
        file.seek(0)
        data = xarray.load_dataset(file, engine="h5netcdf", decode_times=False, decode_timedelta=False)
        if (kind := data.attrs.get("result")) not in LAYOUTS:
            raise InputError(f"{name} holds a {kind!r:.40}, which load does not know; open it with xarray")
        return from_dataset(data)
    except (FpsolveError, MemoryError):
        raise
    except Exception as error:  # HDF5 reports damage in many ways
        raise InputError(DAMAGED.format(name)) from error


def _seal_is_broken(file: BinaryIO) -> bool:
    """Check the whole file, since HDF5 has no checksum for text, and can loop for ever on damage there.

    A program that edits the file through HDF5 cuts the seal off.
    """
    size = file.seek(0, os.SEEK_END)
    file.seek(max(size - SEAL_SIZE, 0))
    _, seal, digest = file.read().partition(SEAL)
    file.seek(0)
    return bool(seal) and hashlib.sha256(file.read(size - len(seal + digest))).digest() != digest
