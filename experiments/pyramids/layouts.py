"""Window layouts and their coverage: the thesis's Figures 4.3, 5.1, 5.3 and 5.4."""

from dhdp.plot.pyramids import plot_coverage, plot_windows
from dhdp.plot.style import create_figure, save_figure
from dhdp.spm import pyramid_windows
from dhdp.spm.windows import DEFAULT_OVERLAPS

from ..common import parse_options


def main(arguments=None):
    options = parse_options(__doc__, arguments, figures_only=False)
    figure = create_figure((9.5, 5.6))
    panels = figure.subplots(3, len(DEFAULT_OVERLAPS))
    for column, (scheme, omega) in zip(panels.T, DEFAULT_OVERLAPS.items(), strict=True):
        for axes, layer in zip(column, (1, 2), strict=False):
            plot_windows(pyramid_windows(scheme, layer), axes)
        plot_coverage(pyramid_windows(scheme), column[2], max_count=9)
        column[0].set_title(f"{scheme}, ω = {omega:g}")
    for axes, name in zip(panels[:, 0], ("Layer 1", "Layer 2", "Layers 0 to 2"), strict=True):
        axes.set_ylabel(name)
    figure.colorbar(panels[2, 0].images[0], ax=panels[2], label="Windows over a pixel")
    save_figure(figure, options.figures / "pyramid-layouts.png")


if __name__ == "__main__":
    main()
