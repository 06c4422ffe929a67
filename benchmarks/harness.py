"""Timing and printing."""

import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import jax

sys.path.append(str(Path(__file__).parents[1] / "experiments"))  # for its problems and estimators


class Timing(NamedTuple):
    first: float
    warm: float
    result: Any

    def __str__(self):
        return f"{duration(self.warm)} ({duration(self.first)})"


def once(function):
    start = time.perf_counter()
    result = jax.block_until_ready(function())
    return time.perf_counter() - start, result


def timed(function, budget=0.7, compiles=True):
    """The first call, and the best of those that follow within about `budget` seconds."""
    first, result = once(function)
    if first > 2 and not compiles:  # there is nothing to warm up
        return Timing(first, first, result)
    time.sleep(0.3)  # the threads of the library before may still be spinning
    times = [once(function)[0]]
    while sum(times) < budget:
        times.append(once(function)[0])
    return Timing(first, min(times), result)


def duration(seconds):
    unit, factor = (
        ("s", 1) if seconds >= 0.9995 else ("ms", 1e3) if seconds >= 9.995e-4 else ("µs", 1e6)
    )
    return f"{seconds * factor:.3g} {unit}"


def heading(title, *names):
    print(f"\n{title} ({jax.devices()[0].device_kind}, JAX {jax.__version__})\n")
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def speedup(ours, *peers):
    return f"{min(peer.warm for peer in peers if isinstance(peer, Timing)) / ours.warm:.1f}x"
