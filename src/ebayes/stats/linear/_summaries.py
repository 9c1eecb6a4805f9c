"""Moderated tests for genes that are known only by a mean or t-value, a standard deviation and degrees of freedom."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from ebayes._typing import FloatArray
from ebayes.stats.linear._fit import LinearFit
from ebayes.stats.linear._moderated import Alternative, moderated_t_test
from ebayes.stats.prior import squeeze_variances


@dataclass(frozen=True)
class ModeratedSummaries:
    """The prior and the tests from summaries alone. Arrays have a value for each gene."""

    #: The prior degrees of freedom of genes that are not outliers. May be infinite; 0 means no moderation.
    prior_df: float
    #: The prior standard deviation; the same for all genes without a trend.
    prior_sd: FloatArray = field(repr=False)
    #: The shrunken standard deviation.
    posterior_sd: FloatArray = field(repr=False)
    #: The moderated t, its degrees of freedom, and its p-value before and after Benjamini-Hochberg adjustment.
    t: FloatArray = field(repr=False)
    df: FloatArray = field(repr=False)
    pval: FloatArray = field(repr=False)
    padj: FloatArray = field(repr=False)
    #: The same test with each gene's own standard deviation.
    t_ordinary: FloatArray = field(repr=False)
    pval_ordinary: FloatArray = field(repr=False)


def moderate_summaries(
    sd: ArrayLike,
    df: ArrayLike,
    *,
    mean: ArrayLike | None = None,
    t: ArrayLike | None = None,
    n: ArrayLike | None = None,
    trend: ArrayLike | None = None,
    robust: bool | tuple[float, float] = False,
    alternative: Alternative = "two-sided",
) -> ModeratedSummaries:
    """Moderated t-tests from each gene's summaries, where the samples' values are not at hand.

    The result is that of the full fit from which the summaries came. A gene with a missing summary gets NaN.

    Parameters
    ----------
    sd
        Each gene's residual standard deviation: that of one sample, not the standard error of the mean.
    df
        Its degrees of freedom: one number, or one for each gene.
    mean, t
        One of the two: the mean (or difference of means) to test against 0, or its ordinary t-value.
    n
        The number for which the standard error of `mean` is `sd / sqrt(n)`. The default, `df + 1`, is right for the
        mean of one group. For a difference of two groups give `n1 * n2 / (n1 + n2)`. A t-value needs none.
    trend, robust
        As in :func:`squeeze_variances`.
    alternative
        The direction of the effects to find.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> ratios = rng.normal(size=(5, 20_000)) * np.sqrt(4 / rng.chisquare(4, 20_000))
    >>> result = moderate_summaries(ratios.std(axis=0, ddof=1), 4, mean=ratios.mean(axis=0))
    >>> round(result.prior_df), round(float(result.prior_sd[0]), 1)
    (4, 1.0)
    """
    fit = fit_from_summaries(sd, df, mean=mean, t=t, n=n)
    squeezed = squeeze_variances(fit.variance, fit.df, trend=trend, robust=robust)
    test = moderated_t_test(fit, squeezed, alternative=alternative)
    return ModeratedSummaries(
        prior_df=squeezed.bulk_df,
        prior_sd=np.sqrt(squeezed.prior_variance),
        posterior_sd=np.sqrt(squeezed.variance),
        df=squeezed.df,
        **{name: getattr(test, name)[:, 0] for name in ("t", "pval", "padj", "t_ordinary", "pval_ordinary")},
    )


def fit_from_summaries(
    sd: ArrayLike,
    df: ArrayLike,
    *,
    mean: ArrayLike | None = None,
    t: ArrayLike | None = None,
    n: ArrayLike | None = None,
) -> LinearFit:
    """The fit of one contrast that these summaries describe. The arguments are those of :func:`moderate_summaries`."""
    if (mean is None) == (t is None):
        msg = "Give either each gene's `mean` or its `t`, and not both."
        raise ValueError(msg)
    n_genes = np.size(sd)
    sd, df = _per_gene("sd", sd, n_genes, lowest=0), _per_gene("df", df, n_genes, lowest=0)
    n = df + 1 if n is None else _per_gene("n", n, n_genes, lowest=0)
    unscaled_se = 1 / np.sqrt(np.where(n > 0, n, np.nan))
    estimate = _per_gene("t", t, n_genes) * sd * unscaled_se if mean is None else _per_gene("mean", mean, n_genes)
    # One value has no standard deviation, and is tested on the prior alone. A constant gene is not tested at all.
    known = np.where(df == 0, True, (sd > 0) & (df > 0)) & ~np.isnan(estimate * unscaled_se)
    replicated = known & (df > 0)
    return LinearFit(
        estimate=np.where(known, estimate, np.nan)[:, None],
        unscaled_se=np.where(known, unscaled_se, np.nan)[:, None],
        variance=np.where(replicated, sd**2, np.nan),
        df=np.where(replicated, df, 0.0),
        mean=np.full(n_genes, np.nan),
    )


def _per_gene(name: str, values: ArrayLike | None, n_genes: int, lowest: float = -np.inf) -> FloatArray:
    array = np.asarray(values, dtype=float)
    if array.shape not in {(), (n_genes,)}:
        msg = f"`{name}` must be one number, or one for each of the {n_genes} genes, but has shape {array.shape}."
        raise ValueError(msg)
    if np.any(wrong := np.isinf(array) | (array < lowest)):
        msg = f"`{name}` holds {array[wrong][0]}, which it cannot be. Set such values to NaN to leave their genes out."
        raise ValueError(msg)
    return np.broadcast_to(array, n_genes)
