"""Communication between the processes of `jax.distributed`."""

import pickle
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np


def is_distributed() -> bool:
    """Return whether processes share the work. One that sets `jax.default_device` works alone."""
    return jax.process_count() > 1 and jax.config.values["jax_default_device"] is None


def map_across_processes[T, R](
    run_jobs: Callable[[Sequence[T]], list[R]], jobs: Sequence[T], digest: bytes
) -> list[R]:
    """Distribute jobs round-robin, and return all results to every process.

    Args:
        run_jobs: Maps some of the jobs to their results.
        jobs: Adjacent ones should cost about the same.
        digest: Of everything that the results depend on. The processes must agree in it.
    """
    if len(set(gather_from_processes((len(jobs), digest)))) > 1:
        raise ValueError(
            "the processes of `jax.distributed` were given different tables or options; "
            "for each to work alone, call under `jax.default_device`"
        )
    process_count = jax.process_count()
    try:
        local_results = run_jobs(jobs[jax.process_index() :: process_count])
        message = pickle.dumps(local_results)
    except Exception as error:  # the others must not be left waiting
        gather_from_processes(f"{type(error).__name__}: {error}")
        raise
    messages = gather_from_processes(message)
    for process_index, received in enumerate(messages):
        if isinstance(received, str):
            raise RuntimeError(f"process {process_index} failed with {received}")
    results = list(map(pickle.loads, messages))
    results[jax.process_index()] = local_results  # unlike its copy, a booster can train further
    return [results[index % process_count][index // process_count] for index in range(len(jobs))]


def gather_from_processes(value: Any) -> list[Any]:
    """Return every process's `value`, which must pickle."""
    from jax.experimental.multihost_utils import process_allgather

    message = np.frombuffer(pickle.dumps(value), np.uint8)
    max_length = int(process_allgather(np.int32(len(message))).max())
    # Each length is a program to compile, so they are few. A pickle ignores what follows it.
    length = 16 ** -(-max_length.bit_length() // 4) if max_length < 2**24 else max_length
    padded = np.pad(message, (0, length - len(message)))
    return [pickle.loads(row.tobytes()) for row in process_allgather(padded)]
