"""The Dependent HDP: the same sampler, with linkage between words."""

from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from shapemask.runtime.validation import RandomStateLike, check_array, check_choice, check_number

from .coefficients import acquaintance, compute_entry_cardinality
from .hdp import HDP
from .linkage import Linkage

_DEFAULT_MAX_PAIRS = 2_000_000


class DHDP(HDP):
    """The Dependent HDP, in which words that occur together prefer the same tables and themes.

    A table's or dish's weight is multiplied by exp(Σ log(1 + C D) / n**damping), over its n seated
    customers. These updates need not be the conditionals of any joint distribution, so sampling
    α, γ and η is a heuristic here, and there are no split-merge moves. `fit` takes each document's
    class as `y`, or from the labels of a `Corpus`; without either, all documents are of one class.

    Parameters
    ----------
    tau : float
        τ in the acquaintance coefficient C (3.8), at least 1. At 1 there is no linkage.
    cardinality : bool
        Whether to weigh each link by the cardinality coefficient D (3.9).
    table_damping, dish_damping : float
        From 0, the thesis's product as printed, to 1, the geometric mean. Below 1 the factor
        grows with the table or dish, and a large corpus can collapse into one theme. With
        `dish_damping` below 1, every sweep draws every table's dish, and nothing is optimised.
    variance_floor : float
        The minimum variance in D.
    max_acquaintances : int or None
        Keep only each word's strongest acquaintances. None keeps about two million pairs in all:
        every pair for up to 1,400 words, and never fewer than 32 per word.

    The other parameters are those of `HDP`.

    Attributes
    ----------
    classes_ : (classes,) array
    class_themes_ : (classes, themes) array
        Each theme's fraction of a class's tokens. Rows sum to 1.

    The other attributes are those of `HDP`.

    References
    ----------
    G. Wang, Y. Zhang and L. Fei-Fei, "Using dependent regions for object categorization in a
    generative framework", CVPR 2006. Kristo, "The importance of spatial information on object
    recognition", 2016, chapter 3.
    """

    def __init__(
        self,
        alpha: float | None = None,
        gamma: float | None = None,
        eta: float | None = None,
        n_sweeps: int = 500,
        n_chains: int = 1,
        random_state: RandomStateLike = 0,
        n_jobs: int | None = 1,
        *,
        tau: float = 1.2,
        cardinality: bool = True,
        table_damping: float = 1.0,
        dish_damping: float = 1.0,
        variance_floor: float = 1.0,
        max_acquaintances: int | None = None,
        burstiness: bool = False,
        start: int | str = 800,
        min_eta: float | None = None,
        burn_in: int | None = None,
        thin: int = 10,
        max_samples: int = 10,
    ) -> None:
        super().__init__(
            alpha,
            gamma,
            eta,
            n_sweeps,
            n_chains,
            random_state,
            n_jobs,
            burstiness=burstiness,
            start=start,
            min_eta=min_eta,
            split_merge=0,
            burn_in=burn_in,
            thin=thin,
            max_samples=max_samples,
        )
        self.tau = tau
        self.cardinality = cardinality
        self.table_damping = table_damping
        self.dish_damping = dish_damping
        self.variance_floor = variance_floor
        self.max_acquaintances = max_acquaintances

    @property
    def class_themes_(self) -> np.ndarray:
        return self.class_themes(self.document_classes_)

    def check_fitted_state(self) -> None:
        super().check_fitted_state()
        shape = (self.counts_.shape[0],)
        check_array("document_classes_", self.document_classes_, shape, below=len(self.classes_))

    def _encode_classes(self, y: Any, n_documents: int) -> None:
        labels = np.zeros(n_documents, int) if y is None else column_or_1d(y)
        if len(labels) != n_documents:
            raise ValueError(
                f"y must have {n_documents} labels, one per document; got {len(labels)}"
            )
        self.classes_, self.document_classes_ = np.unique(labels, return_inverse=True)

    def _build_linkage(self) -> Linkage:
        counts, classes = self.counts_, self.document_classes_
        cardinality = np.ones(counts.nnz)
        if self.cardinality:
            cardinality = compute_entry_cardinality(counts, classes, self.variance_floor)
        limit = self.max_acquaintances or max(32, _DEFAULT_MAX_PAIRS // counts.shape[1])
        strengths = acquaintance(counts, self.tau, limit)
        return Linkage.from_counts(
            counts, strengths, cardinality, self.table_damping, self.dish_damping
        )

    @property
    def _is_literal(self) -> bool:
        # Linkage has no joint distribution, so the schedule sets how strongly it acts on dishes.
        return self.dish_damping < 1

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("tau", self.tau, 1, 10)
        check_choice("cardinality", self.cardinality, (True, False))
        check_number("table_damping", self.table_damping, 0, 1)
        check_number("dish_damping", self.dish_damping, 0, 1)
        check_number("variance_floor", self.variance_floor, 0)
        check_number("max_acquaintances", self.max_acquaintances, 1, integer=True, optional=True)
