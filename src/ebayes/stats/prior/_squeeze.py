"""Shrink each gene's variance towards a prior fitted to all genes (Smyth 2004)."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from ebayes._messages import check_choice
from ebayes._typing import BoolArray, FloatArray
from ebayes.stats.prior._estimators import Prior, fit_by_likelihood, fit_by_moments
from ebayes.stats.prior._robust import robust_likelihood, robust_moments

Estimator: TypeAlias = Literal["auto", "moments", "likelihood"]

#: Fewer genes than this say too little about a prior, and get the ordinary test.
MIN_GENES = 10


@dataclass(frozen=True)
class SqueezedVariances:
    """The variance prior and each gene's posterior variance."""

    #: The posterior variance of each gene.
    variance: FloatArray = field(repr=False)
    #: The degrees of freedom of each gene's moderated test: its own and the prior's, at most those of all genes.
    df: FloatArray = field(repr=False)
    #: The prior variance of each gene; the same for all without a trend.
    prior_variance: FloatArray = field(repr=False)
    #: The prior degrees of freedom of each gene; lower for outliers under a robust fit.
    prior_df: FloatArray = field(repr=False)
    #: The prior degrees of freedom of genes that are not outliers. May be infinite; 0 means no moderation.
    bulk_df: float
    #: ``"moments"``, ``"likelihood"``, or ``"none"`` with too few genes.
    estimator: str


def squeeze_variances(
    variance: ArrayLike,
    df: ArrayLike,
    *,
    trend: ArrayLike | None = None,
    robust: bool | tuple[float, float] = False,
    estimator: Estimator = "auto",
) -> SqueezedVariances:
    """Fit a scaled inverse chi-square prior to gene variances, and give each gene's posterior variance.

    Genes with no degrees of freedom, or with a variance of zero up to rounding, have no say in the prior but get a
    posterior from it. With fewer than 10 other genes there is no moderation.

    Parameters
    ----------
    variance
        Each gene's residual variance.
    df
        Its degrees of freedom: one number, or one for each gene.
    trend
        A value for each gene, such as its mean, on which the prior variance depends smoothly.
    robust
        Give genes with outlying variances less say and less shrinkage (Phipson et al. 2016). A pair sets the lower
        and upper fractions that the moment estimator winsorises, 0.05 and 0.1 by default.
    estimator
        ``"auto"`` takes moments when all genes have the same degrees of freedom, and the likelihood otherwise.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> variance = rng.f(6, 4, size=20_000)
    >>> round(squeeze_variances(variance, 6).bulk_df)
    4
    """
    check_choice("estimator", estimator, get_args(Estimator))
    variance = np.asarray(variance, dtype=float)
    df = np.where(np.isfinite(variance), df, 0.0)
    if np.any(variance < 0) or not np.all(np.isfinite(df) & (df >= 0)):
        msg = "Variances and degrees of freedom must not be negative, and degrees of freedom must be finite."
        raise ValueError(msg)
    variance = np.where(df > 0, variance, 0.0)
    used = _informative(variance)
    if np.count_nonzero(used) < MIN_GENES:
        nothing = np.full(len(df), np.nan)
        return SqueezedVariances(np.where(used, variance, np.nan), df, nothing, np.zeros(len(df)), 0.0, "none")

    if estimator == "auto":
        estimator = "moments" if np.ptp(df[used]) == 0 else "likelihood"
    x = None if trend is None else np.asarray(trend, dtype=float)
    if x is not None and x.shape != variance.shape:
        msg = f"`trend` needs a value for each of the {len(variance)} genes, such as its mean, but has shape {x.shape}."
        raise ValueError(msg)
    if x is not None and not np.isfinite(x[used]).all():
        msg = f"The trend's covariate is missing for {np.sum(~np.isfinite(x[used]))} genes. Fill it or mask them."
        raise ValueError(msg)
    prior = _fit_prior(variance, df, x, used, robust, estimator)

    prior_df = np.full(len(df), prior.df) if prior.gene_df is None else prior.gene_df
    own_share = df / (df + prior_df + np.finfo(float).tiny)
    posterior = own_share * variance + (1 - own_share) * prior.variance
    return SqueezedVariances(
        posterior, np.minimum(df + prior_df, df.sum()), prior.variance, prior_df, prior.df, estimator
    )


def _informative(variance: FloatArray) -> BoolArray:
    positive = variance > 0
    if not positive.any() or variance[positive].min() > 1e-14 * variance.max():
        return positive
    return variance > 1e-14 * np.median(variance[positive])


def _fit_prior(
    variance: FloatArray,
    df: FloatArray,
    x: FloatArray | None,
    used: BoolArray,
    robust: bool | tuple[float, float],
    estimator: str,
) -> Prior:
    if not robust:
        return (fit_by_likelihood if estimator == "likelihood" else fit_by_moments)(variance, df, x, used)
    tails = np.asarray((0.05, 0.1) if np.ndim(robust) == 0 else robust, dtype=float)
    if tails.shape != (2,) or not np.all((tails > 0) & (tails < 0.5)):
        msg = f"`robust` is True, False, or the two fractions to winsorise, each between 0 and 0.5; not {robust}."
        raise ValueError(msg)
    if estimator == "likelihood":
        return robust_likelihood(variance, df, x, used)
    return robust_moments(variance, df, x, used, (tails[0], tails[1]))
