"""Make samples comparable: by their quantiles, their medians, or smooth curves in the genes' means."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ebayes._messages import progress
from ebayes._typing import FloatArray
from ebayes.stats._expression import Block, Expression, Total
from ebayes.stats._multiple import median_observed, sort_observed
from ebayes.stats._smooth import check_span, lowess_rows


def normalize_quantiles(values: ArrayLike | Expression) -> FloatArray:
    """Give every sample the same distribution: the mean of their quantile functions (Bolstad et al. 2003).

    Tied values stay tied. Missing values stay missing, and are taken to be missing at random.

    Parameters
    ----------
    values
        Samples x genes, on any scale.

    Examples
    --------
    >>> normalize_quantiles([[1, 2, 3], [7, 5, 3]]).tolist()
    [[2.0, 3.5, 5.0], [5.0, 3.5, 2.0]]
    """
    expression = Expression.of(values)
    # A gene that was never measured must not change the grid, and through it the other genes.
    n_points = np.count_nonzero(expression.map_genes(lambda block: ~np.isnan(block.values).all(axis=0)))
    total, n_samples = expression.map_samples(partial(_sum_quantiles, n_points=int(n_points)))
    return expression.map_samples(partial(_replace_by_quantiles, target=total / max(n_samples, 1)))


def _sum_quantiles(block: Block, *, n_points: int) -> tuple[Total, Total]:
    total, n_samples = np.zeros(n_points), 0
    for sample in block.values:
        ascending = np.sort(sample[~np.isnan(sample)])
        if len(ascending):
            total += _at_ranks(ascending, np.arange(n_points), n_points)
            n_samples += 1
    return Total(total), Total(n_samples)


def _replace_by_quantiles(block: Block, *, target: FloatArray) -> FloatArray:
    result = np.full(block.values.shape, np.nan)
    for sample, normalized in zip(block.values, result, strict=True):
        order, ascending = sort_observed(np.ascontiguousarray(sample))
        if len(order):
            edges = np.flatnonzero(np.concatenate([[True], ascending[1:] != ascending[:-1], [True]]))
            of_ties = _at_ranks(target, (edges[:-1] + edges[1:] - 1) / 2, len(order))
            normalized[order] = np.repeat(of_ties, np.diff(edges))
    return result


def _at_ranks(ascending: FloatArray, ranks: FloatArray, n_ranks: int) -> FloatArray:
    """The quantiles of sorted values that match distinct `ranks`, counted from 0, among `n_ranks` others."""
    if len(ranks) == n_ranks == len(ascending):
        return ascending
    share = ranks / (n_ranks - 1) if n_ranks > 1 else ranks + 0.5
    return np.interp(share * (len(ascending) - 1), np.arange(len(ascending)), ascending)


def sample_medians(values: ArrayLike | Expression) -> FloatArray:
    """Each sample's median; NaN for a sample without values."""
    return Expression.of(values).map_samples(lambda block: np.array([median_observed(row) for row in block.values]))


def normalize_medians(values: ArrayLike | Expression, *, logged: bool) -> FloatArray:
    """Give every sample the same median.

    Parameters
    ----------
    values
        Samples x genes. NaN is missing, and stays so.
    logged
        Logs are shifted to the mean of the medians. Other values are multiplied, to their geometric mean.

    Examples
    --------
    >>> normalize_medians([[1, 2, 3], [3, 4, 8]], logged=True).tolist()
    [[2.0, 3.0, 4.0], [2.0, 3.0, 7.0]]
    """
    expression = Expression.of(values)
    medians = sample_medians(expression)
    if logged:
        return expression.map_samples(lambda block, shift: block.values - shift[:, None], medians - np.nanmean(medians))
    if np.any(medians <= 0):
        msg = (
            f"{np.sum(medians <= 0)} of {len(medians)} samples have a median of 0 or less, which no factor can scale. "
            "Drop the genes that are not expressed first."
        )
        raise ValueError(msg)
    factors = medians / np.exp(np.nanmean(np.log(medians)))
    return expression.map_samples(lambda block, factor: block.values / factor[:, None], factors)


def normalize_cyclic_loess(values: ArrayLike | Expression, *, span: float = 0.7, n_cycles: int = 3) -> FloatArray:
    """Remove each sample's smooth departure from the genes' means (fast cyclic loess; Ballman et al. 2004).

    Parameters
    ----------
    values
        Samples x genes, on a log scale. NaN is missing, and stays so.
    span
        The share of genes in each local line.
    n_cycles
        How many times the means are computed and the curves removed.

    Examples
    --------
    >>> level = np.linspace(4, 12, 50)
    >>> normalized = normalize_cyclic_loess([level, 1.1 * level])
    >>> bool(np.allclose(normalized[0], normalized[1]))
    True
    """
    check_span(span)
    if n_cycles < 1:
        msg = f"`n_cycles` must be 1 or more, but is {n_cycles}."
        raise ValueError(msg)
    # This copy becomes the result, and is corrected in place.
    result = Expression.of(values).map_samples(lambda block: block.values)
    n_genes = np.count_nonzero(~np.isnan(gene_means(result)))
    if span * n_genes < 4:
        msg = (
            f"With {n_genes} genes and a span of {span} the curves would pass through every "
            "value and erase all differences. Normalise on all genes, or use the medians."
        )
        raise ValueError(msg)
    for _ in range(n_cycles):
        mean = gene_means(result)
        order = np.argsort(mean)
        ascending = mean[order]
        for sample in progress(result, len(result), "Cyclic loess"):
            ordered = sample[order]
            sample[order] = ordered - lowess_rows(ascending[None], (ordered - ascending)[None], None, span)[0]
    return result


def gene_means(values: FloatArray) -> FloatArray:
    """Each gene's mean over the samples that have it, or NaN, without a copy of the matrix."""
    if not np.isnan(total := values.sum(axis=0)).any():
        return total / len(values)
    total, count = np.zeros((2, values.shape[1]))
    for sample in values:
        observed = ~np.isnan(sample)
        total += np.where(observed, sample, 0)
        count += observed
    return total / np.where(count > 0, count, np.nan)
