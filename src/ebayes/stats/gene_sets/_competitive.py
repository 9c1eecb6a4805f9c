"""The competitive gene-set test that allows for correlation between genes (camera; Wu and Smyth 2012)."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ebayes._typing import FloatArray
from ebayes.stats._multiple import average_ranks
from ebayes.stats._tails import t_two_sided
from ebayes.stats.gene_sets._sets import SetTest, as_signs


def normal_scores(t: ArrayLike, df: ArrayLike) -> FloatArray:
    """The normal values with the same tail probabilities as these t statistics, by Hill's (1970) approximation.

    Examples
    --------
    >>> normal_scores([2.228, -2.228], 10).round(2).tolist()
    [1.96, -1.96]
    """
    t, df = np.asarray(t, dtype=float), np.minimum(np.asarray(df, dtype=float), 1e15)
    a = df - 0.5
    b, q = 48 * a * a, a * np.log1p(t * t / df)
    correction = q + 3 - (((0.4 * q + 3.3) * q + 24) * q + 85.5) / (0.8 * q * q + 100 + b)
    return np.sign(t) * np.sqrt(q) * (1 + correction / b)


def competitive_test(
    statistic: ArrayLike,
    sets: Any,
    *,
    correlation: ArrayLike = 0.01,
    correlation_df: ArrayLike = np.inf,
    ranks: bool = False,
) -> SetTest:
    """Test whether each set's genes have higher or lower statistics than the other genes.

    Correlation between a set's m genes inflates the variance of their mean by `1 + (m - 1) correlation`.

    Parameters
    ----------
    statistic
        A signed value for each gene, such as its :func:`normal_scores`. Genes with NaN are left out altogether.
    sets
        Genes x sets, dense or sparse: positive for a member, negative for one that goes against its set, else 0.
    correlation
        The mean correlation between genes of a set: one number, or one for each set from :func:`set_correlations`.
        Negative and missing values count as 0.
    correlation_df
        The degrees of freedom on which it was estimated.
    ranks
        Compare ranks (Wilcoxon-Mann-Whitney) and not means.

    Examples
    --------
    >>> statistic = np.linspace(-3, 3, 200)
    >>> test = competitive_test(statistic, statistic[:, None] > 2.5)
    >>> test.n_genes.tolist(), bool(test.pval[0] < 1e-6)
    ([17], True)
    """
    statistic = np.asarray(statistic, dtype=float)
    if np.isinf(statistic).any() and not ranks:
        msg = f"The statistic is infinite for {np.isinf(statistic).sum()} genes. Use `ranks=True`, or cap it."
        raise ValueError(msg)
    signs, tested = as_signs(sets, len(statistic)), ~np.isnan(statistic)
    if not tested.all():
        signs, statistic = signs[tested], statistic[tested]
    n_all, members = len(statistic), abs(signs)
    n_genes = members.T @ np.ones(n_all)
    size = np.where((n_genes > 0) & (n_genes < n_all) & (n_all > 2), n_genes, np.nan)
    rho, df = np.fmax(correlation, 0), np.broadcast_to(np.minimum(correlation_df, n_all - 2.0), size.shape)
    if np.isnan(size).all() or statistic.min() == statistic.max():
        t = np.full(size.shape, np.nan)
    elif ranks:
        t, df = _rank_sum(statistic, signs, size, rho), np.where(np.isinf(correlation_df), np.inf, df)
    else:
        t = _difference_of_means(statistic, signs, members, size, rho)
    return SetTest(n_genes.astype(int), t, np.where(np.isnan(t), np.nan, df), t_two_sided(t, df))


def _difference_of_means(
    statistic: FloatArray, signs: Any, members: Any, size: FloatArray, rho: FloatArray
) -> FloatArray:
    """The two-sample t. A member that goes against its set is mirrored in the mean of the genes outside."""
    n_all, centred = len(statistic), statistic - statistic.mean()
    n_outside, balance = n_all - size, signs.T @ np.ones(n_all) / size
    mean_outside = -(members.T @ centred) / n_outside
    difference = signs.T @ centred / size - balance * mean_outside
    within_squares = centred @ centred + n_all * mean_outside**2 - size * difference**2
    variance = np.maximum(within_squares, 0) / (n_all - 2) * ((1 + (size - 1) * rho) / size + balance**2 / n_outside)
    with np.errstate(divide="ignore"):
        return difference / np.sqrt(variance)


def _rank_sum(statistic: FloatArray, signs: Any, size: FloatArray, rho: FloatArray) -> FloatArray:
    """The Mann-Whitney statistic, standardised with a correction for continuity and for ties."""
    n_all = len(statistic)
    centred = average_ranks(statistic) - (n_all + 1) / 2
    u, n_outside, balance = signs.T @ centred, n_all - size, signs.T @ np.ones(n_all) / size
    pairs = np.pi / 2 + (n_outside - 1) * np.pi / 6
    pairs += (size - 1) * ((n_outside - 1) * np.arcsin(rho / 2) + np.arcsin((rho + 1) / 2))
    untied = (centred @ centred) / ((n_all**3 - n_all) / 12)
    # Members of one sign compete for the same ranks, which narrows their sum. With both signs they do not.
    variance = size * (n_all - balance**2 * size) * pairs / (2 * np.pi) * untied
    return np.sign(u) * np.maximum(np.abs(u) - 0.5, 0) / np.sqrt(variance)
