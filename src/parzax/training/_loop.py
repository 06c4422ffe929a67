"""The loop under every trainer: blocks of steps, with the trainer retuned before each."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from parzax._utils.checks import Checks, check_count
from parzax._utils.sampling import draw_indices
from parzax._utils.types import AnyArray, Array, ArrayLike, Int, Real

ROUND = 50  # steps whose batches are gathered at once


class Batch(NamedTuple):
    """Samples `(N, d)`, their classes `(N,)`, and perhaps their relative weights `(N,)`."""

    x: AnyArray
    labels: AnyArray
    weights: AnyArray | None = None


def run_round[S](
    step: Callable[[S, Batch], tuple[S, Array]],
    retune: Callable[[S, Batch], S],
    steps_per_retune: int,
    state: S,
    batches: Batch,
) -> tuple[S, Array]:
    """Take a step on each of the stacked batches, and return each one's loss.

    `retune` sees the next `steps_per_retune` batches, and sets what is too costly for every step.
    """

    def get_batches(indices: Array) -> Batch:  # a scan over the batches would copy each twice
        return jax.tree.map(lambda array: jnp.asarray(array)[indices], batches)

    def take_step(state: S, index: Array) -> tuple[S, Array]:
        return step(state, shard_batch(get_batches(index)))

    def run_block(state: S, indices: Array) -> tuple[S, Array]:
        return jax.lax.scan(take_step, retune(state, get_batches(indices)), indices)

    blocks = jnp.arange(len(batches.x)).reshape(-1, steps_per_retune)
    state, losses = jax.lax.scan(run_block, state, blocks)
    return state, losses.ravel()


def run_rounds[S](
    run_one_round: Callable[[S, Batch], tuple[S, Array]],
    state: S,
    key: Array,
    data: Batch,
    step_count: int,
    batch_size: int,
) -> tuple[S, Array]:
    """Run rounds of minibatches, drawn in proportion to the sample weights."""
    cumulative_weights = None if data.weights is None else jnp.cumsum(data.weights)
    mesh = jax.typeof(data.x).sharding.mesh

    def draw_and_run(state: S, offset: Array) -> tuple[S, Array]:
        rows = draw_indices(offset, (ROUND, batch_size), len(data.x), cumulative_weights)
        batches = Batch(data.x[rows], data.labels[rows])
        if _is_worth_sharding(mesh):
            # Replicated at first: asked for the shards at once, XLA would gather all the samples.
            batches = jax.lax.with_sharding_constraint(batches, jax.NamedSharding(mesh, jax.P()))
        return run_one_round(state, batches)

    offsets = jax.random.bits(key, (step_count // ROUND,), jnp.uint32)
    state, losses = jax.lax.scan(draw_and_run, state, offsets)
    return state, losses.ravel()


def shard_batch(batch: Batch) -> Batch:
    """Where the samples lie on a mesh, give each device its own part of the batch."""
    mesh = jax.typeof(batch.x).sharding.mesh
    if not _is_worth_sharding(mesh) or len(batch.x) % mesh.size:
        return batch
    # The first constraint keeps the sharding from spreading to the stack that the batch came from.
    batch = jax.lax.with_sharding_constraint(batch, jax.NamedSharding(mesh, jax.P()))
    return jax.lax.with_sharding_constraint(batch, jax.NamedSharding(mesh, jax.P(mesh.axis_names)))


def _is_worth_sharding(mesh: jax.sharding.AbstractMesh) -> bool:
    # Between CPU processes, a step's all-reduces took longer than a small network's whole step.
    spans_cpu_processes = jax.process_count() > 1 and jax.default_backend() == "cpu"
    return not spans_cpu_processes and mesh.size > 1 and mesh.are_all_axes_auto


def check_data(
    checks: Checks,
    x: Real[ArrayLike, "n d"],
    labels: Int[ArrayLike, " n"],
    weights: Real[ArrayLike, " n"] | None,
    classes: int,
) -> Batch:
    samples = jnp.asarray(checks.finite("x", x))
    sample_weight = None if weights is None else checks.weights(weights, len(samples))
    return Batch(samples, jnp.asarray(checks.labels(labels, len(samples), classes)), sample_weight)


def round_up_steps(name: str, steps: int, minimum: int = 1) -> int:
    return ROUND * -(-check_count(name, steps, minimum) // ROUND)
