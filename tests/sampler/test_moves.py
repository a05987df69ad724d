"""Each move leaves the exact posterior unchanged, and stops doing so when it is broken."""

import importlib
import math
import re
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from crf_reference import (
    TINY,
    TINY_BURSTY,
    compute_factors,
    compute_posterior,
    list_states,
    list_tokens,
    normalise_weights,
    read_state,
    select_by_label,
)
from scipy import stats

import dhdp
from dhdp.sampler.counts import as_counts

HYPER, BURST_PARAMETERS = (1.3, 0.8, 0.2), (0.4, 0.7)
MODULES = "chain", "burst_step", "franchise", "posterior", "runner", "schedule"


def import_sampler(package="dhdp.sampler"):
    """Return the names of a sampler package's modules, in one namespace."""
    modules = [importlib.import_module(f"{package}.{name}") for name in MODULES]
    return SimpleNamespace(**{name: value for one in modules for name, value in vars(one).items()})


@pytest.fixture
def mutate_sampler(tmp_path, monkeypatch):
    """A function that imports an uncompiled copy of the sampler, with one expression replaced."""

    def import_mutant(module, correct, broken):
        (tmp_path / "mutant").mkdir()
        for path in Path(dhdp.sampler.__file__).parent.glob("*.py"):
            source = re.sub(r"@jit_\w+\n", "", path.read_text("utf-8"))
            if path.stem == module:
                assert source.count(correct) == 1
                source = source.replace(correct, broken)
            (tmp_path / "mutant" / path.name).write_text(source, "utf-8")
        monkeypatch.syspath_prepend(tmp_path)
        return import_sampler("mutant")

    yield import_mutant
    for name in [name for name in sys.modules if name.partition(".")[0] == "mutant"]:
        del sys.modules[name]


def create_runner(sampler, counts, state, rng, has_bursts, tokens=None):
    """Return a runner at `state`, with each entry's bursts in random order."""
    tokens = tokens or sampler.Tokens.from_counts(as_counts(counts))
    (bursts, tables, dishes), cells = state, list_tokens(counts)
    token_table, sizes = (
        np.full(len(cells), sampler.NO_TABLE, np.uint32),
        np.zeros(len(cells), np.int32),
    )
    for burst in rng.permutation(max(bursts) + 1):
        token = bursts.index(burst)
        slot = cells.index(cells[token]) if has_bursts else token
        slot += np.argmin(sizes[slot:] > 0)
        token_table[slot], sizes[slot] = tables[token], bursts.count(burst)
    table_columns = (np.array(select_by_label(tables, one)) for one in (tokens.documents, dishes))
    seating = sampler.build_seating(token_table, *table_columns, np.arange(9), len(counts))
    burst_counts = np.bincount(tokens.documents[sizes > 0])
    record = sampler.Bursts(*BURST_PARAMETERS, sizes, burst_counts) if has_bursts else None
    chain = sampler.Chain(
        seating, record, 9, sampler.Concentrations(*HYPER), rng, {"n_themes": [0]}
    )
    plan = sampler.Plan((None,) * 3, 0, True, 0, 0, 0, 1, 0)
    return sampler.Runner(chain, sampler.Sampler(tokens, None, plan))


def move_customers(sampler, runner):
    runner._scan_words(0, len(runner.tokens.word_starts) - 1, 0)


def move_dishes(sampler, runner):
    runner._move_dishes()


def move_tables(sampler, runner, proposal_count=0):
    state = sampler.ThemeState(runner.franchise, runner.chain.hyper, runner.chain.rng)
    for _ in range(proposal_count):
        sampler.propose_split_merge(state)
    runner._load_seating(state.draw_seating(), state.next_id)


def move_themes(sampler, runner):
    move_tables(sampler, runner, proposal_count=4)


def compute_p_value(frequencies, probabilities):
    assert set(frequencies) <= set(probabilities)
    observed = np.array([frequencies[state] for state in probabilities])
    expected = observed.sum() * np.array(list(probabilities.values()))
    if (is_rare := expected < 5).any():
        observed, expected = (
            np.append(x[~is_rare], x[is_rare].sum()) for x in (observed, expected)
        )
    return stats.chisquare(observed, expected).pvalue


def measure_invariance(move, sampler, has_bursts, draw_count):
    """Apply a move to exact draws. Return the p-value of the results being exact draws too."""
    counts = TINY_BURSTY if has_bursts else TINY
    posterior = compute_posterior(counts, *HYPER, *BURST_PARAMETERS * has_bursts)
    rng, states, tokens = np.random.default_rng(0), list(posterior), None
    frequencies, moved_count = Counter(), 0
    for index in rng.choice(len(states), draw_count, p=list(posterior.values())):
        runner = create_runner(sampler, counts, states[index], rng, has_bursts, tokens)
        move(sampler, runner)
        state, tokens = read_state(counts, runner.chain, rng), runner.tokens
        frequencies[state] += 1
        moved_count += state != states[index]
    assert moved_count > draw_count / 5  # a move that does nothing would pass too
    return compute_p_value(frequencies, posterior)


@pytest.mark.parametrize(
    "move, has_bursts",
    [
        (move_customers, False),
        (move_customers, True),
        (move_dishes, False),
        (move_tables, False),
        (move_themes, False),
        (move_themes, True),
    ],
)
def test_move_preserves_the_posterior(move, has_bursts):
    assert measure_invariance(move, import_sampler(), has_bursts, 8000) > 0.001


@pytest.mark.parametrize(
    "move, module, correct, broken",
    [
        (move_customers, "table_step", "any_dish = dish_total + ", "any_dish = dish_total + 0 * "),
        (move_customers, "table_step", "state.counts[dish] - 1,", "state.counts[dish],"),
        (move_customers, "table_step", "table_size[table] = size - 1", "table_size[table] = size"),
        (move_customers, "burst_step", "- 1 - bursts.discount * burst_count", "- 1"),
        (move_customers, "burst_step", "+ bursts.discount * customer_count", ""),
        (move_dishes, "dish_step", "- log_gammas[count] - absent", "- log_gammas[count]"),
        (move_dishes, "dish_step", "log(franchise.dish_tables[", "log(franchise.dish_size["),
        (move_tables, "theme_state", "self.hyper.alpha * np.array", "np.array"),
        (move_themes, "split_merge", "- log_proposal", ""),
        (move_themes, "split_merge", "/ (fraction * (1 - fraction))", ""),
        (move_themes, "allocation", "result -= _compute_log_split", "_compute_log_split"),
    ],
)
def test_broken_move_is_detected(mutate_sampler, move, module, correct, broken):
    sampler = mutate_sampler(module, correct, broken)
    assert measure_invariance(move, sampler, module == "burst_step", 3000) < 0.001


def measure_concentration_update(sampler, index):
    state, rng = ((0, 1, 2, 3, 4), (0, 0, 1, 1, 2), (0, 0, 1, 1, 1)), np.random.default_rng(index)
    franchise = create_runner(sampler, TINY, state, rng, False).franchise
    histograms = map(sampler.count_values, ([3, 2], [2, 2, 1]))  # customers; the counts n_kw
    likelihood = sampler.build_likelihoods(franchise, *histograms)[index]
    prior, grid = sampler.Prior(2.0, 0.03), np.linspace(0.03, 60, 200_000)
    density = compute_factors(TINY, state, grid, grid, grid)[index] * np.exp(-grid / prior.mean)
    cumulative = np.cumsum(density) / density.sum()
    starts = np.interp(rng.random(2000), cumulative, grid)
    ends = np.array([sampler.resample_value(likelihood, prior, start, rng) for start in starts])
    assert np.corrcoef(starts, ends)[0, 1] < 0.6
    return stats.kstest(ends, lambda x: np.interp(x, grid, cumulative)).pvalue


@pytest.mark.parametrize(
    "index, correct, broken",
    [
        (0, "Likelihood(table_count", "Likelihood(dish_count"),
        (1, "[[-1, 1, 0, table_count]]", "[[-1, 1, 0, 5.0]]"),
        (2, "dish_sizes, -1, word_count", "dish_sizes, -1, 1"),
    ],
    ids=["alpha", "gamma", "eta"],
)
def test_concentration_update_is_exact_until_broken(mutate_sampler, index, correct, broken):
    assert measure_concentration_update(import_sampler(), index) > 0.001
    mutant = mutate_sampler("posterior", correct, broken)
    assert measure_concentration_update(mutant, index) < 0.001


def measure_burst_update(sampler):
    counts, labels = np.array([[9, 1], [5, 3]]), (0,) * 6 + (1, 1, 2) + (3,) * 5 + (4, 5, 5, 6)
    rng, axes = (
        np.random.default_rng(0),
        (np.linspace(1e-3, 0.999, 500), np.geomspace(1e-4, 1e4, 900)),
    )
    discounts, strengths = np.meshgrid(*axes)
    density = compute_factors(counts, (labels,) * 3, 1, 1, 1, discounts, strengths)[3]
    density *= strengths * np.exp(-strengths / 1000)  # the prior, on a logarithmic axis
    record = sampler.Bursts(0, 0, np.bincount(labels), np.array([4, 3]))
    lengths, ends = sampler.count_values(counts.sum(axis=1)), []
    for cell in rng.choice(density.size, 2000, p=density.ravel() / density.sum()):
        start = record._replace(discount=discounts.flat[cell], strength=strengths.flat[cell])
        ends.append(sampler.resample_burst_parameters(start, lengths, rng)[0][:2])
    p_values = []
    for axis, values in enumerate(np.transpose(ends)):
        cumulative = np.cumsum(density.sum(axis=axis)) / density.sum()
        p_values.append(stats.kstest(np.interp(values, axes[axis], cumulative), "uniform").pvalue)
    return min(p_values)


@pytest.mark.parametrize(
    "correct, broken", [("likelihood.power + 1", "likelihood.power"), ("1 / bursts.discount", "1")]
)
def test_burst_parameter_update_is_exact_until_broken(mutate_sampler, correct, broken):
    assert measure_burst_update(import_sampler()) > 0.001
    assert measure_burst_update(mutate_sampler("posterior", correct, broken)) < 0.001


def count_states(model, counts, draw_count, thin):
    model.set_params(n_sweeps=draw_count * thin, max_samples=0).initialise(counts)
    rng = np.random.default_rng(0)
    return Counter(read_state(counts, model.chains_[0], rng) for _ in model.sweeps(every=thin))


@pytest.mark.parametrize("proposal_count", [0, 1])
def test_chain_visits_states_at_their_posterior_frequencies(proposal_count):
    frequencies = count_states(dhdp.HDP(*HYPER, split_merge=proposal_count), TINY, 5000, thin=3)
    assert compute_p_value(frequencies, compute_posterior(TINY, *HYPER)) > 0.001


@pytest.mark.parametrize("has_bursts", [False, True])
def test_chain_with_sampled_hyperparameters_matches_the_integrated_posterior(has_bursts):
    counts, marginals = TINY_BURSTY if has_bursts else TINY, {}
    grids = [np.geomspace(low, 1e4, 1000) for low in (1e-6, 1e-6, 0.03, 1e-6)]
    burst_grids = (np.linspace(1e-3, 0.999, 50)[:, None], grids[3]) * has_bursts
    for state in list_states(counts, has_bursts):
        factors = compute_factors(counts, state, *grids[:3], *burst_grids)
        marginals[state] = math.prod(
            np.trapezoid(factor * np.exp(-grid / mean), grid).mean()
            for factor, grid, mean in zip(factors, grids, (10, 100, 1, 1000), strict=True)
        )
    frequencies = count_states(dhdp.HDP(burstiness=has_bursts), counts, 2500, thin=6)
    assert compute_p_value(frequencies, normalise_weights(marginals)) > 0.001


@pytest.mark.nojit
@pytest.mark.parametrize("has_bursts", [False, True])
def test_trace_holds_the_joint_probability(has_bursts):
    model = dhdp.HDP(n_sweeps=45, burstiness=has_bursts).initialise(TINY_BURSTY * 3)
    for _ in model.sweeps():
        chain = model.chains_[0]
        state = read_state(TINY_BURSTY * 3, chain, np.random.default_rng(0))
        parameters = *chain.hyper, *(chain.bursts or ())[:2]
        factors = np.log(compute_factors(TINY_BURSTY * 3, state, *parameters))
        assert chain.trace["log_likelihood"][-1] == pytest.approx(factors[2])
        assert chain.trace["log_joint"][-1] == pytest.approx(factors.sum())
        assert chain.trace["n_themes"][-1] == len(set(state[2]))
