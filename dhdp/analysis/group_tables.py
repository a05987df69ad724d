"""The CSV files that describe one cut of the theme tree."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ..sampler import HDP
from ..storage.atomic import join_entries
from .sampling_output import Summary

GROUP_FILES = ("documents.csv", "groups.csv", "class-groups.csv", "class-information.csv")


def build_group_tables(
    model: HDP, summary: Summary
) -> Iterator[tuple[str, Iterable[Sequence[Any]]]]:
    """Yield the name and the rows, header first, of each of `GROUP_FILES` that the run has."""
    groups, ids = summary.groups, model.corpus_.document_ids
    largest, proportions = groups.find_largest_groups()
    columns: dict[str, Any] = {
        "document": ids.tolist(),
        "label": [""] * len(ids) if summary.labels is None else summary.labels.tolist(),
        "group": largest.tolist(),
        "proportion": proportions.round(4).tolist(),
    }
    yield "documents.csv", [list(columns), *zip(*columns.values(), strict=True)]

    indices = range(len(groups))
    columns = {
        "group": indices,
        "tokens": groups.sizes.round(1),
        "documents": np.bincount(largest, minlength=len(groups)),
        "support": groups.support.round(4),
        "npmi": groups.coherence().round(4),
        "top_words": map(join_entries, groups.top_words()),
        "top_documents": [join_entries(ids[rows]) for rows in groups.top_documents()],
        "themes": [join_entries(groups.find_themes(group)) for group in indices],
    }
    yield "groups.csv", [list(columns), *zip(*columns.values(), strict=True)]

    if summary.class_groups and summary.class_themes:
        header = ["label", *(f"group_{group}" for group in indices)]
        rows = zip(
            summary.class_groups.classes, summary.class_groups.fractions.round(6), strict=True
        )
        yield "class-groups.csv", [header, *([label, *row] for label, row in rows)]
        tables = {"groups": summary.class_groups, "themes": summary.class_themes}
        values = [
            [name, round(table.information, 4), round(table.shuffled_information, 4)]
            for name, table in tables.items()
        ]
        header = ["level", "class_information", "shuffled_class_information"]
        yield "class-information.csv", [header, *values]
