"""Random splits of a data set into training and test images."""

import math
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from shapemask.runtime.validation import RandomStateLike, check_number, resolve_seed

TRAIN_FRACTION = 0.7

type Split = tuple[np.ndarray, np.ndarray]


def draw_splits(
    labels: Any,
    n_train: int | None = None,
    n_test: int | None = None,
    n_splits: int = 1,
    random_state: RandomStateLike = 0,
    *,
    hold_out: bool = True,
    groups: np.ndarray | None = None,
) -> list[Split]:
    """Return (training indices, test indices) for each split.

    Each class gives `n_train` images (by default 70%) to training, and up to `n_test` of the rest
    (by default all) to testing. Increasing `n_splits` does not change the earlier splits.
    Without `hold_out`, the test images are elsewhere and a class may train on all its images.

    Images with equal `groups` values are never on both sides, whatever their labels. Copies of a
    training image that would exceed an explicit `n_train` are on neither side.
    """
    check_number("n_train", n_train, 1, integer=True, optional=True)
    check_number("n_test", n_test, 1, integer=True, optional=True)
    check_number("n_splits", n_splits, 1, integer=True)
    classes, class_indices, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    class_members = np.split(np.argsort(class_indices, kind="stable"), np.cumsum(sizes)[:-1])
    if groups is not None and len(groups) != len(class_indices):
        raise ValueError(f"`groups` must have {len(class_indices)} entries; got {len(groups)}")
    if groups is None or not hold_out:
        groups = np.arange(len(class_indices))
    groups = np.asarray(groups)
    default_counts = np.rint(TRAIN_FRACTION * sizes).clip(max=sizes - 1) if hold_out else sizes
    train_counts = np.full(len(sizes), n_train) if n_train else np.maximum(default_counts, 1)

    splits = []
    for rng in np.random.default_rng(resolve_seed(random_state)).spawn(n_splits):
        orders = [rng.permutation(members) for members in class_members]
        is_training = _select_training_groups(
            np.concatenate(orders), class_indices, groups, train_counts, sizes - hold_out
        )
        train = [order[is_training[order]][:n_train] for order in orders]
        test = [order[~is_training[order]][:n_test] for order in orders]
        for label, members, selected in zip(classes, class_members, train, strict=True):
            if len(selected) < (n_train or 1):
                has_copies = np.isin(groups, groups[members]).sum() > len(set(groups[members]))
                raise ValueError(
                    f"class {str(label)!r} has {len(members)} images: too few for "
                    f"n_train={n_train or 1}"
                    + " and a test image" * hold_out
                    + " that is not a copy of a training image" * bool(has_copies)
                )
        splits.append((np.sort(np.concatenate(train)), np.sort(np.concatenate(test))))
    return splits


def _select_training_groups(
    order: np.ndarray,
    class_indices: np.ndarray,
    groups: np.ndarray,
    target_counts: np.ndarray,
    max_counts: np.ndarray,
) -> np.ndarray:
    """Take groups in `order` until each class has its target count; return a flag per image."""
    group_sizes: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for group, class_index in zip(groups.tolist(), class_indices.tolist(), strict=True):
        group_sizes[group][class_index] += 1
    counts, selected = [0] * len(target_counts), set()
    for group, class_index in zip(
        groups[order].tolist(), class_indices[order].tolist(), strict=True
    ):
        if group in selected or counts[class_index] >= target_counts[class_index]:
            continue
        if all(
            counts[index] + size <= max_counts[index] for index, size in group_sizes[group].items()
        ):
            selected.add(group)
            for index, size in group_sizes[group].items():
                counts[index] += size
    return np.isin(groups, list(selected))


def split_documents(n_documents: int, fraction: float, random_state: RandomStateLike = 0) -> Split:
    """Return the indices of the documents to train on, and of a random fraction to hold out."""
    check_number("held_out", fraction, 0, 1)
    n_test = math.ceil(fraction * n_documents)
    if n_test >= n_documents:
        raise ValueError(f"held_out={fraction:g} leaves none of {n_documents} documents to sample")
    order = np.random.default_rng(resolve_seed(random_state)).permutation(n_documents)
    return np.sort(order[n_test:]), np.sort(order[:n_test])
