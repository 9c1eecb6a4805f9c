"""How wide the null is in this study, and how large real effects are, from the t statistics of pairs of conditions.

Genes are correlated, so in any one study the null statistics of a comparison can all be too large together.
"""

from dataclasses import dataclass

import numpy as np

from ebayes._typing import FloatArray
from ebayes.stats._mixture import fit_mixture

#: A real difference multiplies the variance of its statistic by at least this. Less could not be told from the null.
MIN_VARIANCE_RATIO = 9.0
#: Correlated noise seldom widens the null by more than this. What lies beyond is taken for many real differences.
_MAX_INFLATION = 2.0
#: Each comparison is fitted to this many evenly spaced order statistics, which say nearly all that more would.
_MAX_STATISTICS = 2000


@dataclass(frozen=True)
class EmpiricalNull:
    """Variances in units of the gene's own."""

    #: For each condition, the typical variance of its mean, and the factor (1 or more) by which its null is wider.
    mean_variance: FloatArray
    inflation: FloatArray
    #: The variance of a block's true mean about the gene's level.
    effect_variance: FloatArray


def fit_empirical_null(squared_t: FloatArray, df: FloatArray, pair_variance: FloatArray, size: int) -> EmpiricalNull:
    """From pairs x genes of moderated t squared, and of the unscaled variances of the differences."""
    typical = np.array([np.median(row[~np.isnan(row)]) for row in pair_variance])
    null, alternative, share = np.array([_two_scales(row, df) for row in squared_t]).T
    effect = np.exp(np.average(np.log((alternative - null) * typical / 2), weights=share + 1e-9))

    first, second = np.triu_indices(size, 1)
    mean_variance = quasi_variances(as_matrix(typical, size))
    inflation = np.full(size, null.min())
    if np.ptp(null) > 0:
        from scipy.optimize import nnls

        # A pair's inflation is the mean of its two conditions', weighted by their shares in its variance.
        shares = (np.eye(size)[first] + np.eye(size)[second]) * mean_variance
        inflation += nnls(shares / shares.sum(axis=1, keepdims=True), null - null.min())[0]
    return EmpiricalNull(mean_variance, inflation, effect)


def as_matrix(of_pairs: FloatArray, size: int, *, sign: int = 1) -> FloatArray:
    """Conditions x conditions (x genes), from a row for each pair. `sign` is -1 for differences."""
    first, second = np.triu_indices(size, 1)
    matrix = np.zeros((size, size, *of_pairs.shape[1:]))
    matrix[first, second], matrix[second, first] = of_pairs, sign * of_pairs
    return matrix


def quasi_variances(of_differences: FloatArray) -> FloatArray:
    """Variances of independent means whose differences would have about these variances (a matrix, genes last).

    They are exact for up to three means, and for any number of independent ones.
    """
    size, row_sums = len(of_differences), of_differences.sum(axis=1)
    if size == 2:
        return row_sums / 2
    return np.maximum((row_sums - row_sums.sum(axis=0) / (2 * size - 2)) / (size - 2), 1e-4 * row_sums / size)


def _two_scales(squared_t: FloatArray, df: FloatArray) -> tuple[float, float, float]:
    """The squared scales of a null and a wider t distribution that mix to these statistics, and the wider's share."""
    order = np.flatnonzero(~np.isnan(squared_t))
    order = order[np.argsort(squared_t[order])]
    if len(order) > _MAX_STATISTICS:
        order = order[((np.arange(_MAX_STATISTICS) + 0.5) * len(order) / _MAX_STATISTICS).astype(int)]
    ratio, power = squared_t[order] / df[order], (df[order] + 1) / 2

    def scales(logs: FloatArray) -> FloatArray:
        null = min(max(logs[0], 0), np.log(_MAX_INFLATION))
        return np.exp([[null], [max(logs[1], null + np.log(MIN_VARIANCE_RATIO))]])

    def log_density(logs: FloatArray) -> FloatArray:
        scale = scales(logs)
        return -power * np.log1p(ratio / scale) - np.log(scale) / 2

    def maximise(logs: FloatArray, posterior: FloatArray) -> FloatArray:
        scale = scales(logs)
        counts = posterior.sum(axis=1) + 1e-100
        squares = (posterior / (1 + ratio / scale)) @ (2 * power * ratio)
        null, alternative = min(max(squares[0] / counts[0], 1), _MAX_INFLATION), squares[1] / counts[1]
        if alternative < MIN_VARIANCE_RATIO * null:
            null = min(max((squares[0] + squares[1] / MIN_VARIANCE_RATIO) / counts.sum(), 1), _MAX_INFLATION)
            alternative = MIN_VARIANCE_RATIO * null
        return np.log([null, alternative])

    start, pseudo_counts = np.log([1.0, 2 * MIN_VARIANCE_RATIO]), np.array([10, 0.5])
    fit = fit_mixture(log_density, maximise, start, np.array([0.9, 0.1]), pseudo_counts=pseudo_counts, tol=1e-4)
    null, alternative = scales(fit.parameters).ravel()
    return null, alternative, fit.proportions[1]
