"""The `k` nearest samples: by SciPy's tree on the host, and tile by tile under a trace."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from parzax._kernel_sum import pairs
from parzax._kernel_sum.domain import compute_image, find_adjacent_images
from parzax._kernel_sum.pairs import Metric, Points, Queries, Samples
from parzax._kernel_sum.tiling import fold_samples, map_queries
from parzax._kernel_sum.windows import KernelEstimate
from parzax._utils.arrays import CENTRE_SUBSAMPLE_SIZE, get_namespace, on_host, stop_gradient
from parzax._utils.parallel import get_core_count
from parzax._utils.subsampling import get_subsample_slice
from parzax._utils.types import AnyArray, Array

_MIN_THREADED_QUERIES = 2000  # from which the tree's threads repay their start


class _Neighbors(NamedTuple):
    """The nearest `k` found so far for each of `m` queries."""

    squared_distances: Array  # (m, k)
    indices: Array  # (2, m, k): of the sample, and of the query's image


def find_nearest(windows: KernelEstimate, x: AnyArray, k: int) -> tuple[AnyArray, AnyArray]:
    """Return the weight of each query's `k` nearest samples or images, and the `k`th distance."""
    if on_host(x, windows.data, windows.weights, *(windows.domain or ())):
        return _search_tree(windows, x, k)
    # A tiny bandwidth keeps every digit of the coordinates.
    spread = stop_gradient(windows.extent[1] - windows.extent[0]).max()
    unit = 1e-4 * get_namespace(spread).where(spread > 0, spread, 1)
    windows = windows._replace(bandwidth=unit * np.ones(windows.dim, windows.dtype))
    queries, samples, metric = pairs.to_device(windows, x)
    if windows.domain is not None and metric.images is not None:
        images = find_adjacent_images(windows.domain)._replace(span=metric.images.span)
        metric = metric._replace(images=images)
    weights, squared_distances = _search_tiles(queries, samples, metric, k)
    return weights, jnp.sqrt(squared_distances) * unit


def _search_tree(windows: KernelEstimate, x: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    from scipy.spatial import KDTree  # a tenth of a second to import

    weighted_rows = slice(None) if windows.weights is None else windows.weights > 0
    sample_weights = windows.sample_weights[weighted_rows]
    domain = windows.domain
    # In this unit, the squares of distances within the bulk neither overflow nor underflow.
    subsample = windows.data[:, get_subsample_slice(windows.size, CENTRE_SUBSAMPLE_SIZE)]
    deviations = abs(subsample - windows.centre).max(0)
    unit = np.exp2(np.frexp(np.median(deviations))[1])
    build_tree = partial(KDTree, leafsize=24, balanced_tree=False, compact_nodes=False)
    tree = build_tree(windows.data[:, weighted_rows].T / unit)
    all_ranks = list(range(1, k + 1))

    def query_tree(points: np.ndarray, ranks: list[int]) -> tuple[np.ndarray, np.ndarray]:
        workers = get_core_count() if points.shape[1] >= _MIN_THREADED_QUERIES else 1
        distances, indices = tree.query(points.T / unit, ranks, workers=workers)
        return distances * unit, sample_weights.take(indices, mode="clip")

    if windows.weights is None and domain is None:
        order = build_tree(x.T).indices  # neighbouring queries share cached nodes
        radii = np.empty(x.shape[1])
        radii[order] = query_tree(x[:, order], [k])[0][:, 0]
        return np.full(len(radii), k / windows.size), radii
    distances, weights = query_tree(x, all_ranks)
    if domain is not None:
        images = find_adjacent_images(domain)
        for image_index in range(images.total):
            image = compute_image(x, image_index, domain, images)
            to_data = np.hypot.reduce(image - image.clip(*windows.extent), initial=0)
            is_near = (to_data < distances[:, -1]) & images.get_indices(image_index).any()
            image_distances, image_weights = query_tree(image[:, is_near], all_ranks)
            merged_distances = np.hstack([distances[is_near], image_distances])
            merged_weights = np.hstack([weights[is_near], image_weights])
            order = merged_distances.argsort(1)[:, :k]
            distances[is_near] = np.take_along_axis(merged_distances, order, 1)
            weights[is_near] = np.take_along_axis(merged_weights, order, 1)
    return weights.sum(1), distances[:, -1]


@partial(jax.jit, static_argnums=3)
def _search_tiles(
    queries: Queries, samples: Samples, metric: Metric, k: int
) -> tuple[Array, Array]:
    """The search has no derivative, so the distances that it selects are computed again."""
    indexed_samples = samples._replace(ids=jnp.arange(len(samples.weights), dtype=jnp.int32))
    search = partial(_find_indices, *jax.lax.stop_gradient((indexed_samples, metric)), k)
    sample_indices, image_indices = map_queries(search, jax.lax.stop_gradient(queries), samples)

    def compute_one_distance(query: Points, sample: Points, image_index: Array) -> Array:
        query, sample = jax.tree.map(lambda leaf: leaf[:, None], (query, sample))
        return _compute_squared_distances(query, sample, metric, image_index)[0, 0]

    farthest = pairs.take_points(samples.points, sample_indices[-1])
    compute_distances = jax.vmap(compute_one_distance, (1, 1, 0))
    squared_distances = compute_distances(queries.points, farthest, image_indices[-1])
    return samples.weights[sample_indices].sum(0), squared_distances


def _find_indices(samples: Samples, metric: Metric, k: int, queries: Queries) -> Array:
    """Return `(2, k, m)` indices: each query's nearest samples, and its image nearest to each."""

    def merge_tile(best: _Neighbors, tile: Samples, image_index: Array) -> _Neighbors:
        assert tile.ids is not None
        distances = _compute_squared_distances(queries.points, tile.points, metric, image_index).T
        distances = jnp.where(tile.weights > 0, distances, jnp.inf)
        negated, columns = jax.lax.top_k(-jnp.hstack([best.squared_distances, distances]), k)
        previous = jnp.take_along_axis(best.indices, jnp.minimum(columns, k - 1)[None], 2)
        new = jnp.stack([tile.ids[columns - k], jnp.full_like(columns, image_index)])
        return _Neighbors(-negated, jnp.where(columns < k, previous, new))

    def merge_image(image_index: Array, best: _Neighbors) -> _Neighbors:
        return fold_samples(partial(merge_tile, image_index=image_index), best, samples)

    shape = (queries.points.high.shape[1], k)
    start = _Neighbors(
        squared_distances=jnp.full(shape, jnp.inf, queries.points.high.dtype),
        indices=jnp.zeros((2, *shape), jnp.int32),
    )
    image_count = 1 if metric.images is None else metric.images.total
    return jax.lax.fori_loop(0, image_count, merge_image, start).indices.mT


def _compute_squared_distances(
    queries: Points, samples: Points, metric: Metric, image_index: Array
) -> Array:
    """Return a tile of squared distances from the samples to one image of the queries."""

    def compute_axis_term(query: Points, sample: Points, axis: tuple) -> Array:
        (inverse, images), image = axis
        if images is None:
            return (pairs.compute_offsets(query, sample) * inverse) ** 2
        return (pairs.compute_image_offsets(image, query, sample, images.span) * inverse) ** 2

    image = None if metric.images is None else metric.images.get_indices(image_index)
    return pairs.reduce_axes(jnp.add, 0, compute_axis_term, queries, samples, (metric, image))
