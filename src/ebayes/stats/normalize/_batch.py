"""Subtract the fitted effects of batches and covariates, and keep those of the design."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ebayes._typing import FloatArray, IntArray
from ebayes.stats._expression import Block, Expression
from ebayes.stats.linear._design import column_space, indicators
from ebayes.stats.linear._model import LinearModel, linear_model
from ebayes.stats.linear._solver import solve


def sum_to_zero(codes: IntArray) -> FloatArray:
    """Samples x (levels - 1): a factor coded so that its effects average to zero over the levels."""
    levels = indicators(codes)
    return levels[:, :-1] - levels[:, -1:]


def is_confounded(unwanted: FloatArray, keep: FloatArray) -> bool:
    """Whether some combination of the unwanted columns is also an effect to keep."""
    return column_space(np.hstack([keep, unwanted])).rank < column_space(keep).rank + column_space(unwanted).rank


def independent_columns(columns: FloatArray) -> FloatArray:
    """The columns, from left to right, that add something to a constant and to those before them."""
    kept = np.ones((len(columns), 1))
    for column in columns.T:
        if column_space(wider := np.column_stack([kept, column])).rank > kept.shape[1]:
            kept = wider
    return kept[:, 1:]


def remove_effects(
    values: ArrayLike | Expression,
    unwanted: ArrayLike,
    *,
    keep: ArrayLike | None = None,
    weights: ArrayLike | None = None,
) -> FloatArray:
    """Fit `keep` and `unwanted` together to every gene, and subtract the part that `unwanted` explains.

    What a gene's observed samples cannot tell from the columns before it is left in that gene.

    Parameters
    ----------
    values
        Samples x genes, on a log scale. NaN is missing, and stays so.
    unwanted
        Samples x columns. Centre them, or the genes' levels move.
    keep
        Samples x columns: the effects to preserve. A constant is always among them.
    weights
        Precision weights for each sample, or for each value.

    Examples
    --------
    >>> remove_effects([[1.0], [2.0], [5.0], [6.0]], [[1], [1], [-1], [-1]]).round(6).ravel().tolist()
    [3.0, 4.0, 3.0, 4.0]
    """
    expression = Expression.of(values, weights)
    constant = np.ones((expression.n_samples, 1))
    kept = constant if keep is None else np.column_stack([constant, np.asarray(keep, dtype=float)])
    removed = independent_columns(np.column_stack([np.asarray(unwanted, dtype=float)]))
    if not removed.shape[1]:
        return expression.to_array()
    if is_confounded(removed, kept):
        msg = "The unwanted effects are confounded with those to keep, so removing one would remove the other."
        raise ValueError(msg)
    design = np.hstack([column_space(kept).basis, removed])
    model = linear_model(design, np.eye(design.shape[1])[:, -removed.shape[1] :])
    return expression.map_genes(partial(_remove_from_block, model=model, design=design)).T


def _remove_from_block(block: Block, *, model: LinearModel, design: FloatArray) -> FloatArray:
    n_removed = model.n_contrasts
    effects = (model.basis @ model.contrasts).T @ block.values
    if block.weights is not None or np.isnan(effects).any():
        effects = solve(model, block).estimate
        if len(aliased := np.flatnonzero(np.isnan(effects).any(axis=0))):
            effects[:, aliased] = _coefficients_in_order(design, block.take(aliased))[-n_removed:]
    fitted = design[:, -n_removed:] @ effects
    return np.subtract(block.values, fitted, out=fitted).T


def _coefficients_in_order(design: FloatArray, block: Block) -> FloatArray:
    """Columns x genes: least squares in which a column that repeats earlier ones, for that gene, gets 0."""
    observed = ~np.isnan(block.values)
    weights = observed * (1.0 if block.weights is None else np.fmax(block.weights, 0))
    gram = np.array([(design * column[:, None]).T @ weights for column in design.T])
    moments = design.T @ (weights * np.where(observed, block.values, 0))
    negligible = 1e-11 * np.sum(design**2, axis=0)[:, None] * weights.max(axis=0)
    # Gauss-Jordan elimination, for all genes at once, that skips vanishing pivots.
    system = np.concatenate([gram, moments[:, None]], axis=1)
    for j in range(len(system)):
        row = system[j] / np.where(system[j, j] > negligible[j], system[j, j], np.inf)
        system -= system[:, j, None] * row
        system[j] = row
    return system[:, -1]
