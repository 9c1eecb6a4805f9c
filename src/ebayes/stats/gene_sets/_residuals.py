"""What the genes' residuals say about sets: their correlation, and the self-contained test.

Residuals stay indexed by sample. Only the lengths of their sums are used, so no basis, and no order of samples, enters.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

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
    limma calls fry. Each gene is standardised by its posterior standard deviation. That is estimated from the residuals
    and not from the effect, so it shrinks them more, and they are scaled up by the amount that this is expected to
    cost. A set of one gene gets its ordinary t-test.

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
    effect, inflation, sums, size, df = expression.map_genes(
        partial(_sum_standardised, model=model),
        as_signs(sets, expression.n_genes),
        *(np.broadcast_to(np.asarray(part, dtype=float), expression.n_genes) for part in prior),
    )
    # A lone gene's standardisation cancels, and needs no correction.
    se = np.linalg.norm(sums, axis=1) / np.sqrt(np.where(size == 1, inflation, 1))
    t, df = effect / np.where(se > 1e-10 * size, se, np.nan), df / np.where(size > 0, size, np.nan)
    return SetTest(size.astype(int), t, df, t_two_sided(t, df))


def _sum_standardised(
    block: Block, signs: Any, prior_variance: FloatArray, prior_df: FloatArray, *, model: LinearModel
) -> tuple[Total, ...]:
    solution = solve_with_structural_zeros(model, block)
    unscaled_se = np.linalg.norm(solution.contrast_root[:, 0], axis=0)
    effect = solution.estimate[0] / np.where(unscaled_se > 0, unscaled_se, np.nan)
    usable = (solution.variance > 0) & ~np.isnan(effect)
    df, variance = np.where(usable, solution.df, 1), np.where(usable, solution.variance, 1)
    effect, own_share = np.where(usable, effect, 0), np.where(usable, df / (df + prior_df), 1)
    from_prior = np.where(own_share < 1, (1 - own_share) * prior_variance, 0)
    posterior, from_all = from_prior + own_share * variance, own_share * (variance + effect**2 / df)
    inflation = usable * effect_inflation(from_all / (from_all + from_prior), df)
    return (
        Total(signs.T @ (effect / np.sqrt(posterior))),
        Total(abs(signs).T @ inflation),
        *_sums_over_sets(solution, signs, np.sqrt(inflation * variance / posterior)),
    )


def effect_inflation(share: FloatArray, df: FloatArray) -> FloatArray:
    """The mean square of a gene's standardised effect over that of its standardised residuals, under the null.

    Both means are over all rotations of the effect and the `df` residuals. The effect's part B of their sum of squares
    S is then Beta(1/2, df/2), and the posterior variance is proportional to 1 - share B, where `share` is
    S / (S + prior df x prior variance). The result is df E[B / (1 - share B)] / E[(1 - B) / (1 - share B)].
    """
    # Without a prior the mean may be infinite. SciPy overflows at large df, where the excess falls as 1 / df.
    share, capped = np.minimum(share, 0.99), np.minimum(df, 100)
    of_effect = special.hyp2f1(1, 1.5, (capped + 3) / 2, share) / (capped + 1)
    of_residual = (1 - (1 - share) * of_effect) / capped
    return 1 + (of_effect / of_residual - 1) * capped / df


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
