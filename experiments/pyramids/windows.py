"""Window schemes compared: the thesis's Tables 4.1 to 4.4, 4.6, 4.7 and 5.1 to 5.4.

For Tables 4.4, 5.1 and 5.3, run it on Caltech-256 (--train 15 30 45 60) and on 15-Scene
(--train 100 --test 400).
"""

from sklearn.metrics import balanced_accuracy_score

from dhdp.analysis.results import format_mean_sd

from ..common import print_table
from ..study import Study, format_paired_difference
from .pooled_codes import predict_split

SCHEMES = ("grid", "overlap", "circle")
OMEGAS = (0, 0.1, 0.2, 0.3, 0.4, 0.5)

# The settings of each row. The first row of a table is its baseline.
TABLES = {
    "ScSPM (Tables 4.3, 4.4 and 5.1 to 5.4)": {
        **{scheme: {"windows": scheme} for scheme in (*SCHEMES, "interleaved")},
        "interleaved, 2,048 words": {"windows": "interleaved", "n_words": 2048},
    },
    "LLC (Tables 4.3 and 4.4)": {
        **{scheme: {"method": "llc", "windows": scheme} for scheme in SCHEMES},
        "grid, without the square root": {"method": "llc", "power": 1.0},
    },
    "Hard assignment": {
        scheme: {"method": "spm", "windows": scheme} for scheme in ("grid", "circle")
    },
    "Layer 2 alone (Tables 4.6, 4.7 and 5.4)": {
        "grid, all layers": {},
        **{scheme: {"windows": scheme, "layers": 2} for scheme in SCHEMES},
    },
    "Overlapping rectangles (Table 4.1)": {
        f"ω = {omega}": {"windows": "overlap", "overlap": omega} for omega in OMEGAS
    },
    "Circles (Table 4.2)": {
        f"ω = {omega}": {"windows": "circle", "overlap": omega} for omega in OMEGAS
    },
}


def main(arguments=None):
    study = Study(__doc__, arguments, splits=10)
    all_settings = [settings for table in TABLES.values() for settings in table.values()]
    all_classifiers = [study.make_classifier(**settings) for settings in all_settings]

    def compute_accuracies(settings, splits):
        classifier = study.make_classifier(**settings)
        return [
            balanced_accuracy_score(
                study.labels[split[1]], predict_split(study, classifier, split, all_classifiers)
            )
            for split in splits
        ]

    header = [""]
    for n_train in study.splits_by_size:
        header += [f"{n_train} train", "Against first row"]
    for title, table in TABLES.items():
        rows = [[name] for name in table]
        for splits in study.splits_by_size.values():
            column = [compute_accuracies(settings, splits) for settings in table.values()]
            for row, accuracies in zip(rows, column, strict=True):
                row += [format_mean_sd(accuracies), format_paired_difference(accuracies, column[0])]
        print(title, end="\n\n")
        print_table(header, rows)


if __name__ == "__main__":
    main()
