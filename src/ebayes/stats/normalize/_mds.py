"""Multidimensional scaling of samples by their leading fold changes (Ritchie et al. 2015)."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from ebayes._messages import progress
from ebayes._typing import FloatArray
from ebayes.stats._expression import Block, Expression, Total
from ebayes.stats.normalize._between import gene_means

#: Choosing genes for each pair holds the matrix in memory, and costs samples² x genes.
_MAX_PAIRWISE_WORK = 5e9


@dataclass(frozen=True)
class SampleMap:
    """Coordinates whose distances approximate the root mean square of the samples' leading differences."""

    #: Samples x dimensions, in the units of the values.
    coordinates: FloatArray = field(repr=False)
    #: The share of the variation that each dimension shows.
    explained: FloatArray = field(repr=False)
    n_top: int


def map_of_samples(values: ArrayLike | Expression, *, n_top: int = 500, pairwise: bool = False) -> SampleMap:
    """Place samples by classical scaling of the root mean square of their differences in the leading genes.

    Parameters
    ----------
    values
        Samples x genes, on a log scale. Each pair of samples is compared in the genes that both have; genes that
        over half of the samples lack are left out.
    n_top
        The number of leading genes.
    pairwise
        Take the genes that differ most in each pair of samples, and not those that vary most over all samples.

    Examples
    --------
    >>> map_of_samples([[0, 0], [1, 1], [5, 5]]).coordinates[:, 0].round(6).tolist()
    [-2.0, -1.0, 3.0]
    """
    expression = Expression.of(values)
    n_samples = expression.n_samples
    if n_samples < 3 or n_top < 1:
        msg = f"A map needs 3 or more samples and a positive `n_top`, but got {n_samples} samples and {n_top}."
        raise ValueError(msg)
    if pairwise and n_samples**2 * expression.n_genes > _MAX_PAIRWISE_WORK:
        msg = f"{n_samples:,} samples x {expression.n_genes:,} genes are too many for `pairwise=True`. Turn it off."
        raise ValueError(msg)
    variance = expression.map_genes(_variance_if_common)
    varying = np.flatnonzero(variance > 0)
    if not len(varying):
        msg = "No gene both varies and is observed in half of the samples. Drop the samples with most values missing."
        raise ValueError(msg)
    n_top = min(n_top, len(varying))
    if pairwise:
        squared = _leading_squares(np.ascontiguousarray(expression.take(varying).to_array()), n_top)
    else:
        leading = np.sort(varying[np.argpartition(-variance[varying], n_top - 1)[:n_top]])
        total, n_shared = expression.take(leading).map_genes(_shared_squares)
        squared = total / np.where(n_shared > 0, n_shared, np.nan)
    if np.isnan(squared).any():
        worst = np.isnan(squared).sum(axis=0).argmax()
        msg = f"Sample number {worst + 1} shares no leading gene with some of the others. Drop it, or raise `n_top`."
        raise ValueError(msg)
    inner = -(squared - squared.mean(axis=0) - squared.mean(axis=1)[:, None] + squared.mean()) / 2
    eigenvalues, vectors = np.linalg.eigh(inner)
    eigenvalues, vectors = np.maximum(eigenvalues[:0:-1], 0), vectors[:, :0:-1]
    # An axis has no direction of its own: point it at its farthest sample, so that the order of samples has no say.
    vectors = vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(n_samples - 1)])
    return SampleMap(vectors * np.sqrt(eigenvalues), eigenvalues / eigenvalues.sum(), n_top)


def _deviations(block: Block) -> tuple[FloatArray, FloatArray]:
    """The values less each gene's mean, with 0 where they are missing, and 1 where they are observed."""
    above_least, observed = block.values - np.fmin.reduce(block.values), ~np.isnan(block.values)
    return np.where(observed, above_least - gene_means(above_least), 0), observed.astype(float)


def _variance_if_common(block: Block) -> FloatArray:
    deviations, observed = _deviations(block)
    count = observed.sum(axis=0)
    return np.sum(deviations**2, axis=0) / np.maximum(count - 1, 1) * (2 * count >= len(observed))


def _shared_squares(block: Block) -> tuple[Total, Total]:
    """Samples x samples: the sum of squared differences over the genes that both have, and their number."""
    deviations, observed = _deviations(block)
    own = deviations**2 @ observed.T
    return Total(own + own.T - 2 * deviations @ deviations.T), Total(observed @ observed.T)


def _leading_squares(values: FloatArray, n_top: int) -> FloatArray:
    """Samples x samples: the mean of the largest squared differences."""
    squared = np.zeros((len(values), len(values)))
    for i in progress(range(len(values)), len(values), "Distances"):
        for j in range(i):
            differences = np.square(values[i] - values[j])
            differences = differences[~np.isnan(differences)]
            # The same share of the genes that the pair has, or missing values would draw samples together.
            n_leading = -(-n_top * len(differences) // values.shape[1])
            leading = np.partition(differences, -n_leading)[-n_leading:].mean() if n_leading else np.nan
            squared[i, j] = squared[j, i] = leading
    return squared
