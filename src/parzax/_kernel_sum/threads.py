"""Large sums called from the host, with a thread for each core.

Inside one executable XLA splits every operation on a tile among the cores, so the tile travels
between their caches: where they share none, two cores are slower than one. Here each core has
queries of its own, and tiles that stay in its cache.
"""

from collections.abc import Callable

import jax
import numpy as np

from parzax._kernel_sum import pairs
from parzax._kernel_sum.pairs import Metric, Queries, Samples, TileShape
from parzax._utils.compiling import tuned_jit
from parzax._utils.parallel import get_core_count, thread_map
from parzax._utils.types import Array, PyTree
from parzax.kernels import Kernel

_CORE_TILE = TileShape(queries=256, samples=512)  # stays in one core's cache
_MIN_PAIRS = 2**23  # from which threads repay their start
_MAX_BLOCK_PAIRS = 2**30  # so that Ctrl-C is handled soon


def is_faster_than_one_call(queries: Queries, samples: Samples) -> bool:
    has_many_queries = queries.points.high.shape[1] > 4 * _CORE_TILE.queries
    return has_many_queries and pairs.count_pairs(queries, samples) >= _MIN_PAIRS


def map_blocks(
    function: Callable,
    order: np.ndarray,
    kernel: Kernel,
    queries: Queries,
    samples: Samples,
    metric: Metric,
) -> np.ndarray:
    """Apply a function like `log_sum` to blocks of the padded `queries`, taken in this `order`."""
    shared_operands = jax.device_put((samples._replace(tile=_CORE_TILE), metric))
    values = np.empty(len(order), samples.weights.dtype)

    def fill_block(indices: np.ndarray) -> None:
        block = pairs.take_points(queries, indices)
        values[indices] = _call_on_one_core(function, kernel, block, *shared_operands)

    thread_map(fill_block, _split_into_blocks(order, len(samples.weights)))
    return values


@tuned_jit("function", "kernel", one_core=True)
def _call_on_one_core(function: Callable, kernel: Kernel, *arguments: PyTree) -> Array:
    return function(kernel, *arguments)


def _split_into_blocks(order: np.ndarray, sample_count: int) -> np.ndarray:
    """Return equal blocks of whole tiles, a few for each core. The last repeats the first."""
    tiles = order.reshape(-1, _CORE_TILE.queries)
    max_tiles = _MAX_BLOCK_PAIRS // (sample_count * _CORE_TILE.queries)
    tiles_per_block = max(1, min(len(tiles) // (4 * get_core_count()), max_tiles))
    block_count = -(-len(tiles) // tiles_per_block)
    return np.resize(tiles, (block_count, tiles_per_block * _CORE_TILE.queries))
