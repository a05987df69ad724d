import math

import numpy as np
import pytest
from crf_reference import compute_acquaintance, compute_cardinality
from scipy.special import softmax

import dhdp
from dhdp.sampler import Cardinality, acquaintance, dish_step, table_step
from dhdp.sampler.coefficients import compute_entry_cardinality
from dhdp.sampler.counts import as_counts
from dhdp.sampler.franchise import NO_TABLE, Tokens
from dhdp.sampler.linkage import sum_table_links
from dhdp.sampler.runner import Runner, Sampler
from dhdp.sampler.views import WordDishes, group_customers

CLASSES = np.array([0, 0, 0, 1, 1, 1])


def draw_counts(seed, mean=1.2):
    return np.random.default_rng(seed).poisson(mean, (6, 7))


def run_chain(model, counts, sweep_count):
    """Return a runner after `sweep_count` sweeps, with its linkage sums up to date."""
    chain = model.initialise(counts, CLASSES).chains_[0]
    assert list(model.set_params(n_sweeps=1).sweeps()) == [1]
    tokens = Tokens.from_counts(model.counts_)
    runner = Runner(chain, Sampler(tokens, model._build_linkage(), model._build_plan()))
    while chain.n_sweeps < sweep_count:
        runner.run_block()
    if runner.linkage:
        runner.linkage = runner.linkage.update_sums(runner.franchise, runner.word_state.table_links)
    return runner


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("mean", [0.4, 2.5], ids=["sparse", "dense"])
def test_acquaintance_follows_the_equation(seed, mean):
    counts = draw_counts(seed, mean)
    expected = compute_acquaintance(counts, 1.2)
    np.testing.assert_allclose(acquaintance(as_counts(counts), 1.2).toarray(), expected)


def test_cardinality_follows_the_equation():
    counts = draw_counts(0)
    documents, words = np.nonzero(counts)
    expected = [compute_cardinality(counts, CLASSES, 0.25, *cell) for cell in np.argwhere(counts)]
    table = Cardinality.from_counts(as_counts(counts), CLASSES, 0.25)
    actual = table.coefficient(CLASSES[documents], words, counts[documents, words])
    np.testing.assert_allclose(actual, expected)
    np.testing.assert_allclose(
        compute_entry_cardinality(as_counts(counts), CLASSES, 0.25), expected
    )


def test_capped_acquaintance_keeps_pairs_that_are_strong_for_both_words():
    counts = as_counts(np.random.default_rng(0).poisson(0.3, (50, 300)))
    full, capped = acquaintance(counts).toarray(), acquaintance(counts, 1.2, 8).toarray()
    assert np.array_equal(capped, capped.T)
    assert (capped > 0).sum(axis=1).max() <= 8
    eighth = np.sort(full, axis=1)[:, -8]
    clearly_in = (full > eighth) & (full > eighth[:, None])
    assert np.array_equal(capped[clearly_in], full[clearly_in])
    assert not capped[full < eighth].any()


@pytest.mark.nojit
@pytest.mark.parametrize(
    "cardinality, table_damping, dish_damping, mean, burstiness",
    [
        (False, 0, 0, 1.2, False),
        (True, 0, 0.75, 1.2, False),
        (True, 0.5, 1, 1.2, False),
        (True, 1, 0.5, 6, False),
        (True, 0.5, 0.5, 3, True),
    ],
)
def test_weights_equal_the_literal_rule(cardinality, table_damping, dish_damping, mean, burstiness):
    counts, (alpha, gamma, eta), floor = draw_counts(1, mean), (0.7, 2.0, 0.3), 0.25
    model = dhdp.DHDP(alpha, gamma, eta, cardinality=cardinality, variance_floor=floor, start=4)
    model.set_params(table_damping=table_damping, dish_damping=dish_damping, burstiness=burstiness)
    runner = run_chain(model, counts, 4)
    franchise, linkage, hyper = runner.franchise, runner.linkage, runner.chain.hyper
    words, documents = np.repeat(np.arange(7), counts.sum(axis=0)), franchise.token_documents
    tables, C = franchise.token_table.copy(), compute_acquaintance(counts, 1.2)
    customers = np.flatnonzero(tables != NO_TABLE)
    dishes = franchise.table_dish.take(tables, mode="clip")

    def compute_log_link(arriving, seated, damping):
        D = [compute_cardinality(counts, CLASSES, floor, documents[q], words[q]) for q in seated]
        links = C[np.ix_(words[arriving], words[seated])] * (D if cardinality else 1)
        return np.log1p(links).sum() / len(seated) ** damping

    def compute_log_predictive(arriving, seated):
        seen, result = list(words[seated]), 0
        for word in words[arriving]:
            result += math.log((seen.count(word) + eta) / (len(seen) + 7 * eta))
            seen.append(word)
        return result

    state = dish_step.DishState.from_franchise(franchise, eta)
    views = group_customers(franchise, as_words=True), WordDishes.from_franchise(franchise)
    for table in np.unique(tables[customers]):
        arriving, rest = (
            customers[tables[customers] == table],
            customers[tables[customers] != table],
        )
        expected = np.full(len(franchise.dish_ids), -np.inf)
        for dish in set(dishes[rest]):
            seated = rest[dishes[rest] == dish]
            expected[dish] = math.log(len(set(tables[seated])))
            expected[dish] += compute_log_predictive(arriving, seated)
            expected[dish] += compute_log_link(arriving, seated, dish_damping)
        expected[np.argmin(expected)] = math.log(gamma) + compute_log_predictive(arriving, rest[:0])
        for dish in range(len(expected)):
            dish_step.update_prior(franchise, hyper, state, dish, len(arriving))
        dish_step.serve_table(franchise, hyper, state, table, -1)
        dish_step.weigh_dishes(franchise, linkage, hyper, *views, state, table)
        total = dish_step.exponentiate_weights(state.weights)
        dish_step.serve_table(franchise, hyper, state, table, 1)
        np.testing.assert_allclose(state.weights / total, softmax(expected), rtol=1e-5, atol=1e-15)

    state = runner.word_state
    for customer in customers[::3]:
        rest, document = customers[customers != customer], documents[customer]
        log_f = {
            k: compute_log_predictive([customer], rest[dishes[rest] == k]) for k in dishes[rest]
        }
        expected = np.zeros(np.diff(franchise.table_starts)[document] + 1)
        for table in set(tables[rest][documents[rest] == document]):
            seated = rest[tables[rest] == table]
            log_weight = (
                compute_log_link([customer], seated, table_damping) + log_f[dishes[seated[0]]]
            )
            expected[table - franchise.table_starts[document]] = len(seated) * math.exp(log_weight)
        served = [math.exp(log_f[franchise.table_dish[table]]) for table in set(tables[rest])]
        expected[-1] = alpha * (sum(served) + gamma / 7) / (len(served) + gamma)

        copy = runner.chain.build_franchise(runner.tokens)
        state.table_weights[:] = 0
        table_step.reset_state(copy, hyper, state)
        table_step.load_word(copy, hyper, state, words[customer])
        sum_table_links(copy, linkage, customer, state.table_links)
        table_step.leave_table(copy, linkage, hyper, state, customer)
        new_table = table_step.weigh_new_table(copy, hyper, state.dish_total[0], 0)
        table_step.weigh_tables(copy, state, document)
        total = table_step.apply_table_links(copy, linkage, state, document, new_table)
        actual = state.table_weights[: len(expected) - 1] / total
        np.testing.assert_allclose(actual, expected[:-1] / expected.sum(), rtol=1e-6)

        # The provisional removal of a seated customer gives the same weights.
        copy = runner.chain.build_franchise(runner.tokens)
        table_step.reset_state(copy, hyper, state)
        table_step.load_word(copy, hyper, state, words[customer])
        sum_table_links(copy, linkage, customer, state.table_links)
        table_step.resample_table(copy, linkage, hyper, state, runner.chain.rng, customer, -1.0)
        np.testing.assert_allclose(state.table_weights[: len(actual)] / total, actual, rtol=1e-9)


def test_acquainted_words_share_themes_more_often_than_under_the_hdp():
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.15, (60, 40))
    for row in counts:  # words 2i and 2i + 1 come together
        row[:20] = np.repeat(rng.random(10) < 0.3, 2)

    def measure_sharing(model):
        model.set_params(alpha=3, gamma=5, eta=0.5, n_sweeps=200, n_chains=6, max_samples=10)
        shares = []
        for chain in model.fit(counts).chains_:
            themes = np.vstack([sample.theme_words.toarray() for sample in chain.samples])
            themes = themes / themes.sum(axis=0) * len(chain.samples)
            shares.append((themes[:, 0:20:2] * themes[:, 1:20:2]).sum() / 10 / len(chain.samples))
        return shares

    linked, plain = (
        measure_sharing(dhdp.DHDP(table_damping=0, dish_damping=0.75)),
        measure_sharing(dhdp.HDP()),
    )
    assert min(linked) > max(plain)


@pytest.mark.parametrize(
    "model",
    [dhdp.HDP(), dhdp.DHDP(dish_damping=0.5), dhdp.DHDP(dish_damping=0.5, burstiness=True)],
    ids=str,
)
def test_no_nan_or_drift_in_ten_thousand_sweeps(model):
    runner = run_chain(model.set_params(max_samples=0), draw_counts(2), 10_000)
    runner.chain.check_state(runner.tokens)  # the trace is finite, and the bursts add up
    recounted = runner.chain.build_franchise(runner.tokens)
    for name, running in runner.franchise._asdict().items():
        assert np.array_equal(running, getattr(recounted, name)), name
    if runner.linkage:
        fresh = model._build_linkage().update_sums(recounted, runner.word_state.table_links)
        assert np.array_equal(runner.linkage.dish_links, fresh.dish_links)


def test_the_printed_rule_collapses_and_the_default_does_not():
    rng = np.random.default_rng(0)
    counts = rng.multinomial(40, np.repeat(rng.dirichlet(np.full(200, 0.3), 8), 25, axis=0))
    printed = dhdp.DHDP(n_sweeps=60, table_damping=0, dish_damping=0).fit(counts)
    assert printed.trace_["largest_share"][0, -1] > 0.9
    assert dhdp.DHDP(n_sweeps=60).fit(counts).trace_["largest_share"][0, -1] < 0.2
