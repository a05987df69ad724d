"""The joint probability of a seating, and exact updates of the hyperparameters.

Given the seating, each hyperparameter x has a likelihood of one form: a power of x, times ratios
Gamma(s x + c + n) / Gamma(s x + c). So one slice sampler serves them all.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from shapemask.runtime.jit import jit_noalloc

from .burst_step import Bursts
from .franchise import DISH_COUNT, TABLE_COUNT, Concentrations, Franchise

PRIOR_MEANS = Concentrations(alpha=10.0, gamma=100.0, eta=1.0)
STRENGTH_PRIOR_MEAN = 1000.0
LIMITS = (1e-6, 1e4)  # of every concentration, fixed or sampled
DISCOUNT_LIMITS = (1e-3, 1 - 1e-3)

type Histogram = tuple[np.ndarray, np.ndarray]  # distinct positive values, and their frequencies


class Prior(NamedTuple):
    """An exponential distribution with this mean, truncated to `low` and `high`."""

    mean: float
    low: float = LIMITS[0]
    high: float = LIMITS[1]


class Likelihood(NamedTuple):
    """x**power times, for each row of `terms`, (Gamma(s x + c + n) / Gamma(s x + c)) ** e."""

    power: float
    terms: np.ndarray  # (terms, 4): e, s, c, n


def count_values(values: np.ndarray) -> Histogram:
    return compress_histogram(np.bincount(values))


def compress_histogram(frequencies: np.ndarray) -> Histogram:
    values = np.flatnonzero(frequencies[1:]) + 1
    return values, frequencies[values]


def _build_terms(
    histogram: Histogram, sign: int, scale: float = 1.0, offset: float = 0.0
) -> np.ndarray:
    terms = np.empty((len(histogram[0]), 4))
    terms[:, 0], terms[:, 1:3], terms[:, 3] = sign * histogram[1], (scale, offset), histogram[0]
    return terms


def build_likelihoods(
    franchise: Franchise, restaurant_sizes: Histogram, word_counts: Histogram
) -> list[Likelihood]:
    """Return the factors of the joint probability that contain alpha, gamma and eta.

    The histograms are of the restaurants' customers, and of the counts n_kw.
    """
    table_count, dish_count = map(float, franchise.totals[[TABLE_COUNT, DISH_COUNT]])
    dish_sizes, word_count = count_values(franchise.dish_size), len(franchise.word_starts) - 1
    word_terms = _build_terms(word_counts, 1), _build_terms(dish_sizes, -1, word_count)
    return [
        Likelihood(table_count, _build_terms(restaurant_sizes, -1)),
        Likelihood(dish_count, np.array([[-1, 1, 0, table_count]])),
        Likelihood(0.0, np.concatenate(word_terms)),
    ]


def compute_log_partitions(franchise: Franchise) -> float:
    """Return the log of the joint probability's factor that contains no hyperparameter."""
    histograms = count_values(franchise.table_size), count_values(franchise.dish_tables)
    return sum(float(frequencies @ gammaln(sizes)) for sizes, frequencies in histograms)


def resample_burst_parameters(
    bursts: Bursts, document_lengths: Histogram, rng: np.random.Generator
) -> tuple[Bursts, float]:
    """Draw the strength b, and then the discount a at fixed b / a, under a uniform prior.

    Return the updated record, and the log probability of its partitions into bursts.
    """
    burst_counts, (sizes, frequencies) = map(count_values, (bursts.document_counts, bursts.sizes))
    terms = _build_terms(burst_counts, 1, 1 / bursts.discount), _build_terms(document_lengths, -1)
    likelihood = Likelihood(0.0, np.concatenate(terms))
    strength = resample_value(likelihood, Prior(STRENGTH_PRIOR_MEAN), bursts.strength, rng)

    ratio = strength / bursts.discount
    discount_terms = (
        _build_terms(burst_counts, 1, 0.0, ratio),
        _build_terms(document_lengths, -1, ratio),
        _build_terms((sizes - 1, frequencies), 1, -1.0, 1.0),
    )
    likelihood = Likelihood(float(frequencies.sum()), np.concatenate(discount_terms))
    low, high = (
        max(DISCOUNT_LIMITS[0], LIMITS[0] / ratio),
        min(DISCOUNT_LIMITS[1], LIMITS[1] / ratio),
    )
    prior = Prior(STRENGTH_PRIOR_MEAN / ratio, low, high)
    with_jacobian = likelihood._replace(power=likelihood.power + 1)
    discount = resample_value(with_jacobian, prior, bursts.discount, rng)
    updated = bursts._replace(discount=discount, strength=discount * ratio)
    return updated, compute_log_likelihood(likelihood, discount)


@jit_noalloc
def compute_log_likelihood(likelihood: Likelihood, x: float) -> float:
    result, terms = likelihood.power * math.log(x), likelihood.terms
    for row in range(len(terms)):
        base = terms[row, 1] * x + terms[row, 2]
        result += terms[row, 0] * (math.lgamma(base + terms[row, 3]) - math.lgamma(base))
    return result


@jit_noalloc
def _compute_log_density(likelihood: Likelihood, prior: Prior, x: float) -> float:
    """Return the log posterior density of log x."""
    if not prior.low <= x <= prior.high:
        return -math.inf
    return compute_log_likelihood(likelihood, x) - x / prior.mean + math.log(x)


@jit_noalloc
def resample_value(
    likelihood: Likelihood, prior: Prior, x: float, rng: np.random.Generator
) -> float:
    """Take one slice-sampling step in log x, with stepping out and shrinkage (Neal, 2003)."""
    x = min(max(x, prior.low), prior.high)
    level = _compute_log_density(likelihood, prior, x) + math.log1p(-rng.random())
    low = -rng.random()
    high = low + 1
    while _compute_log_density(likelihood, prior, x * math.exp(low)) > level:
        low -= 1
    while _compute_log_density(likelihood, prior, x * math.exp(high)) > level:
        high += 1
    while True:
        step = low + (high - low) * rng.random()
        if _compute_log_density(likelihood, prior, x * math.exp(step)) >= level:
            return x * math.exp(step)
        if step < 0:
            low = step
        else:
            high = step
