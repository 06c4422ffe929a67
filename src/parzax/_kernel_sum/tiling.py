"""Sums over all pairs a tile at a time, so that memory is bounded in both directions."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from parzax._kernel_sum import pairs
from parzax._kernel_sum.pairs import Queries, Samples, TileShape
from parzax._utils.arrays import is_cpu_backend, matmul
from parzax._utils.series import sum_series
from parzax._utils.solve import safe_log
from parzax._utils.types import Array, PyTree

type TileFunction = Callable[[Samples], Array]

_CPU_TILE = TileShape(queries=512, samples=2048)  # hides the start of XLA's threads
_ACCELERATOR_TILE = TileShape(queries=8192, samples=16384)  # hides a launch; 512 MB if stored
# A sample of zero weight can lie far nearer than any that counts, and its ratio would overflow.
_MAX_LOG_RATIO = 80


class RunningSum(NamedTuple):
    """Each query's sum so far, as `exp(peak) * total`, which cannot underflow."""

    peak: Array
    total: Array

    @classmethod
    def make_empty(cls, queries: Queries) -> "RunningSum":
        zeros = jnp.zeros_like(queries.points.high[0])
        return cls(peak=zeros + jnp.finfo(zeros.dtype).min, total=zeros)

    @property
    def log(self) -> Array:
        return self.peak + safe_log(self.total)

    def add_tile(self, log_kernel: TileFunction, samples: Samples) -> "RunningSum":
        def compute_log_terms() -> Array:
            return log_kernel(samples) + jnp.log(samples.weights)[:, None]

        if is_cpu_backend():
            # The branch also makes XLA store the tile, rather than compute it again for each use.
            shape = (len(samples.weights), len(self.total))
            make_empty = partial(jnp.full, shape, -jnp.inf, self.total.dtype)
            tile = jax.lax.cond((samples.weights == 0).all(), make_empty, compute_log_terms)
        else:
            tile = compute_log_terms()  # a branch would wait for the device on every tile
        peak = jnp.maximum(self.peak, tile.max(0))
        added = sum_rows(jnp.ones_like(samples.weights), jnp.exp(tile - peak))
        return RunningSum(peak=peak, total=self.total * jnp.exp(self.peak - peak) + added)


def compute_ratios(logs: Array, shift: Array | float) -> Array:
    """Return `exp(logs - shift)`, capped below overflow."""
    return jnp.exp(jnp.minimum(logs - shift, _MAX_LOG_RATIO))


def sum_rows(weights: Array, tile: Array) -> Array:
    """Return `weights @ tile`. An accelerator fuses this reduction and never stores the tile."""
    return matmul(weights, tile) if is_cpu_backend() else (weights[:, None] * tile).sum(0)


def map_queries(function: Callable[[PyTree], Array], queries: PyTree, samples: Samples) -> Array:
    """Apply `function` to tiles of `queries`, and join its results along their last axis."""
    length = jax.tree.leaves(queries)[0].shape[-1]
    widening = max(1, 256 // len(samples.weights))  # few samples leave room for more queries
    max_size = get_tile_shape(samples).queries * widening
    # The loop over samples suffices, and a larger tile lets XLA use several cores.
    needs_loop = _needs_loop(length) and not _needs_loop(len(samples.weights))
    tile_count, tile_size = _divide_evenly(length, max_size, needs_loop)
    if tile_count == 1:
        return function(queries)
    tiles = _split_interleaved(pairs.pad_queries(queries, tile_count * tile_size), tile_count)
    results = jnp.moveaxis(jax.lax.map(jax.checkpoint(function), tiles), 0, -1)
    return results.reshape(*results.shape[:-2], -1)[..., :length]


def fill_pending(
    function: Callable[[PyTree, PyTree], Array],
    queries: PyTree,
    operands: PyTree,
    values: Array,
    is_done: Array,
    tile_size: int,
) -> Array:
    """Replace the `values` that are not done by `function(tile of queries, operands)`.

    Only as many tiles are computed as the pending queries fill, also in derivatives. `function`
    must not close over traced values.
    """
    length = len(values)
    padded_length = length + -length % tile_size
    (pending,) = jnp.nonzero(~is_done, size=padded_length, fill_value=length)

    def compute_tile(tile_index: Array, arguments: tuple) -> Array:
        queries, operands, pending = arguments
        indices = pending[tile_index]
        tile = pairs.take_points(queries, jnp.where(indices < length, indices, indices[0]))
        results = function(tile, operands)
        return jnp.zeros(length, results.dtype).at[indices].set(results, mode="drop")

    tile_count = -(-(~is_done).sum() // tile_size)
    arguments = (queries, operands, pending.reshape(-1, tile_size))
    return jnp.where(is_done, values, sum_series(compute_tile, tile_count, arguments))


def fold_samples(
    step: Callable[[PyTree, Samples], PyTree], start: PyTree, samples: Samples, copies: int = 1
) -> PyTree:
    """Carry a value through tiles of `samples`, smaller ones if `step` holds `copies` of a tile."""
    max_size = get_tile_shape(samples).samples // min(copies, 16)
    length = len(samples.weights)
    tile_count, tile_size = _divide_evenly(length, max_size, _needs_loop(length))
    if tile_count == 1:
        return step(start, samples)
    tiles = _split_interleaved(pairs.pad_samples(samples, tile_count * tile_size), tile_count)
    scan_step = jax.checkpoint(lambda carry, tile: (step(carry, tile), None))
    return jax.lax.scan(scan_step, start, tiles)[0]


def weighted_sum(
    compute_tile: TileFunction, queries: Queries, samples: Samples, copies: int = 1
) -> Array:
    """Return `Σₙ wₙ tile(n, m)` for one tile of queries."""

    def add_tile(total: Array, sample_tile: Samples) -> Array:
        return total + sum_rows(sample_tile.weights, compute_tile(sample_tile))

    return fold_samples(add_tile, jnp.zeros_like(queries.points.high[0]), samples, copies)


def get_tile_shape(samples: Samples) -> TileShape:
    return samples.tile or (_CPU_TILE if is_cpu_backend() else _ACCELERATOR_TILE)


def _needs_loop(length: int) -> bool:
    """Outside a loop, XLA compiles the same tile to CPU code that is up to ten times slower."""
    return length > 64 and is_cpu_backend()


def _divide_evenly(length: int, max_size: int, needs_loop: bool) -> tuple[int, int]:
    """Return a number and a size of tiles that cover `length` with little padding."""
    tile_count = max(-(-length // max_size), 2 if needs_loop else 1)
    return tile_count, -(-length // (16 * tile_count)) * 16


def _split_interleaved(tree: PyTree, tile_count: int) -> PyTree:
    """Give each tile every `tile_count`th point, so that sharded points stay on their device."""

    def split_leaf(leaf: Array) -> Array:
        return jnp.moveaxis(leaf.reshape(*leaf.shape[:-1], -1, tile_count), -1, 0)

    return jax.tree.map(split_leaf, tree)
