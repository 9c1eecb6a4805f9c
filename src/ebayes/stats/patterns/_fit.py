"""Fit the mixture over patterns, and give each gene its posterior."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from ebayes._messages import ConvergenceWarning, warn
from ebayes._typing import BoolArray, FloatArray, IntArray
from ebayes.stats._multiple import posterior_qvalues
from ebayes.stats.patterns._evidence import Evidence, Parameters
from ebayes.stats.patterns._likelihood import Likelihood, Maximum, maximise
from ebayes.stats.patterns._partitions import PatternSet
from ebayes.stats.prior._squeeze import MIN_GENES

Criterion: TypeAlias = Literal["bic", "aic", "hq"]

#: The power of the likelihood by which the default family chooses among patterns of difference. On real noise, with its
#: heavy tails and with effects that do not scale with it, the likelihood itself is too sure that two means are equal.
_TEMPERING = 0.7
MAX_CLUSTERS = 20
#: Genes x patterns x clusters: 2 GB, or 60,000 genes with the 4,140 patterns of 8 conditions.
MAX_POSTERIORS = 250_000_000


@dataclass(frozen=True)
class PatternModel:
    """All that it takes to give a gene its posterior.

    Examples
    --------
    >>> from ebayes.stats import all_patterns
    >>> PatternModel("LNN", all_patterns(2), [{"mu0": 7, "sigma2": 0.1, "tau2": 1}], np.array([[0.9, 0.1]])).n_clusters
    1
    """

    family: str
    patterns: PatternSet = field(repr=False)
    #: The parameters of each gene cluster.
    parameters: Sequence[Parameters]
    #: Clusters x patterns.
    proportions: FloatArray = field(repr=False)
    #: What is estimated before the mixture: the variance prior of LNNMV, or the null and effects of `moderated`.
    shared: Mapping[str, FloatArray] = field(default_factory=dict, repr=False)

    @property
    def n_clusters(self) -> int:
        """The number of gene clusters."""
        return len(self.parameters)


@dataclass(frozen=True)
class PatternFit:
    """A model, and each gene's posterior under it. Genes are on axis 0."""

    model: PatternModel
    #: Genes x patterns, and genes x clusters.
    posterior: FloatArray = field(repr=False)
    cluster_posterior: FloatArray = field(repr=False)
    #: The log-odds of any difference, which ranks genes whose probability rounds to 1.
    lods: FloatArray = field(repr=False)
    #: Genes x pairs of conditions, as in `numpy.triu_indices`: the probability that the two differ, or NaN if the
    #: gene's values cannot compare them.
    prob_differ: FloatArray = field(repr=False)
    #: Genes x conditions: the posterior means, NaN for a condition that cannot be compared with any other.
    means: FloatArray = field(repr=False)
    #: Whether the gene's values compare all conditions. If not, its posterior rests in part on the prior alone.
    complete: BoolArray = field(repr=False)
    #: Each gene's mean, its variance within conditions, and the degrees of freedom of that.
    level: FloatArray = field(repr=False)
    variance: FloatArray = field(repr=False)
    df: FloatArray = field(repr=False)
    log_likelihood: float
    #: The objective at the start and after each iteration. It never falls, and is empty if the model was given.
    trace: FloatArray = field(repr=False)
    n_iter: int
    converged: bool
    #: The information criterion for each number of clusters that was tried.
    criteria: Mapping[int, float]

    @property
    def best(self) -> tuple[IntArray, FloatArray]:
        """Each gene's most probable pattern, and its probability."""
        prob = self.posterior.max(axis=1)
        # Unlike argmax on the posterior itself, this makes no copy of it.
        return (self.posterior == prob[:, None]).argmax(axis=1), np.minimum(prob, 1)

    @property
    def prob_de(self) -> FloatArray:
        """The probability of any difference."""
        return np.exp(-np.logaddexp(0, -self.lods))

    @property
    def qval(self) -> FloatArray:
        """The expected share of genes without a difference in the shortest list that holds each complete gene."""
        return posterior_qvalues(np.where(self.complete, np.exp(-np.logaddexp(0, self.lods)), np.nan))


@dataclass(frozen=True)
class Clustering:
    """How to sort genes into clusters, each with its own parameters.

    Examples
    --------
    >>> Clustering(candidates=(1, 2, 3), criterion="aic").candidates
    (1, 2, 3)
    """

    #: The numbers of clusters to choose from.
    candidates: Sequence[int] = (1,)
    criterion: Criterion = "bic"
    #: Whether all clusters have the same proportions of patterns.
    same_proportions: bool = False
    #: Each gene's cluster from 0, if it is known. There is then one candidate.
    given: IntArray | None = field(default=None, repr=False)


def check_size(n_genes: int, n_patterns: int, n_clusters: int) -> None:
    """Refuse a mixture that is too large, before anything is allocated."""
    if n_clusters > MAX_CLUSTERS:
        msg = f"Up to {MAX_CLUSTERS} gene clusters can be fitted, but there are {n_clusters:,}. Use fewer."
        raise ValueError(msg)
    if n_genes * n_patterns * n_clusters > MAX_POSTERIORS:
        msg = (
            f"{n_genes:,} genes x {n_patterns:,} patterns x {n_clusters} clusters pass the limit of {MAX_POSTERIORS:,} "
            "posterior probabilities. Choose patterns, as in `patterns=['A | B = C']`, or genes with `mask_var`."
        )
        raise ValueError(msg)


def check_enough_genes(n_genes: int, n_clusters: int = 1) -> None:
    """Refuse to fit a prior to a handful of genes."""
    if n_genes < MIN_GENES * n_clusters:
        msg = (
            f"Patterns are learnt from all genes, and need {MIN_GENES} usable ones for each cluster, but there "
            f"are {n_genes} for {n_clusters}. Pass more genes, fewer clusters, or a `model` that was fitted before."
        )
        raise ValueError(msg)


def fit_evidence(evidence: Evidence, patterns: PatternSet, clustering: Clustering, max_iter: int) -> PatternFit:
    """Fit each candidate number of clusters, and keep the best by the criterion."""
    n_genes, largest = len(evidence.level), max(clustering.candidates)
    check_size(n_genes, len(patterns), largest)
    check_enough_genes(n_genes, largest)
    if clustering.given is not None:
        check_enough_genes(int(np.bincount(clustering.given, minlength=largest).min()))
    price = {"aic": 2, "bic": np.log(n_genes), "hq": 2 * np.log(np.log(n_genes))}[clustering.criterion]
    free = largest > 1 or not evidence.regularised

    fits: list[tuple[float, Maximum]] = []
    criteria: dict[int, float] = {}
    for n_clusters in sorted(clustering.candidates):
        likelihood = Likelihood(evidence, patterns, n_clusters, clustering.given)
        for starts in _starts(evidence, n_clusters, clustering.given):
            options = {"free": free, "independent": clustering.same_proportions}
            if patterns.ordered and free:
                # The orders are costly, and move the parameters little.
                unordered = Likelihood(evidence, patterns.partitions, n_clusters, clustering.given)
                starts = maximise(unordered, starts, max_iter=max_iter, **options).parameters
            found = maximise(likelihood, starts, max_iter=max_iter, **options)
            n_shares = n_clusters + len(patterns) - 2 if clustering.same_proportions else found.table.size - 1
            score = price * (n_clusters * len(starts[0]) + n_shares) - 2 * likelihood.log_likelihood(found.table)
            criteria[n_clusters] = min(score, criteria.get(n_clusters, np.inf))
            fits.append((score, found))

    best = min(fits, key=lambda fit: fit[0])[1]
    if not best.converged:
        hint = (
            "Raise `max_iter`, or use fewer clusters" if best.n_iter >= max_iter else "The family may not suit the data"
        )
        warn(f"The patterns did not converge in {best.n_iter} iterations. {hint}.", ConvergenceWarning)
    if best is not found:
        del likelihood
        likelihood = Likelihood(evidence, patterns, len(best.parameters), clustering.given)
        likelihood.evaluate(best.parameters)
    parameters = [{name: float(value) for name, value in of_cluster.items()} for of_cluster in best.parameters]
    proportions = _cautious(best.table, evidence.hidden_in_null(patterns), patterns.null)
    model = PatternModel(evidence.name, patterns, parameters, proportions, evidence.shared)
    return _posteriors(likelihood, model, best, criteria)


def apply_model(evidence: Evidence, model: PatternModel, given: IntArray | None = None) -> PatternFit:
    """Posteriors under a model that is already known."""
    check_size(len(evidence.level), len(model.patterns), model.n_clusters)
    likelihood = Likelihood(evidence, model.patterns, model.n_clusters, given)
    # A pattern that the model rules out must not set a gene's scale, or all its other densities could vanish.
    possible = model.proportions[..., None] > 0
    if not likelihood.evaluate(model.parameters, lambda log_density, _: np.where(possible, log_density, -np.inf)):
        msg = f"The density of {model.family!r} is not finite at {list(model.parameters)}. Check these parameters."
        raise ValueError(msg)
    return _posteriors(likelihood, model, Maximum(list(model.parameters), model.proportions, np.empty(0), 0, True), {})


def _cautious(table: FloatArray, hidden: FloatArray, null: int) -> FloatArray:
    """Give back to the null the genes that patterns may have taken from it.

    That matters in step with the odds of a difference, so it is done in full once half of all genes differ.
    """
    null_share = table[:, null].sum()
    moved = table * hidden * (1 - null_share) / max(null_share, 1 - null_share)
    cautious = table - moved
    cautious[:, null] += moved.sum(axis=1)
    return cautious


def _with_theoretical_null(log_density: FloatArray, widened: FloatArray, *, table: FloatArray, null: int) -> FloatArray:
    """Whether a gene differs is judged under the theoretical null, and how it differs under the widened one.

    The theoretical null is right on average over studies. What a wide null would inflate is the share of genes that
    differ, which was fitted under the widened one; to widen it here too would write off every study with many small
    real differences. Which pattern a gene has depends on claims of equality, for which no such average helps.
    """
    shares = np.where(np.arange(table.shape[1]) == null, 0, table)[:, None]
    peak = log_density.max(axis=1, keepdims=True)
    any_difference = peak + np.log(shares @ np.exp(log_density - peak) + 1e-300)
    tempered = _TEMPERING * np.log(widened)
    tempered += any_difference - np.log(shares @ np.exp(tempered) + 1e-300)
    tempered[:, null] = log_density[:, null]
    return tempered


def _starts(evidence: Evidence, n_clusters: int, given: IntArray | None) -> list[list[Parameters]]:
    """Unknown clusters start twice: from genes sorted by variance, and by mean."""
    if given is not None:
        return [[evidence.start(np.flatnonzero(given == cluster)) for cluster in range(n_clusters)]]
    if n_clusters == 1:
        return [[evidence.start(np.arange(len(evidence.level)))]]
    orders = [np.lexsort((evidence.level, evidence.variance)), np.lexsort((evidence.variance, evidence.level))]
    starts = [[evidence.start(genes) for genes in np.array_split(order, n_clusters)] for order in orders]
    # Clusters that start alike would stay alike, as they do when a family's start values are constants.
    spread = np.linspace(-0.5, 0.5, n_clusters)[:, None] * np.ones(len(starts[0][0]))
    return [[*map(evidence.moved, start, spread)] if start[0] == start[-1] else start for start in starts]


def _posteriors(
    likelihood: Likelihood, model: PatternModel, found: Maximum, criteria: Mapping[int, float]
) -> PatternFit:
    """Turn the densities into the posterior in place: it may be most of the memory in use."""
    evidence, patterns, weights = likelihood.evidence, model.patterns, model.proportions
    log_likelihood = likelihood.log_likelihood(found.table)
    if (theoretical := evidence.theoretical()) is not None:
        likelihood.switch_to(theoretical)
        likelihood.evaluate(model.parameters, partial(_with_theoretical_null, table=weights, null=patterns.null))
    marginal = likelihood.marginal(weights)
    joint = likelihood.density
    joint *= weights[..., None]
    joint /= marginal
    means = np.empty((patterns.n_conditions, len(marginal)))
    for genes, part in likelihood.parts():
        means[:, genes] = sum(map(part.condition_means, model.parameters, joint[:, :, genes]))
    posterior = joint[0] if len(joint) == 1 else joint.sum(axis=0)

    log_null = likelihood.log_null + np.log(np.maximum(weights[:, [patterns.null]], 1e-300))
    prob_de = np.maximum((patterns.n_blocks > 1).astype(float) @ posterior, 1e-300)
    lods = np.log(prob_de * marginal + 1e-300) - np.logaddexp.reduce(log_null, axis=0)

    comparable = evidence.comparable
    prob_differ = np.where(comparable, np.minimum(patterns.differing().astype(float) @ posterior, 1), np.nan)
    complete = np.asarray(comparable.all(axis=0))
    if not complete.all():
        in_pair = sum(np.eye(len(means))[:, side] for side in np.triu_indices(len(means), 1))
        means[in_pair @ comparable == 0] = np.nan
    return PatternFit(
        model,
        posterior.T,
        joint.sum(axis=1).T,
        lods,
        prob_differ.T,
        means.T,
        complete,
        evidence.level,
        evidence.variance,
        evidence.df,
        log_likelihood,
        found.trace,
        found.n_iter,
        found.converged,
        criteria,
    )
