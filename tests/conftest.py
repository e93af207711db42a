"""Settings shared by all tests. Warnings are errors through pyproject.toml."""

import gc
import os
import signal
import sys

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

os.environ["MPLBACKEND"] = "Agg"
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts a job in the background deaf to Ctrl-C

settings.register_profile(
    "fpsolve", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("fpsolve")

gc.set_threshold(50_000)  # with so many libraries loaded, the usual rate of collections takes a twentieth of the time


@pytest.fixture(autouse=True)
def floating_point_faults_raise():
    """The tails of densities underflow harmlessly; every other fault is a bug."""
    with np.errstate(all="raise", under="ignore"):
        yield


@pytest.fixture(autouse=True)
def figures_are_closed():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
