"""Portable tasks on a Dask cluster. `parallel` decides which tasks are sent.

Every task is a pure function of pickled bytes that the scheduler holds, so Dask can run it again
when a worker dies, with the same result.
"""

import hashlib
import itertools
import pickle
import platform
import threading
import time
import traceback
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any
lazy from importlib import metadata

lazy import dask.config
lazy import distributed
lazy from distributed.comm import CommClosedError

from .parallel import current_cluster
from .threads import limit_threads
from .validation import check_number
from .worker_context import WorkerContext, current_worker
lazy from .serialization import SerializedFunction, serialize_value

_CONNECT_SECONDS = 10
_POLL_SECONDS = 1
_MAX_ITEMS_PER_TASK = 16
_PENDING_TASKS_PER_THREAD = 4  # keeps the workers busy, with few results in memory


@contextmanager
def on_cluster(scheduler: Any, patience: float = 60) -> Iterator[None]:
    """Run the block's feature extraction, chains and splits on a Dask cluster.

    Parameters
    ----------
    scheduler : str, distributed.Client, a Dask cluster or None
        An address such as ``tcp://10.0.0.5:8786``. None keeps the work on this machine.
    patience : float
        The timeout, in seconds, for a worker to join whenever the cluster has none.
    """
    check_number("patience", patience, 0)
    with ExitStack() as stack:
        cluster = None if scheduler is None else Cluster(_open_client(scheduler, stack), patience)
        with current_cluster.set(cluster):
            yield


def _open_client(scheduler: Any, stack: ExitStack) -> distributed.Client:
    try:
        if isinstance(scheduler, distributed.Client):
            return scheduler
    except ImportError:
        raise ImportError(
            'a scheduler needs the cluster extra: run pip install ".[cluster]" in a clone of dhdp'
        ) from None
    if scheduler == "":
        raise ValueError("`scheduler` must be an address such as tcp://10.0.0.5:8786; got ''")
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise ConnectionError(f"cannot reach a Dask scheduler at {scheduler!r}: {error}") from None
    stack.callback(client.close)
    return client


class Cluster:
    """The client side: it submits tasks, and collects their results, warnings and errors."""

    def __init__(self, client: distributed.Client, worker_timeout: float) -> None:
        self.client, self.worker_timeout = client, worker_timeout
        self.address = client.scheduler.address
        self._last_sent, self._submit_lock = threading.local(), threading.Lock()
        self._check_installations()

    def run_tasks[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[Result]:
        """Yield `function(item)` for each item, in order."""
        task = partial(_run_batch, _get_local_versions()), self._send_function(function)
        task_count = _PENDING_TASKS_PER_THREAD * max(len(self._list_thread_addresses()), 1)
        batch_size = min(max(len(items) // task_count, 1), _MAX_ITEMS_PER_TASK)
        batches = enumerate(itertools.batched(items, batch_size, strict=False))
        pending: deque[Any] = deque()  # Dask drops a task when its future is unreferenced
        while True:
            addresses = self._list_thread_addresses() or [None]
            free_count = max(_PENDING_TASKS_PER_THREAD * len(addresses) - len(pending), 0)
            for index, batch in itertools.islice(batches, free_count):
                # Without a hint, Dask starts every task on the first worker to get the function.
                address = addresses[index % len(addresses)]
                hint = {"workers": [address], "allow_other_workers": True} if address else {}
                pending.append(self._submit_task(*task, serialize_value(batch), pure=False, **hint))
            if not pending:
                return
            results, warning_messages, error = pickle.loads(self._wait_for_task(pending.popleft()))
            for message in warning_messages:
                warnings.warn(message, stacklevel=2)
            yield from results
            if error:
                pending.clear()
                raise error

    def _send_function(self, function: Callable[..., Any]) -> distributed.Future:
        """Return the future of `function`. Consecutive calls with one function send it once."""
        payload = serialize_value(function)
        key = f"dhdp-function-{hashlib.sha256(payload).hexdigest()}"
        if getattr(self._last_sent, "key", None) != key:
            self._last_sent.future = self._submit_task(SerializedFunction, payload, key=key)
            self._last_sent.key = key
        return self._last_sent.future

    def _submit_task(self, *task: Any, **options: Any) -> distributed.Future:
        # Dask advises scattering large inputs, but scattered data is lost with its worker.
        config = {"distributed.admin.large-graph-warning-threshold": "1PB"}
        with self._submit_lock, self._detect_disconnection(), dask.config.set(config):
            return self.client.submit(*task, **options)

    def _wait_for_task(self, future: distributed.Future) -> bytes:
        deadline = None
        while True:
            try:
                with self._detect_disconnection():
                    if not future.done():
                        future.exception(timeout=_POLL_SECONDS)
                    return future.result()
            except distributed.KilledWorker as error:
                raise ChildProcessError(
                    f"one task killed {error.allowed_failures + 1} workers, the last at "
                    f"{error.last_worker.address}; they may need more memory"
                ) from None
            except TimeoutError:
                pass
            if self._list_thread_addresses():
                deadline = None
            elif deadline is None:
                deadline = time.monotonic() + self.worker_timeout
                message = f"{self.address} has no workers; waiting {self.worker_timeout:g} s"
                warnings.warn(message, stacklevel=2)
            elif time.monotonic() > deadline:
                raise ConnectionError(f"the Dask scheduler at {self.address} has no workers")

    def _list_thread_addresses(self) -> list[Any]:
        """Return each worker's address once per thread, in round-robin order."""
        with self._detect_disconnection():
            counts = self.client.nthreads()
        indices = range(max(counts.values(), default=0))
        return [worker for index in indices for worker in sorted(counts) if index < counts[worker]]

    @contextmanager
    def _detect_disconnection(self) -> Iterator[None]:
        """Convert Dask's various exceptions for a lost scheduler to ConnectionError."""
        try:
            yield
        except Exception as error:
            if self.client.status == "running" and not isinstance(error, CommClosedError):
                raise
            raise ConnectionError(f"lost the Dask scheduler at {self.address}") from error

    def _check_installations(self) -> None:
        """Fail before long work. The remote calls need only the standard library."""
        get_version = partial(metadata.version, "dhdp")
        try:
            self.client.run_on_scheduler(get_version)
        except ImportError:
            raise ImportError(f"dhdp is not installed on the scheduler {self.address}") from None
        python_versions = self.client.run(platform.python_version_tuple, on_error="ignore")
        for worker, version in self.client.run(get_version, on_error="return").items():
            if isinstance(version, ImportError):
                raise ImportError(f"dhdp is not installed on the worker {worker}")
            if isinstance(version, str) and worker in python_versions:
                actual = _format_versions(version, python_versions[worker])
                _check_versions(_get_local_versions(), actual, worker)


def _format_versions(dhdp_version: str, python_version: Sequence[str]) -> str:
    return f"dhdp {dhdp_version} on Python {python_version[0]}.{python_version[1]}"


@cache
def _get_local_versions() -> str:
    return _format_versions(metadata.version("dhdp"), platform.python_version_tuple())


def _check_versions(expected: str, actual: str, worker_address: str) -> None:
    if actual != expected:
        raise ImportError(f"the worker {worker_address} has {actual}; this machine has {expected}")


def _run_batch(client_versions: str, serialized: SerializedFunction, batch: bytes) -> bytes:
    """On a worker, return the results up to the first error, their warnings, and that error."""
    worker = distributed.get_worker()
    context = WorkerContext(worker.state.nthreads, [])
    results: list[Any] = []
    error = None
    try:
        # A worker that joined late was not checked by the client.
        _check_versions(client_versions, _get_local_versions(), worker.address)
        function, items = serialized.load_function(), pickle.loads(batch)
        with current_worker.set(context), current_cluster.set(None), limit_threads():
            results.extend(map(function, items))
    except Exception as caught:
        error = caught
        error.add_note(f"On the worker {worker.address}:\n{traceback.format_exc()}")
    return serialize_value((results, context.warning_messages, error), worker.address)
