"""Wall time and peak memory of every command, on Caltech-4 and KOS at several sizes. Linux only.

A first run starts with no compiled kernels. The demo has its own kernel cache. The other commands
share one, so each compiles what the rows above it have not. `--warm` omits the first runs, and
`--processor-time` reports user and system time instead, for a machine that is not idle.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image
from scipy import sparse

import dhdp
from dhdp.datasets.splits import draw_splits

from ..common import parse_options, print_table

_DAMPINGS = "dish_damping=0,0.25,0.5,1"
_EVALUATE_THESIS = "evaluate train --masks masks --test-data test --set n_words=300"
_SAMPLE_THESIS = "sample train --features kadir-brady --model dhdp"
COMMANDS = {
    "sample": "sample kos.npz --sweeps 20 -o run",
    "train": "train train --masks masks -o model.dhdp",
    "predict": "predict model.dhdp test",
    "mask": "mask model.dhdp test -o predicted-masks",
    "evaluate": "evaluate train --masks masks --test-data test --test-masks masks -o results",
    "plot": "plot results -o figures",
    "plot-pdf": "plot results --figure-format pdf -o figures",
    "evaluate-model": "evaluate test --masks masks --model model.dhdp -o scores",
    "evaluate-methods": f"{_EVALUATE_THESIS} --method thesis-dhdp,thesis-e1,thesis-e2 -o table",
    "evaluate-grid": f"{_EVALUATE_THESIS} --method thesis-e1 --grid {_DAMPINGS} -o grid",
    "compare": "compare table grid -o comparison",
    "sample-images": "sample train --sweeps 20 -o image-run",
    "sample-grid": f"{_SAMPLE_THESIS} --sweeps 20 --grid {_DAMPINGS} -o sampled-grid",
    "predict-documents": "predict run/model.dhdp kos.npz",
    "predict-images": "predict image-run/model.dhdp test",
}
# The commands whose outputs each command reads. They run first, even if they are not selected.
PREREQUISITES = {
    **dict.fromkeys(["predict", "mask", "evaluate-model", "photo"], ("train",)),
    **dict.fromkeys(["plot", "plot-pdf"], ("evaluate",)),
    "compare": ("evaluate-methods", "evaluate-grid"),
    "predict-documents": ("sample",),
    "predict-images": ("sample-images",),
}
PHOTO_COMMANDS = {
    "predict": "predict model.dhdp photo.jpg",
    "mask": "mask model.dhdp photo.jpg -o photo-mask",
}
PHOTO_SIZE = (6000, 4000)


def measure_command(command, directory, kernel_cache, processor_time=False):
    """Return the formatted time and peak memory of `dhdp COMMAND`, run in `directory`."""
    arguments = command.split()
    if "-o" in arguments:  # otherwise an evaluation would resume after its finished split
        shutil.rmtree(directory / arguments[-1], ignore_errors=True)
    environment = os.environ | {"PYTHONWARNINGS": "ignore"}
    if kernel_cache:
        environment["NUMBA_CACHE_DIR"] = str(kernel_cache)
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "dhdp", *arguments],
        cwd=directory,
        env=environment,
        stdout=subprocess.DEVNULL,
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    seconds = usage.ru_utime + usage.ru_stime if processor_time else time.perf_counter() - start
    if status:
        raise SystemExit(f"dhdp {command} exited with status {os.waitstatus_to_exitcode(status)}")
    return f"{seconds:.{2 if seconds < 1 else 1}f} s", f"{usage.ru_maxrss * 1024 / 1e9:.2f} GB"


def write_inputs(directory, n_per_class, document_step):
    data = dhdp.load_dataset("caltech4")
    (split,) = draw_splits(data.labels, n_per_class, n_per_class)
    for name, subset in zip(("train", "test"), map(data.subset, split), strict=True):
        for image, mask, label in zip(subset.images, subset.masks, subset.labels, strict=True):
            for root, source in ((name, image), ("masks", mask)):
                (directory / root / label).mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, directory / root / label / f"{image.stem}{source.suffix}")
    kos = dhdp.read_corpus(Path(os.environ["DHDP_DATA"], "corpora/kos/docword.kos.txt")).counts
    sparse.save_npz(directory / "kos.npz", kos[::document_step])
    with Image.open(data.images[0]) as image:
        image.resize(PHOTO_SIZE).save(directory / "photo.jpg")
    return directory


def generate_rows(root, options):
    sizes = sorted(options.sizes)
    directories = [write_inputs(root / str(size), size, sizes[-1] // size) for size in sizes]

    def measure_row(command, directories, cache_name="kernels", has_first_run=True):
        """Return the first run's time, and the time and peak memory in each directory."""
        cache, cells = None if options.warm else root / cache_name, [""]
        if cache and has_first_run:
            cells[0], _ = measure_command(command, directories[0], cache, options.processor_time)
        for directory in directories:
            cells += measure_command(command, directory, cache, options.processor_time)
        return cells

    if "help" in options.benchmarks:  # its peak memory would be the one that it inherits
        yield "`--help`", *measure_row("--help", [root])[:2]
    if "demo" in options.benchmarks:
        yield "`demo`", *measure_row("demo -o demo", [root], "demo-kernels")
    required = {name for selected in options.benchmarks for name in PREREQUISITES.get(selected, ())}
    for name, command in COMMANDS.items():
        if name in options.benchmarks or name in required:
            yield f"`{name}`", *measure_row(command, directories)
    if "photo" in options.benchmarks:
        for name, command in PHOTO_COMMANDS.items():
            cells = measure_row(command, directories[-1:], has_first_run=False)
            yield f"`{name}`: one 24-megapixel photo, with the largest model", *cells


def main(arguments=None):
    benchmarks = "help", "demo", *COMMANDS, "photo"
    options = parse_options(
        __doc__, arguments, benchmarks=benchmarks, sizes=[10, 100], warm=False, processor_time=False
    )
    header = ["Command", "First run"]
    for size in sorted(options.sizes):
        header += [f"{size} images per class", "Peak"]
    with tempfile.TemporaryDirectory() as directory:
        rows = generate_rows(Path(directory), options)
        print_table(header, ([*row, *[""] * (len(header) - len(row))] for row in rows))


if __name__ == "__main__":
    main()
