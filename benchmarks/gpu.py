"""The exact Gaussian log density on a GPU, beside KeOps and tiled PyTorch.

Every method has its own process. They compile side by side, and take turns on the device. Inputs
are on the device already. The gradient is in both the queries and the samples.
"""

import argparse
import itertools
import math
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

CHECKED_QUERY_COUNT = 8
TORCH_TILE_PAIRS = 2**28
MAX_REPEAT_SECONDS = 0.5  # a call that takes longer is timed once


class Case(NamedTuple):
    size: int
    dim: int
    with_gradient: bool
    separation: float  # between two clusters, in standard deviations on each axis

    @property
    def bandwidth(self):
        return self.size ** (-1 / (self.dim + 4))

    @property
    def log_normaliser(self):
        return math.log(self.size) + self.dim * math.log(self.bandwidth * math.sqrt(2 * math.pi))


class Result(NamedTuple):
    first_seconds: float
    warm_seconds: float
    error: float  # absolute, or relative once the expected value passes 1


def make_points(case):
    """Return queries and samples. The first query lies far from every sample."""
    rng = np.random.default_rng(0)
    points = rng.standard_normal((2, case.size, case.dim), np.float32)
    points[:, ::2] += case.separation
    points[0, 0] -= 30 / math.sqrt(case.dim)
    return points


def compile_parzax(case, x, data):
    import jax

    from parzax import kde

    def compute(x, data):
        logpdf = partial(kde.logpdf, bandwidth=case.bandwidth)
        if not case.with_gradient:
            return (logpdf(x, data),)
        values, pull_back = jax.vjp(logpdf, x, data)
        return values, *pull_back(jax.numpy.ones_like(values))

    executable = jax.jit(compute).lower(x, data).compile()
    arguments = jax.block_until_ready(jax.device_put((x, data)))
    return lambda: jax.block_until_ready(executable(*arguments))


def sum_with_keops(x, data):
    from pykeops.torch import LazyTensor

    return (-0.5 * LazyTensor(x[:, None]).sqdist(LazyTensor(data[None]))).logsumexp(1)[:, 0]


def sum_with_torch(x, data):
    return (x @ data.T - 0.5 * data.square().sum(1)).logsumexp(1) - 0.5 * x.square().sum(1)


def compile_peer(log_sum, is_tiled, case, x, data):
    import torch

    def compute(x, data):
        x = x.detach().requires_grad_(case.with_gradient)
        data = data.detach().requires_grad_(case.with_gradient)
        tiles = []
        for tile in x.split(TORCH_TILE_PAIRS // len(data) if is_tiled else len(x)):
            values = log_sum(tile / case.bandwidth, data / case.bandwidth) - case.log_normaliser
            if case.with_gradient:
                values.sum().backward()
            tiles.append(values.detach())
        outputs = (torch.cat(tiles), x.grad) if case.with_gradient else (torch.cat(tiles),)
        torch.cuda.synchronize()
        return outputs

    x = torch.tensor(x, device="cuda")
    data = torch.tensor(data, device="cuda")
    compute(x[:256], data[:256])  # KeOps compiles once for all lengths
    return partial(compute, x, data)


METHODS = {
    "parzax": compile_parzax,
    "KeOps": partial(compile_peer, sum_with_keops, False),
    "PyTorch": partial(compile_peer, sum_with_torch, True),
}


def compute_error(case, x, data, outputs):
    """Compare the values and the queries' gradients with the formula in float64."""
    errors = []
    for index in range(CHECKED_QUERY_COUNT):
        offsets = (data - x[index].astype(float)) / case.bandwidth
        logs = -0.5 * np.einsum("nd,nd->n", offsets, offsets)
        expected = logsumexp(logs) - case.log_normaliser, softmax(logs) @ offsets / case.bandwidth
        for output, exact in zip(outputs, expected, strict=False):
            difference = np.array(output[index].tolist()) - exact
            errors.append(np.abs(difference).max() / max(np.abs(exact).max(), 1))
    return max(errors)


def time_call(function):
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def measure_case(method, case, device_lock):
    x, data = make_points(case)
    if method == "parzax":
        import jax

        jax.devices()  # starting CUDA is no part of the first call
    compile_seconds, call = time_call(partial(METHODS[method], case, x, data))
    with device_lock:
        seconds, outputs = time_call(call)
        times = [seconds]
        while sum(times) < MAX_REPEAT_SECONDS and len(times) < 20:
            times.append(time_call(call)[0])
    return Result(compile_seconds + times[0], min(times), compute_error(case, x, data, outputs))


def format_result(result):
    return f"{1e3 * result.warm_seconds:.3g} ms ({result.first_seconds:.1f} s), {result.error:.0e}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[16_384, 131_072, 1_000_000])
    parser.add_argument("--dims", type=int, nargs="+", default=[1, 2, 16, 64])
    parser.add_argument("--peers", nargs="*", default=["KeOps", "PyTorch"], choices=METHODS)
    parser.add_argument("--separation", type=float, default=0, help="between two clusters")
    parser.add_argument("--processes", type=int, default=4, help="for each method")
    options = parser.parse_args()
    combinations = itertools.product(options.sizes, options.dims, [False, True])
    cases = [Case(*combination, options.separation) for combination in combinations]
    methods = ["parzax", *options.peers]

    context = multiprocessing.get_context("spawn")
    device_lock = context.Manager().Lock()
    pools = {method: ProcessPoolExecutor(options.processes, context) for method in methods}
    futures = [
        [pools[method].submit(measure_case, method, case, device_lock) for method in methods]
        for case in cases
    ]
    print("Warm time (first call), error.\n")
    print("| size | d | gradient | " + " | ".join(methods) + " | gain |")
    print("| --- " * (len(methods) + 4) + "|")
    gains = []
    for case, case_futures in zip(cases, futures, strict=True):
        ours, *peers = (future.result() for future in case_futures)
        gains.append(min((p.warm_seconds for p in peers), default=math.nan) / ours.warm_seconds)
        cells = [f"{case.size:,}", case.dim, "yes" if case.with_gradient else "no"]
        cells += [*map(format_result, [ours, *peers]), f"{gains[-1]:.2f}x"]
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    print(f"\nGeometric mean of the gains: {np.exp(np.log(gains).mean()):.2f}x")


if __name__ == "__main__":
    main()
