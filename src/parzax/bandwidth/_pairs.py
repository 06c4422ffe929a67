"""Bins and subsamples, which bound the cost of a leave-one-out criterion."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from parzax._kernel_sum.domain import Domain, find_images
from parzax._kernel_sum.pairs import Metric, Points, Queries, Samples, pad_on_host, pad_queries
from parzax._utils.arrays import get_namespace, on_host, segment_sum, stop_gradient
from parzax._utils.checks import Checks
from parzax._utils.types import AnyArray, Array, PyTree
from parzax.bandwidth._sample import SortedAxis, StandardizedSample
from parzax.kernels import Kernel

MAX_EXACT_SIZE = 4096  # beyond this many samples, a search bins them or queries a subsample


class Pairs(NamedTuple):
    """What a leave-one-out criterion sums over."""

    queries: Queries
    samples: Samples
    query_weights: AnyArray  # in the criterion
    held_out_weights: AnyArray  # that each query leaves out
    same_bin_weights: AnyArray  # of the other samples in each query's bin
    domain: Domain | None

    def make_metric(self, kernel: Kernel, log_widths: Array) -> Metric:
        widths = jnp.exp(log_widths)
        if self.domain is None:
            return Metric(1 / widths)
        return Metric(1 / widths, find_images(Checks(), self.domain, kernel.radius * widths))


def assign_bins(axis: SortedAxis, max_bin_count: int) -> tuple[AnyArray, AnyArray]:
    """Return each sample's bin, and a width that no bin exceeds."""
    xp = get_namespace(*axis)
    spacings = stop_gradient(axis.spacings)
    if len(spacings) <= max_bin_count:
        return xp.arange(len(spacings)), 0.0
    width = spacings.sum() / (max_bin_count - 1) + 1e-30
    for _ in range(4):  # a wide empty interval needs only one edge, which frees the others
        width = width * xp.maximum(xp.minimum(spacings / width, 1).sum(), 1) / (max_bin_count - 1)
    bins = xp.cumsum(xp.minimum(spacings / width, 1)).astype(np.int32)
    return xp.minimum(bins, max_bin_count - 1), width


def make_binned_pairs(
    axis: SortedAxis, bins: AnyArray, max_bin_count: int, scales: AnyArray | None, dtype: np.dtype
) -> Pairs:
    """Return the pairs of one point for each bin, at its mean."""
    xp = get_namespace(*axis, bins, scales)
    bin_count = min(max_bin_count, len(bins))
    masses = segment_sum(axis.weights, bins, bin_count)

    def average_bins(values: AnyArray) -> AnyArray:
        return segment_sum(axis.weights * values, bins, bin_count) / xp.where(masses > 0, masses, 1)

    held_out_weights = average_bins(axis.weights)
    has_several = segment_sum((axis.weights > 0).astype(np.int32), bins, bin_count) > 1
    inverse_scales = None if scales is None else 1 / xp.where(masses > 0, average_bins(scales), 1)
    return _make_pairs(
        z=xp.where(masses > 0, average_bins(axis.values), axis.values[0])[None],
        masses=masses,
        inverse_scales=inverse_scales,
        query_indices=np.arange(bin_count),
        held_out_weights=held_out_weights,
        same_bin_weights=xp.where(has_several, xp.maximum(masses - held_out_weights, 0), 0),
        domain=axis.domain,
        dtype=dtype,
    )


def make_sample_pairs(sample: StandardizedSample) -> Pairs:
    """Return the pairs of all samples with all samples or, if they are many, with a subsample."""
    xp = get_namespace(sample.z)
    size = len(sample.weights)
    query_indices = np.arange(size)
    if size > MAX_EXACT_SIZE:
        # Systematic sampling along a sorted order does not depend on the order of the rows.
        order = xp.lexsort(stop_gradient(sample.z))
        query_count = max(512, MAX_EXACT_SIZE**2 // size)
        totals = xp.cumsum(xp.asarray(sample.weights)[order])
        targets = (np.arange(query_count) + 0.5) / query_count * totals[-1]
        query_indices = order[xp.searchsorted(totals, targets)]
    held_out_weights = xp.asarray(sample.weights)[query_indices]
    pairs = _make_pairs(
        z=sample.z,
        masses=sample.weights,
        inverse_scales=None,
        query_indices=query_indices,
        held_out_weights=held_out_weights,
        same_bin_weights=0 * held_out_weights,
        domain=sample.domain,
        dtype=sample.dtype,
    )
    if size <= MAX_EXACT_SIZE:
        return pairs
    is_query = (pairs.query_weights > 0).astype(sample.dtype)
    return pairs._replace(query_weights=is_query / len(query_indices))


def _make_pairs(
    *,
    z: AnyArray,
    masses: AnyArray,
    inverse_scales: AnyArray | None,
    query_indices: AnyArray,
    held_out_weights: AnyArray,
    same_bin_weights: AnyArray,
    domain: Domain | None,
    dtype: np.dtype,
) -> Pairs:
    xp = get_namespace(z, masses, query_indices)

    def convert_leaves(tree: PyTree) -> PyTree:
        return jax.tree.map(lambda value: xp.asarray(value).astype(dtype), tree)

    sample_distances = ()
    query_distances = ()
    if domain is not None:
        sample_distances = convert_leaves(domain.compute_bound_distances(z))
        query_distances = convert_leaves(domain.compute_image_distances(z[:, query_indices]))
        domain = Domain(domain.low.astype(dtype), domain.high.astype(dtype), domain.periodic)
    z, masses, inverse_scales = convert_leaves((z, masses, inverse_scales))
    excluded_weights = convert_leaves((held_out_weights, same_bin_weights))
    query_points = Points(z[:, query_indices], None, *query_distances)
    queries = Queries(query_points, query_indices.astype(np.int32))
    sample_ids = np.arange(len(masses), dtype=np.int32)
    samples = Samples(Points(z, None, *sample_distances), masses, inverse_scales, sample_ids)
    query_weights = masses[query_indices]
    if on_host(z, inverse_scales):
        queries, samples = pad_on_host(queries, samples)
        length = queries.points.high.shape[1]
        query_weights = np.pad(query_weights, (0, length - len(query_indices)))
        excluded_weights = pad_queries(excluded_weights, length)
    return Pairs(
        queries=queries,
        samples=samples,
        query_weights=query_weights,
        held_out_weights=excluded_weights[0],
        same_bin_weights=excluded_weights[1],
        domain=domain,
    )
