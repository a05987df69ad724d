import numpy as np
import pytest

from dhdp.datasets.splits import draw_splits

LABELS = np.repeat(["a", "b"], 20)


def test_a_random_state_instance_determines_the_split():
    first, same, other = (
        draw_splits(LABELS, random_state=np.random.RandomState(seed))[0][0] for seed in (1, 1, 2)
    )
    assert first.tolist() == same.tolist() != other.tolist()


@pytest.mark.parametrize("n_train", [None, 7, 12])
@pytest.mark.parametrize("has_mixed_labels", [False, True])
def test_copies_stay_on_one_side(n_train, has_mixed_labels):
    groups = np.repeat(np.arange(16), 3)
    labels = np.arange(48) % 2 if has_mixed_labels else groups % 2
    for train, test in draw_splits(labels, n_train, n_splits=20, groups=groups):
        assert not set(groups[train]) & set(groups[test])
        assert set(labels[train]) == set(labels[test]) == {0, 1}
        if n_train:
            assert np.bincount(labels[train]).tolist() == [n_train] * 2
        else:
            assert sorted([*train, *test]) == list(range(48))


def test_without_copies_a_split_is_a_prefix_of_each_class_permutation():
    (rng,) = np.random.default_rng(3).spawn(1)
    orders = [rng.permutation(np.arange(start, start + 20)) for start in (0, 20)]
    ((train, test),) = draw_splits(LABELS, None, 4, 1, 3, groups=np.arange(40))
    assert train.tolist() == sorted(np.concatenate([order[:14] for order in orders]))
    assert test.tolist() == sorted(np.concatenate([order[14:18] for order in orders]))


def test_a_class_of_copies_cannot_be_split():
    with pytest.raises(ValueError, match=r"class 'b' has 20 images.*not a copy"):
        draw_splits(LABELS, groups=np.minimum(np.arange(40), 20))
