"""Adapters for the C and C++ peers of the image code: VLFeat, OpenCV, SPAMS and LIBLINEAR."""

import ctypes
import ctypes.util
import sys
from functools import cache

import cv2
import numpy as np
from scipy.sparse import csr_array
from sklearn.svm import LinearSVC
lazy import spams

from shapemask import Regions

_HARRIS_LAPLACE_METHOD = 4  # VL_COVDET_METHOD_HARRIS_LAPLACE


class _DsiftFilter(ctypes.Structure):
    """The first fields of VLFeat's VlDsiftFilter, whose inline accessors are not exported."""

    _fields_ = (
        ("size_steps_bounds_and_bins", ctypes.c_int * 13),
        ("flat_window", ctypes.c_int),
        ("window_size", ctypes.c_double),
        ("n_frames", ctypes.c_int),
        ("length", ctypes.c_int),
        ("frames", ctypes.POINTER(ctypes.c_double)),
        ("descriptors", ctypes.POINTER(ctypes.c_float)),
    )


@cache
def load_vlfeat():
    """Return VLFeat's library (Debian: libvlfeat1) or, with a message, None if it is missing."""
    try:
        vlfeat = ctypes.CDLL(ctypes.util.find_library("vl") or "libvl.so.1")
    except OSError as error:
        print(f"Skipping VLFeat: {error}", file=sys.stderr)
        return None
    vlfeat.vl_dsift_new_basic.restype = ctypes.POINTER(_DsiftFilter)
    vlfeat.vl_covdet_new.restype = ctypes.c_void_p
    vlfeat.vl_covdet_get_features.restype = ctypes.POINTER(ctypes.c_float)
    return vlfeat


def describe_with_vlfeat(grey, size=16, step=6):
    """Return the regions of VLFeat's fast (flat-window) dsift, and their contrasts."""
    vlfeat, image = load_vlfeat(), grey.astype(np.float32) / 255
    handle = vlfeat.vl_dsift_new_basic(grey.shape[1], grey.shape[0], step, size // 4)
    state = handle.contents
    state.flat_window = 1
    vlfeat.vl_dsift_process(handle, ctypes.c_void_p(image.ctypes.data))
    frames = np.ctypeslib.as_array(state.frames, (state.n_frames, 4)).copy()
    descriptors = np.ctypeslib.as_array(state.descriptors, (state.n_frames, 128)).copy()
    vlfeat.vl_dsift_delete(handle)
    regions = Regions.upright(frames[:, :2], size / 2, grey.shape)
    return regions.with_descriptors(descriptors), frames[:, 3]


def detect_with_vlfeat(grey, first_octave):
    """Return Harris-Laplace points as rows of x, y and σ, strongest first."""
    vlfeat, image = load_vlfeat(), grey.astype(np.float32) / 255
    detector = ctypes.c_void_p(vlfeat.vl_covdet_new(_HARRIS_LAPLACE_METHOD))
    vlfeat.vl_covdet_set_first_octave(detector, ctypes.c_ssize_t(first_octave))
    size = map(ctypes.c_size_t, grey.shape[::-1])
    vlfeat.vl_covdet_put_image(detector, ctypes.c_void_p(image.ctypes.data), *size)
    vlfeat.vl_covdet_detect(detector)
    rows = np.empty((0, 10))
    if count := vlfeat.vl_covdet_get_num_features(detector):
        rows = np.ctypeslib.as_array(vlfeat.vl_covdet_get_features(detector), (count, 10)).copy()
    vlfeat.vl_covdet_delete(detector)
    return rows[np.argsort(-np.abs(rows[:, 6])), :3]


def detect_with_opencv(grey):
    """Return Harris-Laplace points as rows of x, y and σ, strongest first."""
    points = cv2.xfeatures2d.HarrisLaplaceFeatureDetector_create().detect(grey)
    points = sorted(points, key=lambda point: -point.response)
    return np.reshape([(*point.pt, point.size / 6) for point in points], (-1, 3))


def as_opencv_keypoints(regions):
    """Return keypoints whose descriptors cover the same patches: a cell is 1.5 × `size`."""
    pairs = zip(regions.centres.tolist(), regions.scales.tolist(), strict=True)
    return [cv2.KeyPoint(x, y, scale / 3, 0) for (x, y), scale in pairs]


def encode_with_spams(descriptors, dictionary, penalty):
    descriptors, dictionary = np.asfortranarray(descriptors.T), np.asfortranarray(dictionary.T)
    return csr_array(spams.lasso(descriptors, D=dictionary, lambda1=penalty, numThreads=1).T)


def learn_spams_dictionary(descriptors, n_atoms, penalty):
    """Learn a dictionary online, in two passes over the descriptors."""
    atoms = spams.trainDL(
        np.asfortranarray(descriptors.T),
        K=n_atoms,
        lambda1=penalty,
        batchsize=512,
        iter=2 * len(descriptors) // 512,
        numThreads=1,
        verbose=False,
    )
    return np.ascontiguousarray(atoms.T)


def train_liblinear(features, labels, cost, dual=True):
    """Train scikit-learn's copy of LIBLINEAR, with LIBLINEAR's own default tolerances.

    Both solvers use the squared hinge: dual coordinate descent (-s 1), or primal Newton (-s 2).
    """
    tolerance = 0.1 if dual else 0.01
    return LinearSVC(C=cost, dual=dual, tol=tolerance, random_state=0).fit(features, labels)
