"""The functions, items and results that travel between a client and its Dask workers."""

import io
import pickle
import threading
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cloudpickle

from .validation import InputFileError

_WORKER_HINT = "on the worker {}; workers must see the files at the same paths as this machine does"


class _Pickler(cloudpickle.Pickler):
    """Removes the dependence on the sending process from paths and file errors."""

    worker_address: str | None = None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Path):  # the receiver has another working directory
            return Path, (str(value.absolute()),)
        if self.worker_address and isinstance(value, OSError) and value.filename:
            reason = f"{value.strerror} {_WORKER_HINT.format(self.worker_address)}"
            return type(value), (value.errno, reason, value.filename), vars(value)
        if (
            self.worker_address
            and isinstance(value, InputFileError)
            and not Path(value.path).exists()
        ):
            reason = f"{value.reason} (not found {_WORKER_HINT.format(self.worker_address)})"
            return InputFileError, (value.path, reason)
        return super().reducer_override(value)


def serialize_value(value: Any, worker_address: str | None = None) -> bytes:
    """Pickle `value`, with each `Path` made absolute and `worker_address` in each file error."""
    pickler = _Pickler(buffer := io.BytesIO())
    pickler.worker_address = worker_address
    pickler.dump(value)
    return buffer.getvalue()


def measure_pickle_size(value: Any) -> int:
    """Return the size of the pickle of `value` in bytes, without holding it in memory."""
    sizes: list[int] = []
    cloudpickle.dump(
        value, SimpleNamespace(write=lambda data: sizes.append(memoryview(data).nbytes))
    )
    return sum(sizes)


class SerializedFunction:
    """A pickled function, which each worker deserializes once for all its threads."""

    def __init__(self, payload: bytes) -> None:
        self.payload, self._lock = payload, threading.Lock()
        self._function: Callable[[Any], Any] | None = None

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return SerializedFunction, (self.payload,)

    def __sizeof__(self) -> int:
        return len(self.payload)

    def load_function(self) -> Callable[[Any], Any]:
        with self._lock:
            if self._function is None:
                self._function = pickle.loads(self.payload)
            return self._function
