import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm
from skimage.feature import fisher_vector
from sklearn.mixture import GaussianMixture

from dhdp.spm import FisherCodebook, Mixture, pyramid_windows
from dhdp.spm.cells import Cells
from shapemask import Regions

pytestmark = pytest.mark.nojit

RNG = np.random.default_rng(0)
TRUE_MIXTURE = Mixture(
    np.array([0.5, 0.3, 0.2], np.float32),
    np.array([[0, 0], [4, 1], [1, 5]], np.float32),
    np.array([[1, 0.5], [0.7, 1.2], [1.5, 0.8]], np.float32),
)
SOURCES = RNG.choice(3, 1200, p=[0.5, 0.3, 0.2])
POINTS = RNG.normal(TRUE_MIXTURE.means[SOURCES], TRUE_MIXTURE.deviations[SOURCES]).astype(
    np.float32
)


def compute_log_likelihood(points, weights, means, deviations):
    densities = norm.logpdf(points[:, None], means, deviations).sum(axis=2)
    return logsumexp(densities + np.log(weights), axis=1).mean()


def compute_fisher_vector(points):
    return TRUE_MIXTURE.pool_points(points, Cells.from_membership(np.ones((1, len(points)), bool)))[
        0
    ].reshape(3, 2, 2)


def test_vector_is_the_whitened_gradient_of_the_log_likelihood():
    points, numeric = POINTS[:60] + 0.5, np.empty((3, 2, 2))
    for gaussian, order, axis in np.ndindex(numeric.shape):
        likelihoods = []
        for step in (1e-5, -1e-5):
            parameters = np.array([TRUE_MIXTURE.means, TRUE_MIXTURE.deviations], float)
            parameters[order, gaussian, axis] += step
            likelihoods.append(compute_log_likelihood(points, TRUE_MIXTURE.weights, *parameters))
        whitening = TRUE_MIXTURE.deviations[gaussian, axis] / np.sqrt(
            (1 + order) * TRUE_MIXTURE.weights[gaussian]
        )
        numeric[gaussian, order, axis] = whitening * (likelihoods[0] - likelihoods[1]) / 2e-5
    np.testing.assert_allclose(compute_fisher_vector(points), numeric, atol=2e-3)


def test_vector_equals_scikit_image():
    reference = GaussianMixture(3, covariance_type="diag")
    reference.weights_, reference.means_, reference.covariances_ = (
        *TRUE_MIXTURE[:2],
        TRUE_MIXTURE.deviations**2,
    )
    reference.precisions_cholesky_ = 1 / TRUE_MIXTURE.deviations
    means, deviations = fisher_vector(POINTS[:60] + 0.5, reference)[3:].reshape(2, 3, 2)
    actual = compute_fisher_vector(POINTS[:60] + 0.5)
    np.testing.assert_allclose(actual[:, 0], means, atol=2e-3)
    np.testing.assert_allclose(np.abs(actual[:, 1]), np.abs(deviations), atol=2e-3)


def test_each_window_has_the_vector_of_its_points():
    membership = RNG.random((4, 600)) < np.array([[0.5], [0.3], [0.9], [0]])
    pooled = TRUE_MIXTURE.pool_points(POINTS[:600], Cells.from_membership(membership))
    for vector, is_member in zip(pooled, membership, strict=True):
        np.testing.assert_allclose(
            vector, compute_fisher_vector(POINTS[:600][is_member]).ravel(), atol=1e-5
        )
    assert not pooled[3].any()


def test_likelihood_matches_scikit_learn():
    actual = Mixture.fit(POINTS, 3, np.random.default_rng(0))
    reference = GaussianMixture(3, covariance_type="diag", random_state=0).fit(POINTS)
    assert compute_log_likelihood(POINTS, *actual) > reference.score(POINTS) - 0.003


def test_duplicate_points_give_a_valid_mixture():
    Mixture.fit(np.repeat(POINTS[:2], 20, axis=0), 8, np.random.default_rng(0)).check_state(8, 2)


def test_windows_have_unit_norm_divided_equally_between_gaussians():
    regions = Regions.upright(RNG.uniform(0, 49, (300, 2)), 4, (50, 100))
    regions = regions.with_descriptors(RNG.random((300, 9), np.float32))
    codebook = FisherCodebook.fit([regions], 4, np.random.default_rng(0), 3)
    cells = Cells.from_membership(pyramid_windows(layers=1).compute_membership(regions))
    lengths = np.linalg.norm(codebook.pool_regions(regions, cells, 0.5).reshape(4, 4, -1), axis=2)
    np.testing.assert_allclose(lengths, np.outer([0.5, 0, 0.5, 0], np.ones(4)), atol=1e-6)
