"""Thread pools: the one that runs local tasks, and those inside native libraries."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache

from joblib import Parallel, cpu_count, delayed
from threadpoolctl import ThreadpoolController

from .worker_context import current_worker


@cache
def _find_native_pools(module_count: int) -> ThreadpoolController:
    # The search takes milliseconds, so `module_count` repeats it only after an import.
    return ThreadpoolController()


@contextmanager
def limit_threads() -> Iterator[None]:
    """Limit BLAS, OpenMP and OpenCV to one thread, so that the order of summation is fixed."""
    with ExitStack() as stack:
        if opencv := sys.modules.get("cv2"):
            stack.callback(opencv.setNumThreads, opencv.getNumThreads())
            opencv.setNumThreads(1)
        stack.enter_context(_find_native_pools(len(sys.modules)).limit(limits=1))
        yield


def count_threads(n_jobs: int) -> int:
    """Return the number of threads that `n_jobs` allows here: -1 is all cores, -2 all but one."""
    count, worker = n_jobs if n_jobs > 0 else max(cpu_count() + 1 + n_jobs, 1), current_worker.get()
    return min(count, worker.thread_count) if worker else count


def map_on_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], n_jobs: int
) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order."""
    worker = current_worker.get()

    def run_task(item: Item) -> Result:
        with current_worker.set(worker):  # a new thread does not inherit context variables
            return function(item)

    thread_count = min(count_threads(n_jobs), len(items))
    pool = Parallel(max(thread_count, 1), require="sharedmem", return_as="generator")
    yield from pool(map(delayed(run_task), items))
