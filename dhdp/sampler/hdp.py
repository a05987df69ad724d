"""The hierarchical Dirichlet process as a scikit-learn estimator."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from shapemask.runtime.progress import track_progress
from shapemask.runtime.validation import (
    RandomStateLike,
    check_array,
    check_choice,
    check_jobs,
    check_number,
    check_random_state,
    resolve_seed,
)

from .chain import Chain
from .coefficients import build_class_indicators
from .completion import completion_perplexity, infer_proportions
from .corpus import Corpus, validate_new_data, validate_training_data, warn_of_unknown_documents
from .franchise import Concentrations, Tokens
from .linkage import Linkage
from .posterior import LIMITS, PRIOR_MEANS, Prior
from .runner import Sampler
from .samples import Estimate, Sample
from .schedule import WARM_UP_SWEEPS, Plan

_STARTING_VALUES = Concentrations(alpha=10.0, gamma=1.0, eta=0.05)
# A theme's smoothing mass is words × eta, so a larger vocabulary needs a lower bound.
_MIN_SMOOTHING_MASS, _MIN_ETAS = 250, (0.02, 0.03)
_MAX_COUNT = 10_000  # of chains, and of proposals per sweep


class HDP(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """The hierarchical Dirichlet process, by exact Chinese Restaurant Franchise sampling.

    Parameters
    ----------
    alpha, gamma, eta : float or None
        The concentrations of a document's tables (α), of themes (γ) and of a theme's words (η).
        A number fixes one. None samples it, under an exponential prior of mean 10, 100 and 1.
    n_sweeps : int
        Sweeps of each chain, burn-in included.
    n_chains : int
    random_state : int, RandomState or None
    n_jobs : int
        Chains to run at once; -1 is one per core, -2 all but one. Results do not depend on it.
    burstiness : bool
        Whether a word's repeats in a document form Pitman-Yor bursts, each of which is one
        customer. Without it, a document whose words repeat a lot tends to get a theme of its own.
    start : int or "words"
        Assign the documents at random to this many themes or, as the thesis does, seat each
        token alone with its word as its theme. When documents have to share themes at the start,
        no theme is opened in the first five sweeps. Burn-in raises fewer than 200 themes to 400.
    min_eta : float or None
        The lower bound of a sampled η's prior. On text, an unbounded η falls while thousands of
        tiny themes open, and held-out perplexity ends higher. None is 250 / words, limited to
        the range from 0.02 to 0.03.
    split_merge : int
        Split-merge proposals per sweep, made in batches.
    burn_in : int or None
        Sweeps before the first kept sample; None is half of `n_sweeps`. Optimisers add and remove
        themes until sweep 220, or until `burn_in` if it is given; a sample from before their last
        change is never kept. 0 gives a chain of exact moves alone.
    thin : int
        Keep every `thin`-th sweep.
    max_samples : int
        Store only this many of the latest kept samples. With 0, estimates use the last sweep alone.

    Attributes
    ----------
    components_ : (themes, words) array
        The first chain's live themes, largest first, averaged over its kept samples.
    proportions_ : (documents, themes) array
        Those themes' proportions in each training document.
    theme_sizes_ : (themes,) array
        Their mean numbers of tokens, which add up to the corpus's.
    trace_ : dict of (chains, sweeps) arrays
        n_themes, n_tables, largest_share, log_likelihood, log_joint, alpha, gamma and eta; with
        burstiness, also n_bursts, discount and strength.
    chains_ : list of Chain
        Each chain's state, with its kept `samples`.
    counts_ : (documents, words) CSR array
    vocabulary_ : list of str or None
        It carries the tokenizer settings, for `read_corpus(source, model.vocabulary_)`.
    corpus_ : Corpus
        The training corpus: `counts_` and `vocabulary_` with `document_ids_`, `document_labels_`
        and `excerpts_`. These three are lists, or None if they are unknown.
    corpus_options_ : dict or None
        The options with which `dhdp sample` read and split the corpus.
    images_ : ImageRecord or None
        If `dhdp sample` read images: their paths, and the `vectorizer` that gives their counts.

    References
    ----------
    Y. W. Teh, M. I. Jordan, M. J. Beal and D. M. Blei, "Hierarchical Dirichlet processes",
    JASA 101(476), 2006.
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
        burstiness: bool = False,
        start: int | str = 800,
        min_eta: float | None = None,
        split_merge: int = 1,
        burn_in: int | None = None,
        thin: int = 10,
        max_samples: int = 10,
    ) -> None:
        self.alpha = alpha
        self.gamma = gamma
        self.eta = eta
        self.n_sweeps = n_sweeps
        self.n_chains = n_chains
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.burstiness = burstiness
        self.start = start
        self.min_eta = min_eta
        self.split_merge = split_merge
        self.burn_in = burn_in
        self.thin = thin
        self.max_samples = max_samples

    def fit(self, X: Any, y: Any = None, vocabulary: Any = None) -> Self:
        """Run the chains on a `Corpus`, a DataFrame or a (documents, words) matrix of counts.

        `vocabulary` is a sequence of words, or a mapping from words to ids. By default, it is the
        corpus's vocabulary or the DataFrame's columns.
        """
        for _ in self.initialise(X, y, vocabulary).sweeps(every=None):
            pass
        return self

    def initialise(self, X: Any, y: Any = None, vocabulary: Any = None) -> Self:
        """Create new chains in their initial state, ready for `sweeps`."""
        self._check_parameters()
        check_jobs(self.n_jobs)
        data = validate_training_data(self, X, vocabulary)
        self._encode_classes(data.labels if y is None else y, data.shape[0])
        self.counts_, self.vocabulary_ = data.counts, data.vocabulary
        self.document_labels_, self.document_ids_, self.excerpts_ = data.list_columns()
        self.corpus_options_: dict[str, Any] | None = None
        self.images_: Any = None
        tokens = Tokens.from_counts(self.counts_)
        self.chains_ = [
            Chain.from_start(tokens, self.start, self.burstiness, _STARTING_VALUES, rng)
            for rng in np.random.default_rng(resolve_seed(self.random_state)).spawn(self.n_chains)
        ]
        return self

    def sweeps(self, every: int | None = 1) -> Iterator[int]:
        """Advance the chains to `n_sweeps`, yielding the number that all have finished.

        It yields after `every` sweeps or, with None, a few times a second, even in mid-sweep
        (every few seconds, on a cluster). At each yield the model can be read, saved or left, and
        a later call resumes exactly.
        """
        check_is_fitted(self)
        self._check_parameters()
        check_number("every", every, 1, integer=True, optional=True)
        plan = self._build_plan()
        sampler = Sampler(Tokens.from_counts(self.counts_), self._build_linkage(), plan)
        fixed: tuple[Any, ...] = self.alpha, self.gamma, self.eta
        for chain in self.chains_:
            chain.hyper = Concentrations._make(
                float(fixed_value if prior is None else max(value, prior.low))
                for fixed_value, prior, value in zip(fixed, plan.priors, chain.hyper, strict=True)
            )
        with (
            sampler.attach_chains(self.chains_),
            track_progress("Sampling", self.n_sweeps) as report_progress,
        ):
            while (done := self._completed_sweeps) < self.n_sweeps:
                until_sweep = min(self.n_sweeps, done + (every or self.n_sweeps))
                sampler.advance_chains(self.chains_, until_sweep, every is None, self.n_jobs)
                report_progress(self._completed_sweeps)
                yield self._completed_sweeps

    def transform(self, X: Any) -> np.ndarray:
        """Return the (documents, themes) proportions of new documents, under the model's prior."""
        estimate, counts = self.estimate(), validate_new_data(self, X)
        warn_of_unknown_documents(self, X, counts)
        return infer_proportions(estimate, counts, estimate.prior_counts)

    def perplexity(self, X: Any) -> float:
        """Return held-out perplexity by document completion; see `completion_perplexity`."""
        return completion_perplexity(self.estimate(), validate_new_data(self, X))

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean log probability of a held-out token: minus the log of `perplexity`."""
        return -float(np.log(self.perplexity(X)))

    def estimate(self, chain: int = 0) -> Estimate:
        """Return one chain's themes, averaged over its kept samples."""
        check_is_fitted(self)
        state = self.chains_[chain]
        if state.cached_estimate is None:
            latest = state.get_current_sample() or Sample.from_franchise(
                state.build_franchise(Tokens.from_counts(self.counts_)),
                state.bursts,
                state.n_sweeps,
            )
            state.cached_estimate = Estimate.from_samples(latest, state.samples, state.hyper)
        return state.cached_estimate

    def assignments(self, chain: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each token's document, word and theme, in one chain's current state.

        Themes are numbered from 0 as in a kept sample, which is not the order of `components_`.
        """
        check_is_fitted(self)
        state, counts = self.chains_[chain], self.counts_
        tables = state.seating.token_table
        if state.bursts is not None:
            tables = np.repeat(tables, state.bursts.sizes)
        themes = np.unique(state.seating.table_dish[tables], return_inverse=True)[1]
        documents = Tokens.from_counts(counts).documents
        by_document = np.argsort(documents, kind="stable")
        words = np.repeat(counts.indices, counts.data)
        return documents[by_document].astype(np.int64), words, themes[by_document]

    def class_themes(self, labels: Any) -> np.ndarray:
        """Return each theme's fraction of each class's tokens: (sorted classes, themes)."""
        estimate = self.estimate()
        if np.shape(labels) != self.counts_.shape[:1]:
            raise ValueError(
                f"labels must have shape {self.counts_.shape[:1]}; got {np.shape(labels)}"
            )
        members = build_class_indicators(np.unique(labels, return_inverse=True)[1])
        counts = (members @ estimate.document_counts).toarray()
        counts[~counts.any(axis=1)] = estimate.prior_counts  # a class of empty documents
        return counts / counts.sum(axis=1, keepdims=True)

    @property
    def corpus_(self) -> Corpus:
        columns = self.document_labels_, self.document_ids_, self.excerpts_
        return Corpus(self.counts_, self.vocabulary_, *columns)

    @property
    def components_(self) -> np.ndarray:
        return self.estimate().components

    @property
    def theme_sizes_(self) -> np.ndarray:
        return self.estimate().theme_sizes

    @property
    def proportions_(self) -> np.ndarray:
        return self.estimate().proportions(slice(None))

    @property
    def trace_(self) -> dict[str, np.ndarray]:
        check_is_fitted(self)
        done = self._completed_sweeps
        return {
            name: np.array([chain.trace[name][:done] for chain in self.chains_])
            for name in self.chains_[0].trace
        }

    def check_fitted_state(self) -> None:
        """Raise a ValueError unless a loaded model is complete and safe to run."""
        self._check_parameters()
        self.counts_, self.vocabulary_ = self.corpus_  # validates the corpus
        sizes = {self.counts_.shape[1], self.n_features_in_}
        if len(sizes) > 1 or not self.chains_ or not self.counts_.nnz:
            raise ValueError(
                f"a model needs one vocabulary size, chains and tokens; got sizes {sorted(sizes)}, "
                f"{len(self.chains_)} chains and {self.counts_.sum()} tokens"
            )
        if self.images_ is not None:
            self.images_.check_shapes(self.counts_)
        for chain in self.chains_:  # before the tokens are allocated
            check_array("token_table", chain.seating.token_table, (int(self.counts_.sum()),))
        tokens = Tokens.from_counts(self.counts_)
        for chain in self.chains_:
            chain.check_state(tokens)

    @property
    def n_burn_in(self) -> int:
        """The number of sweeps that estimates and diagnostics leave out."""
        return self.n_sweeps // 2 if self.burn_in is None else self.burn_in

    @property
    def _completed_sweeps(self) -> int:
        return min(chain.n_sweeps for chain in self.chains_)

    @property
    def _n_features_out(self) -> int:
        return len(self.theme_sizes_)

    @property
    def _is_literal(self) -> bool:
        return False

    def _encode_classes(self, y: Any, n_documents: int) -> None:
        """The HDP ignores classes."""

    def _build_linkage(self) -> Linkage | None:
        return None

    def _build_plan(self) -> Plan:
        min_eta = self.min_eta or np.clip(_MIN_SMOOTHING_MASS / self.counts_.shape[1], *_MIN_ETAS)
        fixed, floors = (self.alpha, self.gamma, self.eta), (LIMITS[0], LIMITS[0], min_eta)
        priors = tuple(
            Prior(mean, float(floor)) if value is None else None
            for value, mean, floor in zip(fixed, PRIOR_MEANS, floors, strict=True)
        )
        # Themes that start as mixtures of many documents fit none of them, so without a warm-up
        # nearly every document would open a new theme.
        n_documents = np.count_nonzero(np.diff(self.counts_.indptr))
        shares_themes = self.start != "words" and n_documents > int(self.start)
        warm_up = WARM_UP_SWEEPS if shares_themes else 0
        optimise_until = np.inf if self.burn_in is None else self.burn_in
        moves = warm_up, self._is_literal, self.split_merge, optimise_until
        return Plan(priors, *moves, self.n_burn_in, self.thin, self.max_samples)

    def _check_parameters(self) -> None:
        for name in Concentrations._fields:
            check_number(name, getattr(self, name), *LIMITS, optional=True)
        check_number("min_eta", self.min_eta, *LIMITS, optional=True)
        check_number("split_merge", self.split_merge, 0, _MAX_COUNT, integer=True)
        check_number("n_chains", self.n_chains, 1, _MAX_COUNT, integer=True)
        for name in ("n_sweeps", "max_samples"):
            check_number(name, getattr(self, name), 0, integer=True)
        check_number("thin", self.thin, 1, integer=True)
        check_number("burn_in", self.burn_in, 0, integer=True, optional=True)
        check_random_state(self.random_state)
        check_choice("burstiness", self.burstiness, (True, False))
        if self.start != "words":
            check_number('start, unless it is "words",', self.start, 1, integer=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = tags.input_tags.categorical = True
        return tags
