"""What the genes' residuals say about sets: their correlation, and the self-contained test.

Residuals stay indexed by sample. Only the lengths of their sums are used, so no basis, and no order of samples, enters.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ebayes._typing import FloatArray
from ebayes.stats._expression import Block, Expression, Total
from ebayes.stats._tails import t_two_sided
from ebayes.stats.gene_sets._sets import SetTest, as_signs
from ebayes.stats.linear._fit import fit_linear, solve_with_structural_zeros
from ebayes.stats.linear._model import LinearModel
from ebayes.stats.linear._solver import Solution
from ebayes.stats.prior import squeeze_variances


def set_correlations(
    values: ArrayLike | Expression, model: LinearModel, sets: Any, *, weights: ArrayLike | None = None
) -> tuple[FloatArray, FloatArray]:
    """The mean correlation between the residuals of each set's genes, and its degrees of freedom.

    The correlation is NaN for a set with fewer than two genes that have residuals.

    Parameters
    ----------
    values, model, weights
        As in :func:`fit_linear`.
    sets
        Genes x sets, as in :func:`competitive_test`.

    Examples
    --------
    >>> from ebayes.stats import linear_model
    >>> values = np.outer([1.0, 3.0, 2.0, 7.0], [1, 2, 3])
    >>> correlation, df = set_correlations(values, linear_model(np.ones((4, 1))), np.ones((3, 1)))
    >>> correlation.round(6).tolist(), df.tolist()
    ([1.0], [3.0])
    """
    expression = Expression.of(values, weights)
    sums, size, df = expression.map_genes(partial(_sum_directions, model=model), as_signs(sets, expression.n_genes))
    n_pairs = np.where(size > 1, size * (size - 1), np.nan)
    return (np.einsum("ij,ij->i", sums, sums) - size) / n_pairs, df / np.where(size > 0, size, np.nan)


def _sum_directions(block: Block, signs: Any, *, model: LinearModel) -> tuple[Total, ...]:
    solution = solve_with_structural_zeros(model, block)
    return _sums_over_sets(solution, signs, (solution.variance > 0).astype(float))


def self_contained_test(
    values: ArrayLike | Expression,
    model: LinearModel,
    sets: Any,
    *,
    weights: ArrayLike | None = None,
    prior: tuple[ArrayLike, ArrayLike] | None = None,
) -> SetTest:
    """Test whether each set's genes change on average, whatever the other genes do.

    It is the t-test of the set's mean standardised expression: the limit of the rotation test (Wu et al. 2010) that
    limma calls fry. Each gene is standardised by its moderated variance *under the null hypothesis*, effect included.
    No rotation of the effect and the residuals changes that variance, so for normal data and a given prior the test is
    exact, however the genes are correlated. With missing values or weights that differ by gene it is approximate.

    Parameters
    ----------
    values, weights
        As in :func:`fit_linear`.
    model
        With one contrast.
    sets
        Genes x sets, as in :func:`competitive_test`.
    prior
        The prior variance and its degrees of freedom, for all genes or for each. By default they are estimated.

    Examples
    --------
    >>> from ebayes.stats import linear_model
    >>> values = np.random.default_rng(0).normal(size=(8, 100)) + (np.arange(100) < 20)
    >>> test = self_contained_test(values, linear_model(np.ones((8, 1)), [1]), np.arange(100)[:, None] < 20)
    >>> bool(test.pval[0] < 1e-4)
    True
    """
    if model.n_contrasts != 1:
        msg = f"The self-contained test takes a model with one contrast, but this one has {model.n_contrasts}."
        raise ValueError(msg)
    expression = Expression.of(values, weights)
    if prior is None:
        fit = fit_linear(expression, model)
        squeezed = squeeze_variances(fit.variance, fit.df)
        prior = squeezed.prior_variance, squeezed.prior_df
    effect, sums, size, df = expression.map_genes(
        partial(_sum_standardised, model=model),
        as_signs(sets, expression.n_genes),
        *(np.broadcast_to(np.asarray(part, dtype=float), expression.n_genes) for part in prior),
    )
    se = np.linalg.norm(sums, axis=1)
    t, df = effect / np.where(se > 1e-10 * size, se, np.nan), df / np.where(size > 0, size, np.nan)
    return SetTest(size.astype(int), t, df, t_two_sided(t, df))


def _sum_standardised(
    block: Block, signs: Any, prior_variance: FloatArray, prior_df: FloatArray, *, model: LinearModel
) -> tuple[Total, ...]:
    solution = solve_with_structural_zeros(model, block)
    unscaled_se = np.linalg.norm(solution.contrast_root[:, 0], axis=0)
    effect = solution.estimate[0] / np.where(unscaled_se > 0, unscaled_se, np.nan)
    own_share = (solution.df + 1) / (solution.df + 1 + prior_df)
    own_variance = (solution.sum_squares + effect**2) / (solution.df + 1)
    null_variance = own_share * own_variance + np.where(prior_df > 0, (1 - own_share) * prior_variance, 0)
    usable = (solution.variance > 0) & (null_variance > 0)
    null_sd = np.sqrt(np.where(usable, null_variance, np.nan))
    lengths = np.where(usable, np.sqrt(solution.variance) / null_sd, 0)
    return Total(signs.T @ np.where(usable, effect / null_sd, 0)), *_sums_over_sets(solution, signs, lengths)


def _sums_over_sets(solution: Solution, signs: Any, lengths: FloatArray) -> tuple[Total, ...]:
    """Each set's sum of residual vectors, scaled to `lengths`, with its number of genes and their summed df."""
    residuals, used = _whitened(solution), lengths > 0
    norm = np.sqrt(np.einsum("sg,sg->g", residuals, residuals))
    scaled = np.multiply(residuals.T, (lengths / np.where(used, norm, 1))[:, None], order="C")
    members = abs(signs).T
    return Total(signs.T @ scaled), Total(members @ used.astype(float)), Total(members @ (used * solution.df))


def _whitened(solution: Solution) -> FloatArray:
    """Samples x genes: residuals times the symmetric root of their precision, up to a factor for each gene."""
    residuals, clusters = solution.residuals, solution.model.clusters
    if np.any(solution.weights != 1):
        residuals = residuals * np.sqrt(solution.weights)
    if clusters is None or (rho := clusters.correlation) is None:
        return residuals
    used = solution.weights > 0
    size = np.maximum(clusters.members @ used.astype(float), 1)
    shared = (1 - np.sqrt((1 - rho) / (1 + (size - 1) * rho))) * (clusters.members @ residuals) / size
    return residuals - used * shared[clusters.codes]
