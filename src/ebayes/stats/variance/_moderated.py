"""Variance classes from the change in spread alone."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ebayes._typing import BoolArray, FloatArray
from ebayes.stats._expression import Expression
from ebayes.stats._smooth import lowess
from ebayes.stats.variance._deviations import Layout, log_counts
from ebayes.stats.variance._groups import MIN_GROUP_SIZE, as_sides, check_enough_genes, for_all_genes
from ebayes.stats.variance._ratio import SpreadRatio, sampling_distribution
from ebayes.stats.variance._shared import SharedChange, shared_change
from ebayes.stats.variance._spread import Spreads, measure_spreads
from ebayes.stats.variance._z_mixture import ZMixture, fit_shifted_z_mixture, fit_z_mixture

_LN2 = np.log(2)


@dataclass(frozen=True)
class ModeratedClasses:
    """One comparison's spreads, tests and classes. Genes that were not tested have NaN."""

    #: Genes x classes (higher, equal, lower).
    posterior: FloatArray = field(repr=False)
    #: The log2 of the cases' spread over the reference's, with its standard error and 95% interval.
    log2_ratio: FloatArray = field(repr=False)
    se: FloatArray = field(repr=False)
    ci_low: FloatArray = field(repr=False)
    ci_high: FloatArray = field(repr=False)
    #: The normal score and two-sided p-value for a ratio of 1.
    z: FloatArray = field(repr=False)
    pval: FloatArray = field(repr=False)
    #: Genes x (cases, reference): the spread, on the scale of a standard deviation; the mean; the number of values.
    spread: FloatArray = field(repr=False)
    mean: FloatArray = field(repr=False)
    n: FloatArray = field(repr=False)
    mixture: ZMixture
    shared: SharedChange
    #: For each sample, the log2 of its noise over all genes, relative to the reference; NaN outside the comparison.
    sample_noise: FloatArray = field(repr=False)


def moderated_variance_classes(
    values: ArrayLike | Expression,
    sides: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    covariates: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    counts: bool = False,
    sizes: ArrayLike | None = None,
    trend: bool = False,
    tol: float = 1e-7,
    max_iter: int = 1000,
) -> list[ModeratedClasses]:
    """Class each gene as higher, equal or lower in spread in the cases, for one or more comparisons.

    The spread is the mean absolute deviation from the group's median. The precision of its ratio depends on how
    heavy a gene's tails are, which is estimated with help from all genes. A mixture on the resulting z-scores gives
    the classes. Missing values are left out; a gene needs three values, not all equal, on each side.

    Parameters
    ----------
    values
        Samples x genes: logs, or counts.
    sides
        For each sample 1 (a case), -1 (the reference) or 0 (neither); or samples x comparisons of those.
    groups
        Each sample's group, if a side is made of several that have their own means.
    covariates
        Samples x columns whose effect on the mean is removed first.
    weights
        Precision weights for each sample, or for each value.
    counts, sizes
        Whether the values are counts, and their effective library sizes (by default the samples' totals). The spread is
        then that of log counts per million, allowing for the counting noise at each group's mean.
    trend
        Allow for a dependence of the spread on the mean that all genes share.
    tol, max_iter
        See :func:`fit_mixture`.

    Returns
    -------
    One result for each comparison.

    Examples
    --------
    >>> values = np.random.default_rng(0).normal(size=(60, 1000))
    >>> values[:30, :100] *= 4
    >>> (fit,) = moderated_variance_classes(values, np.repeat([1, -1], 30))
    >>> fit.mixture.proportions.round(1).tolist()
    [0.1, 0.9, 0.0]
    """
    expression = Expression.of(values, weights)
    if counts:
        expression = log_counts(expression, sizes)
    n = expression.n_samples
    group = np.zeros(n) if groups is None else np.unique(np.asarray(groups), return_inverse=True)[1]
    columns = np.zeros((n, 0)) if covariates is None else np.column_stack([np.asarray(covariates, dtype=float)])
    if not len(group) == len(columns) == n:
        msg = f"`groups` and `covariates` need one row for each of the {n} samples (rows of the values)."
        raise ValueError(msg)
    layouts = [Layout.of(side, group, columns) for side in as_sides(sides, n).T]
    return [
        _classify(spreads, layout, n, trend, tol, max_iter)
        for spreads, layout in zip(measure_spreads(expression, layouts, counts=counts), layouts, strict=True)
    ]


def _classify(
    spreads: Spreads, layout: Layout, n_samples: int, trend: bool, tol: float, max_iter: int
) -> ModeratedClasses:
    tested = np.all(spreads.spread > 0, axis=1)
    check_enough_genes(tested, f"at least {MIN_GROUP_SIZE} values in each group")
    log_ratio, model_error = _log_ratio(spreads, tested, trend)
    sampling = sampling_distribution(spreads, tested).widened(model_error)
    z = sampling.z(log_ratio)
    mixture = fit_z_mixture(z, tol=tol, max_iter=max_iter)
    n_typical = max(len(z) // 20, 3)
    typical = np.argpartition(np.abs(z - mixture.means[0]), n_typical)[:n_typical]
    shared = shared_change(log_ratio[typical], model_error[typical], spreads.log_sample_noise, layout)
    if shared.significant:
        z, typical_z = _scores_under_shift(log_ratio, sampling, shared.log2_ratio * _LN2)
        mixture = fit_shifted_z_mixture(z, typical_z, tol=tol, max_iter=max_iter)

    # The mixture's centre takes up the luck of which samples are noisy. A gene's own test must allow for it.
    sampling = sampling.widened(shared.se * _LN2)
    critical = special.ndtri(0.975)
    per_gene = {
        "posterior": mixture.posterior(z),
        "log2_ratio": log_ratio / _LN2,
        "se": sampling.se / _LN2,
        "ci_low": (log_ratio - sampling.quantile(critical)) / _LN2,
        "ci_high": (log_ratio - sampling.quantile(-critical)) / _LN2,
        "z": z,
        "pval": special.erfc(np.abs(sampling.z(log_ratio)) / np.sqrt(2)),
    }
    sample_noise = np.full(n_samples, np.nan)
    sample_noise[layout.samples] = spreads.log_sample_noise / _LN2 + layout.to_samples(np.array([shared.log2_ratio, 0]))
    return ModeratedClasses(
        **{name: for_all_genes(values, tested) for name, values in per_gene.items()},
        spread=spreads.spread,
        mean=spreads.level,
        n=spreads.n,
        mixture=mixture,
        shared=shared,
        sample_noise=sample_noise,
    )


def _scores_under_shift(log_ratio: FloatArray, sampling: SpreadRatio, shift: float) -> tuple[FloatArray, float]:
    """The z-scores when the typical log ratio is `shift`, and the typical one among them.

    Scores are squeezed far from the ratio that they are taken about, which would make unchanged genes pass for changed
    ones. So they are taken about the shared ratio, and then moved to put no change at 0.
    """
    origin = sampling.z(np.array(-shift)) - sampling.z(np.array(0.0))
    return sampling.z(log_ratio - shift) - origin, -float(np.median(origin))


def _log_ratio(spreads: Spreads, tested: BoolArray, trend: bool) -> tuple[FloatArray, FloatArray]:
    """The tested genes' log ratios of spread, and how far off they may be for resting on a model of the mean."""
    log_spread, level = np.log(spreads.spread[tested]), spreads.level[tested]
    log_ratio = log_spread[:, 0] - log_spread[:, 1]
    error = np.abs(spreads.model_error[tested, 0] - spreads.model_error[tested, 1])
    if not trend:
        return log_ratio, error
    smooth = lowess(level.ravel(), log_spread.ravel(), span=0.2, n_passes=2).reshape(-1, 2)
    explained = smooth[:, 0] - smooth[:, 1]
    return log_ratio - explained, np.hypot(error, explained)
