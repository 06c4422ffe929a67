"""The cores, devices, processes and time that one search may use."""

import itertools
import numbers
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Self

import jax
import numpy as np

from parzax._model_selection._blas import limit_blas_threads, limit_current_thread
from parzax._utils import processes
from parzax._utils.parallel import get_core_count, list_devices

type Progress = Callable[[float], object]


class Executor:
    """A context manager that runs jobs on a pool of threads.

    Args:
        n_jobs: The number of threads. None or -1 means one for each core, -2 one fewer, and so on.
        time_limit: In seconds from now, or None.
        progress: Called with the fraction of the work that is done.
        is_local: Whether to ignore the other processes of `jax.distributed`.
    """

    def __init__(
        self,
        n_jobs: int | None = None,
        time_limit: float | None = None,
        progress: Progress | None = None,
        is_local: bool = False,
    ) -> None:
        if n_jobs is not None and (not isinstance(n_jobs, numbers.Integral) or n_jobs == 0):
            raise ValueError(f"`n_jobs` must be a nonzero integer or None, not {n_jobs!r}")
        if time_limit is not None and not (isinstance(time_limit, numbers.Real) and time_limit > 0):
            raise ValueError(
                f"`time_limit` must be a positive number of seconds, not {time_limit!r}"
            )
        n_jobs = -1 if n_jobs is None else int(n_jobs)
        self.thread_count = n_jobs if n_jobs > 0 else max(1, get_core_count() + 1 + n_jobs)
        self.time_limit = np.inf if time_limit is None else float(time_limit)
        self.was_interrupted = False  # whether the time limit has cut any work short
        self._start_time = time.monotonic()
        self._progress = progress
        self._progress_lock = threading.Lock()
        self._done_fraction = 0.0
        self._is_distributed = not is_local and processes.is_distributed()
        self._devices = itertools.cycle(list_devices())
        self._enable_x64 = jax.config.values["jax_enable_x64"]  # threads do not inherit it
        self._pool = ThreadPoolExecutor(self.thread_count, initializer=limit_current_thread)
        self._exit_stack = ExitStack()

    def __enter__(self) -> Self:
        self._exit_stack.enter_context(limit_blas_threads())
        # After an error or Ctrl-C, no further job starts.
        self._exit_stack.callback(self._pool.shutdown, wait=False, cancel_futures=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    @property
    def elapsed_time(self) -> float:
        return time.monotonic() - self._start_time

    @property
    def process_count(self) -> int:
        return jax.process_count() if self._is_distributed else 1

    def compute_remaining_work(self) -> float:
        """Return the thread-seconds left, on which all processes agree."""
        if self.time_limit == np.inf:
            return np.inf
        remaining = (self.time_limit - self.elapsed_time) * self.thread_count
        return (
            sum(processes.gather_from_processes(remaining)) if self._is_distributed else remaining
        )

    def report_progress(self, fraction_of_remainder: float) -> None:
        with self._progress_lock:
            self._done_fraction += fraction_of_remainder * (1 - self._done_fraction)
            if self._progress:
                self._progress(self._done_fraction)

    def map[T, R](self, function: Callable[[T], R], jobs: Iterable[T]) -> list[R]:
        """Run the jobs on this process's threads, with the devices taken in turn."""
        return list(self._pool.map(partial(self._run_job, function), jobs))

    def map_across_processes[T, R](
        self, function: Callable[[T], R], jobs: Sequence[T], get_digest: Callable[[], bytes]
    ) -> list[R]:
        """`map` on the threads of all processes, whose inputs must have the same digest."""
        return self._divide_jobs(partial(self.map, function), jobs, get_digest)

    def distribute[T, R](
        self, function: Callable[[T], R], jobs: Sequence[T], get_digest: Callable[[], bytes]
    ) -> list[R]:
        """Run coordinating jobs, which pass their work to `map`, across all processes."""
        return self._divide_jobs(partial(_run_concurrently, function), jobs, get_digest)

    def _divide_jobs[T, R](
        self,
        run_jobs: Callable[[Sequence[T]], list[R]],
        jobs: Sequence[T],
        get_digest: Callable[[], bytes],
    ) -> list[R]:
        if not self._is_distributed:
            return run_jobs(jobs)
        return processes.map_across_processes(run_jobs, jobs, get_digest())

    def _run_job[T, R](self, function: Callable[[T], R], job: T) -> R:
        with jax.enable_x64(self._enable_x64), jax.default_device(next(self._devices)):
            return function(job)


def _run_concurrently[T, R](function: Callable[[T], R], jobs: Sequence[T]) -> list[R]:
    coordinators = ThreadPoolExecutor(max(1, len(jobs)))
    try:
        return list(coordinators.map(function, jobs))
    finally:
        coordinators.shutdown(wait=False)
