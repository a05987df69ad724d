"""The distribution of tasks: on local threads or, inside `on_cluster`, on Dask workers."""

import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextvars import ContextVar, copy_context
from typing import Any, Protocol

from .progress import track_items
from .threads import count_threads, limit_threads, map_on_threads
from .validation import check_jobs
from .worker_context import WorkerContext, current_worker
lazy from .serialization import measure_pickle_size

_LOCAL_SECONDS = 0.25
_MAX_CLUSTER_CALLS = 32  # each holds its own state on this machine
# A remote task must run for much longer than its transfer and deserialization take.
_MIN_REMOTE_SECONDS, _REMOTE_SECONDS_PER_BYTE = 2.0, 2.5e-7


class Executor(Protocol):
    """What this module needs of a cluster, so that it does not depend on Dask."""

    def run_tasks[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[Result]: ...


#: The cluster that runs portable tasks. It is None outside `on_cluster`, and on workers.
current_cluster: ContextVar[Executor | None] = ContextVar("current_cluster", default=None)
#: In a task of `map_concurrently`, the event that asks it to save its state and stop.
current_interrupt: ContextVar[threading.Event | None] = ContextVar("interrupt", default=None)


def parallel_map[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    n_jobs: int | None = 1,
    description: str | None = None,
    *,
    portable: bool = False,
) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order, from `n_jobs` threads.

    The results do not depend on `n_jobs`. `description` labels the progress bar. A `portable`
    function has no side effects and can be pickled; inside `on_cluster` it runs on the workers.
    """
    check_jobs(n_jobs)
    if portable and (cluster := _get_cluster(len(items))):
        results = cluster.run_tasks(function, items)
    else:
        results = map_on_threads(function, items, n_jobs or 1)
    with limit_threads():
        yield from track_items(results, description, len(items))


def map_tasks[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    description: str | None = None,
    max_bytes: int | None = None,
) -> Iterator[Result]:
    """Yield the results of a portable function that calls `parallel_map` itself.

    The items run sequentially or, inside `on_cluster`, concurrently on the workers. A function
    whose pickle exceeds `max_bytes` runs locally, and only its portable subtasks are sent.
    """
    cluster = _get_cluster(len(items))
    if cluster and (max_bytes is None or measure_pickle_size(function) <= max_bytes):
        return track_items(cluster.run_tasks(function, items), description, len(items))
    return track_items(map(function, items), description, len(items))


def map_concurrently[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    n_jobs: int | None = 1,
    description: str | None = None,
) -> list[Result]:
    """Return the results of a long function that writes files and calls `parallel_map` itself.

    The calls run on local threads, and divide the `n_jobs` threads between them. Inside
    `on_cluster`, they all send their portable subtasks to the workers. After an error or
    Ctrl-C no call starts, and the running ones find `current_interrupt` set.
    """
    check_jobs(n_jobs)
    thread_count, interrupt = count_threads(n_jobs or 1), threading.Event()
    call_count = min(len(items), _MAX_CLUSTER_CALLS if current_cluster.get() else thread_count)
    if call_count <= 1:
        return list(track_items(map(function, items), description, len(items)))
    context = WorkerContext(-(-thread_count // call_count), [])

    def run_call(item: Item) -> Result:
        with current_interrupt.set(interrupt), current_worker.set(context):
            return function(item)

    with limit_threads(), ThreadPoolExecutor(call_count) as pool:
        futures = [pool.submit(copy_context().run, run_call, item) for item in items]
        try:
            for future in track_items(as_completed(futures), description, len(items)):
                future.result()
        finally:
            for future in futures:
                future.cancel()
            interrupt.set()
    for message in context.warning_messages:
        warnings.warn(message, stacklevel=2)
    return [future.result() for future in futures]


def get_task_seconds(task_count: int, payload_bytes: int = 0) -> float:
    """Return the time slice for each of `task_count` resumable, portable tasks.

    `payload_bytes` is the size of the state that one task receives and returns.
    """
    if _get_cluster(task_count):
        return max(_MIN_REMOTE_SECONDS, _REMOTE_SECONDS_PER_BYTE * payload_bytes)
    return _LOCAL_SECONDS / task_count


def runs_on_cluster(items: Sequence[Any]) -> bool:
    """Return whether portable tasks for `items` would run on workers."""
    return _get_cluster(len(items)) is not None


def _get_cluster(task_count: int) -> Executor | None:
    # A single task runs locally, so that its subtasks can be distributed instead, unless other
    # calls run beside its caller.
    return current_cluster.get() if task_count > 1 or current_interrupt.get() else None
