"""Exact log densities and their gradients, beside SciPy, scikit-learn, jax.scipy and KeOps.

Every time is the warm one, with the first call's in brackets. All start from NumPy arrays.
With `--all`, it also times gradients in every dimension, awkward cases and tiny inputs.
"""

import sys

import jax
import numpy as np
from harness import heading, row, speedup, timed
from scipy import stats
from scipy.special import logsumexp
from sklearn.neighbors import KernelDensity

from parzax import kde, kernels

try:
    from pykeops.numpy import LazyTensor
except ImportError:
    LazyTensor = None

SIZE, DIMS = 8192, (1, 2, 8, 32)
rng = np.random.default_rng(0)


def format_error(result, x, data, h, weights, compact=False):
    """Against float64 on 200 queries: absolute, or relative once the value passes 1."""
    u = (x[:200, None] - data) / h
    with np.errstate(divide="ignore"):
        logs = np.log(0.75 * np.maximum(1 - u**2, 0)) if compact else stats.norm.logpdf(u)
    exact = logsumexp(logs.sum(2), 1, weights / weights.sum()) - x.shape[1] * np.log(h)
    result, exact = (values[:200][np.isfinite(exact)] for values in (result, exact))
    return f"{np.max(abs(result - exact) / np.maximum(abs(exact), 1)):.0e}"


def make_lazy_tensors(x, data, h):
    return LazyTensor(np.float32(x / h)[:, None]), LazyTensor(np.float32(data / h)[None])


def compute_keops_sum(x, data, h, weights=None, compact=False):
    a, b = make_lazy_tensors(x, data, h)
    if compact:
        factors = (1 - (a - b) ** 2).relu()
        return np.prod([factors[i] for i in range(x.shape[1])]).sum(1)
    exponent = -a.sqdist(b) / 2
    return exponent.logsumexp(
        1, weight=None if weights is None else LazyTensor(np.float32(weights)[None, :, None])
    )


def compute_keops_gradient(x, data, h):
    """The value, then one more reduction each for the queries' and the samples' gradients."""
    a, b = make_lazy_tensors(x, data, h)
    value = (-a.sqdist(b) / 2).logsumexp(1)
    pulls = (-a.sqdist(b) / 2 - LazyTensor(value[:, None])).exp() * (a - b)
    return value, pulls.sum(1), pulls.sum(0)


def time_keops(function, *args, **options):
    return timed(lambda: function(*args, **options), 2) if LazyTensor else "not installed"


def compute_jax_scipy_logpdf(x, data, h):
    return jax.scipy.stats.gaussian_kde(data.T, h).logpdf(x.T)


def time_logpdf(dim):
    (x, data), h = rng.normal(size=(2, SIZE, dim)), SIZE ** (-1 / (dim + 4))
    ours, compiled = timed(lambda: kde.logpdf(x, data, h), 3), jax.jit(compute_jax_scipy_logpdf)
    jitted = timed(lambda: jax.jit(kde.logpdf)(x, data, h), 2)
    peers = [
        timed(lambda: stats.gaussian_kde(data.T, h).logpdf(x.T), compiles=False),
        timed(
            lambda: KernelDensity(bandwidth=h, leaf_size=200, rtol=1e-4).fit(data).score_samples(x),
            compiles=False,
        ),
        timed(lambda: compiled(x, data, h)),
        time_keops(compute_keops_sum, x, data, h),
    ]
    row(
        dim,
        ours,
        jitted,
        *peers,
        speedup(ours, *peers),
        format_error(ours.result, x, data, h, np.ones(SIZE)),
    )


def time_awkward_case(case, dim):
    (x, data), h, weights = rng.normal(size=(2, SIZE, dim)), SIZE ** (-1 / (dim + 4)), None
    if case == "far clusters":
        x, data = (points + 1000 * rng.integers(2, size=(SIZE, 1)) for points in (x, data))
    h *= {"tiny width": 0.01, "Epanechnikov": 4}.get(case, 1)
    weights, compact = rng.random(SIZE) if case == "weights" else None, case == "Epanechnikov"
    kernel = kernels.epanechnikov if compact else kernels.gaussian
    ours = timed(lambda: kde.logpdf(x, data, h, kernel=kernel, weights=weights))
    peers = [time_keops(compute_keops_sum, x, data, h, weights, compact), "-"]
    # Its trees help only in few dimensions, and its compact kernels are round, not products.
    if dim <= (1 if compact else 2):
        tree = KernelDensity(bandwidth=h, kernel=kernel.name, leaf_size=200, rtol=1e-4)
        peers[1] = timed(
            lambda: tree.fit(data, sample_weight=weights).score_samples(x), compiles=False
        )
    accuracy = format_error(
        ours.result, x, data, h, np.ones(SIZE) if weights is None else weights, compact
    )
    row(case, dim, ours, *peers, speedup(ours, *peers), accuracy)


def time_gradient(dim):
    (x, data), h = rng.normal(size=(2, SIZE, dim)), SIZE ** (-1 / (dim + 4))
    mine, theirs = (
        jax.jit(jax.value_and_grad(lambda *a, f=f: f(*a).sum(), (0, 1, 2)))
        for f in (kde.logpdf, compute_jax_scipy_logpdf)
    )
    ours, peers = timed(lambda: mine(x, data, h)), [time_keops(compute_keops_gradient, x, data, h)]
    sizes = [
        f.lower(x, data, h).compile().memory_analysis().temp_size_in_bytes for f in (mine, theirs)
    ]
    peers.append(
        timed(lambda: theirs(x, data, h)) if sizes[1] < 12e9 else f"needs {sizes[1] / 1e9:.0f} GB"
    )
    row(dim, ours, *peers, speedup(ours, *peers), f"{sizes[0] / 1e6:.0f} MB")


def time_tiny_input():
    x, data = rng.normal(size=(2, 100))
    fitted = stats.gaussian_kde(data, 0.4)
    calls = [
        lambda: kde.pdf(x, data, 0.4),
        lambda: stats.gaussian_kde(data, 0.4)(x),
        lambda: fitted(x),
    ]
    row(*map(timed, calls))


if __name__ == "__main__":
    peers = ["SciPy", "scikit-learn", "jax.scipy", "KeOps"]
    heading(
        f"Gaussian logpdf, {SIZE} x {SIZE}", "d", "parzax", "inside `jit`", *peers, "gain", "error"
    )
    for dim in DIMS:
        time_logpdf(dim)
    heading("Value and gradient", "d", "parzax", "KeOps", "jax.scipy", "gain", "temporaries")
    is_complete = "--all" in sys.argv
    for dim in DIMS if is_complete else (2, 8):
        time_gradient(dim)
    if not is_complete:
        sys.exit()
    heading("Awkward cases", "case", "d", "parzax", "KeOps", "scikit-learn", "gain", "error")
    for case in ("far clusters", "tiny width", "weights", "Epanechnikov") if LazyTensor else ():
        for dim in DIMS:
            time_awkward_case(case, dim)
    heading("100 x 100", "parzax", "SciPy", "SciPy, already fitted")
    time_tiny_input()
