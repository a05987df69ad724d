"""Progress bars for long-running work."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

lazy from rich.progress import Progress

#: The display for all progress bars. The command line sets it; None shows nothing.
progress_display: ContextVar[Progress | None] = ContextVar("progress_display", default=None)


@contextmanager
def track_progress(description: str | None, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a callback that takes the number of completed steps, out of `total`."""
    display = progress_display.get()
    if display is None or description is None:
        yield lambda completed: None
        return
    task = display.add_task(description, total=total)
    try:
        yield lambda completed: display.update(task, completed=completed)
    finally:
        display.remove_task(task)


def track_items[Item](items: Iterable[Item], description: str | None, total: int) -> Iterator[Item]:
    """Yield `items`, and count each as one completed step."""
    with track_progress(description, total) as set_completed:
        for completed, item in enumerate(items, 1):
            set_completed(completed)
            yield item
