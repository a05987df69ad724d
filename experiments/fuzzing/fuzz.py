"""Mutate valid files at random, read them, and use the result. Linux only.

A ValueError is the correct response to an invalid file. Any other exception, a crash, a timeout or
a NaN is a finding, and its file is kept under `--output`. The cases run in a child process with a
memory limit. `--names` selects the targets whose file names contain any of its values.

The kernels are compiled with bounds checks, into a separate cache, unless `--unchecked` is given.
"""

import logging
import multiprocessing
import os
import random
import resource
import tempfile
import time
import traceback
import warnings
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np

from shapemask.runtime.threads import limit_threads

from ..common import get_cache_directory, parse_options, print_table
lazy from .targets import generate_targets  # imports numba, which first needs its settings

MEMORY_LIMIT = 4 * 2**30  # bytes
CASE_TIMEOUT = 30  # seconds
VALID_OUTCOMES = ("read", "refused")
MAX_SAVED_FILES = 3  # for each target and outcome


def serve_cases(use, path, connection):
    """Answer each request with one of `VALID_OUTCOMES`, or with a finding."""
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_LIMIT, MEMORY_LIMIT))
    while connection.recv():
        try:
            outcome = "read" if all(np.isfinite(array).all() for array in use(path)) else "NaN"
        except ValueError:
            outcome = "refused"
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            outcome = f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
        connection.send(outcome)


def generate_outcomes(use, path):
    """Run `use(path)` for each item, in a child process that is replaced if it fails."""
    context = multiprocessing.get_context("fork")
    while True:
        connection, child_connection = context.Pipe()
        child = context.Process(target=serve_cases, args=(use, path, child_connection))
        child.start()
        child_connection.close()
        try:
            while connection.send(True) or connection.poll(CASE_TIMEOUT):
                yield connection.recv()
            yield "timeout"
        except EOFError:
            yield "crash"
        finally:
            child.kill()
            child.join()


def fuzz_target(target, path, options):
    """Run cases for `options.seconds`, but at least `options.min_cases`, and count the outcomes."""
    path.write_bytes(target.content)
    target.use(path)  # compiles the kernels, and verifies that the original file is valid
    rng, counts = random.Random(options.seed), Counter()
    deadline = time.monotonic() + options.seconds
    with closing(generate_outcomes(target.use, path)) as outcomes:
        while counts.total() < options.min_cases or time.monotonic() < deadline:
            content, edit = target.mutate(target.content, rng)
            path.write_bytes(content)
            counts[outcome := next(outcomes)] += 1
            if outcome not in VALID_OUTCOMES and counts[outcome] <= MAX_SAVED_FILES:
                saved_path = options.output / "findings" / f"{counts.total()}-{path.name}"
                saved_path.parent.mkdir(exist_ok=True)
                saved_path.write_bytes(content)
                print(f"{outcome}: {saved_path} {edit}", flush=True)
    return counts


def main(arguments=None):
    options = parse_options(
        __doc__, arguments, names=[""], seconds=10.0, min_cases=20, seed=0, unchecked=False
    )
    if not options.unchecked:
        kernel_cache = get_cache_directory(options.output) / "checked-kernels"
        os.environ.update(NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=str(kernel_cache))

    def is_selected(name):
        return any(substring in name for substring in options.names)

    logging.getLogger("tifffile").disabled = True  # it logs every invalid tag
    rows = []
    with (
        tempfile.TemporaryDirectory() as directory,
        warnings.catch_warnings(action="ignore"),
        limit_threads(),  # threads do not survive a fork
    ):
        for target in generate_targets(Path(directory), is_selected):
            counts = fuzz_target(target, Path(directory, target.name), options)
            valid_counts = [counts[outcome] for outcome in VALID_OUTCOMES]
            rows.append((target.name, *valid_counts, counts.total() - sum(valid_counts)))
    if not rows:
        raise SystemExit(f"--names must match a target's file name; got {options.names}")
    print_table(("Target", "Read", "Refused", "Findings"), rows)
    if finding_count := sum(row[-1] for row in rows):
        raise SystemExit(f"{finding_count} findings; see {options.output / 'findings'}")


if __name__ == "__main__":
    main()
