import gc
import os
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import settings

# XLA reads this at the first compilation. Level 1 compiles a tenth faster than the default.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1")

settings.register_profile("quick", max_examples=10, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    """The workers and the commands share compiled programs, but not the user's own cache."""
    gc.set_threshold(50_000)  # tracing makes many objects, and few of them are garbage
    if hasattr(config, "cache"):
        os.environ.setdefault("PARZAX_CACHE", str(config.cache.mkdir("programs")))


@pytest.fixture(autouse=True, scope="module")
def _unload_programs():
    """All the tests' programs together need more than the 65,530 memory maps that Linux allows."""
    yield
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 40_000:
        jax.clear_caches()


@pytest.fixture
def rng():
    return np.random.default_rng(0)
