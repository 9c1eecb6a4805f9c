"""Precision weights for log-CPM values, from the trend of their spread with their mean (Law et al. 2014)."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ebayes._typing import FloatArray, IntArray
from ebayes.stats._expression import Block, Expression
from ebayes.stats.counts._log_cpm import effective_sizes, with_offsets
from ebayes.stats.counts._structural import StructuralZeros
from ebayes.stats.counts._trend import VoomTrend, fit_trend
from ebayes.stats.linear._design import column_space
from ebayes.stats.linear._fit import solve_with_structural_zeros
from ebayes.stats.linear._model import LinearModel, linear_model

_PRIOR_COUNT = 0.5


@dataclass(frozen=True)
class Voom:
    """Log-CPM values with their precision weights, and the trend that gave them."""

    #: The values, weights and structural zeros, computed as they are read. :func:`fit_linear` takes it as it is.
    values: Expression = field(repr=False)
    #: Each gene's mean log2 count, and the square root of its residual standard deviation: the trend's points.
    log_count: FloatArray = field(repr=False)
    root_sd: FloatArray = field(repr=False)
    trend: VoomTrend
    #: Each gene's number of structural zeros.
    n_structural: IntArray = field(repr=False)
    _unweighted: Expression = field(repr=False)
    _basis: FloatArray = field(repr=False)

    def weights(self) -> FloatArray:
        """All the weights, samples x genes, in memory."""
        return self.values.map_genes(lambda block: block.weights.T).T

    def refit(self, model: LinearModel, sample_weights: ArrayLike | None = None) -> Voom:
        """New weights from a fit that knows the samples' correlation (in `model`) and their quality.

        The sample weights shape the trend, but are not multiplied into the result.
        """
        weighted = Expression.of(self._unweighted, sample_weights)
        points = weighted.map_genes(partial(_trend_points, model=model, basis=self._basis))
        return _from_points(self._unweighted, self._basis, points, self.trend.span, self.n_structural)


def voom(
    counts: ArrayLike | Expression,
    design: ArrayLike,
    *,
    sizes: ArrayLike | None = None,
    span: float | None = None,
    structural_zeros: bool = True,
    absorb: ArrayLike | None = None,
) -> Voom:
    """Log-CPM values, each weighted by the inverse of the variance that its fitted count predicts.

    A lowess curve through the genes' square-root residual standard deviations against their mean log counts is read
    off at each value's fitted log count, and raised to the power -4.

    Parameters
    ----------
    counts
        Samples x genes, filtered. Weights that an :class:`Expression` carries enter the fit and the result.
    design
        Samples x columns.
    sizes
        Effective library sizes; by default the samples' totals.
    span
        The lowess span. By default it falls from 1 at 50 genes to about 0.4 at 20,000.
    structural_zeros
        Keep zeros that the design fits exactly out of the variances, as edgeR's ``voomLmFit`` does.
    absorb
        As in :func:`linear_model`.

    Examples
    --------
    >>> counts = np.random.default_rng(0).poisson(np.geomspace(5, 500, 200), size=(6, 200))
    >>> weights = voom(counts, np.ones((6, 1))).weights()
    >>> bool(weights[0, -1] > 20 * weights[0, 0])
    True
    """
    counts, design = with_offsets(counts, sizes), np.asarray(design, dtype=float)
    if design.ndim != 2 or len(design) != counts.n_samples:
        msg = f"The counts have {counts.n_samples} samples (rows), but the design has shape {design.shape}."
        raise ValueError(msg)
    space, model = column_space(design), linear_model(design, absorb=absorb)
    finder = StructuralZeros.of(design, space, model) if structural_zeros else None
    points, bits = counts.map_genes(partial(_first_fit, finder=finder, model=model, basis=space.basis))
    n_structural = np.bitwise_count(bits).sum(axis=1, dtype=int)
    return _from_points(counts.then(_log_values, bits), space.basis, points, span, n_structural)


def _first_fit(
    block: Block, *, finder: StructuralZeros | None, model: LinearModel, basis: FloatArray
) -> tuple[dict[str, FloatArray], IntArray]:
    """The trend's points, and each gene's structural zeros as one bit for each sample."""
    n_samples, n_genes = block.values.shape
    bits = np.zeros((n_genes, -(-n_samples // 8)), dtype=np.uint8)
    if finder is not None:
        structural = finder.find(block)
        affected = structural.any(axis=0)
        bits[affected] = np.packbits(structural[:, affected].T, axis=1)
    points = _trend_points(_log_values(block, bits), model=model, basis=basis)
    return points, bits


def _log_values(block: Block, bits: IntArray) -> Block:
    structural = np.unpackbits(bits, axis=1, count=len(block.values)).view(bool).T if bits.any() else None
    values = block.values + _PRIOR_COUNT
    np.log2(values, out=values)
    values -= _cpm_to_count(block)
    return replace(block, values=values, structural=structural)


def _cpm_to_count(block: Block) -> FloatArray:
    """What turns a log2 count per million into a log2 count."""
    return np.log2((effective_sizes(block) + 2 * _PRIOR_COUNT) / 1e6)


def _trend_points(block: Block, *, model: LinearModel, basis: FloatArray) -> dict[str, FloatArray]:
    solution = solve_with_structural_zeros(model, block)
    to_count, mean = _cpm_to_count(block).mean(axis=0), solution.mean.copy()
    # Only a gene with no counts has the mean of the prior count.
    has_counts = mean + to_count > np.log2(_PRIOR_COUNT) + 1e-10
    if block.structural is not None:
        affected = np.flatnonzero(block.structural.any(axis=0) & has_counts)
        mean[affected] = block.values[:, affected].mean(axis=0, where=~block.structural[:, affected])
    return {
        "log_count": np.where(has_counts, mean + to_count, np.nan),
        "root_sd": np.sqrt(np.sqrt(solution.variance)),
        "df": solution.df,
        "coefficients": (basis.T @ block.values - basis.T @ solution.residuals).T,
    }


def _from_points(
    unweighted: Expression, basis: FloatArray, points: dict[str, FloatArray], span: float | None, n_structural: IntArray
) -> Voom:
    log_count, root_sd = points["log_count"], points["root_sd"]
    trend = fit_trend(log_count, root_sd, points["df"] if n_structural.any() else None, span)
    values = unweighted.then(partial(_weigh, basis=basis, trend=trend), points["coefficients"])
    return Voom(values, log_count, root_sd, trend, n_structural, unweighted, basis)


def _weigh(block: Block, coefficients: FloatArray, *, basis: FloatArray, trend: VoomTrend) -> Block:
    fitted_log_count = basis @ coefficients.T
    fitted_log_count += _cpm_to_count(block)
    return block.weighted(trend.weights(fitted_log_count))
