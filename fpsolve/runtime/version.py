"""The version of the package, as files record it."""

from functools import cache
from importlib import metadata


@cache
def version() -> str:
    """Return the installed version, or "unknown" for a copy that was never installed."""
    try:
        return metadata.version("fpsolve")
    except metadata.PackageNotFoundError:
        return "unknown"
