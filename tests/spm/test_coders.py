import numpy as np
import pytest
from sklearn.linear_model import Lasso

from dhdp.spm import hard_code, learn_dictionary, llc_code, sparse_code


def draw_unit_rows(rng, n, dimensions):
    """Non-negative rows are coherent, as SIFT is, which forces removals from the active set."""
    rows = rng.random((n, dimensions)) ** 3
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def compute_objective(descriptors, dictionary, codes, penalty):
    return 0.5 * ((descriptors - codes @ dictionary) ** 2).sum(1) + penalty * np.abs(codes).sum(1)


def compute_duality_gap(descriptors, dictionary, codes, penalty):
    """An upper bound on each code's distance from the optimal objective."""
    residuals = descriptors - codes @ dictionary
    largest = np.abs(residuals @ dictionary.T).max(axis=1, keepdims=True)
    dual = residuals * penalty / np.maximum(largest, penalty)
    bound = (dual * descriptors).sum(1) - 0.5 * (dual**2).sum(1)
    return compute_objective(descriptors, dictionary, codes, penalty) - bound


@pytest.mark.nojit
def test_sparse_codes_equal_scikit_learn_lasso():
    rng = np.random.default_rng(0)
    descriptors, dictionary = draw_unit_rows(rng, 12, 16), draw_unit_rows(rng, 40, 16)
    reference = Lasso(0.05 / 16, fit_intercept=False, tol=1e-12, max_iter=10**6)
    expected = reference.fit(dictionary.T, descriptors.T).coef_
    codes = sparse_code(descriptors, dictionary, 0.05)
    assert codes.has_canonical_format
    np.testing.assert_allclose(codes.toarray(), expected, atol=2e-4)


@pytest.mark.parametrize("seed", range(30))
def test_sparse_codes_are_optimal_for_degenerate_dictionaries(seed):
    rng = np.random.default_rng(seed)
    dimensions, n_atoms = rng.choice([1, 3, 8, 40]), rng.choice([1, 5, 60, 300])
    dictionary = draw_unit_rows(rng, n_atoms, dimensions) * rng.uniform(0.3, 2, (n_atoms, 1))
    if seed % 2:  # dependent atoms: repeated, opposite, averaged and zero
        first = dictionary[:5]
        dictionary = np.vstack([dictionary, first, -first, (first + first[::-1]) / 2, 0 * first])
    scale = rng.choice([0.01, 1, 255])
    descriptors = scale * rng.normal(size=(300, dimensions)) / np.sqrt(dimensions)
    penalty = scale * rng.choice([0.003, 0.05, 0.4])
    codes = sparse_code(descriptors, dictionary, penalty).toarray()
    gaps = compute_duality_gap(descriptors, dictionary, codes, penalty)
    assert gaps.sum() < 1e-3 * compute_objective(descriptors, dictionary, codes, penalty).sum()


@pytest.mark.nojit
def test_llc_equals_the_reference_formula():
    rng = np.random.default_rng(1)
    descriptors, dictionary = draw_unit_rows(rng, 20, 12), draw_unit_rows(rng, 30, 12)
    descriptors[0] = dictionary[3]
    expected = np.zeros((20, 30))
    for row, descriptor in zip(expected, descriptors, strict=True):
        nearest = np.argsort(np.linalg.norm(dictionary - descriptor, axis=1))[:5]
        covariance = (dictionary[nearest] - descriptor) @ (dictionary[nearest] - descriptor).T
        weights = np.linalg.solve(covariance + 1e-4 * np.trace(covariance) * np.eye(5), np.ones(5))
        row[nearest] = weights / weights.sum()
    np.testing.assert_allclose(llc_code(descriptors, dictionary).toarray(), expected, atol=1e-4)


def test_llc_weights_duplicate_atoms_equally():
    assert llc_code(np.ones((1, 3)), np.ones((2, 3)), 2).toarray().tolist() == [[0.5, 0.5]]


def test_hard_codes_mark_the_nearest_atom():
    rng = np.random.default_rng(2)
    descriptors, dictionary = rng.normal(size=(50, 6)), rng.normal(size=(9, 6))
    nearest = np.linalg.norm(descriptors[:, None] - dictionary, axis=2).argmin(axis=1)
    np.testing.assert_array_equal(hard_code(descriptors, dictionary).toarray(), np.eye(9)[nearest])


@pytest.mark.parametrize("coder", [sparse_code, llc_code, hard_code])
def test_coders_accept_empty_input_and_reject_invalid_input(coder):
    dictionary = np.eye(6)
    assert coder(np.empty((0, 6)), dictionary).shape == (0, 6)
    with pytest.raises(ValueError, match=r"shape \(any, 6\)"):
        coder(np.ones((2, 5)), dictionary)
    with pytest.raises(ValueError, match="NaN"):
        coder(np.full((2, 6), np.nan), dictionary)
    with pytest.raises(ValueError, match="largest magnitude"):
        coder(np.full((2, 6), 1e30), dictionary)
    with pytest.raises(ValueError, match="number of atoms"):
        coder(np.ones((2, 6)), dictionary[:0])


def test_dictionary_learning_lowers_the_objective_and_recovers_atoms():
    rng = np.random.default_rng(3)
    true_atoms = np.linalg.qr(rng.normal(size=(20, 8)))[0].T
    weights = rng.uniform(0.4, 1, (5000, 8)) * (rng.random((5000, 8)) < 0.2)
    descriptors = weights @ true_atoms
    learned = [learn_dictionary(descriptors, 12, 0.1, n_rounds=n) for n in (0, 1, 15)]
    losses = [
        compute_objective(
            descriptors, atoms, sparse_code(descriptors, atoms, 0.1).toarray(), 0.1
        ).mean()
        for atoms in learned
    ]
    assert losses[0] > losses[1] > losses[2]
    assert np.linalg.norm(learned[2], axis=1).max() < 1 + 1e-6
    assert np.abs(true_atoms @ learned[2].T).max(axis=1).min() > 0.95
    threaded = learn_dictionary(descriptors, 12, 0.1, n_rounds=15, n_jobs=2)
    np.testing.assert_array_equal(threaded, learned[2])
