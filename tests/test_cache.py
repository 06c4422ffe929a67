"""The compilation cache. A new `CachedFunction` has nothing in memory, like a new process."""

import os
import weakref
from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from parzax import kde, prototypes
from parzax._utils import cache

PARAMS = prototypes.Prototypes(np.ones((2, 1, 3), np.float32))
X = np.zeros((4, 3), np.float32)


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    if jax.config.jax_compilation_cache_dir or not cache.is_applicable(()):
        pytest.skip("JAX's own cache is on, or this is not a CPU")
    monkeypatch.setenv("PARZAX_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def count_traces(function=prototypes.scores, x=X):
    """Return how often `function` is traced in one call, which must give -3."""
    calls = []

    def apply_function(function, params, x):
        calls.append(1)
        return function(params, x)

    cached = cache.CachedFunction(apply_function, ["function"], {})
    assert (cached(function, PARAMS, x=x) == -3).all()
    return len(calls)


def compute_user_scores(params, x):
    return prototypes.scores(params, x)


def test_cache_traces_once_for_each_shape():
    assert [count_traces(), count_traces()] == [1, 0]
    assert [count_traces(x=X[:2]), count_traces(x=X[:2])] == [1, 0]


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("jax_random_seed_offset", 1),
        ("jax_high_dynamic_range_gumbel", True),
        ("jax_threefry_partitionable", False),
        ("jax_default_prng_impl", "rbg"),
    ],
)
def test_cache_key_includes_random_number_settings(setting, value):
    def draw_gumbel(seed):
        return jax.random.gumbel(jax.random.key(seed), (4,))

    cached = cache.CachedFunction(draw_gumbel, [], {})
    default_draws = cached(0)
    default_value = jax.config.values[setting]
    jax.config.update(setting, value)
    try:
        expected = draw_gumbel(0)
        from_memory = cached(0)
        from_disk = cache.CachedFunction(draw_gumbel, [], {})(0)
    finally:
        jax.config.update(setting, default_value)
    assert (default_draws != expected).any()
    assert_array_equal(from_memory, expected)
    assert_array_equal(from_disk, expected)


def test_cache_stores_nothing_after_source_changes(cache_directory, monkeypatch):
    monkeypatch.setattr(cache, "_hash_source", lambda: b"edited after import")
    assert count_traces() == 1
    assert not cache_directory.exists()


def test_cache_replaces_truncated_entry_without_warning(cache_directory, recwarn):
    count_traces()
    (entry,) = cache_directory.iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    assert [count_traces(), count_traces()] == [1, 0]
    assert len(recwarn) == 0


def test_cache_never_stores_user_function(cache_directory):
    assert [count_traces(compute_user_scores), count_traces(compute_user_scores)] == [1, 1]
    assert not cache_directory.exists()


def test_cache_never_stores_user_data(cache_directory):
    function_with_data = partial(jax.numpy.where, np.zeros((4, 1), bool))
    cached = cache.CachedFunction(lambda function, x: function(x, x), ["function"], {})
    cached(function_with_data, X)
    assert not cache_directory.exists()


def test_cache_can_be_disabled(cache_directory, monkeypatch):
    monkeypatch.setenv("PARZAX_CACHE", "off")
    assert [count_traces(), count_traces()] == [1, 1]
    assert not cache_directory.exists()


def test_cache_evicts_oldest_entry(cache_directory, monkeypatch):
    count_traces()
    (oldest,) = cache_directory.iterdir()
    os.utime(oldest, (0, 0))
    monkeypatch.setattr(cache, "MAX_DIRECTORY_BYTES", 1.5 * oldest.stat().st_size)
    count_traces(x=X[:2])
    assert not oldest.exists()
    assert count_traces(x=X[:2]) == 0


def test_cache_bounds_executables_in_memory(monkeypatch):
    cached = cache.CachedFunction(lambda x: x, [], {})
    alive = weakref.WeakSet()

    def make_executable(*_):
        alive.add(executable := lambda x: x)
        return executable

    monkeypatch.setattr(cached, "_load_or_compile", make_executable)
    for length in range(2 * cache.MAX_LOADED):
        cached(np.zeros(length))
    assert len(alive) == cache.MAX_LOADED


def test_cache_stores_logpdf(cache_directory):
    kde.logpdf(np.zeros((300, 11)), np.ones((3000, 11)), 1.0)
    assert list(cache_directory.iterdir())


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_cache_ignores_directory_that_others_can_write(cache_directory):
    count_traces()
    cache_directory.chmod(0o777)
    assert count_traces() == 1
