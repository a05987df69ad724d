"""The sampler's time and peak memory on large simulated corpora, each in its own process."""

import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from scipy import sparse

import dhdp

from ..common import parse_options, print_table
from .measuring import get_peak_gigabytes, simulate_corpus


def write_corpus(path, n_tokens, n_words, n_themes):
    counts = simulate_corpus(n_tokens, n_words, n_themes)
    counts.resize(counts.shape[0], n_words)
    sparse.save_npz(path, counts, compressed=False)


def measure_fit(path):
    """Read, hold as many kept samples as a default run does, save, and compute `components_`."""
    model = dhdp.HDP(n_sweeps=12, burn_in=2, thin=1).initialise(dhdp.read_corpus(path))
    seconds = np.median(np.diff([time.process_time() for _ in model.sweeps()]))
    dhdp.save(model, path.with_suffix(".dhdp"))
    run_peak, n_tokens, n_themes = get_peak_gigabytes(), model.counts_.sum(), len(model.components_)
    times = f"{seconds:.2f} s", f"{1e9 * seconds / n_tokens:.0f} ns"
    return f"{n_tokens:,}", n_themes, *times, f"{run_peak:.2f} GB", f"{get_peak_gigabytes():.2f} GB"


def measure_command(path, n_themes, n_sweeps):
    """Run `dhdp sample` with its default four chains, from `n_themes` themes."""
    output, start = path.with_name("scaling-run"), time.perf_counter()
    options = f"--sweeps {n_sweeps} --set start={n_themes} --overwrite -o".split()
    command = [sys.executable, "-m", "dhdp", "sample", path, *options, output]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    if status:
        raise subprocess.CalledProcessError(status, command)
    n_rows = len((output / "themes.csv").read_text().splitlines()) - 1
    return n_rows, f"{time.perf_counter() - start:.0f} s", f"{usage.ru_maxrss * 1024 / 1e9:.2f} GB"


def main(arguments=None):
    options = parse_options(
        __doc__,
        arguments,
        sizes=[2_000_000, 20_000_000],
        n_words=50_000,
        command_sizes=[2_000_000, 500_000, 2000, 20],  # tokens, words, themes, sweeps
    )
    path, rows = options.output / "scaling.npz", []
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for n_tokens in options.sizes:
            pool.submit(write_corpus, path, n_tokens, options.n_words, 200).result()
            rows.append(pool.submit(measure_fit, path).result())
        print_table(
            ("Tokens", "Themes", "Median sweep", "Per token", "Peak memory", "With components_"),
            rows,
        )
        n_tokens, n_words, n_themes, n_sweeps = options.command_sizes
        pool.submit(write_corpus, path, n_tokens, n_words, n_themes).result()
    row = f"{n_tokens:,}", f"{n_words:,}", *measure_command(path, n_themes, n_sweeps)
    print_table(("Tokens", "Words", "Themes", "dhdp sample", "Peak memory"), [row])


if __name__ == "__main__":
    main()
