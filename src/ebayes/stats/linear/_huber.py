"""Outlier-resistant fits by M-estimation (Huber 1964), with a variance that keeps the t-test at its level.

The median absolute residual sets the weights, but is no variance to test with: in small samples it is too low and far
noisier than a chi-square. The tests use a winsorised variance instead (Huber's proposal 2).
"""

from dataclasses import replace

import numpy as np
from scipy import special

from ebayes._typing import FloatArray
from ebayes.stats._expression import Block
from ebayes.stats.linear._model import LinearModel
from ebayes.stats.linear._solver import Solution, solve

#: Residuals beyond this many standard deviations lose weight, which costs 5% of the efficiency on normal data.
_BEND, _EFFICIENCY = 1.345, 0.95
_MEDIAN_OF_UNIT_NORMAL = 0.6745
#: The variance clips further out than the fit, so that it stays close to a chi-square on the usual degrees of freedom.
_CLIP = 2.25
_TOLERANCE = 1e-7
#: A few genes in a thousand creep along a nearly flat loss, where more steps change nothing that matters.
_MAX_STEPS = 200


def solve_huber(model: LinearModel, block: Block) -> Solution:
    """A `solver` for :func:`fit_linear` that gives outlying values less weight, in estimates and variances alike.

    The estimates are those of limma's `lmFit(method="robust")`, run to convergence. The standard errors are not, since
    limma's are too small. They are those of least squares, enlarged by the 5% of efficiency that is lost, on a variance
    whose residuals are clipped at 2.25 standard deviations. With five residual degrees of freedom or fewer, no residual
    can lie that far out. A gene whose values nearly all tie has no scale to judge by, and gets least squares.

    Examples
    --------
    >>> from ebayes.stats import fit_linear, linear_model
    >>> values = np.array([[0.9, 1.1, 1.0, 0.8, 1.2, 1.0, 0.9, 50.0]]).T
    >>> fit_linear(values, linear_model(np.ones((8, 1)), [1]), solver=solve_huber).estimate.round(1).tolist()
    [[1.0]]
    """
    if model.clusters is not None and model.clusters.correlation is not None:
        msg = "Huber's loss needs independent samples. Use the squared loss, or put the blocks among the covariates."
        raise ValueError(msg)
    plain = solve(model, block)
    weights = np.broadcast_to(plain.weights, plain.residuals.shape)
    estimate, residuals = _reweighted(plain, block.values, weights)
    variance = _winsorised_variance(weights * residuals**2, plain.df)
    resistant = variance * plain.df > 1e-10 * plain.sum_squares
    inflation = 1 if resistant.all() else np.where(resistant, 1, _EFFICIENCY)
    return replace(
        plain,
        estimate=np.where(resistant & ~np.isnan(plain.estimate), estimate, plain.estimate),
        get_residuals=lambda: np.where(resistant, residuals, plain.residuals),
        sum_squares=np.where(resistant, variance * plain.df, plain.sum_squares),
        contrast_root=plain.contrast_root * np.sqrt(inflation / _EFFICIENCY),
    )


def _reweighted(plain: Solution, values: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The estimates and residuals of iteratively reweighted least squares, each gene stopping in its own time."""
    estimate, residuals = plain.estimate.copy(), plain.residuals.copy()
    genes = np.flatnonzero((plain.df > 0) & (plain.sum_squares > 0))
    # Zero weights already mark what is missing, and complete values take the solver's quicker path.
    values, weights = np.nan_to_num(values[:, genes]), weights[:, genes]
    root_weights = np.sqrt(weights)
    scaled = root_weights * residuals[:, genes]
    for _ in range(_MAX_STEPS):
        if not len(genes):
            break
        size = np.abs(scaled)
        bend = _BEND / _MEDIAN_OF_UNIT_NORMAL * _median(size, weights)
        # The floor keeps a fit that passes exactly through most values from losing the others altogether.
        bend = np.maximum(bend, 1e-8 * size.max(axis=0))
        fit = solve(plain.model, Block(values, weights * (bend / np.maximum(size, bend))))
        estimate[:, genes], residuals[:, genes] = fit.estimate, fit.residuals
        before, scaled = scaled, root_weights * fit.residuals
        moving = np.linalg.norm(scaled - before, axis=0) > _TOLERANCE * np.linalg.norm(before, axis=0)
        if not moving.all():
            genes, values, weights, root_weights, scaled = (
                array[..., moving] for array in (genes, values, weights, root_weights, scaled)
            )
    return estimate, residuals


def _median(size: FloatArray, weights: FloatArray) -> FloatArray:
    """Each gene's median over its samples with a weight. The others are 0, and so are sorted to the front."""
    n_used = np.count_nonzero(weights, axis=0)
    middle = len(size) - n_used + np.array([(n_used - 1) // 2, n_used // 2])
    return np.take_along_axis(np.sort(size, axis=0), middle, axis=0).mean(axis=0)


def _winsorised_variance(squares: FloatArray, df: FloatArray) -> FloatArray:
    """The s² at which the squares, clipped at (2.25 s)², add up to what they would on normal data."""
    # A studentised residual's square, over df, follows Beta(1/2, (df - 1)/2).
    limit, shape = _CLIP**2 / np.maximum(df, _CLIP**2), np.maximum(df - 1, 1) / 2
    expected = df * (special.betainc(1.5, shape, limit) + _CLIP**2 * special.betaincc(0.5, shape, limit))
    # Clipping the largest k squares gives a linear equation for each k. The true k has the smallest solution.
    unclipped = np.cumsum(np.sort(squares, axis=0), axis=0)[::-1]
    room = expected - _CLIP**2 * np.arange(len(squares))[:, None]
    solutions = np.divide(unclipped, room, out=np.full(room.shape, np.inf), where=room > 0)
    return np.where(df > 0, solutions.min(axis=0), 0)
