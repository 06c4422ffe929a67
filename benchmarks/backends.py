"""Each backend beside its peer. Name some of the `BENCHMARKS`, or none to run all.

python benchmarks/backends.py grid point_gradient cross_validate
"""

import os
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from exact import compute_jax_scipy_logpdf, format_error
from harness import heading, row, timed
from KDEpy import FFTKDE
from KDEpy.bw_selection import improved_sheather_jones
from scipy.spatial import cKDTree

from parzax import bandwidth, kde, prototypes, risk, training

rng = np.random.default_rng(0)


def compare_with_peer(job, ours, peer_name, peer):
    ours, peer = timed(ours, 0.3), timed(peer, 0.3)
    row(job, ours, peer_name, peer, f"{peer.warm / ours.warm:.2f}x")


def time_knn():
    for size, dim in ((27_000, 2), (41_000, 3)):
        x, data = rng.normal(size=(2, size, dim))
        ours = partial(kde.knn, x, data, 10)
        tree = partial(lambda x, data: cKDTree(data).query(x, 10, workers=-1), x, data)
        compare_with_peer(f"`knn`, {size:,} × {dim}", ours, "`cKDTree`, all cores", tree)


def time_sheather_jones():
    for size in (3_000, 400_000):
        data = rng.normal(size=size) + 3 * rng.integers(2, size=size)
        ours, peer = (
            partial(bandwidth.sheather_jones, data),
            partial(improved_sheather_jones, data[:, None]),
        )
        compare_with_peer(f"`sheather_jones`, {size:,}", ours, "KDEpy's ISJ", peer)


def time_grid():
    for size in (3_000, 700_000, 6_000_000):
        data, h = rng.normal(size=size), size**-0.2
        peer = partial(lambda data, h: FFTKDE(bw=h).fit(data).evaluate(1024), data, h)
        compare_with_peer(f"1-D `grid`, {size:,}", partial(kde.grid, data, h), "KDEpy", peer)


def time_bounds():
    for dim in (1, 2):
        free = partial(kde.logpdf, *rng.random((2, 20_000, dim)), 0.002)
        for name, value in (("bounds", (0, 1)), ("period", 1)):
            compare_with_peer(
                f"Narrow, `{name}`, d = {dim}", partial(free, **{name: value}), "free", free
            )


def time_jit():
    for dim in (1, 2, 3):
        arguments = (*rng.normal(size=(2, 20_000, dim)), 0.003)
        ours, plain = (partial(f, *arguments) for f in (jax.jit(kde.logpdf), kde.logpdf))
        compare_with_peer(f"Narrow, inside `jit`, d = {dim}", ours, "plain call", plain)


def compare_with_jax_scipy(job, transform, *arguments):
    ours, peer = (
        partial(jax.jit(transform(f)), *arguments) for f in (kde.logpdf, compute_jax_scipy_logpdf)
    )
    compare_with_peer(job, ours, "`jax.scipy`", peer)


def differentiate(logpdf):
    return jax.value_and_grad(lambda *arguments: logpdf(*arguments).sum(), (0, 1, 2))


def time_vmap():
    vectorize = partial(jax.vmap, in_axes=(0, 0, None))

    def differentiate_batch(logpdf):
        return vectorize(differentiate(logpdf))

    for count, query_count, size, dim in (
        (400, 100, 250, 2),
        (300, 400, 400, 3),
    ):
        x = jnp.asarray(rng.normal(size=(count, query_count, dim)))
        data = jnp.asarray(rng.normal(size=(count, size, dim)))
        job = f"`vmap`, {count} × {query_count} × {size}, d = {dim}"
        compare_with_jax_scipy(job, vectorize, x, data, 0.4)
        compare_with_jax_scipy("Its gradient", differentiate_batch, x, data, 0.4)


def time_regression():
    for dim in (1, 2, 3):
        x, data = rng.normal(size=(2, 17_000, dim))
        h = len(data) ** (-1 / (dim + 4))
        ours = partial(kde.regression, x, data, np.sin(data.sum(1)), h)
        compare_with_peer(
            f"`regression`, 17,000 × {dim}", ours, "`logpdf`", partial(kde.logpdf, x, data, h)
        )


def time_point_gradient():
    def make_ascent(logpdf, data):
        compute_gradient = jax.grad(lambda x: logpdf(x[None], data, 0.4)[0])
        return lambda x: jax.lax.fori_loop(0, 200, lambda _, x: x + 0.01 * compute_gradient(x), x)

    for size, dim in ((3_000, 4), (10_000, 1), (100_000, 2), (70_000, 8)):
        steps = partial(make_ascent, data=jnp.asarray(rng.normal(size=(size, dim))))
        compare_with_jax_scipy(f"200 gradients at a point, {size:,} × {dim}", steps, jnp.ones(dim))


def time_gradient():
    for size in (3_000, 8_000):
        points = rng.normal(size=(2, size, 1))
        compare_with_jax_scipy(f"Value and gradient, {size:,}², d = 1", differentiate, *points, 0.2)


def time_lattice():
    for dim in (1, 2):
        for size in (30_000, 300_000):
            (x, data), h = rng.normal(size=(2, size, dim)), size ** (-1 / (dim + 4))
            ours = timed(partial(kde.logpdf, x, data, h), 0.3)
            max_error = format_error(ours.result[:40], x[:40], data, h, np.ones(size))
            row(f"Exact sum, {size:,}², d = {dim}", ours, f"error {max_error}", "", "")


def time_loss():
    z, labels = jnp.asarray(rng.normal(-1, 1, 256)), jnp.asarray(rng.integers(3, size=256))
    entropy = jax.jit(
        jax.grad(lambda *a: optax.softmax_cross_entropy_with_integer_labels(*a).mean())
    )
    peer = partial(entropy, jnp.asarray(rng.normal(size=(256, 3))), labels)
    compute_gradient = jax.jit(jax.grad(partial(risk.loss, classes=3)))
    for name, tuning in (("afresh", None), ("with `tuning`", risk.tune(z, labels))):
        ours = partial(compute_gradient, z, labels, tuning=tuning)
        compare_with_peer(f"Gradient of `risk.loss`, {name}", ours, "cross-entropy", peer)


def time_cross_validate():
    x = rng.normal(size=(300, 3))
    labels = rng.integers(4, size=300)
    objective = training.Objective(prototypes.margins, 4)
    start = partial(prototypes.init, per_class=5, classes=4)
    validate = partial(training.cross_validate, jax.random.key(0), objective, start, x, labels)
    row("`training.cross_validate`, 300 × 3", timed(validate, 0.3), "", "", "")


BENCHMARKS = {
    name.removeprefix("time_"): function
    for name, function in globals().items()
    if name.startswith("time_")
}

if __name__ == "__main__":
    os.environ["PARZAX_CACHE"] = "off"  # so that a first call compiles
    heading("Backends", "job", "parzax", "peer", "its time", "its time over ours")
    for name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[name]()
