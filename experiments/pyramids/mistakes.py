"""One class's false negatives and false positives: the thesis's Figures 4.6 and 4.7.

The figure contains the data set's photographs, so it is written under `--output`.
"""

from dhdp.plot.pyramids import plot_mistakes
from dhdp.plot.style import create_figure, save_figure

from ..study import Study
from .pooled_codes import predict_split

SCHEMES = ("grid", "overlap", "circle")


def main(arguments=None):
    study = Study(__doc__, arguments, train=[30], label="Leopards")
    label, split = study.options.label, study.splits[0]
    if label not in study.labels:
        raise SystemExit(f"--label must be a class of {study.data.name}; got {label!r}")
    test = study.data.subset(split[1])
    classifiers = [study.make_classifier(windows=scheme) for scheme in SCHEMES]
    figure = create_figure((14, 5))
    for panels, classifier in zip(figure.subplots(len(SCHEMES), 2), classifiers, strict=True):
        predicted = predict_split(study, classifier, split, classifiers)
        mistakes = {
            "false negatives (predicted class below)": (test.labels, predicted),
            "false positives (true class below)": (predicted, test.labels),
        }
        for axes, (title, (matching, captions)) in zip(panels, mistakes.items(), strict=True):
            is_mistake = (matching == label) & (captions != label)
            plot_mistakes(test.subset(is_mistake).images, captions[is_mistake], axes, n_slots=6)
            heading = f"{label}, {classifier.windows}: {is_mistake.sum()} {title}"
            axes.set_title(heading, loc="left", parse_math=False)
            print(heading)
    save_figure(figure, path := study.directory / "mistakes.png")
    print(path)


if __name__ == "__main__":
    main()
