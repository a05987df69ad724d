"""Dividing a set of customers between two themes, and the probability of such a division.

Tables are summed out here. Given the top-level weight beta_k of a theme, its n customers in one
document have the prior weight Gamma(alpha beta_k + n) / Gamma(alpha beta_k).
"""

import math
from typing import NamedTuple

import numpy as np

from shapemask.runtime.jit import jit_inline, jit_noalloc

#: Targets of `allocate_customers`, beside the sides 0 and 1. ANCHOR + side is a given side.
FREE, ANCHOR = -1, 2

_MIN_DOCUMENT_WEIGHT = 0.002


class Division(NamedTuple):
    """Customers, grouped by document, that are divided between side 0 and side 1."""

    words: np.ndarray  # (customers,)
    sides: np.ndarray  # (customers,) int8
    document_starts: np.ndarray  # (documents + 1,)
    word_counts: np.ndarray  # (words, 2)
    sizes: np.ndarray  # (2,), customers
    document_counts: np.ndarray  # (2,), documents with a customer on the side
    mass: float  # alpha times the two themes' top-level weight
    eta: float


@jit_noalloc
def allocate_customers(
    division: Division,
    targets: np.ndarray,
    rng: np.random.Generator,
) -> float:
    """Assign the customers in order, each given those before it, and count them in `division`.

    A customer goes to its side in `targets`, or to a random side if that is `FREE`. Return the log
    probability that free customers would have gone to the same sides.
    """
    log_probability, starts = 0.0, division.document_starts
    for document in range(len(starts) - 1):
        start, end = starts[document], starts[document + 1]
        used_count = division.document_counts[0] + division.document_counts[1]
        fraction = (division.document_counts[1] + 0.5) / (used_count + 1)
        left, right = division.mass * (1 - fraction), division.mass * fraction
        # The first customer looks ahead, since the others are likely to follow it.
        odds = fraction / (1 - fraction) * _compare_sides(division, start, end)
        left_bonus = _MIN_DOCUMENT_WEIGHT + 1 / (1 + odds)
        right_bonus = 1 + 2 * _MIN_DOCUMENT_WEIGHT - left_bonus
        probability, right_count = 1.0, 0
        for customer in range(start, end):
            word, side = division.words[customer], targets[customer]
            left_weight = (left + left_bonus) * _predict_word(division, word, 0, 0, 0)
            right_weight = (right + right_bonus) * _predict_word(division, word, 1, 0, 0)
            if side == FREE:
                side = np.int8(rng.random() * (left_weight + right_weight) < right_weight)
            if side < ANCHOR:
                probability *= (right_weight if side else left_weight) / (
                    left_weight + right_weight
                )
            if probability < 1e-200:
                log_probability, probability = log_probability + math.log(probability), 1.0
            side &= 1
            division.sides[customer] = side
            division.word_counts[word, side] += 1
            division.sizes[side] += 1
            right_count += int(side)
            left_bonus, right_bonus = customer + 1.0 - start - right_count, 1.0 * right_count
        division.document_counts[0] += right_count < end - start
        division.document_counts[1] += right_count > 0
        log_probability += math.log(probability)
    return log_probability


@jit_inline
def _predict_word(division: Division, word: int, side: int, repeats: int, added: int) -> float:
    mass = division.sizes[side] + added + len(division.word_counts) * division.eta
    return (division.word_counts[word, side] + repeats + division.eta) / mass


@jit_inline
def _compare_sides(division: Division, start: int, end: int) -> float:
    """Return the likelihood ratio of all these customers on side 1, against all on side 0."""
    ratio, log_ratio, repeats = 1.0, 0.0, 0
    for customer in range(start, end):
        word = division.words[customer]
        repeats = (repeats + 1) * (customer > start and word == division.words[customer - 1])
        ratio *= _predict_word(division, word, 1, repeats, customer - start)
        ratio /= _predict_word(division, word, 0, repeats, customer - start)
        if not 1e-200 < ratio < 1e200:
            log_ratio, ratio = log_ratio + math.log(ratio), 1.0
    return math.exp(min(log_ratio + math.log(ratio), 100.0))


@jit_noalloc
def compute_log_odds(division: Division, fraction: float) -> float:
    """Return the log odds of the customers' sides and words, against one theme for them all.

    Side 1 has `fraction` of the top-level weight. This clears `word_counts`.
    """
    eta, result, starts = division.eta, 0.0, division.document_starts
    for word in division.words:
        left, right = division.word_counts[word, 0], division.word_counts[word, 1]
        if left and right:
            result += _compute_log_split(left, right, eta, eta, eta)
        division.word_counts[word, 0] = division.word_counts[word, 1] = 0
    mass = len(division.word_counts) * eta
    result -= _compute_log_split(division.sizes[0], division.sizes[1], mass, mass, mass)
    right_mass = division.mass * fraction
    for document in range(len(starts) - 1):
        right_count = 0
        for customer in range(starts[document], starts[document + 1]):
            right_count += int(division.sides[customer])
        left_count = starts[document + 1] - starts[document] - right_count
        result += _compute_log_split(
            left_count, right_count, division.mass - right_mass, right_mass, division.mass
        )
    return result


@jit_noalloc
def _compute_log_split(
    left: float, right: float, left_base: float, right_base: float, base: float
) -> float:
    """Return the log of two rising factorials, divided by that of their total length."""
    numerator = math.lgamma(left_base + left) + math.lgamma(right_base + right) + math.lgamma(base)
    return (
        numerator
        - math.lgamma(left_base)
        - math.lgamma(right_base)
        - math.lgamma(base + left + right)
    )
