"""The centre and sum of squares of one group, for a block of samples x genes in which NaN is missing."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ebayes._typing import BoolArray, FloatArray, IntArray
from ebayes.stats.prior._squeeze import MIN_GENES

MIN_GROUP_SIZE = 3


class Moments(NamedTuple):
    """Each gene's number of observed values, their mean, and their sum of squares about it."""

    n: FloatArray
    mean: FloatArray
    sum_squares: FloatArray

    @property
    def variance(self) -> FloatArray:
        """The sample variance; NaN with fewer than two values."""
        return divide(self.sum_squares, self.n - 1)


def divide(numerator: FloatArray, denominator: FloatArray) -> FloatArray:
    """The quotient, and NaN where the denominator is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


def moments(values: FloatArray) -> Moments:
    """The moments of each gene's observed values."""
    n, mean = np.full(values.shape[1], float(len(values))), values.mean(axis=0)
    if np.isnan(mean).any():
        observed = ~np.isnan(values)
        n = observed.sum(axis=0, dtype=float)
        mean = divide(np.where(observed, values, 0).sum(axis=0), n)
        centred = np.where(observed, values - mean, 0)
    else:
        centred = values - mean
    sum_squares = np.einsum("sg,sg->g", centred, centred)
    # Centring equal values leaves rounding error, which would pass for a tiny variance.
    return Moments(n, mean, np.where(sum_squares > 1e-28 * n * mean**2, sum_squares, 0))


def median(values: FloatArray) -> FloatArray:
    """Each gene's median. Sorting puts NaN last, and is many times faster than `nanmedian` on short columns."""
    ascending = np.sort(values, axis=0)
    if not np.isnan(ascending[-1]).any():
        return (ascending[(len(values) - 1) // 2] + ascending[len(values) // 2]) / 2
    n = np.count_nonzero(~np.isnan(values), axis=0)
    return np.take_along_axis(ascending, np.array([(n - 1) // 2, n // 2]), axis=0).mean(axis=0)


def midmean(values: FloatArray) -> FloatArray:
    """Each gene's mean without the lowest and the highest quarter of its values."""
    n, rank = np.count_nonzero(~np.isnan(values), axis=0), np.arange(len(values))[:, None]
    kept = (rank >= n // 4) & (rank < n - n // 4)
    return divide(np.where(kept, np.sort(values, axis=0), 0).sum(axis=0), n - 2 * (n // 4))


def as_case_mask(case: ArrayLike, n_samples: int, min_size: int) -> BoolArray:
    """Check that `case` splits the samples into two groups that are large enough."""
    mask = np.asarray(case)
    if mask.shape != (n_samples,) or mask.dtype.kind not in "biuf" or not np.isin(mask, (0, 1)).all():
        msg = (
            f"`case` must hold True or False for each of the {n_samples} samples (rows), but has shape {mask.shape} "
            f"and type {mask.dtype}. Pass a comparison such as `labels == 'treated'`."
        )
        raise ValueError(msg)
    mask = mask.astype(bool)
    _check_group_sizes(int(mask.sum()), int((~mask).sum()), min_size)
    return mask


def as_sides(sides: ArrayLike, n_samples: int) -> IntArray:
    """Check that `sides` gives each comparison enough cases and reference samples. Returns samples x comparisons."""
    signs = np.asarray(sides)
    if signs.shape[:1] != (n_samples,) or signs.dtype.kind not in "if" or not np.isin(signs, (1, 0, -1)).all():
        msg = (
            f"`sides` must hold 1 (a case), -1 (the reference) or 0 (neither) for each of the {n_samples} samples "
            f"(rows), as in `np.where(is_case, 1, -1)`, but has shape {signs.shape} and type {signs.dtype}."
        )
        raise ValueError(msg)
    signs = signs.reshape(n_samples, -1).astype(int)
    for side in signs.T:
        _check_group_sizes(int(np.sum(side > 0)), int(np.sum(side < 0)), MIN_GROUP_SIZE)
    return signs


def _check_group_sizes(n_cases: int, n_reference: int, min_size: int) -> None:
    if min(n_cases, n_reference) < min_size:
        msg = (
            f"Comparing spreads needs at least {min_size} samples in each group, but there are {n_cases} cases and "
            f"{n_reference} reference samples. Leave the small group out, or merge it with another."
        )
        raise ValueError(msg)


def check_enough_genes(used: BoolArray, need: str) -> None:
    """Refuse to fit a mixture to a handful of genes."""
    if used.sum() < MIN_GENES:
        msg = (
            f"Variance classes are learnt across genes, and need at least {MIN_GENES} that vary and have {need}, but "
            f"there are {used.sum()}. Add genes, or test these one by one with `ebayes.stats.variance_test`."
        )
        raise ValueError(msg)


def for_all_genes(values: FloatArray, used: BoolArray) -> FloatArray:
    """The values of the genes in use, with NaN for the others."""
    if used.all():
        return values
    filled = np.full((len(used), *values.shape[1:]), np.nan)
    filled[used] = values
    return filled
