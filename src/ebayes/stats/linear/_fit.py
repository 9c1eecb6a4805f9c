"""The pass that fits a linear model to every gene."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ebayes._typing import FloatArray
from ebayes.stats._expression import Block, Expression
from ebayes.stats.linear._model import LinearModel, check_samples
from ebayes.stats.linear._solver import Solution, inverse_root, multiply, solve


@dataclass(frozen=True)
class LinearFit:
    """Each gene's least-squares fit, before any moderation. Genes are on axis 0."""

    #: Genes x contrasts; NaN where the gene's observed samples cannot estimate the contrast.
    estimate: FloatArray = field(repr=False)
    #: Genes x contrasts: the standard error for a residual variance of 1.
    unscaled_se: FloatArray = field(repr=False)
    #: The residual variance (NaN without degrees of freedom) and its degrees of freedom.
    variance: FloatArray = field(repr=False)
    df: FloatArray = field(repr=False)
    #: The unweighted mean of the observed values.
    mean: FloatArray = field(repr=False)
    #: The mean square that the joint test's contrasts explain, and its degrees of freedom (0 without that test).
    joint_mean_square: FloatArray | None = field(default=None, repr=False)
    joint_df: int = 0
    #: Genes x contrasts x contrasts: the covariance for a residual variance of 1, if it was asked for.
    unscaled_covariance: FloatArray | None = field(default=None, repr=False)


def fit_linear(
    values: ArrayLike | Expression,
    model: LinearModel,
    *,
    weights: ArrayLike | None = None,
    covariance: bool = False,
    solver: Callable[[LinearModel, Block], Solution] = solve,
) -> LinearFit:
    """Fit a linear model to every gene, with each gene's exact covariance and a check of what it can estimate.

    Parameters
    ----------
    values
        Samples x genes, on a log scale. NaN is missing.
    model
        From :func:`linear_model`.
    weights
        Precision weights for each sample, or for each value. A weight of 0 leaves the value out.
    covariance
        Also keep the covariance between each gene's estimates.
    solver
        How to fit a block of genes: least squares, or :func:`solve_huber`.

    Examples
    --------
    >>> from ebayes.stats import linear_model
    >>> model = linear_model([[1, 0], [1, 0], [1, 1], [1, 1]], [0, 1])
    >>> fit_linear([[1.0], [2.0], [4.0], [5.0]], model).estimate.round(6).tolist()
    [[3.0]]
    """
    expression = Expression.of(values, weights)
    check_samples(expression.n_samples, design=model.basis)
    per_gene = expression.map_genes(partial(_fit_block, model=model, covariance=covariance, solver=solver))
    return LinearFit(**per_gene, joint_df=model.n_joint)


def solve_with_structural_zeros(
    model: LinearModel, block: Block, solver: Callable[[LinearModel, Block], Solution] = solve
) -> Solution:
    """Estimates from all values, and the variance from those that are not structural zeros (Lun and Smyth 2017)."""
    solution = solver(model, block)
    if block.structural is None or not len(affected := np.flatnonzero(block.structural.any(axis=0))):
        return solution
    reduced = solver(model, block.take(affected).for_variance())
    sum_squares, df = solution.sum_squares.copy(), solution.df.copy()
    sum_squares[affected], df[affected] = reduced.sum_squares, reduced.df
    return replace(solution, sum_squares=sum_squares, df=df)


def _fit_block(
    block: Block, *, model: LinearModel, covariance: bool, solver: Callable[[LinearModel, Block], Solution]
) -> dict[str, FloatArray]:
    solution = solve_with_structural_zeros(model, block, solver)
    k, n_genes = model.n_contrasts, len(solution.mean)
    estimate, root = solution.estimate[:k], solution.contrast_root[:, :k]
    unscaled_se = np.where(np.isnan(estimate), np.nan, np.sqrt(np.einsum("ikg,ikg->kg", root, root)))
    result = {
        "estimate": estimate.T,
        "unscaled_se": unscaled_se.T,
        "variance": solution.variance,
        "df": solution.df,
        "mean": solution.mean,
    }
    if model.n_joint:
        joint = _covariance(solution.contrast_root[:, k:])
        whitener, _ = inverse_root(joint, np.einsum("iig->g", joint))
        result["joint_mean_square"] = np.mean(multiply(whitener, solution.estimate[k:]) ** 2, axis=0)
    if covariance:
        result["unscaled_covariance"] = np.broadcast_to(_covariance(root), (k, k, n_genes)).T
    return result


def _covariance(root: FloatArray) -> FloatArray:
    return np.einsum("ikg,ilg->klg", root, root)
