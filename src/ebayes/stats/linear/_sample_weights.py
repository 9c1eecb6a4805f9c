"""Sample quality weights by REML (Ritchie et al. 2006): var y[j, g] = variance[g] / (weight[j, g] quality[j])."""

from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from ebayes._messages import ConvergenceWarning, warn
from ebayes._typing import FloatArray, IntArray
from ebayes.stats._expression import Block, Expression, Total
from ebayes.stats.linear._design import column_space, indicators
from ebayes.stats.linear._model import LinearModel, check_samples, linear_model
from ebayes.stats.linear._solver import solve

#: The weights are drawn towards 1 as if by this many genes on which all samples are equally good.
_PRIOR_GENES = 10
#: The largest change of a log weight that counts as none. The error after that last step is far smaller.
_TOLERANCE = 1e-5
_LARGEST_STEP = 1.5
_STEPS_REMEMBERED = 5


@dataclass(frozen=True)
class SampleWeights:
    """The relative precision of each sample."""

    #: One for each sample, with a geometric mean of 1. They multiply any weights that were given.
    weights: FloatArray = field(repr=False)
    #: The number of passes over the values.
    n_iter: int
    converged: bool


def sample_weights(
    values: ArrayLike | Expression,
    design: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    absorb: ArrayLike | None = None,
    max_iter: int = 200,
) -> SampleWeights:
    """Estimate how precise each sample is, from the size of its residuals over all genes.

    This is limma's `arrayWeights` by REML, run to convergence. A gene with missing values counts for the samples that
    it has, and the order of genes has no say. With under two residual degrees of freedom all weights are 1.

    Parameters
    ----------
    values
        Samples x genes, on a log scale. NaN is missing.
    design
        Samples x columns.
    weights
        Precision weights that are already known, for each sample or for each value.
    groups
        A label for each sample. Samples with the same label share one weight.
    absorb
        As in :func:`linear_model`: it changes no result.
    max_iter
        The most passes over the values.

    Examples
    --------
    >>> noise = np.random.default_rng(0).normal(size=(6, 5000)) * np.array([[1], [1], [1], [1], [1], [3]])
    >>> quality = sample_weights(noise, np.ones((6, 1))).weights
    >>> round(float(quality[:5].mean() / quality[5]))
    9
    """
    expression, model = Expression.of(values, weights), linear_model(design, absorb=absorb)
    n_samples, basis = expression.n_samples, column_space(np.asarray(design, dtype=float)).basis
    codes = np.arange(n_samples) if groups is None else np.unique(np.asarray(groups), return_inverse=True)[1]
    check_samples(n_samples, design=basis, groups=codes)
    log_variance = np.zeros(n_samples)
    if n_samples - basis.shape[1] < 2 or codes.max() == 0:
        return SampleWeights(np.ones(n_samples), 0, True)

    path: list[tuple[FloatArray, FloatArray]] = []
    step, reach = np.zeros(n_samples), _LARGEST_STEP
    for n_iter in range(1, max_iter + 1):
        quality = np.exp(-log_variance)
        sums = expression.map_genes(partial(_score_block, model=model, quality=quality))
        if sums["n_genes"] < 2:
            return SampleWeights(np.ones(n_samples), n_iter, True)
        score = sums["squares"] - sums["df"] + _PRIOR_GENES * (quality - 1)
        overshot = len(path) and (score + path[-1][1] / 2) @ step < 0
        reach = np.abs(step).max() / 2 if overshot else min(2 * reach, _LARGEST_STEP)
        path.append((log_variance, score))
        information = _information(sums, basis) + np.diag(_PRIOR_GENES * quality)
        step = _scoring_step(score, _corrected(information, path), codes)
        if (size := np.abs(step).max()) < _TOLERANCE:
            return SampleWeights(np.exp(-log_variance - step), n_iter, True)
        step *= min(1, reach / size)
        log_variance = log_variance + step
    warn(f"The sample weights did not converge in {max_iter} passes. Look for duplicated samples.", ConvergenceWarning)
    return SampleWeights(np.exp(-log_variance), max_iter, False)


def _score_block(block: Block, *, model: LinearModel, quality: FloatArray) -> dict[str, Total]:
    """For each sample, sums over the genes that can compare samples. At the estimate, `squares` is about `df`."""
    solution = solve(model, block.for_variance().weighted(quality[:, None]))
    informative = (solution.df >= 2) & (solution.sum_squares > 0)
    precision = np.where(informative, solution.df, 0) / np.where(informative, solution.sum_squares, 1)
    leverage = solution.leverage()
    own_df: FloatArray = (solution.weights > 0) - leverage
    counted = informative.astype(float) if leverage.shape[1] > 1 else np.array([informative.sum()], dtype=float)
    return {
        "n_genes": Total(informative.sum()),
        "squares": Total((solution.weights * solution.residuals**2) @ precision),
        "df": Total(own_df @ counted),
        "coupling": Total((own_df * leverage) @ counted),
        "relative_weight": Total(solution.weights @ (counted / np.maximum(solution.weights.sum(axis=0), 1e-300))),
    }


def _information(sums: dict[str, FloatArray], basis: FloatArray) -> FloatArray:
    """Nearly the sum over genes of (I - H) * (I - H), elementwise, with each gene's own variance profiled out.

    The exact sum would cost samples² for each gene. Its row sums and diagonal are cheap, and a typical gene's hat
    matrix says how the rest of each row is spread. That can change the path of the iteration, but not its end.
    """
    df, typical = sums["df"], sums["relative_weight"]
    directions = np.linalg.qr(basis * np.sqrt(typical + 1e-12 * typical.max())[:, None])[0]
    coupling = (directions @ directions.T) ** 2
    np.fill_diagonal(coupling, 0)
    scale = np.maximum(sums["coupling"], 0) / np.maximum(coupling.sum(axis=1), 1e-12)
    coupling *= np.minimum.outer(scale, scale)
    off_diagonal = coupling.sum(axis=1)
    information = coupling + np.diag(df - off_diagonal) - np.outer(df, df) / df.sum()
    if np.any(2 * off_diagonal > df):
        # Without a dominant diagonal the approximation may curve the wrong way, which the exact sum never does.
        eigenvalues, vectors = np.linalg.eigh(information)
        information = vectors * np.maximum(eigenvalues, 0) @ vectors.T
    mean_df = df.sum() / sums["n_genes"]
    return information * mean_df / (mean_df + 2)


def _scoring_step(score: FloatArray, information: FloatArray, codes: IntArray) -> FloatArray:
    """The change in log variances that is equal within groups and sums to zero."""
    if codes.max() + 1 < len(codes):
        members = indicators(codes)
        score, information = members.T @ score, members.T @ information @ members
    else:
        order = np.argsort(codes)
        score, information = score[order], information[np.ix_(order, order)]
    sizes = np.bincount(codes)
    constrained = np.block([[information, sizes[:, None]], [sizes, 0]])
    return np.linalg.solve(constrained, np.append(score, 0))[codes]


def _corrected(information: FloatArray, path: list[tuple[FloatArray, FloatArray]]) -> FloatArray:
    """BFGS updates, so that the information agrees with how the score changed along the recent path.

    They matter where samples can hardly be told apart, as the two of a pair.
    """
    for (start, score_before), (end, score_after) in pairwise(path[-_STEPS_REMEMBERED - 1 :]):
        move, change = end - start, score_before - score_after
        predicted = information @ move
        if change @ move > 0.01 * predicted @ move > 0:
            information += np.outer(change, change / (change @ move))
            information -= np.outer(predicted, predicted / (predicted @ move))
    return information
