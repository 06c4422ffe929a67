"""Independent jobs on the cores and devices that the process may use."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

import jax


def get_core_count() -> int:
    return getattr(os, "process_cpu_count", os.cpu_count)() or 1  # GPU images have Python 3.12


def list_devices() -> list[jax.Device | None]:
    """Return the accelerators, or else the default device: CPU devices all use the same cores."""
    chosen = jax.config.values["jax_default_device"]
    local = jax.local_devices()
    return [chosen] if chosen is not None or local[0].platform == "cpu" else [*local]


def thread_map[T, R](function: Callable[[T], R], jobs: Iterable[T]) -> list[R]:
    """`map` with a thread for each core. After an error or Ctrl-C no further job starts."""
    jobs = list(jobs)
    if len(jobs) == 1:
        return [function(jobs[0])]
    config = jax.config.values  # a new thread would not inherit these
    x64 = config["jax_enable_x64"]
    device = config["jax_default_device"]

    def run_job(job: T) -> R:
        with jax.enable_x64(x64), jax.default_device(device):
            return function(job)

    pool = ThreadPoolExecutor(get_core_count())
    try:
        return list(pool.map(run_job, jobs))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
