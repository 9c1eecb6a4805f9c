"""Variance priors that outlying genes cannot distort, and that shrink those genes less (Phipson et al. 2016)."""

from functools import cache

import numpy as np
from scipy import special

from ebayes._typing import BoolArray, FloatArray
from ebayes.stats._multiple import adjust_pvalues, average_ranks, trimmed_mean
from ebayes.stats._smooth import lowess
from ebayes.stats._tails import distinct_values, f_tail
from ebayes.stats.prior._estimators import Prior, extend_trend, fit_by_likelihood, fit_by_moments

#: Stands in for infinity where SciPy's F distribution takes none.
_HUGE_DF = 1e10


def robust_moments(
    variance: FloatArray, df: FloatArray, x: FloatArray | None, used: BoolArray, tails: tuple[float, float]
) -> Prior:
    """Match the moments of the winsorised log variances."""
    plain = fit_by_moments(variance, df, x, used)
    n_genes, common_df = np.count_nonzero(used), df[used].max()
    if max(tails) < 1 / n_genes:
        return plain
    floored = np.maximum(variance[used], 1e-12 * np.median(variance[used]))
    z = np.log(plain.variance[used] * _on_common_df(floored / plain.variance[used], df[used], common_df, plain.df))
    if x is None:
        centre = np.full(len(df), trimmed_mean(z, tails[1]))
    else:
        centre = extend_trend(lowess(x[used], z, span=0.4), x, used)
    deviation = z - centre[used]
    winsorised = np.clip(deviation, *np.quantile(deviation, [tails[0], 1 - tails[1]]))

    prior_df = _df_with_winsorised_variance(winsorised.var(ddof=1), common_df, plain.df, tails)
    if prior_df is None:
        return plain
    log_prior = centre + winsorised.mean() - _winsorised_moments(common_df, prior_df, tails)[0]
    ratio = np.exp(z - log_prior[used])
    gene_df = np.full(len(df), prior_df)
    gene_df[used] = _outlier_df(ratio, np.full(n_genes, common_df), f_tail(ratio, common_df, prior_df), prior_df)
    return Prior(prior_df, np.exp(log_prior), gene_df)


def robust_likelihood(variance: FloatArray, df: FloatArray, x: FloatArray | None, used: BoolArray) -> Prior:
    """Fit by likelihood, then again with each gene's say lowered to its false discovery rate as an outlier.

    Genes without degrees of freedom are no outliers. limma counts them as certain ones, which lets many others pass
    for outliers too and inflates d0.
    """
    first = fit_by_likelihood(variance, df, x, used)
    ratio, tail = variance[used] / first.variance[used], np.empty(np.count_nonzero(used))
    for value in distinct_values(df[used]):
        shared = df[used] == value
        tail[shared] = f_tail(ratio[shared], value, first.df)
    say = adjust_pvalues(2 * np.minimum(tail, 1 - tail))
    say[say > 0.3] = 1
    if say.min() == 1:
        return first
    second = fit_by_likelihood(variance, df, x, used, say)
    gene_df = np.full(len(df), second.df)
    gene_df[used] = _outlier_df(ratio, df[used], tail, second.df)
    return Prior(second.df, second.variance, gene_df)


def _on_common_df(ratio: FloatArray, df: FloatArray, common_df: float, prior_df: float) -> FloatArray:
    """Replace each F(df, d0) value by the F(common_df, d0) value with the same tail probability."""
    fewer, prior_df, converted = df < common_df, min(prior_df, _HUGE_DF), ratio.copy()
    below = np.maximum(special.fdtr(df[fewer], prior_df, ratio[fewer]), 1e-100)
    above = np.maximum(special.fdtrc(df[fewer], prior_df, ratio[fewer]), 1e-100)
    converted[fewer] = np.where(
        below < above, special.fdtri(common_df, prior_df, below), 1 / special.fdtri(prior_df, common_df, above)
    )
    return converted


@cache
def _gauss_legendre() -> tuple[FloatArray, FloatArray]:
    nodes, weights = special.roots_legendre(128)
    return (nodes + 1) / 2, weights / 2


def _winsorised_moments(df: float, prior_df: float, tails: tuple[float, float]) -> tuple[float, float]:
    """The mean and variance of ln F(df, prior_df), clipped at its two tail fractions."""
    if prior_df >= _HUGE_DF:
        ends = np.log(special.chdtri(df, [1 - tails[0], tails[1]]) / df)
    else:
        ends = np.log(special.fdtri(df, prior_df, [tails[0], 1 - tails[1]]))
    nodes, weights = _gauss_legendre()
    z = ends[0] + (ends[1] - ends[0]) * nodes
    decay = df * np.exp(z) if prior_df >= _HUGE_DF else (df + prior_df) * np.log1p(df * np.exp(z) / prior_df)
    log_density = (df * z - decay) / 2
    mass = weights * np.exp(log_density - log_density.max())
    z, mass = np.concatenate([z, ends]), np.concatenate([mass / mass.sum() * (1 - sum(tails)), tails])
    mean = mass @ z
    return mean, mass @ (z - mean) ** 2


def _df_with_winsorised_variance(target: float, df: float, plain_df: float, tails: tuple[float, float]) -> float | None:
    """The d0, no lower than the plain estimate, that gives the observed variance; None to keep the plain prior."""
    from scipy.optimize import brentq

    def excess(inverse_df: float) -> float:
        return _winsorised_moments(df, 1 / inverse_df if inverse_df else np.inf, tails)[1] - target

    if excess(0) >= 0:
        return np.inf
    if np.isinf(plain_df):
        return None
    return plain_df if excess(1 / plain_df) <= 0 else 1 / brentq(excess, 0, 1 / plain_df, xtol=1e-13)


def _outlier_df(ratio: FloatArray, df: FloatArray, tail: FloatArray, bulk_df: float) -> FloatArray:
    """Each gene's d0: the bulk's, or less the further its variance lies beyond what its rank would lead to expect."""
    n_genes = len(ratio)
    prob_bulk = np.minimum(1, tail / ((n_genes - average_ranks(ratio) + 0.5) / n_genes))
    if prob_bulk.min() == 1:
        return np.full(n_genes, bulk_df)
    order = np.argsort(tail)
    if np.isinf(bulk_df):
        by_tail = np.where(prob_bulk < 1, prob_bulk * df.sum(), np.inf)[order]
    else:
        worst = order[0]
        outlier_df = 0.0
        if tail[worst] > 0:
            # Two steps towards the d0 under which the most extreme gene would be a median one.
            outlier_df = bulk_df * np.log(0.5) / np.log(tail[worst])
            outlier_df *= np.log(0.5) / np.log(special.fdtrc(df[worst], outlier_df, ratio[worst]))
        by_tail = (bulk_df - (1 - prob_bulk) * (bulk_df - outlier_df))[order]
        running_mean = np.cumsum(by_tail) / np.arange(1, n_genes + 1)
        lowest = running_mean.argmin()
        by_tail[: lowest + 1] = running_mean[lowest]
    gene_df = np.empty(n_genes)
    gene_df[order] = np.maximum.accumulate(by_tail)
    return gene_df
