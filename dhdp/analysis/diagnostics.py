"""Whether the chains have converged, and which themes they agree on."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
lazy from arviz_stats.base import array_stats

from ..sampler import DHDP, HDP
from .theme_measures import MIN_SHARED_DOCUMENTS, compute_shared_fraction

MAX_R_HAT = 1.05
MIN_ESS = 100
_MIN_DRAWS = 20
_MIN_SWEEPS = 10  # before this, the themes reflect the initial state
COLLAPSED_SHARE = 0.9
_COPY_SIMILARITY = 0.9


class Convergence(NamedTuple):
    """Diagnostics of each trace that varies after burn-in, and what they mean in plain words."""

    r_hat: dict[str, float]
    ess: dict[str, float]
    converged: bool  # by R-hat and ESS alone; chains can converge to useless themes
    verdict: str
    status: str  # the verdict's headline


def diagnose(model: HDP) -> Convergence:
    """Judge the chains by rank-normalised split R-hat and bulk effective sample size.

    A single chain's two halves stand in for two chains, which can show drift but not that other
    starts lead elsewhere. So one chain is never called converged. A collapse into one theme, or
    one theme per document, takes precedence in the verdict, since more sweeps cure neither.
    """
    return diagnose_run(model, model.trace_, model.n_burn_in, model.estimate().document_counts)


def diagnose_run(
    sampler: HDP,
    traces: dict[str, np.ndarray],
    burn_in: int,
    document_counts: sparse.csr_array | None,
) -> Convergence:
    """Do as `diagnose`, given the settings, the (chains, sweeps) traces and any theme counts."""
    convergence = _diagnose_traces({name: trace[:, burn_in:] for name, trace in traces.items()})
    if traces["n_themes"].shape[1] < _MIN_SWEEPS:
        return convergence
    finding = _detect_collapse(sampler, traces["largest_share"][:, -1])
    if not finding and document_counts is not None:
        finding = _detect_private_themes(sampler, document_counts)
    if not finding:
        return convergence
    status, explanation = finding
    return convergence._replace(status=status, verdict=f"{status}: {explanation}")


def _detect_collapse(sampler: HDP, largest_shares: np.ndarray) -> tuple[str, str] | None:
    if not (collapsed_count := np.count_nonzero(largest_shares >= COLLAPSED_SHARE)):
        return None
    chains = f" in {collapsed_count} of {len(largest_shares)} chains" * (len(largest_shares) > 1)
    if isinstance(sampler, DHDP) and (damping := sampler.dish_damping) is not None and damping < 1:
        advice = f"The linkage outweighs the words: raise dish_damping from {damping:g} towards 1."
    elif sampler.eta is not None and sampler.eta > 0.1:
        advice = f"Lower eta from {sampler.eta:g}, or let it be sampled with eta=None."
    else:
        advice = "Fix eta at a low value, such as 0.05, and raise start."
    return "Collapsed", (
        f"one theme holds {COLLAPSED_SHARE:.0%} or more of the tokens{chains}. {advice} "
        "If it persists, the documents may not differ in their words."
    )


def _detect_private_themes(sampler: HDP, counts: sparse.csr_array) -> tuple[str, str] | None:
    if (document_count := int(np.count_nonzero(counts.sum(axis=1)))) < MIN_SHARED_DOCUMENTS:
        return None
    # In a small corpus, a real theme may have few documents.
    min_documents = min(max(document_count // 10, 2), MIN_SHARED_DOCUMENTS)
    if (shared_fraction := compute_shared_fraction(counts, min_documents)) >= 0.5:
        return None
    advice = "Raise eta, or use a smaller vocabulary or more documents."
    if not sampler.burstiness:
        advice = "Set burstiness=True, so that repeated words need no theme of their own."
    return "One theme per document", (
        f"only {shared_fraction:.0%} of the tokens are in themes that {min_documents} or more "
        f"documents share, so the themes would separate any labels. {advice}"
    )


def _diagnose_traces(traces: dict[str, np.ndarray]) -> Convergence:
    n_chains, n_draws = traces["n_themes"].shape
    if n_draws < _MIN_DRAWS:
        verdict = (
            f"Too short to judge: {n_draws} sweeps after burn-in, and {_MIN_DRAWS} are needed."
        )
        return Convergence({}, {}, False, verdict, "Too short")

    r_hat, ess = {}, {}
    for name, trace in traces.items():
        if np.ptp(trace) > 0:
            draws = trace if n_chains > 1 else trace[0, n_draws % 2 :].reshape(2, -1)
            with np.errstate(divide="ignore", invalid="ignore"):
                value = float(array_stats.rhat(draws.astype(float)))
                ess[name] = float(array_stats.ess(draws.astype(float), method="bulk"))
            r_hat[name] = np.inf if np.isnan(value) else value  # each chain stuck on its own value

    worst = max(r_hat, key=r_hat.__getitem__, default=None)
    scarcest = min(ess, key=ess.__getitem__, default=None)
    if worst and r_hat[worst] > MAX_R_HAT:
        status, cause, advice = "Drifting", "is still drifting", "Run more sweeps."
        if drifting := [n for n in r_hat if r_hat[n] > MAX_R_HAT and _is_drifting(traces[n])]:
            worst = max(drifting, key=r_hat.__getitem__)
        elif n_chains > 1:
            status, cause = "Chains disagree", "differs between the chains"
            advice = "More sweeps may help; until then, rely on the groups with high support."
        verdict = (
            f"Not converged: {worst} {cause} (R-hat {r_hat[worst]:.2f}, over {MAX_R_HAT}). {advice}"
        )
    elif scarcest and ess[scarcest] < MIN_ESS:
        status = "Too few draws"
        verdict = (
            f"No sign of drift, but too few independent draws: about {ess[scarcest]:.0f} "
            f"of {scarcest}, where {MIN_ESS} are needed. Run more sweeps."
        )
    elif n_chains == 1:
        status = "One chain"
        verdict = "The chain has stopped drifting. Run several to see whether they agree."
    else:
        status = "Converged"
        verdict = f"Converged: the {n_chains} chains agree on every trace, with enough draws."
    return Convergence(r_hat, ess, status == "Converged", verdict, status)


def _is_drifting(trace: np.ndarray) -> bool:
    """Return whether all chains move one way, on average by more than their means differ."""
    first, second = (half.mean(axis=1) for half in np.array_split(trace, 2, axis=1))
    changes = second - first
    return bool(abs(np.sign(changes).sum()) == len(changes) and abs(changes.mean()) > second.std())


class ThemeMatches(NamedTuple):
    """Partners of the first chain's themes: (other chains, themes) arrays."""

    partners: np.ndarray  # the theme's index in the other chain's estimate, or -1
    similarity: np.ndarray  # Bhattacharyya coefficient, from 0 (or no partner) to 1

    @property
    def stability(self) -> np.ndarray:
        """Each theme's similarity to its least similar partner."""
        return self.similarity.min(axis=0)


def match_themes(model: HDP) -> ThemeMatches:
    """Pair the first chain's themes one to one with each other chain's, for most similarity.

    Themes are compared without their η smoothing, under which all tiny themes would look alike.
    A near-copy of a larger theme in its own chain (similarity 0.9 or more) gets no partner.
    """
    first = _compute_root_frequencies(model, 0)
    shape = len(model.chains_) - 1, first.shape[0]
    if not shape[0]:
        raise ValueError("matching themes needs at least two chains")
    matches = ThemeMatches(np.full(shape, -1), np.zeros(shape))
    to_larger = np.tril((first @ first.T).toarray(), -1)
    distinct = np.flatnonzero(to_larger.max(axis=1) < _COPY_SIMILARITY)
    for other in range(shape[0]):
        similarity = (first @ _compute_root_frequencies(model, other + 1).T).toarray()[distinct]
        rows, partners = linear_sum_assignment(similarity, maximize=True)
        matches.partners[other, distinct[rows]] = partners
        matches.similarity[other, distinct[rows]] = np.minimum(similarity[rows, partners], 1)
    return matches


def _compute_root_frequencies(model: HDP, chain: int) -> sparse.csr_array:
    counts = model.estimate(chain).word_counts
    return (counts / counts.sum(axis=1)[:, None]).sqrt().tocsr()
