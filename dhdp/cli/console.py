"""Progress bars, warnings, errors and tables on the terminal."""

import functools
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer
lazy from rich.console import Console
lazy from rich.progress import Progress
lazy from rich.table import Column, Table

lazy from shapemask.runtime.progress import progress_display

lazy from ..plot.report.writing import get_report_path
lazy from ..storage.escaping import escape_control_characters

EXIT_BAD_INPUT, EXIT_INTERRUPTED = 2, 130


def wrap_command(command: Callable[..., None]) -> Callable[..., None]:
    """Give `command` progress bars, and print each warning or error as one line."""

    @functools.wraps(command)
    def run_command(**options: Any) -> None:
        try:
            with warnings.catch_warnings(), _show_progress():
                warnings.showwarning = lambda message, *_, **__: print_stderr(f"warning: {message}")
                # Pillow warns below the pixel limit that the image reader enforces.
                warnings.filterwarnings("ignore", "Image size .* decompression bomb")
                command(**options)
        except BrokenPipeError:
            raise  # as when piped to `head`; typer exits silently
        except (ValueError, OverflowError, OSError, MemoryError, ImportError) as error:
            print_error(error)
            raise typer.Exit(EXIT_BAD_INPUT) from None
        except KeyboardInterrupt:
            raise typer.Exit(EXIT_INTERRUPTED) from None

    return run_command


def print_stdout(line: str) -> None:
    """Print a line that may contain names from the input, with their control codes escaped."""
    print(escape_control_characters(line))


def print_stderr(message: str) -> None:
    """Write `message` to standard error as one line, with its control codes escaped."""
    print(escape_control_characters(message.replace("\n", " ")), file=sys.stderr)


def print_error(error: Exception) -> None:
    """Write an error's file and cause to standard error."""
    message = str(error) or ("out of memory" if isinstance(error, MemoryError) else repr(error))
    if isinstance(error, OSError) and error.filename:
        message = f"{error.filename}: {error.strerror}"
    print_stderr(f"error: {message}")


def print_output_location(output_directory: Path) -> None:
    report = get_report_path(output_directory)
    print_stderr(f"The results are in {output_directory}" + (f"; open {report}" if report else ""))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table whose first column is left-aligned and whose others are right-aligned."""
    columns = (Column(title, justify="right") for title in header[1:])
    table = Table(header[0], *columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(escape_control_characters(str(cell)) for cell in row))
    # The width is unlimited in effect, so that no class name is wrapped or truncated.
    Console(width=10**4, markup=False, emoji=False, highlight=False).print(table)


@contextmanager
def _show_progress() -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    console = Console(stderr=True)
    display = Progress(console=console, transient=True, redirect_stdout=sys.stdout.isatty())
    with display, progress_display.set(display):
        yield
