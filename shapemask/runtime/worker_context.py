"""The state of a task that runs on a Dask worker, or in `map_concurrently`."""

import warnings
from contextvars import ContextVar
from typing import NamedTuple


class WorkerContext(NamedTuple):
    thread_count: int  # the upper limit on `n_jobs`
    warning_messages: list[str | Warning]  # returned to the client with the results


current_worker: ContextVar[WorkerContext | None] = ContextVar("current_worker", default=None)


def emit_warning(message: str | Warning, stacklevel: int = 1) -> None:
    """Issue a warning in the user's process, also from a task on a worker.

    `warnings.catch_warnings` cannot collect them: a worker's threads serve different clients.
    """
    if worker := current_worker.get():
        worker.warning_messages.append(message)
    else:
        warnings.warn(message, stacklevel=stacklevel + 1)
