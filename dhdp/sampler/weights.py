"""Arithmetic on arrays of weights, in forms that the compiler vectorises."""

import numpy as np

from shapemask.runtime.jit import jit_inline

LOG_ZERO = -1e300

_BLOCK_SIZE = 16
_MIN_EXPONENT = -40.0  # a relative weight of e^-40 is below the resolution of a uniform draw


@jit_inline
def find_index(weights: np.ndarray, count: int, point: float) -> int:
    """Return the index at which the running sum of `count` weights exceeds `point`, or else -1."""
    start = 0
    while start + _BLOCK_SIZE < count:
        block = 0.0
        for offset in range(_BLOCK_SIZE):
            block += weights[np.uint32(start + offset)]
        if point < block:
            break
        point -= block
        start += _BLOCK_SIZE
    for index in range(start, count):
        point -= weights[np.uint32(index)]
        if point < 0:
            return index
    return -1


@jit_inline
def exponentiate_weights(weights: np.ndarray) -> float:
    """Replace log weights by weights relative to the largest, and return their sum."""
    largest, total = LOG_ZERO, 0.0
    for index in range(len(weights) // 4):  # in fours, to shorten the chain of comparisons
        quad = weights[4 * index : 4 * index + 4]
        largest = max(largest, max(max(quad[0], quad[1]), max(quad[2], quad[3])))
    for index in range(len(weights) // 4 * 4, len(weights)):
        largest = max(largest, weights[index])
    for index in range(len(weights)):
        exponent = weights[index] - largest
        weights[index] = _compute_exp(exponent) if exponent > _MIN_EXPONENT else 0.0
        total += weights[index]
    return total


@jit_inline
def _compute_exp(exponent: float) -> float:
    """Return e**exponent, for -40 to 0, to ten digits. Unlike `math.exp`, it vectorises."""
    x, result = exponent * (1 / 256), 1.0
    for order in range(8, 0, -1):
        result = 1 + result * x * (1 / order)
    for _ in range(8):
        result *= result
    return result
