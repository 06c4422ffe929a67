import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import threadpoolctl

from parzax._model_selection import Executor


def get_thread_counts(_=None):
    libraries = threadpoolctl.threadpool_info()
    return {library["num_threads"] for library in libraries if library["user_api"] == "blas"}


def set_thread_count(count):
    """From a thread that ends, so that it does not keep control of the limit."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(threadpoolctl.threadpool_limits, count, user_api="blas").result()


@pytest.fixture(autouse=True)
def two_blas_threads():
    original = get_thread_counts()
    if not original:
        pytest.skip("this BLAS has no threads to set")
    set_thread_count(2)
    yield
    set_thread_count(max(original))


def test_blas_limit_lasts_until_the_last_search_ends():
    with pytest.raises(KeyError), Executor() as executor:
        with Executor():
            pass
        assert executor.map(get_thread_counts, [0]) == [{1}]
        raise KeyError
    assert get_thread_counts() == {2}


def test_blas_limit_is_removed_after_searches_overlap_in_two_threads():
    entered = threading.Event()
    released = threading.Event()

    def run_search():
        with Executor():
            entered.set()
            released.wait(30)

    thread = threading.Thread(target=run_search)
    with Executor():
        thread.start()
        entered.wait(30)
    released.set()
    thread.join()
    assert get_thread_counts() == {2}
