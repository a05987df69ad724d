"""The franchise's probabilities, written slowly and literally, and small corpora for tests.

A state is three tuples, which give each token's burst, table and dish. Tokens are in the sampler's
order, and labels are in order of first appearance. Without burstiness each token is its own burst.
"""

import itertools
import math
from collections import Counter

import numpy as np

TINY = np.array([[2, 1, 0], [2, 0, 0]])
TINY_BURSTY = np.array([[3, 1], [1, 0]])


def list_tokens(counts):
    """Return each token's (word, document), sorted."""
    cells = np.ndindex(counts.T.shape)
    return [cell for cell in cells for _ in range(counts.T[cell])]


def list_partitions(groups):
    """Return every partition of the items that keeps different `groups` apart."""
    partitions = [()]
    for group in groups:
        partitions = [
            (*labels, label)
            for labels in partitions
            for label in range(max(labels, default=-1) + 2)
            if label not in labels or groups[labels.index(label)] == group
        ]
    return partitions


def relabel_items(items):
    labels = {}
    return tuple(labels.setdefault(item, len(labels)) for item in items)


def select_by_label(labels, values):
    """Return one value for each distinct label."""
    return list(dict(zip(labels, values, strict=True)).values())


def list_states(counts, has_bursts=False):
    tokens = list_tokens(counts)
    for bursts in list_partitions(tokens if has_bursts else range(len(tokens))):
        for tables in list_partitions(
            [document for _, document in select_by_label(bursts, tokens)]
        ):
            for dishes in list_partitions([0] * len(set(tables))):
                token_tables = tuple(tables[burst] for burst in bursts)
                yield bursts, token_tables, tuple(dishes[table] for table in token_tables)


def compute_partition_probability(labels, strength, discount=0.0):
    """Return the probability of a partition under a Pitman-Yor restaurant."""
    probability, seated = 1.0, Counter()
    for index, label in enumerate(labels):
        weight = seated[label] - discount if label in seated else strength + discount * len(seated)
        probability = probability * weight / (index + strength)
        seated[label] += 1
    return probability


def compute_factors(counts, state, alpha, gamma, eta, discount=None, strength=None):
    """Return the probabilities of the tables, dishes, words and bursts, by the chain rule."""
    (bursts, tables, dishes), tokens = state, list_tokens(counts)
    customers = select_by_label(bursts, zip(tokens, tables, dishes, strict=True))
    table_factor = burst_factor = word_factor = 1.0
    for document in range(len(counts)):
        labels = [table for token, table, _ in customers if token[1] == document]
        table_factor = table_factor * compute_partition_probability(labels, alpha)
        if discount is not None:
            labels = [bursts[index] for index, token in enumerate(tokens) if token[1] == document]
            burst_factor = burst_factor * compute_partition_probability(labels, strength, discount)
    seen = Counter()
    for (word, _), _, dish in customers:
        word_factor = word_factor * (seen[dish, word] + eta) / (seen[dish] + counts.shape[1] * eta)
        seen.update([dish, (dish, word)])
    dish_factor = compute_partition_probability(select_by_label(tables, dishes), gamma)
    return table_factor, dish_factor, word_factor, burst_factor


def normalise_weights(weights):
    total = sum(weights.values())
    return {state: weight / total for state, weight in weights.items()}


def compute_posterior(counts, *parameters):
    states = list_states(counts, has_bursts=len(parameters) > 3)
    return normalise_weights(
        {state: math.prod(compute_factors(counts, state, *parameters)) for state in states}
    )


def read_state(counts, chain, rng):
    """Return a chain's state. It keeps only the bursts' sizes, so their tokens are drawn."""
    slots = np.arange(counts.sum())
    if chain.bursts is not None:
        slots = np.repeat(slots, chain.bursts.sizes)
        slots = slots[np.lexsort((rng.random(len(slots)), relabel_items(list_tokens(counts))))]
    tables = chain.seating.token_table[slots]
    labels = slots, tables, chain.seating.table_dish[tables]
    return tuple(relabel_items(column.tolist()) for column in labels)


def compute_acquaintance(counts, tau):
    word_count = counts.shape[1]
    result = np.zeros((word_count, word_count))
    for a, b in itertools.product(range(word_count), repeat=2):
        together = sum(row[a] >= 1 + (a == b) and row[b] >= 1 for row in counts)
        if together:
            total = counts[:, a].sum() + counts[:, b].sum()
            result[a, b] = together / total - together / total**tau
    return result


def compute_cardinality(counts, classes, floor, document, word):
    peers = counts[classes == classes[document], word]
    return math.exp(-((counts[document, word] - peers.mean()) ** 2) / (2 * max(peers.var(), floor)))


def draw_bars(n_documents=300, length=60, seed=0):
    """Return documents that mix the five rows and five columns of a grid of 25 words."""
    rng = np.random.default_rng(seed)
    themes = np.vstack([np.kron(np.eye(5), np.ones(5)), np.kron(np.ones(5), np.eye(5))]) / 5
    mixtures = rng.dirichlet(np.full(10, 0.2), n_documents)
    return rng.multinomial(length, mixtures @ themes), themes
