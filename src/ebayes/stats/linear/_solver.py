"""Least squares for a block of genes at once, each with its own weights and missing values.

Genes run along the last axis of every array. Where all genes share their weights that axis has length 1.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from ebayes._typing import FloatArray
from ebayes.stats._expression import Block
from ebayes.stats.linear._model import Clusters, LinearModel

#: Genes whose normal equations are worse conditioned than this get an eigendecomposition, which reveals their rank.
_CHOLESKY_CONDITION = 1e6
_RANK_CONDITION = 1e11


@dataclass(frozen=True)
class Solution:
    """The least-squares fits of a block of genes."""

    model: LinearModel
    #: Samples x genes (or x 1): the weights in effect, 0 where a value is missing.
    weights: FloatArray
    #: Gives the `residuals`, which a plain fit does not need.
    get_residuals: Callable[[], FloatArray]
    #: The unweighted mean of each gene's observed values.
    mean: FloatArray
    #: The weighted (and, with blocks, whitened) residual sum of squares, and its degrees of freedom.
    sum_squares: FloatArray
    df: FloatArray
    #: Contrasts x genes, NaN where a gene cannot estimate a contrast.
    estimate: FloatArray
    #: Dimensions x contrasts x genes (or x 1): the unscaled covariance of the estimates is this times itself.
    contrast_root: FloatArray
    #: Dimensions x dimensions x genes (or x 1): the same for the coefficients of the model's basis.
    root: FloatArray

    @property
    def residuals(self) -> FloatArray:
        """Samples x genes, in the units of the values. Meaningless where the weight is 0."""
        return self.get_residuals()

    @property
    def variance(self) -> FloatArray:
        """Each gene's residual variance; NaN without degrees of freedom."""
        return self.sum_squares / np.where(self.df > 0, self.df, np.nan)

    def leverage(self) -> FloatArray:
        """Samples x genes (or x 1): the hat values, of a model without correlated blocks."""
        basis, clusters, level_share = self.model.basis, self.model.clusters, np.zeros(1)
        if clusters is not None:
            level_share = _reciprocal(clusters.members @ self.weights)[clusters.codes]
        squares = np.zeros(self.weights.shape)
        for direction in self.root:
            along = basis @ direction
            if clusters is not None:
                along -= (clusters.members @ (self.weights * along))[clusters.codes] * level_share
            squares += along * along
        return self.weights * (squares + level_share)


@dataclass(frozen=True)
class _Precision:
    """The inverse covariance of each gene's samples, as `(diag(weights) - sum over clusters of shrink u u') / scale`.

    With a correlation, u is the root of the weights. With swept-out levels it is the weights themselves.
    """

    weights: FloatArray
    clusters: Clusters
    u: FloatArray
    shrink: FloatArray
    scale: float

    @classmethod
    def of(cls, weights: FloatArray, clusters: Clusters) -> "_Precision":
        if (rho := clusters.correlation) is None:
            return cls(weights, clusters, weights, _reciprocal(clusters.members @ weights), 1.0)
        size = clusters.members @ (weights > 0).astype(float)
        return cls(weights, clusters, np.sqrt(weights), rho / (1 + (np.maximum(size, 1) - 1) * rho), 1 - rho)

    def cluster_part(self, values: FloatArray) -> FloatArray:
        return (self.shrink * (self.clusters.members @ (self.u * values)))[self.clusters.codes]

    def times(self, values: FloatArray) -> FloatArray:
        return (self.weights * values - self.u * self.cluster_part(values)) / self.scale

    def sum_squares(self, values: FloatArray) -> FloatArray:
        sums = self.clusters.members @ (self.u * values)
        return (_sum_squares(values, self.weights) - _sum_squares(sums, self.shrink)) / self.scale

    def gram(self, basis: FloatArray) -> FloatArray:
        sums = np.array([self.clusters.members_times(column) @ self.u for column in basis.T])
        between = np.einsum("icg,jcg->ijg", sums * self.shrink, sums)
        return (_weighted_gram(basis, self.weights) - between) / self.scale


def solve(model: LinearModel, block: Block) -> Solution:
    """Fit `model` to each gene of `block`, on the values that are observed and have a positive weight."""
    values, weights, mean = _prepared(block, centre=model.shift is not None)
    basis, clusters = model.basis, model.clusters
    precision = None if clusters is None else _Precision.of(weights, clusters)
    shared = weights.shape[1] == 1
    absorbed = clusters is not None and clusters.correlation is None
    unweighted = block.weights is None and shared and weights.min() > 0

    if precision is not None:
        root, null = inverse_root(precision.gram(basis), weights.max(axis=0))
        projection = precision.times(basis).T @ values if shared else basis.T @ precision.times(values)
    elif unweighted:
        root, null = np.eye(basis.shape[1])[:, :, None], None
        projection = basis.T @ values
    else:
        root, null = inverse_root(_weighted_gram(basis, weights), weights.max(axis=0))
        projection = (weights * basis).T @ values if shared else basis.T @ (weights * values)
    effects = multiply(root, projection)
    coefficients = multiply(root.transpose(1, 0, 2), effects)
    explained = np.einsum("ig,ig->g", effects, effects)

    @cache
    def residuals() -> FloatArray:
        left = np.subtract(values, basis @ coefficients, out=values)
        return np.subtract(left, precision.cluster_part(left), out=left) if precision and absorbed else left

    if precision is not None:
        sum_squares = _sum_squares(residuals(), weights) if absorbed else precision.sum_squares(residuals())
    elif not unweighted:
        sum_squares = _sum_squares(residuals(), weights)
    else:
        # This difference spares forming the residuals, but loses digits where a fit is nearly perfect.
        sum_squares = _sum_squares(values, None) - explained
        if np.any(sum_squares < 1e-3 * explained):
            sum_squares = _sum_squares(residuals(), None)
    # A perfect fit leaves rounding error, which would pass for a tiny variance.
    rounding = 1e-22 * explained + 1e-28 * mean**2 * weights.sum(axis=0)
    sum_squares[~(sum_squares > rounding)] = 0

    estimate = model.contrasts.T @ coefficients
    if model.shift is not None and model.shift.any():
        estimate += model.shift[:, None] * mean
    if null is not None:
        outside = np.linalg.norm(model.contrasts.T @ null, axis=0)
        estimable = outside <= 1e-6 * np.linalg.norm(model.contrasts, axis=0)[:, None]
        estimate = np.where(estimable, estimate, np.nan)
    rank = np.count_nonzero(root.any(axis=1), axis=0)
    rank = rank + np.count_nonzero(precision.shrink, axis=0) if precision and absorbed else rank
    df = np.broadcast_to(np.count_nonzero(weights, axis=0) - rank, mean.shape).astype(float)
    return Solution(model, weights, residuals, mean, sum_squares, df, estimate, model.contrasts.T @ root, root)


def _prepared(block: Block, *, centre: bool) -> tuple[FloatArray, FloatArray, FloatArray]:
    """A copy of the values with a number for missing ones, the weights with 0 there, and each gene's mean.

    Centring keeps the digits of a small variance around a large mean.
    """
    values = block.values
    weights = np.ones((len(values), 1)) if block.weights is None else np.fmax(block.weights, 0)
    ones = np.ones(len(values))
    if not np.isnan(values[0]).any() and not np.isnan(mean := ones @ values / len(values)).any():
        return values - mean if centre else values.copy(), weights, mean
    # Arithmetic is several times quicker than choosing by a mask that is set at random.
    present, filled = (values == values).astype(float), np.fmax(values, -1e300)
    filled *= present
    count = ones @ present
    mean = ones @ filled * _reciprocal(count)
    if centre:
        filled -= mean
    return filled, present if block.weights is None else weights * present, np.where(count > 0, mean, np.nan)


def _sum_squares(values: FloatArray, weights: FloatArray | None) -> FloatArray:
    if weights is None:
        return np.einsum("sg,sg->g", values, values)
    return np.einsum("sg,sg,sg->g", weights, values, values)


def _weighted_gram(basis: FloatArray, weights: FloatArray) -> FloatArray:
    """Each gene's basis' W basis: a matrix product of the weights with the pairwise products of the columns."""
    if weights.shape[1] == 1:
        return (basis.T @ (basis * weights))[:, :, None]
    size = basis.shape[1]
    gram = np.empty((size, size, weights.shape[1]))
    for i in range(size):
        gram[i:, i] = gram[i, i:] = (basis[:, i:] * basis[:, i : i + 1]).T @ weights
    return gram


def inverse_root(gram: FloatArray, scale: FloatArray) -> tuple[FloatArray, FloatArray | None]:
    """For each gene a matrix R with R'R a generalised inverse of its Gram matrix, whose eigenvalues are about `scale`.

    Rows of R beyond a gene's rank are zero. The second result holds the directions that each gene cannot estimate in
    those rows, and is None if every gene has full rank.
    """
    size = len(gram)
    lower, root = np.empty(gram.shape), np.zeros(gram.shape)
    with np.errstate(all="ignore"):
        for j in range(size):
            column = gram[j:, j] - np.einsum("ikg,kg->ig", lower[j:, :j], lower[j, :j])
            root[j, j] = 1 / np.sqrt(column[0])
            lower[j:, j] = column * root[j, j]
            root[j, :j] = np.einsum("kg,kig->ig", lower[j, :j], root[:j, :j]) * -root[j, j]
        doubtful = np.flatnonzero(~(scale * np.einsum("ijg,ijg->g", root, root) < _CHOLESKY_CONDITION))
    if not len(doubtful):
        return root, None
    eigenvalues, vectors = np.linalg.eigh(gram[:, :, doubtful].transpose(2, 0, 1))
    determined = (eigenvalues * _RANK_CONDITION > scale[doubtful, None]) & (scale[doubtful, None] > 0)
    null = np.zeros(gram.shape)
    root[:, :, doubtful] = (vectors * np.sqrt(_reciprocal(eigenvalues * determined))[:, None]).T
    null[:, :, doubtful] = (vectors * ~determined[:, None]).T
    return root, null


def multiply(matrices: FloatArray, vectors: FloatArray) -> FloatArray:
    """Each gene's matrix (or the one that they share) times its vector."""
    return matrices[:, :, 0] @ vectors if matrices.shape[2] == 1 else np.einsum("ijg,jg->ig", matrices, vectors)


def _reciprocal(values: FloatArray) -> FloatArray:
    """1 / values, and 0 where they are 0."""
    return 1 / np.where(values > 0, values, np.inf)
