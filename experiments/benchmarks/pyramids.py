"""Time and memory of the pyramid code and of its peers, on one thread each.

The peers need the `bench` extra and VLFeat's shared library (Debian: libvlfeat1). Peak memory is
that of the process, so run `split` or `large` alone to measure it.
"""

import time
from functools import cached_property, partial

import cv2
import numpy as np
from sklearn.metrics import balanced_accuracy_score

from dhdp.classification.linear import MAX_GRAM_ROWS
from dhdp.spm import fit_window_model, pool, sparse_code, train_svm
from dhdp.spm.vectors import UnitVectors
from shapemask import dense_sift
from shapemask.features.cache import CachedImage, copy_image
from shapemask.io.images import as_grey, as_image, zoom_to_longest_side
from shapemask.runtime.threads import limit_threads

from ..study import Study
from . import peers
from .measuring import (
    format_instruction_set,
    get_peak_gigabytes,
    import_peer,
    measure_min_time,
    time_call,
)

BENCHMARKS = ("sift", "coding", "svm", "search", "split", "peer_split", "large")
VLFEAT_MIN_CONTRAST = 0.005  # the threshold of VLFeat's own PHOW features


def compare_times(functions, n_items, unit, n_rounds=5):
    """Measure processor times in alternation, after a warm-up, and compare each with the first."""
    measure = partial(measure_min_time, n_repeats=1, clock=time.process_time)
    rounds = [list(map(measure, functions.values())) for _ in range(n_rounds + 1)]
    times = np.array(rounds[1:])
    for name, seconds in zip(functions, times.T, strict=True):
        ratios = seconds / times[:, 0]
        print(
            f"{name}: {1e6 * np.median(seconds) / n_items:.1f} µs per {unit}, "
            f"ratio {np.median(ratios):.1f} ({ratios.min():.1f} to {ratios.max():.1f})"
        )


def read_grey(path):
    return as_grey(as_image(path, zoom_to_longest_side(300)))


def describe_with_peer(path):
    regions, contrasts = peers.describe_with_vlfeat(read_grey(path))
    regions.descriptors[contrasts < VLFEAT_MIN_CONTRAST] = 0
    return regions


def learn_peer_dictionary(images, n_atoms, penalty):
    rng, quota = np.random.default_rng(0), 50 * n_atoms // len(images) + 1
    per_image = (describe_with_peer(path).descriptors for path in images)
    patches = [rng.permutation(rows[rows.any(axis=1)])[:quota].copy() for rows in per_image]
    return peers.learn_spams_dictionary(np.concatenate(patches), n_atoms, penalty)


def concatenate_windows(pooled, windows=None):
    return UnitVectors(pooled, range(pooled.shape[1]) if windows is None else windows).to_array()


class BenchmarkSuite:
    """One `measure_` method for each of `BENCHMARKS`. All use ScSPM on the study's first split."""

    def __init__(self, study):
        self.options, self.classifier = study.options, study.make_classifier()
        self.train, self.test = map(study.data.subset, study.splits[0])
        self.images = [*self.train.images, *self.test.images]
        self.background = study.data.background or self.train.images

    @cached_property
    def encoder(self):
        return self.classifier.build_encoder().fit_dictionary(self.background, 0, self.options.jobs)

    @cached_property
    def train_codes(self):
        return self.encode_images(self.train.images)

    def encode_images(self, images):
        return np.array(list(self.encoder.map_pooled(list, images, self.options.jobs)))

    def sample_images(self, count):
        return self.images[:: max(1, len(self.images) // count)]

    def format_accuracy(self, predicted):
        return f"accuracy {balanced_accuracy_score(self.test.labels, predicted):.2%}"

    def measure_sift(self):
        images = list(map(read_grey, self.sample_images(100)))
        grids = [(grey, peers.as_opencv_keypoints(dense_sift(grey))) for grey in images]
        opencv = cv2.SIFT.create()
        functions = {
            "dense_sift": lambda: [len(dense_sift(grey)) for grey in images],
            "OpenCV": lambda: [len(opencv.compute(*grid)[1]) for grid in grids],
        }
        if peers.load_vlfeat():
            functions["VLFeat"] = lambda: [len(peers.describe_with_vlfeat(x)[0]) for x in images]
        for name, count_patches in functions.items():
            print(f"{name}: {sum(count_patches())} patches")
        compare_times(functions, len(images), "image")

    def measure_coding(self):
        atoms, penalty = self.encoder.dictionary, self.classifier.penalty
        images = list(map(copy_image, self.sample_images(20)))
        per_image = self.encoder.extractor.extract_regions(images)
        patches = np.concatenate([regions.descriptors for regions in per_image])
        functions = {"sparse_code": partial(sparse_code, patches, atoms, penalty)}
        if import_peer("spams"):
            functions["SPAMS"] = partial(peers.encode_with_spams, patches, atoms, penalty)
        for name, encode in functions.items():
            codes = encode().astype(float)
            loss = 0.5 * ((patches - codes @ atoms) ** 2).sum() + penalty * abs(codes).sum()
            print(f"{name}: objective {loss / len(patches):.10f} on {len(patches)} descriptors")
        compare_times(functions, len(patches), "descriptor")

    def measure_svm(self):
        problem = concatenate_windows(self.train_codes), self.train.labels, self.classifier.cost
        test_features = concatenate_windows(self.encode_images(self.test.images))
        models, times = zip(*(time_call(train_svm, *problem) for _ in range(3)), strict=True)
        predicted = np.unique(self.train.labels)[models[0].scores(test_features).argmax(axis=1)]
        print(f"train_svm: {np.median(times):.2f} s, {self.format_accuracy(predicted)}")
        for name, dual in (("dual", True), ("primal", False)):
            model, seconds = time_call(peers.train_liblinear, *problem, dual)
            ratio, accuracy = (
                seconds / np.median(times),
                self.format_accuracy(model.predict(test_features)),
            )
            print(f"LIBLINEAR, {name}: {seconds:.1f} s, ratio {ratio:.1f}, {accuracy}")

    def measure_search(self):
        """All refits would take hours, so LIBLINEAR is timed at five sizes and interpolated."""
        pooled, labels = self.train_codes, self.train.labels
        fit = partial(fit_window_model, pooled, labels, n_jobs=self.options.jobs)
        plain_seconds, seconds = time_call(fit)[1], time_call(fit, arrange="greedy")[1]
        print(f"training with a greedy search: {seconds:.1f} s; without: {plain_seconds:.1f} s")
        if self.options.jobs != 1:  # the comparison is on one thread each
            return
        rng, n_windows, times = np.random.default_rng(0), pooled.shape[1], {}
        for size in (1, 3, 6, 12, n_windows):
            features = concatenate_windows(pooled, rng.choice(n_windows, size, replace=False))
            _, times[size] = time_call(
                peers.train_liblinear, features, labels, self.classifier.cost
            )
            print(f"LIBLINEAR on {size} windows: {times[size]:.1f} s")
        sizes = np.arange(1, n_windows + 1)
        total = np.interp(sizes, list(times), list(times.values())) @ sizes[::-1]
        print(f"{sizes.sum()} refits: {total:.0f} s, ratio {total / seconds:.0f}")

    def measure_split(self):
        """From JPEG files to predictions."""
        fit = partial(self.classifier.fit, self.train.images, self.train.labels)
        predicted, seconds = time_call(lambda: fit(None, self.background).predict(self.test.images))
        accuracy, peak = self.format_accuracy(predicted), get_peak_gigabytes()
        print(f"{len(self.images)} images: {seconds:.1f} s, {accuracy}, peak memory {peak:.2f} GB")

    def measure_peer_split(self):
        """The same with VLFeat, SPAMS and LIBLINEAR, but with our decoding and pooling.

        With `--every N`, the peers encode every Nth image and that time is multiplied by N.
        LIBLINEAR then trains on our features, and no accuracy is printed.
        """
        if not (peers.load_vlfeat() and import_peer("spams")):
            return
        classifier, sample = self.classifier, self.images[:: self.options.every]
        settings, windows = (classifier.n_words, classifier.penalty), classifier.candidate_windows()
        atoms, dictionary_seconds = time_call(learn_peer_dictionary, self.background, *settings)
        pooled, seconds = [], np.zeros(3)
        for path in sample:
            regions, sift_seconds = time_call(describe_with_peer, path)
            problem = regions.descriptors, atoms, classifier.penalty
            codes, coding_seconds = time_call(peers.encode_with_spams, *problem)
            vectors, pooling_seconds = time_call(pool, codes, regions, windows, "max_abs")
            pooled.append(vectors)
            seconds += sift_seconds, coding_seconds, pooling_seconds
        seconds *= len(self.images) / len(sample)
        pooled = np.stack(pooled) if self.options.every == 1 else self.train_codes
        train, test = np.split(concatenate_windows(pooled), [len(self.train.images)])
        model, svm_seconds = time_call(
            peers.train_liblinear, train, self.train.labels, classifier.cost
        )
        stages = dict(zip(("SIFT", "coding", "pooling"), seconds, strict=True))
        stages.update(dictionary=dictionary_seconds, SVM=svm_seconds)
        details = ", ".join(f"{name} {duration:.0f} s" for name, duration in stages.items())
        print(f"peers: {sum(stages.values()):.0f} s ({details})")
        if len(test):
            print(self.format_accuracy(model.predict(test)))

    def measure_large(self):
        """Training on `--large-images` simulated codes; by default, at Caltech-256's size."""
        n_images, rng = self.options.large_images, np.random.default_rng(0)
        real_images = self.classifier.prepare(self.sample_images(1000), self.background)
        ((key, template),) = real_images[0].entries.items()
        words = np.stack([image.entries[key].pooled.T for image in real_images])
        labels, images = np.arange(n_images) % min(256, len(words)), []
        for label in labels:
            # A tenth of the words come from the class's real image, and the rest from nine others.
            donors = rng.choice([label, *rng.integers(len(words), size=9)], words.shape[1])
            pooled = words[donors, np.arange(len(donors))].T.copy()
            source = rng.integers(256, size=(16, 16, 3), dtype=np.uint8)  # no image is a copy
            images.append(CachedImage(source, entries={key: template._replace(pooled=pooled)}))
        _, seconds = time_call(self.classifier.fit, images, labels)
        route = "with" if n_images <= MAX_GRAM_ROWS else "without"
        peak = f"peak memory {get_peak_gigabytes():.2f} GB"
        print(f"{n_images} images, {route} a Gram matrix: {seconds:.0f} s, {peak}")


def main(arguments=None):
    study = Study(
        __doc__, arguments, benchmarks=BENCHMARKS, train=[30], jobs=1, every=1, large_images=15_360
    )
    suite = BenchmarkSuite(study)
    print(format_instruction_set())
    with limit_threads():
        for name in study.options.benchmarks:
            print(f"\n== {name}", flush=True)
            getattr(suite, f"measure_{name}")()


if __name__ == "__main__":
    main()
