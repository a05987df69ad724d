from dataclasses import replace

import numpy as np
import pytest
from skimage import data

import dhdp
from dhdp.joint.symmetry import fit_symmetric_codebook, split_by_symmetry
from dhdp.spm import pyramid_windows
from dhdp.spm.cells import Cells
from shapemask import Regions, sift
from shapemask.features.descriptors import enrich_descriptors
from shapemask.voting.mirroring import compute_mirror_permutation

WINDOWS = pyramid_windows("overlap")


def pool_regions(codebook, regions):
    cells = Cells.from_membership(WINDOWS.compute_membership(regions))
    return codebook.pool_regions(regions, cells, 1)


@pytest.mark.parametrize("size", [7, 8])
def test_mirroring_keeps_one_half_of_the_vectors_and_negates_the_other(size):
    image, rng = data.chelsea(), np.random.default_rng(0)
    centres = rng.uniform(20, [430, 280], (2000, 2))
    regions = enrich_descriptors(image, sift(image, Regions.upright(centres, 12, image.shape)))
    mirrored = replace(
        regions,
        centres=regions.centres * [-1, 1] + [image.shape[1] - 1, 0],
        descriptors=regions.descriptors[:, compute_mirror_permutation(140)],
    )
    codebook = fit_symmetric_codebook([regions], size, rng, 16)
    vectors = [pool_regions(codebook, one) for one in (regions, mirrored)]
    first, second = (split_by_symmetry(one, codebook, WINDOWS) for one in vectors)
    expected = first * np.repeat([1, -1], first.shape[1] // 2)
    assert np.linalg.norm(second - expected) < 0.02 * np.linalg.norm(expected)
    assert np.vdot(first, second) == pytest.approx(2 * np.vdot(*vectors), rel=1e-4)


def draw_stripes(rng, angle):
    y, x = np.indices((64, 64))
    phase = (x * np.cos(angle) + y * np.sin(angle)) * rng.uniform(0.5, 0.7) + rng.uniform(0, 6)
    return (128 + 60 * np.sin(phase) + rng.normal(0, 8, x.shape)).clip(0, 255).astype(np.uint8)


def test_classes_that_are_mirror_images_of_each_other_stay_distinct():
    rng, labels = np.random.default_rng(0), np.arange(20) % 2
    images = [draw_stripes(rng, 0.7 - 1.4 * label) for label in labels]
    classifier = dhdp.make_classifier(n_gaussians=4, n_words=20).fit(images[:12], labels[:12])
    controls = classifier.classify_images(images[12:]).controls
    assert controls["signed image alone"].tolist() == labels[12:].tolist()
