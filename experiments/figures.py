"""Redraw the files in figures/, running only the measurements that they show.

perplexity.png has a time axis: it needs the `bench` extra and an otherwise idle machine.
"""

import time
from importlib import import_module

from .common import parse_options

# The script that draws each figure, when it is given `--figures-only`.
SCRIPTS = {
    "perplexity": "benchmarks.perplexity",
    "pyramid-layouts": "pyramids.layouts",
    "themes-e1": "recognition.caltech4",
    "themes-e2": "recognition.caltech4",
    "caltech4-accuracy": "recognition.caltech4",
    "rich-get-richer": "recognition.rich_get_richer",
    "calibration": "recognition.ablations",
    "pyramid-search": "pyramids.search",
    "pyramid-arrangement": "pyramids.search",
}


def main(arguments=None):
    options = parse_options(__doc__, arguments, names=tuple(SCRIPTS))
    directories = [f"--output={options.output}", f"--figures={options.figures}"]
    for script in dict.fromkeys(SCRIPTS[name] for name in options.names):
        start = time.perf_counter()
        import_module(f"{__package__}.{script}").main(["--figures-only", *directories])
        print(f"{script}: {time.perf_counter() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()
