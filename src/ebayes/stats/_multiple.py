"""Adjusted p-values, q-values from posterior probabilities, and the order statistics that other methods share."""

from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from ebayes._messages import check_choice
from ebayes._typing import FloatArray, IntArray

Adjustment: TypeAlias = Literal["bh", "by", "holm", "bonferroni"]


def adjust_pvalues(pvalues: ArrayLike, method: Adjustment = "bh") -> FloatArray:
    """Adjust all the given p-values as one family. Missing ones stay missing and are not counted.

    Parameters
    ----------
    pvalues
        An array of any shape.
    method
        Benjamini-Hochberg or Benjamini-Yekutieli for the false discovery rate; Holm or Bonferroni for the family-wise
        error rate.

    Examples
    --------
    >>> adjust_pvalues([0.01, 0.04, np.nan]).tolist()
    [0.02, 0.04, nan]
    """
    check_choice("method", method, get_args(Adjustment))
    pvalues = np.asarray(pvalues, dtype=float)
    order, p = sort_observed(pvalues.ravel())
    m, rank = len(p), np.arange(1, len(p) + 1)
    if method == "bonferroni":
        adjusted = m * p
    elif method == "holm":
        adjusted = np.maximum.accumulate((m - rank + 1) * p)
    else:
        dependence = np.sum(1 / rank) if method == "by" else 1
        adjusted = np.minimum.accumulate((dependence * m * p / rank)[::-1])[::-1]
    result = np.full(pvalues.size, np.nan)
    result[order] = np.minimum(adjusted, 1)
    return result.reshape(pvalues.shape)


def posterior_qvalues(prob_false: ArrayLike) -> FloatArray:
    """For each gene, the expected share of false calls in the shortest list that holds it and its ties.

    Parameters
    ----------
    prob_false
        Each gene's posterior probability that calling it would be wrong. Missing ones stay missing.

    Examples
    --------
    >>> posterior_qvalues([0.0, 0.5, 0.1]).round(2).tolist()
    [0.0, 0.2, 0.05]
    """
    prob_false = np.asarray(prob_false, dtype=float)
    order, ascending = sort_observed(prob_false)
    n_listed = ascending.searchsorted(ascending, "right")
    qvalues = np.full(len(prob_false), np.nan)
    qvalues[order] = np.cumsum(ascending)[n_listed - 1] / n_listed
    return qvalues


def sort_observed(values: FloatArray) -> tuple[IntArray, FloatArray]:
    """The positions of the values that are not NaN, in increasing order of value, and those values."""
    missing = np.isnan(values)
    if missing.any():
        # NaN would put NumPy's sort on a path that is several times slower.
        observed = np.flatnonzero(~missing)
        order = observed[np.argsort(values[observed])]
    else:
        order = np.argsort(values)
    return order, values[order]


def average_ranks(values: FloatArray) -> FloatArray:
    """Ascending ranks from 1, with ties averaged, of values that are not missing."""
    order = np.argsort(values)
    ascending = values[order]
    edges = np.flatnonzero(np.concatenate([[True], ascending[1:] != ascending[:-1], [True]]))
    ranks = np.empty(len(values))
    ranks[order] = np.repeat((edges[:-1] + edges[1:] + 1) / 2, np.diff(edges))
    return ranks


def trimmed_mean(values: FloatArray, fraction: float) -> float:
    """The mean without the given fraction of values at each end."""
    n_cut = int(fraction * len(values))
    return float(np.sort(values)[n_cut : len(values) - n_cut].mean())


def median_observed(values: FloatArray) -> float:
    """The median of the values that are not missing, or NaN. One partition, where NumPy's median makes three."""
    missing = np.isnan(values)
    observed = values[~missing] if missing.any() else values.copy()
    if not len(observed):
        return np.nan
    middle = len(observed) // 2
    observed.partition(middle)
    return float(observed[middle] if len(observed) % 2 else (observed[:middle].max() + observed[middle]) / 2)


def weighted_median(values: FloatArray, weights: FloatArray) -> float:
    """The value that splits the weight in half; the mean of two neighbours where the split is exact."""
    order = np.argsort(values)
    order = order[weights[order] > 0]
    cumulative = np.cumsum(weights[order])
    half = cumulative[-1] / 2
    return float(values[order[[cumulative.searchsorted(half, "left"), cumulative.searchsorted(half, "right")]]].mean())
