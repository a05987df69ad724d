"""The record of one Markov chain: all that it needs to continue exactly."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from shapemask.runtime.validation import check_array, check_number

from . import posterior
from .burst_step import Bursts
from .franchise import (
    NO_TABLE,
    TABLE_BLOCK,
    Concentrations,
    Franchise,
    Seating,
    Tokens,
    build_seating,
    count_dish_slots,
)
from .samples import Estimate, Sample

TRACES = (
    "n_themes",
    "n_tables",
    "largest_share",
    "log_likelihood",
    "log_joint",
    *Concentrations._fields,
)
BURST_TRACES = ("n_bursts", "discount", "strength")

_INITIAL_DISCOUNT, _INITIAL_STRENGTH = 0.5, 10.0


@dataclass
class Chain:
    """A chain's state, its trace and its kept samples. It may be in the middle of a sweep."""

    seating: Seating
    bursts: Bursts | None
    next_dish_id: int
    hyper: Concentrations
    rng: np.random.Generator
    trace: dict[str, list[Any]]
    next_word: int = 0  # where the current sweep continues
    optimised_sweeps: int = 0  # the finished sweeps when an optimiser last changed the state
    samples: list[Sample] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.cached_estimate: Estimate | None = None
        self.runner: Any = None  # counts that follow from the state, while it is being sampled

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"cached_estimate": None, "runner": None}

    @classmethod
    def from_start(
        cls,
        tokens: Tokens,
        start: int | str,
        has_bursts: bool,
        hyper: Concentrations,
        rng: np.random.Generator,
    ) -> Self:
        """Seat each customer alone with its word as dish, or each document at one table."""
        lengths = tokens.document_lengths
        if start == "words":
            order = np.argsort(tokens.documents, kind="stable")
            token_table = np.argsort(order).astype(np.uint32)
            table_documents = tokens.documents[order]
            word_totals = np.diff(tokens.word_starts)
            table_dish = np.repeat(np.cumsum(word_totals > 0) - 1, word_totals)[order]
        else:
            token_table, table_documents = tokens.documents.copy(), np.arange(len(lengths))
            table_dish = np.zeros(len(lengths), int)
            table_dish[lengths > 0] = rng.permutation(np.count_nonzero(lengths)) % int(start)
        bursts = None
        if has_bursts:  # each entry starts as one burst
            starts, sizes = tokens.find_entry_starts(), np.zeros(len(token_table), np.int32)
            sizes[starts[:-1]] = np.diff(starts)
            token_table[sizes == 0] = NO_TABLE
            counts = np.bincount(tokens.documents[starts[:-1]], minlength=len(lengths))
            bursts = Bursts(_INITIAL_DISCOUNT, _INITIAL_STRENGTH, sizes, counts)
        slot_count = count_dish_slots(int(table_dish.max()) + 1)
        seating = build_seating(
            token_table, table_documents, table_dish, np.arange(slot_count), len(lengths)
        )
        trace: dict[str, list[Any]] = {name: [] for name in TRACES + BURST_TRACES * has_bursts}
        return cls(seating, bursts, slot_count, hyper, rng, trace)

    @property
    def n_sweeps(self) -> int:
        """The number of finished sweeps."""
        return len(self.trace["n_themes"])

    def build_franchise(self, tokens: Tokens) -> Franchise:
        """Count the seating. The franchise shares its arrays with this record."""
        return Franchise.from_seating(tokens, self.seating, self.next_dish_id)

    def get_current_sample(self) -> Sample | None:
        """Return the kept sample of the present state, if there is one."""
        is_kept = self.samples and self.samples[-1].sweep == self.n_sweeps and not self.next_word
        return self.samples[-1] if is_kept else None

    def check_state(self, tokens: Tokens) -> None:
        """Raise a ValueError unless kernels can safely run this chain on `tokens`."""
        token_table, table_starts, table_dish, dish_ids = self.seating
        lengths, word_count = tokens.document_lengths, len(tokens.word_starts) - 1
        check_array("dish_ids", dish_ids, (None,))
        check_array("table_dish", table_dish, (None,), below=len(dish_ids))
        check_array("table_starts", table_starts, (len(lengths) + 1,), below=len(table_dish) + 1)
        check_array("table_dish", table_dish, (table_starts[-1] - table_starts[0],))
        check_array("token_table", token_table, tokens.documents.shape, below=2**32)
        dtypes = [str(array.dtype) for array in self.seating]
        if dtypes != (expected := ["uint32", "uint32", "uint32", "int64"]):
            raise ValueError(f"a seating must have the types {expected}; got {dtypes}")
        check_number("next_word", self.next_word, 0, word_count - 1, integer=True)
        check_number("optimised_sweeps", self.optimised_sweeps, 0, integer=True)
        check_number("next_dish_id", self.next_dish_id, 0, 2**62, integer=True)
        for name, value in self.hyper._asdict().items():
            check_number(name, value, *posterior.LIMITS)
        is_seated = (token_table >= table_starts[tokens.documents]) & (
            token_table < table_starts[1:][tokens.documents]
        )
        if self.bursts is not None:
            self._check_bursts(tokens, self.bursts)
            is_seated = np.where(self.bursts.sizes > 0, is_seated, token_table == NO_TABLE)
        if not is_seated.all():
            raise ValueError("each customer's table must be a slot of its own restaurant")
        if (table_starts[1:] < table_starts[:-1]).any() or (table_starts % TABLE_BLOCK).any():
            raise ValueError(f"`table_starts` must be ascending multiples of {TABLE_BLOCK}")
        if not isinstance(self.rng, np.random.Generator):
            raise ValueError(f"`rng` must be a Generator; got {type(self.rng).__name__}")
        names = TRACES + BURST_TRACES * (self.bursts is not None)
        if tuple(self.trace) != names:
            raise ValueError(f"a trace must have the keys {names}; got {tuple(self.trace)}")
        for name, values in self.trace.items():
            check_array(f"the trace of {name}", np.array(values, float), (self.n_sweeps,))
        for sample in self.samples:
            sample.check_shapes(len(lengths), word_count)

    @staticmethod
    def _check_bursts(tokens: Tokens, bursts: Bursts) -> None:
        check_number("discount", bursts.discount, *posterior.DISCOUNT_LIMITS)
        check_number("strength", bursts.strength, posterior.LIMITS[0] / 2, 2 * posterior.LIMITS[1])
        check_array("the burst sizes", bursts.sizes, tokens.documents.shape, below=2**31)
        check_array("the burst counts", bursts.document_counts, tokens.document_lengths.shape)
        starts, is_used = tokens.find_entry_starts(), bursts.sizes > 0
        follows_gap = is_used & ~np.append(True, is_used[:-1])
        follows_gap[starts[:-1]] = False
        counts = np.bincount(tokens.documents[is_used], minlength=len(tokens.document_lengths))
        if (
            follows_gap.any()
            or not np.array_equal(np.add.reduceat(bursts.sizes, starts[:-1]), np.diff(starts))
            or not np.array_equal(bursts.document_counts, counts)
        ):
            raise ValueError("the bursts of each word in each document must add up to its count")
