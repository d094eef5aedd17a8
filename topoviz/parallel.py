"""Run small tasks on single-core threads, which is faster than giving each task all cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController

THREAD_COUNT = min(os.cpu_count() or 1, 4)  # more would only contend for the GIL


def limit_blas_threads() -> AbstractContextManager[object]:
    """Limit BLAS to one thread. NumPy and SciPy each have a pool whose idle threads spin."""
    return _get_threadpool_controller().limit(limits=1, user_api="blas")


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (only loaded libraries can be limited)

    return ThreadpoolController()


def map_in_threads[T, R](
    function: Callable[[T], R], items: Iterable[T], thread_count: int = THREAD_COUNT
) -> Iterator[R]:
    """Map `function` over `items` in order, with bounded lookahead so that memory is constant."""
    pending: deque[Future[R]] = deque()
    with limit_blas_threads(), ThreadPoolExecutor(thread_count) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > thread_count + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
