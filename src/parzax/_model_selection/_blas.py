"""One BLAS thread while a search keeps every core busy: more would spin after each product."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the limit is set)
import threadpoolctl

_lock = threading.Lock()
_active_searches: list[object] = []
_cleanup = ExitStack()


def limit_current_thread() -> threadpoolctl.threadpool_limits:
    """Set the limit. Some BLAS builds keep one for each thread, and others one for the process."""
    return threadpoolctl.threadpool_limits(1, user_api="blas")


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Hold a process-wide limit until the last of any overlapping searches ends."""
    with _lock:
        if not _active_searches:
            # threadpoolctl lets only the thread that set such a limit remove it.
            owner = _cleanup.enter_context(ThreadPoolExecutor(1))
            limits = owner.submit(limit_current_thread).result()
            _cleanup.callback(owner.submit, limits.restore_original_limits)
        _active_searches.append(object())
    try:
        yield
    finally:
        with _lock:
            _active_searches.pop()
            if not _active_searches:
                _cleanup.close()
