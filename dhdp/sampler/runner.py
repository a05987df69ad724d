"""Advancing chains: the order of the moves in a sweep, and what is recorded after it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from shapemask.runtime.parallel import get_task_seconds, parallel_map

from . import posterior
from .chain import Chain
from .dish_step import DishState, resample_dishes
from .elimination import eliminate_themes
from .fragments import join_fragments
from .franchise import (
    DISH_COUNT,
    NEXT_DISH_ID,
    SLOTS_PER_STEP,
    TABLE_COUNT,
    Concentrations,
    Franchise,
    Seating,
    Tokens,
    count_dish_slots,
    pack_dishes,
    pack_tables,
)
from .gibbs import resample_tables
from .linkage import Linkage
from .optimisers import absorb_themes, lacks_themes, seed_themes
from .samples import Sample
from .schedule import Plan
from .split_merge import propose_split_merge
from .table_step import WordState
from .theme_state import ThemeState
from .views import WordDishes, group_customers

_TOKENS_PER_BLOCK = 2**19  # a few hundredths of a second; a chain can pause between blocks
_TABLES_PER_CALL = 2**15


class Sampler(NamedTuple):
    """What all chains of a model share."""

    tokens: Tokens
    linkage: Linkage | None
    plan: Plan

    @contextmanager
    def attach_chains(self, chains: list[Chain]) -> Iterator[None]:
        """Prepare `chains` for `advance_chains`, and release their working memory afterwards."""
        for chain in chains:
            chain.samples = [sample for sample in chain.samples if sample.sweep > self.plan.burn_in]
        try:
            yield
        finally:
            for chain in chains:
                chain.runner = None

    def advance_chains(
        self, chains: list[Chain], until_sweep: int, can_pause: bool, n_jobs: int | None
    ) -> None:
        """Sample each chain until it has `until_sweep` sweeps or, if it can pause, for a while."""
        payload_bytes = 2 * self.tokens.documents.nbytes
        seconds = get_task_seconds(len(chains), payload_bytes) if can_pause else np.inf
        tasks = [(chain, until_sweep, seconds) for chain in chains]
        # Kept samples are most of a chain's size, so they do not travel with its task.
        earlier_samples = [chain.samples for chain in chains]
        for chain in chains:
            chain.samples, chain.cached_estimate = [], None
        try:
            for index, chain in enumerate(
                parallel_map(self._run_task, tasks, n_jobs, portable=True)
            ):
                chains[index] = chain
        finally:
            for chain, samples in zip(chains, earlier_samples, strict=True):
                kept = [
                    one for one in samples + chain.samples if one.sweep > chain.optimised_sweeps
                ]
                chain.samples = kept[-self.plan.max_samples :]

    def _run_task(self, task: tuple[Chain, int, float]) -> Chain:
        chain, until_sweep, seconds = task
        deadline = time.monotonic() + seconds
        if chain.runner is None or chain.runner.sampler is not self:
            chain.runner = Runner(chain, self)
        while chain.n_sweeps < until_sweep:
            chain.runner.run_block()
            if time.monotonic() > deadline:
                break
        return chain


class Runner:
    """Advances one chain. Where it pauses has no effect on where the chain goes."""

    def __init__(self, chain: Chain, sampler: Sampler) -> None:
        self.chain, self.sampler = chain, sampler
        self.tokens, self.linkage, self.plan = sampler
        self.document_lengths = posterior.count_values(self.tokens.document_lengths)
        self.count_histogram = np.zeros(np.diff(self.tokens.word_starts).max() + 1, np.int64)
        self.franchise: Franchise
        self._load_seating(chain.seating, chain.next_dish_id)
        if chain.next_word:  # recount the words that this sweep has finished
            self._scan_words(0, chain.next_word, self.tokens.word_starts[chain.next_word])

    def run_block(self) -> None:
        """Resample the next block of words, with the moves that precede or follow it."""
        chain, word_starts = self.chain, self.tokens.word_starts
        if chain.next_word == 0:
            self._seed_themes()
            self._move_dishes()
            self._move_themes()
        first_token, word_count = word_starts[chain.next_word], len(word_starts) - 1
        end_word = min(
            int(np.searchsorted(word_starts, first_token + _TOKENS_PER_BLOCK)), word_count
        )
        self._scan_words(chain.next_word, end_word, first_token)
        chain.next_word = end_word % word_count
        if end_word == word_count:
            self._finish_sweep()
        chain.next_dish_id = int(self.franchise.totals[NEXT_DISH_ID])

    @property
    def hyper(self) -> Concentrations:
        is_warming_up = self.chain.n_sweeps < self.plan.warm_up
        return self.chain.hyper._replace(gamma=0.0) if is_warming_up else self.chain.hyper

    def _load_seating(self, seating: Seating, next_dish_id: int | None = None) -> None:
        if next_dish_id is None:
            next_dish_id = int(self.franchise.totals[NEXT_DISH_ID])
        self.chain.seating, self.chain.next_dish_id = seating, next_dish_id
        self.franchise = self.chain.build_franchise(self.tokens)
        self.word_state = WordState.from_franchise(self.franchise)

    def _scan_words(self, word: int, end_word: int, token: int) -> None:
        word_starts = self.tokens.word_starts
        while True:
            token = resample_tables(
                self.franchise,
                self.linkage,
                self.chain.bursts,
                self.hyper,
                self.word_state,
                self.chain.rng,
                word,
                end_word,
                token,
                self.count_histogram,
            )
            if token == word_starts[end_word]:
                return
            word = int(np.searchsorted(word_starts, token, side="right")) - 1
            self._add_slots(self.tokens.documents[token])

    def _add_slots(self, document: int) -> None:
        """Make room for a step in `document`, whose table slots or the dish slots have run out."""
        franchise = self.franchise
        if franchise.totals[DISH_COUNT] + SLOTS_PER_STEP > len(franchise.dish_ids):
            self._load_seating(pack_dishes(franchise))
        else:
            # Other restaurants are likely to grow as much, but never beyond their tokens.
            slot_count = np.diff(franchise.table_starts[document : document + 2])
            self._load_seating(
                pack_tables(franchise, np.minimum(2 * slot_count, self.tokens.document_lengths))
            )

    def _move_dishes(self) -> None:
        min_size = self.plan.get_min_table_size(self.chain.n_sweeps)
        if min_size is None:
            return
        if count_dish_slots(self.franchise.totals[DISH_COUNT]) < 0.8 * len(self.franchise.dish_ids):
            self._load_seating(pack_dishes(self.franchise))
        self._load_seating(pack_tables(self.franchise))
        customers = group_customers(self.franchise, as_words=True)
        tables = np.flatnonzero(self.franchise.table_size >= min_size)
        tables = tables[np.argsort(self.franchise.table_size[tables], kind="stable")]
        while len(tables):
            franchise = self.franchise
            if self.linkage is not None:
                self.linkage = self.linkage.update_sums(franchise, self.word_state.table_links)
            state = DishState.from_franchise(franchise, self.hyper.eta)
            arguments = self.hyper, customers, WordDishes.from_franchise(franchise), state
            for block in np.split(tables, range(_TABLES_PER_CALL, len(tables), _TABLES_PER_CALL)):
                count = resample_dishes(franchise, self.linkage, *arguments, self.chain.rng, block)
                tables = tables[count:]
                if count < len(block):
                    self._load_seating(pack_dishes(franchise))
                    break

    def _seed_themes(self) -> None:
        if self.plan.seeds_themes(self.chain.n_sweeps) and lacks_themes(self.franchise):
            state = ThemeState(self.franchise, self.chain.hyper, self.chain.rng)
            if seed_themes(state):
                # A tiny concentration keeps each document at one table, as at any other start.
                state.hyper = state.hyper._replace(alpha=posterior.LIMITS[0])
                self._load_seating(state.draw_seating(), state.next_id)

    def _move_themes(self) -> None:
        chain, sweep = self.chain, self.chain.n_sweeps
        min_size = self.plan.get_min_theme_size(sweep, self.franchise.dish_size.sum())
        # With linkage the tables cannot be summed out, so there is no exact theme step.
        proposal_count = self.plan.count_proposals(sweep) if self.linkage is None else None
        if min_size is None and proposal_count is None:
            return
        state = ThemeState(self.franchise, chain.hyper, chain.rng)
        if min_size is not None and (
            eliminate_themes(state) or join_fragments(state) or absorb_themes(state, min_size)
        ):
            chain.optimised_sweeps = sweep
        elif proposal_count is None:
            return
        for _ in range(proposal_count or 0):
            propose_split_merge(state)
        self._load_seating(state.draw_seating(), state.next_id)

    def _finish_sweep(self) -> None:
        chain, plan, franchise = self.chain, self.plan, self.franchise
        restaurant_sizes, log_bursts, burst_values = self.document_lengths, 0.0, []
        if chain.bursts is not None:
            chain.bursts, log_bursts = posterior.resample_burst_parameters(
                chain.bursts, self.document_lengths, chain.rng
            )
            restaurant_sizes = posterior.count_values(chain.bursts.document_counts)
            burst_values = [int(franchise.dish_size.sum()), *chain.bursts[:2]]
        word_counts = posterior.compress_histogram(self.count_histogram)
        self.count_histogram[:] = 0
        likelihoods = posterior.build_likelihoods(franchise, restaurant_sizes, word_counts)
        chain.hyper = Concentrations._make(
            value
            if prior is None
            else posterior.resample_value(likelihood, prior, value, chain.rng)
            for likelihood, prior, value in zip(likelihoods, plan.priors, chain.hyper, strict=True)
        )
        logs = list(map(posterior.compute_log_likelihood, likelihoods, chain.hyper, strict=True))
        values = (
            int(franchise.totals[DISH_COUNT]),
            int(franchise.totals[TABLE_COUNT]),
            float(franchise.dish_size.max() / franchise.dish_size.sum()),
            logs[2],
            sum(logs) + log_bursts + posterior.compute_log_partitions(franchise),
            *chain.hyper,
            *burst_values,
        )
        for trace, value in zip(chain.trace.values(), values, strict=True):
            trace.append(value)

        if plan.keeps_sample(chain.n_sweeps):
            chain.samples.append(Sample.from_franchise(franchise, chain.bursts, chain.n_sweeps))
            del chain.samples[: -plan.max_samples]
