"""A backbone's feature maps, computed once per image and stored on disk."""

from itertools import batched

import numpy as np

from shapemask.backbones.backbone import BATCH_SIZE, Backbone, as_descriptors, as_regions, as_square
from shapemask.features.cache import CachedImage
from shapemask.features.extractors import make_extractor
from shapemask.runtime.parallel import parallel_map


def run_network(backbone, images, n_jobs, input_size=None):
    """Yield the feature maps and the class tokens, or None, of each batch of images."""
    network = backbone.load_network()

    def run_batch(batch):
        return network(np.stack([as_square(x, input_size or network.input_size) for x in batch]))

    return parallel_map(run_batch, list(batched(images, BATCH_SIZE, strict=False)), n_jobs)


def load_feature_maps(study, features, indices):
    """Return the descriptors and class tokens of all images, memory-mapped. `indices` are valid."""
    backbone = Backbone.find(features)

    def open_array(name, dtype, *shape):
        path = study.array_directory / f"{backbone.checksum[:16]}-{backbone.head:d}-{name}.npy"
        mode = "r+" if path.exists() else "w+"
        return np.lib.format.open_memmap(path, mode, dtype, (len(study.labels), *shape))

    descriptors = open_array("cells", np.float16, backbone.n_cells, backbone.n_channels)
    tokens = open_array("tokens", np.float32, 1, backbone.n_channels)
    is_stored = open_array("stored", bool)
    missing = np.unique(indices[~is_stored[indices]])
    outputs = run_network(backbone, study.data.subset(missing).images, study.options.jobs)
    for batch_index, (cells, class_tokens) in enumerate(outputs):
        batch = missing[batch_index * BATCH_SIZE :][:BATCH_SIZE]
        descriptors[batch] = as_descriptors(cells, class_tokens)
        tokens[batch] = 0 if class_tokens is None else class_tokens
        is_stored[batch] = True
    return descriptors, tokens


def attach_feature_maps(features, images, feature_maps):
    """Return images for which an estimator uses `feature_maps` instead of running the network."""
    key = make_extractor(features).load_weights(), False  # not mirrored
    pairs = zip(images, feature_maps, strict=True)
    return [CachedImage(image, entries={key: as_regions(cells)}) for image, cells in pairs]


def pool_feature_maps(classifier, feature_maps):
    """Return the (images, windows, channels) codes that a pyramid classifier would pool."""
    encoder = classifier.build_encoder().fit_dictionary([], 0, 1)  # its coder has no dictionary
    regions = (as_regions(cells.astype(np.float32)) for cells in feature_maps)
    return np.array(list(map(encoder.pool_regions, regions)))
