"""The number of factors, by the variance of the number of false positives (Friguet, Kloareg and Causeur 2009)."""

from functools import cache

import numpy as np
from scipy import special

from ebayes._typing import FloatArray, IntArray

#: Tests above this level count as non-significant.
LEVEL = 0.05
#: The criterion averages over the pairs of this many genes.
CRITERION_GENES = 1000
#: A factor is worth its degree of freedom if it lowers a criterion by this share.
WORTHWHILE_STEP = 0.05

_GENES_PER_FACTOR = 10
_STRIP = 125


def most_factors(limit: int, n_genes: int, affordable: float) -> int:
    """How many factors to consider, of the `affordable` degrees of freedom. Few genes would fit their own noise."""
    return min(limit, int(affordable), n_genes // _GENES_PER_FACTOR)


def last_worthwhile_step(criterion: FloatArray, step: float = WORTHWHILE_STEP) -> int:
    """The largest number of factors whose last one lowered the criterion by more than the share `step`, or 0."""
    return int(np.flatnonzero(criterion[1:] < (1 - step) * criterion[:-1]).max(initial=-1) + 1)


def evenly_by_rank(key: FloatArray, count: int) -> IntArray:
    """The increasing positions of up to `count` genes, spread over the ranks of `key` and so free of the gene order."""
    if len(key) <= count:
        return np.arange(len(key))
    return np.sort(np.argsort(key)[((np.arange(count) + 0.5) * len(key) / count).astype(int)])


def mean_inflation(left: FloatArray, right: FloatArray) -> float:
    """The mean over pairs of genes of the correlation between their tests' outcomes.

    `left @ right.T` is the genes' correlation matrix. It is rounded to 0.01, and only a strip exists at a time.
    """
    n_genes, total = len(left), 0.0
    percent, right = (100 * left).astype(np.float32), right.astype(np.float32)
    for start in range(0, n_genes, _STRIP):
        strip = np.abs(right[start:] @ percent[start : start + _STRIP].T)
        strip[:_STRIP] = np.tril(strip[:_STRIP], -1)
        strip += 0.5
        total += _outcome_correlation().take(strip.astype(np.intp), mode="clip").sum()
    return total / max(n_genes * (n_genes - 1) / 2, 1)


@cache
def _outcome_correlation() -> FloatArray:
    """D(r) at r = 0, 0.01, ..., 1: the correlation between the significance of two normals with correlation r."""
    r, cutoff = np.arange(100) / 100, -special.ndtri(LEVEL / 2)
    slope = np.sqrt((1 - r) / (1 + r))
    neither = 1 - 4 * (special.owens_t(cutoff, slope) + special.owens_t(cutoff, 1 / slope))
    return np.concatenate([[0], (neither[1:] - (1 - LEVEL) ** 2) / (LEVEL * (1 - LEVEL)), [1]])
