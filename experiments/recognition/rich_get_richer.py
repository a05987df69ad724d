"""Whether the cardinality coefficient delays collapse into one theme (thesis 3.8.3)."""

import shutil

from ..common import get_cache_directory, parse_options, run_command


def main(arguments=None):
    dampings = [0.0, 0.25, 0.35, 0.5]
    options = parse_options(
        __doc__, arguments, dampings=dampings, train=100, words=1200, sweeps=200, chains=3,
        figures_only=False,
    )  # fmt: skip
    directory = get_cache_directory(options.output) / "rich-get-richer"
    run_command(
        *("evaluate", "caltech4", "--method", "thesis-dhdp,thesis-e1,thesis-e2", "-o", directory),
        *("--grid", "dish_damping=" + ",".join(f"{value:g}" for value in options.dampings)),
        *("--train", options.train, "--set", f"n_words={options.words}"),
        *("--set", f"n_sweeps={options.sweeps}", "--set", f"n_chains={options.chains}"),
    )
    shutil.copyfile(directory / "largest-share.png", options.figures / "rich-get-richer.png")


if __name__ == "__main__":
    main()
