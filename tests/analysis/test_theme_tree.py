from types import SimpleNamespace

import numpy as np
import pytest
from planted_corpora import plant_themes
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.optimize import linear_sum_assignment
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import cosine_similarity

import dhdp
from dhdp.analysis.ward import assign_clusters, merge_points


def match_groups(themes, groups):
    """Return the group that matches each planted theme, and their cosines."""
    cosines = cosine_similarity(themes, groups.components)
    rows, columns = linear_sum_assignment(cosines, maximize=True)
    return columns, cosines[rows, columns]


@pytest.fixture(scope="module")
def planted():
    counts, themes, proportions = plant_themes(6, 300, 80, 200)
    model = dhdp.HDP(n_sweeps=100, n_chains=3).fit(counts[:250])
    return dhdp.build_theme_tree(model), counts, themes, proportions


def test_weighted_ward_equals_scipys_on_repeated_points():
    rng = np.random.default_rng(0)
    points, weights = rng.normal(size=(40, 3)), rng.integers(1, 5, 40)
    expected = hierarchy.linkage(np.repeat(points, weights, axis=0), "ward")
    pairs, costs = merge_points(points, weights)
    np.testing.assert_allclose(costs, expected[-39:, 2] ** 2 / 2, rtol=1e-4)
    for count in (2, 7, 40):
        clusters = np.repeat(assign_clusters(pairs, count), weights)
        assert adjusted_rand_score(hierarchy.fcluster(expected, count, "maxclust"), clusters) == 1


def test_identical_points_give_every_number_of_clusters():
    pairs, _ = merge_points(np.zeros((6, 2)), np.ones(6))
    assert [len(set(assign_clusters(pairs, count))) for count in range(1, 7)] == [1, 2, 3, 4, 5, 6]


def test_the_chosen_cut_recovers_planted_themes_and_proportions(planted):
    tree, counts, themes, proportions = planted
    groups = tree.cut()
    order, cosines = match_groups(themes, groups)
    assert len(groups) == 6 and cosines.min() > 0.98 and groups.support.min() > 0.85
    assert abs(groups.proportions[:, order] - proportions[:250]).mean() < 0.03
    assert abs(groups.transform(counts[250:])[:, order] - proportions[250:]).mean() < 0.03


@pytest.mark.parametrize("chain_count", [1, 4])
@pytest.mark.parametrize(
    "shape, alpha", [((3, 30, 1000, 96), 0.5), ((50, 1000, 100, 500), 0.02)], ids=["three", "fifty"]
)
def test_the_number_of_planted_themes_is_found(shape, alpha, chain_count):
    counts, themes, _ = plant_themes(*shape, alpha)
    groups = dhdp.build_theme_tree(dhdp.HDP(n_sweeps=60, n_chains=chain_count).fit(counts)).cut()
    assert len(groups) == pytest.approx(len(themes), rel=0.06) and np.median(groups.support) > 0.8
    assert (match_groups(themes, groups)[1] > 0.9).sum() >= 0.94 * len(themes)


def test_every_cut_gives_distributions(planted):
    tree, counts, *_ = planted
    for count in range(1, tree.n_leaves + 1):
        groups = tree.cut(count)
        assert groups.components.shape == (count, 200) and groups.support.shape == (count,)
        for rows in (groups.components, groups.proportions, groups.transform(counts[:3])):
            np.testing.assert_allclose(rows.sum(axis=1), 1)
        assert ((groups.support >= 0) & (groups.support <= 1)).all()
        assert (np.diff(groups.sizes) <= 1e-9).all()
        largest, proportions = groups.find_largest_groups()
        np.testing.assert_array_equal(largest, groups.proportions.argmax(axis=1))
        np.testing.assert_allclose(proportions, groups.proportions.max(axis=1))


def test_the_tree_is_deterministic(planted):
    first, second = planted[0].cut(4), dhdp.build_theme_tree(planted[0].model).cut(4)
    np.testing.assert_array_equal(first.components, second.components)


@pytest.mark.parametrize("chain_count", [1, 3])
@pytest.mark.parametrize("sweep_count", [0, 4])
def test_groups_in_noise_have_low_support(chain_count, sweep_count):
    counts, *_ = plant_themes(1, 300, 80, 200)
    # A longer run may find that there is only one theme.
    model = dhdp.HDP(eta=0.01, n_sweeps=sweep_count, n_chains=chain_count).fit(counts)
    assert dhdp.build_theme_tree(model).cut(4).support.max() < 0.3


def test_a_group_that_one_chain_lacks_has_less_support():
    counts, *_ = plant_themes(3, 200, 80, 200)
    model = dhdp.HDP(n_sweeps=60, n_chains=2).fit(counts)
    assert dhdp.build_theme_tree(model).cut(3).support.min() > 0.85
    model.chains_[1] = dhdp.HDP(n_sweeps=0, start=1).fit(counts).chains_[0]  # one theme
    assert dhdp.build_theme_tree(model).cut(3).support.max() < 0.3


def test_a_theme_of_every_document_is_set_aside(monkeypatch):
    rng, subjects = np.random.default_rng(0), np.arange(200) % 4
    themes = np.kron(np.eye(5), np.full(20, 1 / 20))  # the last is in every document
    documents = np.column_stack([60 * np.eye(4, dtype=int)[subjects], rng.integers(15, 35, 200)])
    tokens = rng.multinomial(documents, themes)
    # A sampler might fold so even a theme into the others, so the model is given the true ones.
    model = dhdp.HDP(n_sweeps=0).fit(tokens.sum(axis=1))
    estimate = SimpleNamespace(
        word_counts=sparse.csr_array(tokens.sum(axis=0), dtype=float),
        document_counts=sparse.csr_array(documents, dtype=float),
        prior_counts=np.full(5, 0.1),
    )
    monkeypatch.setattr(model, "estimate", lambda chain=0: estimate)
    groups = dhdp.build_theme_tree(model).cut()
    assert len(groups) == 4 and groups.find_themes(-1).tolist() == [4]
    assert groups.background_counts.sum() == pytest.approx(documents[:, 4].sum())
    assert groups.proportions.max(axis=1).min() > 0.99
    np.testing.assert_allclose(groups.transform(model.counts_), groups.proportions, atol=1e-3)


@pytest.mark.parametrize("counts", [[[1]], [[3, 0], [0, 0]], [[2], [5]], [[1, 2, 0]]])
def test_tiny_corpora_have_groups(counts):
    groups = dhdp.build_theme_tree(dhdp.HDP(n_sweeps=5, n_chains=2).fit(counts)).cut()
    np.testing.assert_allclose(groups.proportions.sum(axis=1), 1)
    assert np.isfinite(groups.support).all() and np.isfinite(groups.components).all()


def test_bad_arguments_are_named(planted):
    for count in (0, planted[0].n_leaves + 1, 2.5, "3"):
        with pytest.raises(ValueError, match="`n_groups` must be an integer from 1 to"):
            planted[0].cut(count)
    with pytest.raises(NotFittedError):
        dhdp.build_theme_tree(dhdp.HDP())
    with pytest.raises(TypeError, match="must be an HDP or a DHDP; got ThemeClassifier"):
        dhdp.build_theme_tree(dhdp.ThemeClassifier())
