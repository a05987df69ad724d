"""Tokens per second on KOS at equal numbers of themes, beside MALLET's and tomotopy's LDA.

Each runs on one thread, and is timed after its first sweeps. `--mallet` is the path of the
`mallet` program, which conda-forge provides.
"""

import re
import subprocess
import time

import numpy as np

from ..common import parse_options, print_table
from .measuring import import_peer
from .sampler_runs import add_documents, read_counts, run_sampler

# With `burn_in=0` no optimiser changes the number of themes.
SETTINGS = {
    "few": {"start": 105, "gamma": 1e-6, "burn_in": 0},
    "default": {},
    "many": {"start": 3000, "gamma": 2000, "burn_in": 0},
}


def measure_tomotopy(counts, n_themes, n_sweeps):
    """Return the seconds per sweep. They hardly change along a run."""
    if not (tomotopy := import_peer("tomotopy")):
        return np.nan
    model = add_documents(tomotopy.LDAModel(k=n_themes, seed=0), counts)
    model.train(n_sweeps // 10, workers=1)
    start = time.process_time()
    model.train(n_sweeps // 10, workers=1)
    return (time.process_time() - start) / (n_sweeps // 10)


def measure_mallet(counts, n_themes, n_sweeps, options):
    """Return the seconds per sweep, between sweeps `n_sweeps` and twice that."""
    if not options.mallet:
        return np.nan
    text, corpus = options.output / "mallet.txt", options.output / "corpus.mallet"
    rows = (" ".join(map(str, np.repeat(row.indices, row.data))) for row in counts)
    text.write_text("".join(f"{index} none {row}\n" for index, row in enumerate(rows)))
    reading = "import-file", "--keep-sequence", "--token-regex", r"\d+"
    subprocess.run([options.mallet, *reading, "--input", text, "--output", corpus], check=True)
    training = (
        f"train-topics --num-topics {n_themes} --num-iterations {2 * n_sweeps} --num-threads 1 "
        "--optimize-interval 50 --optimize-burn-in 20 --show-topics-interval 0 --input"
    )
    command = [options.mallet, *training.split(), corpus]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        matches = (re.match(r"<(\d+)> LL", line) for line in process.stderr)
        times = {int(match[1]): time.perf_counter() for match in matches if match}
    return (times[2 * n_sweeps] - times[n_sweeps]) / n_sweeps


def list_rows(options):
    counts, n_sweeps = read_counts("KOS"), options.n_sweeps
    for settings in SETTINGS.values():
        first, last = run_sampler(settings=settings, train=counts, marks=(n_sweeps, 2 * n_sweeps))
        n_themes = int(last["n_themes"])
        ours = (last["seconds"] - first["seconds"]) / n_sweeps
        peers = (
            measure_mallet(counts, n_themes, n_sweeps, options),
            measure_tomotopy(counts, n_themes, n_sweeps),
        )
        rates = (f"{counts.sum() / seconds / 1e6:.2f}" for seconds in (ours, *peers))
        yield n_themes, *rates, f"{np.fmin(*peers) / ours:.1f}"


def main(arguments=None):
    options = parse_options(__doc__, arguments, mallet="", n_sweeps=100)
    header = (
        "Themes",
        "dhdp, million tokens per second",
        "MALLET",
        "tomotopy",
        "Ratio to the faster",
    )
    print_table(header, list_rows(options))


if __name__ == "__main__":
    main()
